//! The checks on what clients are told.

use bytes::Bytes;
use skidway_model::control::LogEnd;
use skidway_model::{Error, ErrorCode, Now, Offset, PartitionId};
use skidway_replica::{Acks, Assignment, Bounds, ReadRequest, Records, Replica};
use skidway_storage::{Appended, Frame};

use super::removal::Witness;
use super::replicas::frames_from;
use super::tree::contents;
use super::{Ledger, Oracle, ensure};
use crate::cluster::Attempt;

impl Oracle {
    /// Looks at a replica that has just been given a write, and whose log ended at `before`.
    pub fn note_attempt(&mut self, replica: &Replica, before: LogEnd, batch: &Bytes, refusal: Option<&Error>) {
        let log = replica.log();
        self.judge(log.partition(), |ledger, promise| {
            if let Some(error) = refusal {
                ensure!(log.end() == before && !error.outcome_unknown, "a refusal has stored something: {error}");
            }
            if log.end() == before {
                return Ok(());
            }
            let frame = frames_from(log, before.offset).ok().and_then(|mut frames| frames.pop());
            let frame = frame.filter(|frame| contents(&frame.batch) == contents(batch)).ok_or("a write was changed")?;
            ensure!(ledger.fates.insert(contents(batch), true) != Some(false), "a refused write was stored");
            // A leader that had to skip to a trim has never seen the batches that it skipped.
            if !promise.unclean || ledger.skipped == Offset(0) {
                ledger.check_sequence(before, &frame)?;
            }
            ledger.tree.grow(before, frame)
        });
    }

    /// A producer has concluded that a write was refused.
    pub fn note_refused(&mut self, id: PartitionId, batch: &Bytes) {
        self.judge(id, |ledger, _| {
            ensure!(ledger.fates.insert(contents(batch), false) != Some(true), "a stored write was refused");
            Ok(())
        });
    }

    pub fn check_ack(&mut self, replica: &Replica, attempt: &Attempt, result: &Result<Appended, Error>) {
        let log = replica.log();
        self.judge(log.partition(), |ledger, _| {
            let Appended { base_offset, end_offset, .. } = match result {
                Ok(appended) => *appended,
                Err(error) => {
                    ensure!(error.outcome_unknown, "a write that was taken is said to be refused: {error}");
                    return Ok(());
                }
            };
            let stored = ledger.tree.frame(log.end(), base_offset);
            let stored = stored.map(|frame| (frame.base_offset, frame.end_offset, contents(&frame.batch)));
            let is_there = stored == Some((base_offset, end_offset, contents(&attempt.batch)));
            let is_safe = match attempt.acks {
                Acks::All => ledger.is_committed(ledger.tree.prefix(log.end(), end_offset)),
                Acks::Leader => end_offset <= log.durable_offset(),
                Acks::None => true,
            };
            ensure!(is_there, "write {} is acknowledged at offset {base_offset}, where it is not", attempt.id);
            ensure!(is_safe, "write {} at offset {base_offset} is acknowledged too early", attempt.id);
            Ok(())
        });
    }

    pub fn check_read(&mut self, replica: &Replica, now: Now, request: &ReadRequest, outcome: &Result<Records, Error>) {
        let Assignment { settings, erasures, .. } = replica.assignment();
        self.judge(replica.log().partition(), |ledger, promise| {
            let Records { frames, bounds, .. } = match outcome {
                Ok(records) => records,
                Err(error) => {
                    let is_loss = matches!(error.code, ErrorCode::LogTruncated | ErrorCode::OffsetOutOfRange);
                    ensure!(error.code != ErrorCode::RemoteDamaged, "a consumer misses an object: {error}");
                    ensure!(!is_loss || promise.unclean, "a consumer has lost its place: {error}");
                    return Ok(());
                }
            };
            let mut next = request.offset.unwrap_or(bounds.start).max(bounds.start);
            for frame in frames.iter().filter(|frame| frame.end_offset > bounds.start) {
                let end = LogEnd { last_epoch: Some(frame.epoch), offset: frame.end_offset };
                ensure!(next < frame.end_offset, "a consumer goes back from offset {next}");
                ensure!(ledger.is_committed(end), "a consumer reads {end:?}, which is not committed");
                let is_expired = settings.ceiling().is_some_and(|age| now.wall.since(frame.append_time) >= age);
                ensure!(!is_expired, "a consumer reads {end:?}, which is past the ceiling");
                ledger.check_frames(Witness { end, start: next, settings }, next, std::slice::from_ref(&frame))?;
                ledger.check_unseen(erasures, &frame)?;
                if let (Some(offset), Some(_)) = (request.offset, request.last_epoch) {
                    let seen = LogEnd { last_epoch: request.last_epoch, offset };
                    let follows = ledger.tree.extends(end, seen) || offset <= ledger.skipped;
                    ensure!(follows, "a consumer that has read {seen:?} goes on with {end:?}, and is not told");
                }
                next = frame.end_offset;
            }
            Ok(())
        });
    }

    /// Compares two final answers to one client, which sent the first one's epoch with its second query.
    pub fn check_latest(&mut self, id: PartitionId, earlier: Bounds, later: Bounds) {
        self.judge(id, |ledger, _| {
            let mut elections = ledger.committed.keys().flatten();
            let is_other_history = elections.any(|epoch| earlier.leader_epoch < *epoch && *epoch <= later.leader_epoch);
            let holds = later.high_watermark >= earlier.high_watermark || is_other_history;
            ensure!(holds, "the latest offset went from {earlier:?} down to {later:?}");
            Ok(())
        });
    }
}

impl Ledger {
    /// A batch must directly follow its producer's last in that log, so that none is repeated, skipped or overtaken.
    fn check_sequence(&self, before: LogEnd, frame: &Frame) -> Result<(), String> {
        let Some(producer) = frame.header.producer() else { return Ok(()) };
        let last = self.tree.backwards(before).find(|earlier| earlier.header.producer_id == producer.id);
        let expected = last.map_or(0, |last| last.header.base_sequence + last.header.record_count);
        ensure!(producer.base_sequence == expected, "{producer:?} was appended where sequence {expected} belongs");
        Ok(())
    }
}
