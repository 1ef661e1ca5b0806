//! Where senders and the driver meet: a queue of batches for each partition, under one lock.
//!
//! Senders append to the last batch of a queue, and the driver takes from the front. The driver is woken when a batch
//! is opened, which also tells it that the one before is full, and never for a record.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_record::{BatchBuilder, partition_for_key};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::builder::Options;
use super::clock::Clock;
use super::ledger::{Ledger, ProducerStats, Ticket};
use super::{Delivery, Record};
use crate::routing::Routes;
use crate::{Error, ErrorCode, Result};

/// What a batch costs beside its records, so that tiny batches cannot pile up unaccounted.
const BATCH_OVERHEAD_BYTES: usize = 256;

pub(super) struct Accumulator {
    options: Options,
    /// A record shares its batch's deadline, so an older batch takes no more.
    max_batch_age_ms: u64,
    state: Mutex<State>,
    /// Wakes the driver.
    pub work: Notify,
    /// Wakes those who wait for room or for a flush.
    progress: Notify,
}

struct State {
    routes: Arc<Routes>,
    queues: Vec<VecDeque<OpenBatch>>,
    /// Where records without a key go, for as long as they fit its open batch.
    sticky: u32,
    clock: Clock,
    ledger: Ledger,
    /// The partitions that have opened a batch since the driver last looked.
    touched: Vec<u32>,
    /// Batches with a lower serial do not linger.
    hurry_below: u64,
    hurried: bool,
    /// Why no more records are taken.
    refusal: Option<Error>,
    closed: bool,
}

pub(super) struct OpenBatch {
    pub builder: BatchBuilder,
    pub ticket: Ticket,
    opened_ms: i64,
}

/// What is at the front of a partition's queue.
pub(super) enum Front {
    Ready(OpenBatch),
    /// A batch that is not full, and the end of its linger if that is what it waits for.
    Waiting(Option<Instant>),
    Empty,
}

/// What has happened since the driver last looked.
pub(super) struct News {
    pub routes: Arc<Routes>,
    pub touched: Vec<u32>,
    /// Lingering batches have been told to go.
    pub hurried: bool,
    /// See [`Clock::discard`].
    pub bursting: bool,
    /// The producer is closed and every batch is settled.
    pub finished: bool,
}

impl Accumulator {
    pub fn new(options: Options, routes: Arc<Routes>) -> Self {
        let state = State {
            queues: routes.partitions.iter().map(|_| VecDeque::new()).collect(),
            // Short-lived producers would otherwise all write to the same partition.
            sticky: RandomState::new().hash_one(()) as u32 % routes.partition_count(),
            routes,
            clock: Clock::default(),
            ledger: Ledger::default(),
            touched: Vec::new(),
            hurry_below: 0,
            hurried: false,
            refusal: None,
            closed: false,
        };
        let max_batch_age = options.linger + (options.delivery_timeout / 20).max(Duration::from_millis(1));
        Self {
            options,
            max_batch_age_ms: max_batch_age.as_millis() as u64,
            state: Mutex::new(state),
            work: Notify::new(),
            progress: Notify::new(),
        }
    }

    /// Copies a record into a batch. `None` if the buffer is full. If an error is to reach the sender, tell
    /// [`turned_down`](Self::turned_down).
    #[inline]
    pub fn append(&self, record: &Record<'_>) -> Result<Option<Delivery>> {
        let state = &mut *self.state.lock();
        if let Some(refusal) = &state.refusal {
            return Err(refusal.clone());
        }
        if state.ledger.held_bytes >= self.options.buffer_size_bytes {
            self.hurry(state);
            return Ok(None);
        }
        self.place(state, record).map(Some)
    }

    /// A record that was never taken is a failure too, for a producer that stops on one.
    pub fn turned_down(&self, error: &Error) {
        self.note_failure(&mut self.state.lock(), error);
        self.progress.notify_waiters();
    }

    pub fn is_taking_records(&self) -> bool {
        self.state.lock().refusal.is_none()
    }

    #[inline]
    fn place(&self, state: &mut State, record: &Record<'_>) -> Result<Delivery> {
        record.check()?;
        let by_key = || record.key.map(|key| partition_for_key(key, state.routes.partition_count()));
        let chosen = record.partition.or_else(by_key);
        let now_ms = state.clock.now(&self.work);
        let timestamp = record.timestamp.unwrap_or(now_ms);
        let limit = self.options.batch_size_bytes.min(state.routes.max_message_bytes);

        let push = |state: &mut State, partition: u32| {
            let batch = state.queues.get_mut(partition as usize)?.back_mut()?;
            let size_before = batch.builder.size_bytes();
            let pushed = now_ms.abs_diff(batch.opened_ms) <= self.max_batch_age_ms
                && batch.builder.push_within(limit, timestamp, record.key, record.value, record.headers);
            pushed.then(|| batch.enter(&mut state.ledger, batch.builder.size_bytes() - size_before))
        };
        if let Some(delivery) = push(state, chosen.unwrap_or(state.sticky)) {
            return Ok(delivery);
        }
        if chosen.is_none() {
            state.move_sticky();
            if let Some(delivery) = push(state, state.sticky) {
                return Ok(delivery);
            }
        }
        self.open(state, chosen.unwrap_or(state.sticky), now_ms, record)
    }

    /// Starts a new batch with `record`.
    fn open(&self, state: &mut State, partition: u32, now_ms: i64, record: &Record<'_>) -> Result<Delivery> {
        let Routes { name, max_message_bytes, .. } = &*state.routes;
        state.routes.check_partition(partition)?;
        let size = BatchBuilder::size_of_single(record.key, record.value, record.headers);
        if size > *max_message_bytes {
            let message = format!(
                "the record needs a batch of {size} bytes, and the topic {name} takes at most {max_message_bytes} \
                 (max.message.bytes); it was not sent"
            );
            return Err(Error::new(ErrorCode::TooLarge, message));
        }

        // A batch that follows a full one will probably fill too, and is spared growing by steps.
        let queue = &mut state.queues[partition as usize];
        let limit = self.options.batch_size_bytes.min(*max_message_bytes);
        let follows_full = queue.back().is_some_and(|before| before.builder.size_bytes() > limit / 2);
        let capacity = if follows_full { size.max(limit) } else { size };
        let mut builder = BatchBuilder::with_capacity(self.options.compression.codec(), capacity);
        builder.push(record.timestamp.unwrap_or(now_ms), record.key, record.value, record.headers);
        let mut batch = OpenBatch { builder, ticket: state.ledger.open(partition), opened_ms: now_ms };
        let delivery = batch.enter(&mut state.ledger, size + BATCH_OVERHEAD_BYTES);
        queue.push_back(batch);
        state.touched.push(partition);
        self.work.notify_one();
        Ok(delivery)
    }

    fn note_failure(&self, state: &mut State, error: &Error) {
        if self.options.stop_on_failure {
            let message = format!("the producer has stopped, because a record failed: {error}");
            state.refusal.get_or_insert_with(|| Error::new(error.code, message));
        }
    }

    fn hurry(&self, state: &mut State) {
        if !self.options.linger.is_zero() && state.hurry_below < state.ledger.next_serial {
            state.hurry_below = state.ledger.next_serial;
            state.hurried = true;
            self.work.notify_one();
        }
    }

    /// Waits until an append would not find the buffer full.
    pub async fn room(&self) {
        self.until(|state| state.refusal.is_some() || state.ledger.held_bytes < self.options.buffer_size_bytes).await;
    }

    pub async fn flush(&self) -> Result<()> {
        let (serial, reported) = {
            let mut state = self.state.lock();
            self.hurry(&mut state);
            (state.ledger.next_serial, state.ledger.reported_batches)
        };
        self.until(|state| state.ledger.is_settled_below(serial)).await;
        // A stopped producer has lost records for good, so no later flush may say that all is well.
        self.state.lock().ledger.report(if self.options.stop_on_failure { 0 } else { reported })
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let progress = self.progress.notified();
            if condition(&self.state.lock()) {
                return;
            }
            progress.await;
        }
    }

    /// Takes no more records, and lets the driver end once the rest are settled.
    pub fn close(&self) {
        self.refuse(Error::new(ErrorCode::InvalidRequest, "the producer is closed"));
        let mut state = self.state.lock();
        state.closed = true;
        self.hurry(&mut state);
        self.work.notify_one();
    }

    /// Takes no more records.
    pub fn refuse(&self, reason: Error) {
        self.state.lock().refusal.get_or_insert(reason);
        self.progress.notify_waiters();
    }

    pub fn stats(&self) -> ProducerStats {
        self.state.lock().ledger.stats
    }

    pub fn routes(&self) -> Arc<Routes> {
        self.state.lock().routes.clone()
    }

    /// Takes routes that are newer, and of the same topic. The driver gets them with its news.
    pub fn set_routes(&self, routes: Arc<Routes>) {
        let mut state = self.state.lock();
        if routes.id != state.routes.id || routes.version <= state.routes.version {
            return;
        }
        let count = routes.partitions.len().max(state.queues.len());
        state.queues.resize_with(count, VecDeque::new);
        state.routes = routes;
        self.work.notify_one();
    }

    pub fn news(&self) -> News {
        let mut state = self.state.lock();
        News {
            routes: state.routes.clone(),
            touched: std::mem::take(&mut state.touched),
            hurried: std::mem::take(&mut state.hurried),
            bursting: state.clock.discard(),
            finished: state.closed && state.ledger.is_settled_below(u64::MAX),
        }
    }

    /// Takes a partition's first batch if it is full, or, given `even_partial`, has lingered long enough.
    pub fn take(&self, partition: u32, now: Instant, even_partial: bool) -> Front {
        let state = &mut *self.state.lock();
        let queue = &mut state.queues[partition as usize];
        if let (1, Some(only)) = (queue.len(), queue.front()) {
            let due = only.ticket.opened + self.options.linger;
            let lingers = !self.options.linger.is_zero() && now < due && only.ticket.serial >= state.hurry_below;
            if lingers || !even_partial {
                return Front::Waiting(lingers.then_some(due));
            }
        }
        queue.pop_front().map_or(Front::Empty, Front::Ready)
    }

    /// Frees a batch's share of the buffer, and completes its deliveries.
    pub fn settle(&self, ticket: &Ticket, result: Result<u64>) {
        // All under the lock, so that a flush, the counts and a delivery never disagree.
        let mut state = self.state.lock();
        state.ledger.settle(ticket, &result);
        if let Err(error) = &result {
            self.note_failure(&mut state, error);
        }
        ticket.outcome.settle(result);
        if state.closed {
            self.work.notify_one();
        }
        drop(state);
        self.progress.notify_waiters();
    }
}

impl State {
    /// Moves on to the next partition, passing over those without a leader unless all are.
    fn move_sticky(&mut self) {
        let count = self.routes.partition_count();
        let mut following = (1..=count).map(|step| (self.sticky + step) % count);
        let led = following.find(|&partition| self.routes.leader(partition).is_some());
        self.sticky = led.unwrap_or((self.sticky + 1) % count);
    }
}

impl OpenBatch {
    /// Accounts for the record that was just pushed.
    #[inline]
    fn enter(&mut self, ledger: &mut Ledger, size_bytes: usize) -> Delivery {
        let index = self.ticket.records;
        ledger.add_record(&mut self.ticket, size_bytes);
        Delivery::new(self.ticket.outcome.clone(), index)
    }
}
