//! One partition's unsettled batches: which may be sent, which must be sent again, and which have failed.
//!
//! The leader stores a producer's batches only in sequence, and remembers the last five (R13). Everything here follows
//! from that:
//!
//! - The window holds five batches, counted from the oldest unacknowledged, so that any retry is recognized.
//! - A leader that does not know the producer may accept any sequence. So until one batch is acknowledged only the
//!   oldest, the *head*, is sent, and no second can overtake a refused first.
//! - After any failure the head goes alone until it is acknowledged, and only its answer is final. An error for a
//!   later batch may just be the echo of the head's.
//! - A batch that fails for good leaves a hole in the sequence, so numbering starts again in the next producer epoch.
//!   That also fences any copy of it that is still travelling. A batch that may be stored under its old number is
//!   never given a new one: it fails, with an unknown outcome.

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use skidway_record::ProducerSequence;
use tokio::time::Instant;

use super::builder::{Acks, Options};
use crate::retry::{Backoff, gave_up, may_pass};
use crate::{Error, ErrorCode, Result};

pub(super) const WINDOW: usize = 5;
/// How long past its deadline a batch waits for an answer that is on its way, which may spare it an unknown outcome.
pub(super) const GRACE: Duration = Duration::from_millis(500);
/// After this long with nothing to send, earlier trouble says nothing about the next batch.
const TROUBLE_MEMORY: Duration = Duration::from_secs(1);
/// After this long with nothing to send, the leader is no longer counted on to know the producer.
const LEADER_MEMORY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub id: i64,
    pub epoch: i16,
}

pub(super) struct Sequencer<B> {
    options: Options,
    window: VecDeque<Entry<B>>,
    settled: Vec<(B, Result<u64>)>,
    identity: Option<Identity>,
    next_sequence: i32,
    /// Whether batches behind the head may be sent.
    pipelining: bool,
    backoff: Backoff,
    retry_at: Option<Instant>,
    /// The last real reason why the head is not acknowledged.
    cause: Option<Error>,
    /// Since when every answer has been a refusal for too few replicas.
    short_of_replicas_since: Option<Instant>,
    /// Why the head fails, as soon as the attempts in flight have been answered.
    verdict: Option<Error>,
    /// Why every batch fails from now on.
    stopped: Option<Error>,
    last_settled: Option<Instant>,
}

struct Entry<B> {
    batch: B,
    records: u32,
    deadline: Instant,
    producer: Option<ProducerSequence>,
    state: State,
    /// Some attempt may have stored it.
    uncertain: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unsent,
    InFlight { request: u64, since: Instant, as_head: bool },
    Stored { base_offset: u64 },
}

/// A batch to send now.
pub(super) struct Attempt<'a, B> {
    pub batch: &'a mut B,
    pub producer: Option<ProducerSequence>,
    pub deadline: Instant,
}

impl<B> Sequencer<B> {
    pub fn new(options: Options, identity: Option<Identity>) -> Self {
        Self {
            options,
            window: VecDeque::new(),
            settled: Vec::new(),
            identity,
            next_sequence: 0,
            pipelining: false,
            backoff: Backoff::quick(),
            retry_at: None,
            cause: None,
            short_of_replicas_since: None,
            verdict: None,
            stopped: None,
            last_settled: None,
        }
    }

    /// How many batches are in the window.
    pub fn len(&self) -> usize {
        self.window.len()
    }

    /// When the oldest attempt in flight was sent, if there is one.
    pub fn in_flight_since(&self) -> Option<Instant> {
        let since = |entry: &Entry<B>| match entry.state {
            State::InFlight { since, .. } => Some(since),
            _ => None,
        };
        self.window.iter().filter_map(since).min()
    }

    pub fn is_troubled(&self) -> bool {
        self.cause.is_some()
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// Whether it has used up its producer id, and sends nothing until [`set_identity`](Self::set_identity).
    pub fn needs_identity(&self) -> bool {
        self.options.idempotent && self.identity.is_none()
    }

    pub fn set_identity(&mut self, identity: Identity) {
        self.identity = Some(identity);
    }

    /// The next time at which something happens by itself.
    pub fn next_timer(&self, now: Instant) -> Option<Instant> {
        let deadline = self.window.front()?.deadline;
        [self.retry_at, Some(deadline), Some(deadline + GRACE)].into_iter().flatten().filter(|&at| at > now).min()
    }

    /// The batches that have been acknowledged or have failed since the last call, in order.
    pub fn take_settled(&mut self) -> Vec<(B, Result<u64>)> {
        std::mem::take(&mut self.settled)
    }

    /// Adds a batch behind the others. There must be fewer than [`WINDOW`].
    pub fn admit(&mut self, batch: B, records: u32, deadline: Instant, now: Instant) {
        if let Some(error) = &self.stopped {
            self.settled.push((batch, Err(error.clone())));
            return;
        }
        debug_assert!(self.window.len() < WINDOW);
        if let Some(idle) = self.last_settled.filter(|_| self.window.is_empty()).map(|at| now - at) {
            if idle > TROUBLE_MEMORY {
                self.forget_trouble();
            }
            self.pipelining &= idle < LEADER_MEMORY;
        }
        let state = State::Unsent;
        self.window.push_back(Entry { batch, records, deadline, producer: None, state, uncertain: false });
    }

    /// The next batch to send, if one may be, which is then in flight as `request`.
    pub fn next_attempt(&mut self, request: u64, now: Instant) -> Option<Attempt<'_, B>> {
        let waits = self.retry_at.is_some_and(|at| now < at) || self.needs_identity();
        if waits || self.verdict.is_some() || now >= self.window.front()?.deadline {
            return None;
        }
        let reach = if self.pipelining { WINDOW } else { 1 };
        let (place, entry) =
            self.window.iter_mut().take(reach).enumerate().find(|(_, entry)| entry.state == State::Unsent)?;
        if let (None, Some(Identity { id, epoch })) = (entry.producer, self.identity) {
            entry.producer = Some(ProducerSequence { id, epoch, base_sequence: self.next_sequence });
            self.next_sequence = self.next_sequence.wrapping_add_unsigned(entry.records) & i32::MAX;
        }
        entry.state = State::InFlight { request, since: now, as_head: place == 0 };
        Some(Attempt { batch: &mut entry.batch, producer: entry.producer, deadline: entry.deadline })
    }

    /// Takes the answer to `request`, unless that attempt has been abandoned.
    pub fn answer(&mut self, request: u64, result: Result<u64>, now: Instant) {
        let found = self.window.iter_mut().find_map(|entry| match entry.state {
            State::InFlight { request: sent, as_head, .. } if sent == request => Some((entry, as_head)),
            _ => None,
        });
        let Some((entry, as_head)) = found else { return };
        match result {
            Ok(base_offset) => {
                entry.state = State::Stored { base_offset };
                if self.settle_stored(now) {
                    self.pipelining = self.options.idempotent;
                    self.forget_trouble();
                }
            }
            Err(error) => {
                entry.state = State::Unsent;
                entry.uncertain |= error.outcome_unknown;
                let uncertain = entry.uncertain;
                self.pipelining = false;
                if as_head {
                    self.head_failed(error, uncertain, now);
                } else if error.code != ErrorCode::OutOfOrderSequence {
                    self.cause.get_or_insert(error);
                }
            }
        }
    }

    fn head_failed(&mut self, mut error: Error, uncertain: bool, now: Instant) {
        self.retry_at = Some(now + self.backoff.pause());
        let short_of_replicas = error.code == ErrorCode::NotEnoughReplicas;
        self.short_of_replicas_since = short_of_replicas.then(|| self.short_of_replicas_since.unwrap_or(now));

        if error.code == ErrorCode::OutOfOrderSequence {
            // Everything before the head was acknowledged, so this leader has lost some of it, or has been deposed
            // and does not know.
            error.message = format!("the leader lacks records that were acknowledged earlier: {error}");
            if !uncertain && !self.options.stop_on_failure {
                tracing::warn!(%error, "carrying on after lost records");
                self.restart_numbering();
                return self.blame(error);
            }
        }
        // Under `acks=all` only an unclean election loses records, so a deposed leader is far more likely.
        let maybe_deposed = error.code == ErrorCode::OutOfOrderSequence && self.options.acks == Acks::All;
        if !may_pass(&error) && !maybe_deposed {
            self.verdict.get_or_insert(error);
            return;
        }
        if let (Some(since), Some(limit)) = (self.short_of_replicas_since, self.options.not_enough_replicas_timeout)
            && !uncertain
            && now - since >= limit
        {
            self.verdict.get_or_insert(gave_up(error.clone(), limit));
        }
        self.blame(error);
    }

    /// Records why the head is held up. A bare timeout does not displace a reason that explains it.
    pub fn blame(&mut self, error: Error) {
        let explains = |cause: &Error| matches!(cause.code, ErrorCode::NotEnoughReplicas | ErrorCode::StorageFull);
        if error.code != ErrorCode::Timeout || !self.cause.as_ref().is_some_and(explains) {
            self.cause = Some(error);
        }
    }

    /// Stops waiting for the attempts in flight, and lets their batches be sent again without a pause.
    pub fn abandon(&mut self) {
        self.write_off_attempts();
        self.retry_at = None;
        self.backoff.reset();
    }

    fn write_off_attempts(&mut self) {
        for entry in self.window.iter_mut().filter(|entry| matches!(entry.state, State::InFlight { .. })) {
            entry.state = State::Unsent;
            entry.uncertain = true;
            self.pipelining = false;
        }
    }

    /// Fails every batch that is not acknowledged by the attempts now in flight, and every later one.
    pub fn terminate(&mut self, error: Error) {
        self.options.stop_on_failure = true;
        self.verdict = Some(error);
    }

    /// Fails the batches that are out of time or have been refused for good. `silence` is the cause if no other is
    /// known.
    pub fn expire(&mut self, now: Instant, silence: impl Fn() -> Error) {
        while let Some(deadline) = self.window.front().map(|head| head.deadline) {
            let answers_due = self.in_flight_since().is_some() && now < deadline + GRACE;
            if answers_due || (self.verdict.is_none() && now < deadline) {
                return;
            }
            let timed_out = || gave_up(self.cause.clone().unwrap_or_else(&silence), self.options.delivery_timeout);
            let error = self.verdict.take().unwrap_or_else(timed_out);
            self.fail_head(&error, now);
        }
    }

    fn fail_head(&mut self, error: &Error, now: Instant) {
        let was_numbered = self.window.front().is_some_and(|head| head.producer.is_some());
        self.abandon();
        let Some(head) = self.window.pop_front() else { return };
        // A batch can be stored only if all before it are, so those behind one that certainly is not are safe to resend.
        let mut may_be_stored = head.uncertain;
        self.fail(head, error);

        let knock_on = Error::new(error.code, format!("an earlier record of the partition failed: {error}"));
        while let Some(next) = self.window.pop_front() {
            may_be_stored &= next.uncertain || next.state != State::Unsent;
            if !may_be_stored && !self.options.stop_on_failure {
                self.window.push_front(next);
                break;
            }
            self.fail(next, &knock_on);
        }
        self.stopped = self.options.stop_on_failure.then_some(knock_on);
        if was_numbered {
            self.restart_numbering();
        }
        self.settle_stored(now);
        self.last_settled = Some(now);
    }

    /// Settles an entry with `error`, unless it has been acknowledged.
    fn fail(&mut self, entry: Entry<B>, error: &Error) {
        let mut error = error.clone();
        error.outcome_unknown = entry.uncertain;
        let result = if let State::Stored { base_offset } = entry.state { Ok(base_offset) } else { Err(error) };
        self.settled.push((entry.batch, result));
    }

    /// Settles the acknowledged batches at the front. Returns whether there were any.
    fn settle_stored(&mut self, now: Instant) -> bool {
        let settled_before = self.settled.len();
        while let Some(State::Stored { base_offset }) = self.window.front().map(|head| head.state) {
            self.settled.extend(self.window.pop_front().map(|head| (head.batch, Ok(base_offset))));
            self.last_settled = Some(now);
        }
        self.settled.len() > settled_before
    }

    fn restart_numbering(&mut self) {
        self.write_off_attempts();
        self.window.iter_mut().for_each(|entry| entry.producer = None);
        self.identity = self.identity.and_then(|old| Some(Identity { epoch: old.epoch.checked_add(1)?, ..old }));
        self.next_sequence = 0;
        self.pipelining = false;
    }

    fn forget_trouble(&mut self) {
        self.cause = None;
        self.short_of_replicas_since = None;
        self.retry_at = None;
        self.backoff.reset();
    }
}
