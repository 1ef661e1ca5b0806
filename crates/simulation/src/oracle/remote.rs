//! The checks on what is in the object store.

use skidway_model::control::LogEnd;
use skidway_model::metadata::RemoteLog;
use skidway_model::settings::TopicSettings;
use skidway_model::{Error, PartitionId, Timestamp};
use skidway_storage::Frame;

use super::removal::Witness;
use super::{Oracle, ensure};

impl Oracle {
    pub fn note_clock(&mut self, id: PartitionId, wall: Timestamp) {
        let keys = &mut self.ledgers.entry(id).or_default().keys;
        keys.latest_clock = keys.latest_clock.max(wall);
    }

    /// Checks that a committed remote log can be read, holds committed records and all of them, and starts where it may.
    pub fn check_remote(
        &mut self,
        id: PartitionId,
        log: &RemoteLog,
        settings: &TopicSettings,
        frames: Result<Vec<Frame>, Error>,
    ) {
        self.judge(id, |ledger, promise| {
            let frames = frames.map_err(|error| format!("the store has lost what the metadata counts on: {error}"))?;
            let (start, end) =
                (log.span.base_offset, LogEnd { last_epoch: Some(log.last_epoch), offset: log.span.end_offset });
            ledger.uploaded = ledger.uploaded.max(end.offset);
            if promise.unclean {
                ledger.skipped = ledger.skipped.max(end.offset);
            }
            ledger.allow_start(end, start, settings, ledger.keys.latest_clock, Some(ledger.tree.bytes_from(start)));
            ensure!(start <= ledger.deletable, "the store starts at {start}, but only {} may go", ledger.deletable);
            let mut next = start;
            for frame in &frames {
                let end = LogEnd { last_epoch: Some(frame.epoch), offset: frame.end_offset };
                ensure!(ledger.is_committed(end), "the store holds {end:?}, which is not committed");
                ledger.check_frames(Witness { end, start, settings }, next, std::slice::from_ref(frame))?;
                ledger.check_unseen(&[], frame)?;
                next = frame.end_offset;
            }
            ensure!(next == end.offset, "the store's records end at {next}, and not at {end:?}");
            Ok(())
        });
    }
}
