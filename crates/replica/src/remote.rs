//! The records in the object store, as far as a replica must know of them.
//!
//! The log knows only its own part: its start offset is where the local copy begins, and that is what followers copy.
//! The partition begins where the remote part does, for as long as that leads up to the log.

use skidway_model::metadata::RemoteLog;
use skidway_model::{Offset, Timestamp};
use skidway_storage::{Frames, Read};

use crate::{Load, Replica};

impl Replica {
    /// The first offset that may be read, in either tier.
    pub fn start_offset(&self) -> Offset {
        let Some(remote) = self.remote() else {
            return self.log.start_offset().max(self.recorded_end().min(self.log.high_watermark()));
        };
        let trims = self.assignment.trims.iter().map(|trim| trim.before);
        trims.fold(remote.span.base_offset.max(self.removed_below), Ord::max).min(self.log.high_watermark())
    }

    /// When the oldest readable record was appended, in either tier.
    pub fn oldest_append_time(&self) -> Option<Timestamp> {
        let remote = self.remote().filter(|_| self.start_offset() < self.log.start_offset());
        remote.map(|remote| remote.span.first_append_time).or_else(|| self.log.oldest_append_time())
    }

    /// Plans a read of this replica's own committed frames, as they are stored. Pass its result to [`Self::accept`].
    pub fn read_stored(&self, from: Offset, below: Offset, max_bytes: usize) -> Option<Load<Frames>> {
        if !self.is_steady() || from < self.log.base_offset() {
            return None;
        }
        let read = self.log.read(from, below.min(self.log.high_watermark()), max_bytes);
        Some(self.load(move || match read {
            Read::Ready(frames) => Ok(frames),
            Read::Disk(plan) => plan.run(),
        }))
    }

    pub(crate) fn remote(&self) -> Option<&RemoteLog> {
        self.assignment.state.remote.as_ref().filter(|remote| remote.continues_into(self.log.start_offset()))
    }

    /// The end of what is in the object store.
    pub(crate) fn uploaded(&self) -> Offset {
        self.remote().map_or(Offset(0), |remote| remote.span.end_offset)
    }

    /// As [`Self::uploaded`], but also once all of that has been removed.
    pub(crate) fn recorded_end(&self) -> Offset {
        self.assignment.state.remote.as_ref().map_or(Offset(0), |remote| remote.span.end_offset)
    }

    /// The end of the remote part, if this log does not hold the batch before it. That takes an unclean election. The
    /// log then restarts there, which keeps more than it loses.
    pub(crate) fn missed_upload(&self) -> Option<Offset> {
        let remote = self.assignment.state.remote.as_ref().filter(|_| self.log.start_offset() < self.recorded_end())?;
        let own = self.log.epoch_end(remote.last_epoch);
        let holds_it = own.is_some_and(|(epoch, end)| epoch == remote.last_epoch && end >= remote.span.end_offset);
        (!holds_it).then_some(remote.span.end_offset)
    }
}
