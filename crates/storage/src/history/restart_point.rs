//! What a follower needs to begin its log at the leader's start offset (R14).

use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use skidway_model::{LeaderEpoch, Offset};

use super::History;
use crate::error::{Result, StorageError};
use crate::format::{self, Malformed, Stored};

/// A batch boundary, with the epoch table, the producers and the last append time as of there. The default is offset 0
/// with no history.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RestartPoint {
    pub(crate) offset: Offset,
    pub(crate) history: Arc<History>,
}

impl RestartPoint {
    /// A point with no history, for a log that skips ahead.
    pub fn bare(offset: Offset) -> Self {
        Self { offset, history: Arc::default() }
    }

    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// The epoch of the batch before the point, unless there never was one.
    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.history.epochs.last()
    }

    pub fn encode(&self) -> Bytes {
        format::RESTART_POINT.seal(self).into()
    }

    pub fn decode(bytes: Bytes) -> Result<Self> {
        format::RESTART_POINT.unseal(&bytes, Path::new("a restart point"), 0).map_err(|error| {
            if error.is_damage() { StorageError::Refused { problem: error.to_string() } } else { error }
        })
    }
}

impl Stored for RestartPoint {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u64(self.offset.0);
        self.history.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (offset, history) = (Offset(input.try_get_u64()?), History::get(input)?);
        // Half of the offsets is more than any log uses, and leaves appends room to count on.
        let is_possible = offset.0 < 1 << 62 && history.epochs.starts().last().is_none_or(|&(_, start)| start < offset);
        if is_possible { Ok(Self { offset, history: Arc::new(history) }) } else { Err(Malformed) }
    }
}
