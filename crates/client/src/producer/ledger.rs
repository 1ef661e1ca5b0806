//! The producer's accounts: which batches are unsettled, what they hold of the buffer, and what became of the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::delivery::Outcome;
use crate::{Error, Result};

/// What has become of the records that a producer has taken. Each is in exactly one count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerStats {
    /// Neither acknowledged nor failed yet.
    pub pending: u64,
    /// Acknowledged.
    pub acknowledged: u64,
    /// Failed, and certainly not stored.
    pub refused: u64,
    /// Failed, but perhaps stored.
    pub unknown: u64,
}

/// Stands for one batch from its first record until it is settled.
#[derive(Debug)]
pub(super) struct Ticket {
    /// Rises with each batch that the producer opens.
    pub serial: u64,
    pub outcome: Arc<Outcome>,
    pub opened: Instant,
    pub records: u32,
    size_bytes: usize,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub stats: ProducerStats,
    pub held_bytes: usize,
    pub next_serial: u64,
    unsettled: BTreeSet<u64>,
    failed_batches: u64,
    /// How many of the failed batches a flush has spoken for.
    pub reported_batches: u64,
    /// The first failure that no flush had reported when it happened.
    failure: Option<Error>,
}

impl Ledger {
    pub fn open(&mut self, partition: u32) -> Ticket {
        let serial = self.next_serial;
        self.next_serial += 1;
        self.unsettled.insert(serial);
        Ticket { serial, outcome: Outcome::new(partition), opened: Instant::now(), records: 0, size_bytes: 0 }
    }

    #[inline]
    pub fn add_record(&mut self, ticket: &mut Ticket, size_bytes: usize) {
        ticket.records += 1;
        ticket.size_bytes += size_bytes;
        self.held_bytes += size_bytes;
        self.stats.pending += 1;
    }

    pub fn settle(&mut self, ticket: &Ticket, result: &Result<u64>) {
        self.unsettled.remove(&ticket.serial);
        self.held_bytes -= ticket.size_bytes;
        let records = u64::from(ticket.records);
        self.stats.pending -= records;
        let Err(error) = result else {
            self.stats.acknowledged += records;
            return;
        };
        *if error.outcome_unknown { &mut self.stats.unknown } else { &mut self.stats.refused } += records;
        match &mut self.failure {
            // A flush speaks for all the failures, so it is unknown if any of them is.
            Some(first) if self.failed_batches > self.reported_batches => {
                first.outcome_unknown |= error.outcome_unknown
            }
            _ => self.failure = Some(error.clone()),
        }
        self.failed_batches += 1;
    }

    pub fn is_settled_below(&self, serial: u64) -> bool {
        self.unsettled.first().is_none_or(|&first| first >= serial)
    }

    /// The result of a flush that began when `reported_before` failed batches had been reported.
    pub fn report(&mut self, reported_before: u64) -> Result<()> {
        self.reported_batches = self.failed_batches;
        self.failure.clone().filter(|_| self.failed_batches > reported_before).map_or(Ok(()), Err)
    }
}
