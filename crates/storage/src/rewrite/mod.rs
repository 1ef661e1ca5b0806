//! Rewriting closed segments, for compaction, erasure and the ceiling.
//!
//! A [`Chore`] is one pass over a prefix of a log. It first surveys the segments to learn what has to go. Then it copies
//! each run of segments that changes, less those records, and has the log swap the copy in. It does its I/O in steps
//! with no lock held, and between steps the log tells it whether to go on.
//!
//! Followers copy rewritten logs, and must arrive at the same history. So a batch that loses all its records stays as
//! a husk if it begins an epoch, is one of a producer's last five as of the end of the pass, or ends a segment.

mod chore;
mod input;
mod latest;
mod output;
mod run;
mod sieve;

use std::time::Duration;

use skidway_model::metadata::Erasure;
use skidway_model::settings::TopicSettings;
use skidway_model::{Offset, OrderId};

pub use chore::Chore;
pub(crate) use chore::{Pass, Stage};
pub(crate) use latest::Latest;
pub(crate) use run::Rewritten;
pub(crate) use sieve::{Sieve, Tombstones};

use crate::error::StorageError;

/// What is asked of a log.
#[derive(Clone, Copy, Debug)]
pub struct Demands<'a> {
    pub settings: &'a TopicSettings,
    /// The orders that stand. Whoever appends covered frames meanwhile passes them through [`crate::Frames::without`].
    pub erasures: &'a [(OrderId, Erasure)],
    /// Every assigned replica has compacted past this. A tombstone may go only below it.
    pub cleaned_everywhere: Offset,
}

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChoreKind {
    Erase,
    /// Cutting the segment that the ceiling has entered into pieces that can go one by one.
    Split,
    Compact,
}

/// A chore that is due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    pub kind: ChoreKind,
    /// A compaction is due by `max.compaction.lag.ms` or for an expired tombstone. The other kinds always are.
    pub overdue: bool,
    pub dirty_ratio: f64,
    /// The most room that new segments take at one time.
    pub reserve_bytes: u64,
}

/// What to do with a chore.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Step,
    /// The chore waits for the log's work. Ask again after [`crate::Log::finish`].
    Wait,
    Finished(Tally),
    /// The log was cut or has failed, or the demands have changed.
    Void,
    /// The log is as the last swap left it.
    Failed(StorageError),
}

/// What a chore has removed, and from which offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub from: Offset,
    pub to: Offset,
    /// Not counting those that lay below the start offset.
    pub removed_records: u64,
    pub removed_bytes: u64,
}

/// How a pass divides what it keeps into segments.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    /// One new segment for each old one.
    Same,
    /// Pieces that span at most this much append time.
    Pieces(Duration),
    /// Neighbours from the offset `from` on are joined, within a size and a span of time.
    Merged { from: Offset, max_bytes: u64, max_span: Duration },
}
