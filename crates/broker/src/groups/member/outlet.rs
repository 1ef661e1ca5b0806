//! The responses on their way to a member, and what it will mean when its Progress passes each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use skidway_group::Position;
use skidway_model::{PartitionId, Result};
use skidway_proto::v1;
use skidway_proto::v1::subscribe_response::Event;
use tokio::time::Instant;

use super::budget::Account;
use super::errands::answer_bytes;
use super::terms::Terms;
use crate::api::invalid;

/// Gaps and empty sets take no room in the window, so their number is limited apart.
const SPARE_MARKS: usize = 1024;

/// A member that has finished with some records this recently is keeping up.
const RECENTLY: Duration = Duration::from_secs(1);

pub enum Meaning {
    Nothing,
    /// The member has handled a partition up to here.
    Handled(PartitionId, Position),
    /// The same, though it may lie behind what was committed.
    Rewound(PartitionId, Position),
    /// It has handled records that it can no longer commit.
    Forfeited,
    GivesUp(Vec<PartitionId>),
}

struct Mark {
    sequence: u64,
    meaning: Meaning,
    /// Not 0 if it takes a place in the window.
    record_bytes: usize,
}

pub struct Outlet {
    queue: VecDeque<v1::SubscribeResponse>,
    answer_bytes: usize,
    /// The sequence of the last response that was queued, and of the last that a Progress has passed.
    last: u64,
    passed: u64,
    marks: VecDeque<Mark>,
    record_bytes: usize,
    free_places: usize,
    window: usize,
    stall_timeout: Duration,
    /// When the member last made Progress, or began to owe one.
    quiet_since: Instant,
    last_drained: Option<Instant>,
    account: Arc<Account>,
}

impl Outlet {
    pub fn new(terms: &Terms, account: Arc<Account>) -> Self {
        Self {
            queue: VecDeque::new(),
            answer_bytes: 0,
            last: 0,
            passed: 0,
            marks: VecDeque::new(),
            record_bytes: 0,
            free_places: terms.window,
            window: terms.window,
            stall_timeout: terms.stall_timeout,
            quiet_since: Instant::now(),
            last_drained: None,
            account,
        }
    }

    /// Queues a response, and gives its sequence.
    pub fn push(&mut self, event: Option<Event>) -> u64 {
        if !self.is_owed() {
            self.restart_clock();
        }
        if let Some(Event::Committed(committed)) = &event {
            self.answer_bytes += answer_bytes(&committed.offsets);
        }
        self.last += 1;
        self.queue.push_back(v1::SubscribeResponse { sequence: self.last, event });
        self.last
    }

    pub fn push_marked(&mut self, event: Event, meaning: Meaning, record_bytes: usize) {
        let sequence = self.push(Some(event));
        self.record_bytes += record_bytes;
        self.free_places -= usize::from(record_bytes > 0);
        self.marks.push_back(Mark { sequence, meaning, record_bytes });
    }

    /// Partitions that are gained one after another are told together.
    pub fn push_assigned(&mut self, partitions: Vec<v1::GroupOffset>, pending: u32) {
        if let Some(Some(Event::Assigned(last))) = self.queue.back_mut().map(|response| &mut response.event) {
            last.partitions.extend(partitions);
            last.pending = pending;
        } else {
            self.push(Some(Event::Assigned(v1::Assigned { partitions, pending })));
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn pop(&mut self) -> Option<v1::SubscribeResponse> {
        let response = self.queue.pop_front()?;
        if let Some(Event::Committed(committed)) = &response.event {
            self.answer_bytes -= answer_bytes(&committed.offsets);
        }
        Some(response)
    }

    /// Of the answers to commits that have not left.
    pub fn answer_bytes(&self) -> usize {
        self.answer_bytes
    }

    /// Takes a Progress, and gives the meanings of the responses that it passes.
    pub fn pass(&mut self, sequence: u64) -> Result<Vec<Meaning>> {
        let sent = self.last - self.queue.len() as u64;
        if !(self.passed..=sent).contains(&sequence) {
            let passed = self.passed;
            return Err(invalid(format!(
                "a Progress names sequence {sequence}, but the last named {passed}, and {sent} responses have been sent"
            )));
        }
        self.passed = sequence;
        self.restart_clock();
        let mut meanings = Vec::new();
        while let Some(mark) = self.marks.pop_front_if(|mark| mark.sequence <= sequence) {
            if mark.record_bytes > 0 {
                self.record_bytes -= mark.record_bytes;
                self.free_places += 1;
                self.last_drained = Some(self.quiet_since);
            }
            meanings.push(mark.meaning);
        }
        Ok(meanings)
    }

    pub fn last(&self) -> u64 {
        self.last
    }

    pub fn passed(&self) -> u64 {
        self.passed
    }

    /// The partitions that a response revoked, unless they have been given up or lost.
    pub fn take_revoked(&mut self, sequence: u64) -> Vec<PartitionId> {
        let is_it = |mark: &Mark| mark.sequence == sequence && matches!(mark.meaning, Meaning::GivesUp(_));
        match self.marks.iter().position(is_it).and_then(|index| self.marks.remove(index)) {
            Some(Mark { meaning: Meaning::GivesUp(partitions), .. }) => partitions,
            _ => Vec::new(),
        }
    }

    /// What has been sent of some partitions is not to be committed by any Progress.
    pub fn disown(&mut self, is_meant: impl Fn(&PartitionId) -> bool) {
        for mark in &mut self.marks {
            if matches!(&mark.meaning, Meaning::Handled(id, _) | Meaning::Rewound(id, _) if is_meant(id)) {
                mark.meaning = Meaning::Nothing;
            }
        }
    }

    /// The member owns nothing any more. Records that have not left go as empty responses, to keep the sequence whole.
    pub fn forfeit(&mut self) {
        for response in &mut self.queue {
            response.event.take_if(|event| matches!(event, Event::Records(_)));
        }
        for mark in &mut self.marks {
            mark.meaning = match mark.meaning {
                Meaning::Nothing | Meaning::GivesUp(_) => Meaning::Nothing,
                _ => Meaning::Forfeited,
            };
        }
    }

    /// How large a read may be begun beside those under way, if there is room for one.
    pub fn allowance(&self, reads: usize) -> Option<usize> {
        let has_room =
            self.queue.is_empty() && reads < self.free_places && self.marks.len() < self.window + SPARE_MARKS;
        let is_keeping_up = self.last_drained.is_some_and(|drained| drained.elapsed() < RECENTLY);
        self.account.allowance(is_keeping_up).filter(|_| has_room)
    }

    pub fn account_for(&self, reserved_bytes: usize) {
        self.account.set(self.record_bytes + reserved_bytes);
    }

    /// Whether the member owes a Progress.
    pub fn is_owed(&self) -> bool {
        self.last > self.passed
    }

    /// When the member has stalled or, if it owes nothing, is to be pinged.
    pub fn deadline(&self) -> Instant {
        self.quiet_since + if self.is_owed() { self.stall_timeout } else { self.stall_timeout / 3 }
    }

    pub fn restart_clock(&mut self) {
        self.quiet_since = Instant::now();
    }
}
