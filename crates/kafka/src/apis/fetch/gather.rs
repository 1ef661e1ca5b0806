//! One pass over a fetch's partitions, in their order, until the reply is full.
//!
//! Records in memory are taken at once. Other reads run side by side, and are waited for while they are prompt. A slow
//! one is waited for only while there is nothing else to send.

use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use skidway_model::{Result, TopicId};
use skidway_proto::v1::RecordSet;
use tokio::time::{Instant, sleep_until};

use super::loads::Load;
use super::{Place, Slot, await_bytes, end_of, size_of};
use crate::apis::Call;
use crate::errors::Failure;
use crate::memory::Charge;

/// Well below the time after which a client gives a request up.
const SLOW_READ_PATIENCE: Duration = Duration::from_secs(5);

/// However little is asked for, a read gives a whole batch.
const LEAST_READ_BYTES: usize = 256 << 10;

/// Accounts for the records in the slots.
pub(super) struct Held {
    charge: Charge,
    /// New records ended the wait for a slow read, and another pass will find them.
    pub was_interrupted: bool,
}

struct Pass<'a> {
    call: &'a Call<'a>,
    slots: &'a mut [Slot],
    /// Each with the index of its slot.
    loading: Vec<(usize, Place, Load)>,
    held: Held,
}

pub(super) async fn gather(call: &Call<'_>, slots: &mut [Slot], max_bytes: usize) -> Held {
    call.session.loads.hold_to(call.operations.metadata().map(|metadata| metadata.version).unwrap_or_default());
    let mut unread = Vec::new();
    for (index, slot) in slots.iter_mut().enumerate() {
        let Some(place) = slot.place else { continue };
        (slot.error, slot.batches) = (None, Vec::new());
        match call.operations.offsets(place.id, None).await {
            Ok(offsets) if offsets.leader_epoch != place.epoch.0 => slot.error = Some(super::Code::NotLeaderOrFollower),
            Ok(offsets) => {
                (slot.start_offset, slot.high_watermark) = (offsets.start_offset, offsets.high_watermark);
                unread.extend((place.offset.0 != slot.high_watermark).then_some((index, place)));
            }
            Err(error) => slot.error = Some(Failure::of_partition(error).code),
        }
    }
    call.session.loads.retain(|key| {
        let is_kept = |index: usize| key.1.0 >= slots[index].start_offset;
        unread.iter().any(|(index, place)| (place.id, place.offset) == key && is_kept(*index))
    });

    let held = Held { charge: call.session.shared.pools.records.charge(0), was_interrupted: false };
    let mut pass = Pass { call, slots: &mut *slots, loading: Vec::new(), held };
    for (index, place) in unread {
        let Some(room) = pass.await_room(max_bytes.max(1)).await else { break };
        pass.begin(index, place, room);
    }
    pass.finish().await;
    let held = pass.held;
    fit(slots, max_bytes);
    held
}

/// Begins the reads that the consumer will ask for next, so that they run while it works on this reply.
pub(super) fn read_ahead(call: &Call<'_>, slots: &[Slot]) {
    let (pool, Ok(metadata)) = (&call.session.shared.pools.records, call.operations.metadata()) else { return };
    // A ceiling takes records at any moment, with no change in the metadata. A topic's slots follow each other.
    let mut last_topic: Option<(TopicId, bool)> = None;
    let mut is_timeless = |topic: TopicId| match last_topic {
        Some((id, answer)) if id == topic => answer,
        _ => {
            let answer = metadata.topics.get(&topic).is_some_and(|it| metadata.topic_settings(it).maximum.is_none());
            last_topic = Some((topic, answer));
            answer
        }
    };
    for slot in slots.iter().filter(|slot| slot.error.is_none()) {
        let (Some(place), Some(next)) = (slot.place, end_of(&slot.batches)) else { continue };
        if next.0 < slot.high_watermark
            && pool.is_nearly_empty()
            && call.session.loads.has_spare_places()
            && is_timeless(place.id.topic)
        {
            let (operations, max_bytes) = (call.operations.clone(), place.max_bytes.max(1));
            let read = async move { operations.read(place.id, next, max_bytes).await }.boxed();
            call.session.loads.start((place.id, next), read, max_bytes.max(LEAST_READ_BYTES), pool);
        }
    }
}

impl Pass<'_> {
    /// How many bytes the next read may add. `None` if the reply has enough.
    async fn await_room(&mut self, max_bytes: usize) -> Option<usize> {
        let pool = &self.call.session.shared.pools.records;
        loop {
            let (now, bytes) = (Instant::now(), self.held.charge.bytes());
            let prompt = self.loading.iter().filter(|(.., load)| load.prompt_until > now);
            let expected: usize = prompt.map(|(.., load)| load.max_bytes).sum();
            if bytes + expected < max_bytes && !pool.is_full() {
                return Some(max_bytes - bytes - expected);
            } else if expected > 0 {
                self.take_one(self.prompt_until()).await;
            } else if bytes > 0 {
                return None;
            } else {
                pool.room().await;
            }
        }
    }

    fn begin(&mut self, index: usize, place: Place, room: usize) {
        let (session, key) = (self.call.session, (place.id, place.offset));
        let load = session.loads.get(key).or_else(|| {
            let (operations, max_bytes) = (self.call.operations.clone(), place.max_bytes.min(room).max(1));
            let mut read = async move { operations.read(place.id, place.offset, max_bytes).await }.boxed();
            if let Some(records) = (&mut read).now_or_never() {
                self.accept(index, records);
                return None;
            }
            session.loads.start(key, read, max_bytes.max(LEAST_READ_BYTES), &session.shared.pools.records)
        });
        let Some(load) = load else { return };
        match load.clone().finished().now_or_never() {
            Some(records) => self.accept_load(index, place, records),
            None => self.loading.push((index, place, load)),
        }
    }

    async fn finish(&mut self) {
        while self.take_one(self.prompt_until()).await {}
        if self.loading.is_empty() || self.held.charge.bytes() > 0 || self.slots.iter().any(Slot::is_urgent) {
            return;
        }
        let (call, idle) = (self.call, self.slots.iter().filter_map(Slot::awaited).collect());
        self.held.was_interrupted = tokio::select! {
            _ = self.take_one(Instant::now() + SLOW_READ_PATIENCE) => false,
            () = await_bytes(call, idle, 1) => true,
        };
    }

    fn prompt_until(&self) -> Instant {
        self.loading.iter().map(|(.., load)| load.prompt_until).max().unwrap_or_else(Instant::now)
    }

    /// Returns whether a read has ended by the deadline.
    async fn take_one(&mut self, deadline: Instant) -> bool {
        if self.loading.is_empty() || deadline <= Instant::now() {
            return false;
        }
        let loads: Vec<_> = self.loading.iter().map(|(.., load)| load.clone().finished().boxed()).collect();
        let (records, position, _) = tokio::select! {
            biased;
            ended = select_all(loads) => ended,
            () = sleep_until(deadline) => return false,
        };
        let (index, place, _) = self.loading.swap_remove(position);
        self.accept_load(index, place, records);
        true
    }

    fn accept_load(&mut self, index: usize, place: Place, records: Option<Result<RecordSet>>) {
        self.call.session.loads.forget((place.id, place.offset));
        if let Some(records) = records {
            self.accept(index, records);
        }
    }

    fn accept(&mut self, index: usize, records: Result<RecordSet>) {
        let slot = &mut self.slots[index];
        match records {
            Ok(records) => {
                self.held.charge.set(self.held.charge.bytes() + size_of(&records.batches));
                slot.start_offset = slot.start_offset.max(records.start_offset);
                slot.high_watermark = slot.high_watermark.max(records.high_watermark);
                slot.batches = records.batches;
            }
            Err(error) => slot.error = Some(Failure::of_partition(error).code),
        }
    }
}

/// Keeps each partition and the whole within their limits. The first batch goes out even if it exceeds them, or its
/// consumer could never pass it.
fn fit(slots: &mut [Slot], max_bytes: usize) {
    let mut total = 0;
    for slot in slots {
        let limit = max_bytes.min(total + slot.place.map_or(0, |place| place.max_bytes));
        let fitting = slot.batches.iter().take_while(|batch| {
            let fits = total == 0 || total + batch.len() <= limit;
            total += if fits { batch.len() } else { 0 };
            fits
        });
        let count = fitting.count();
        slot.batches.truncate(count);
    }
}
