//! What the controllers know of a partition's records in the object store. Its size is fixed: the list of objects is in
//! the store itself.

use serde::{Deserialize, Serialize};

use crate::retention::Span;
use crate::{LeaderEpoch, Offset};

/// A partition gets an empty one before its first object is written, and keeps one from then on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteLog {
    /// Rises by one with each change, from 1. Only the leader can make one, and only onto the revision that it knows.
    pub revision: u64,
    /// The object that lists the others, under the partition's prefix. Blank while there are no records.
    pub manifest: String,
    /// All of it as one segment, from the first readable offset. It is empty once everything has expired.
    pub span: Span,
    /// The epoch of the batch before its end.
    pub last_epoch: LeaderEpoch,
}

impl RemoteLog {
    pub fn is_empty(&self) -> bool {
        self.span.base_offset >= self.span.end_offset
    }

    /// Whether it holds records that lead up to a log which starts at `local_start`. A broker's log starts beyond its
    /// end only once retention or a trim has passed all of it.
    pub fn continues_into(&self, local_start: Offset) -> bool {
        !self.is_empty() && local_start <= self.span.end_offset
    }
}
