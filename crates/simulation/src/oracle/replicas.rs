//! The checks on what replicas hold.

use skidway_model::control::LogEnd;
use skidway_model::metadata::PartitionState;
use skidway_model::settings::TopicSettings;
use skidway_model::{Moment, NodeId, Now, Offset, Timestamp};
use skidway_replica::Replica;
use skidway_storage::{Frame, Log, Read, StorageError};

use super::removal::{Witness, records_of};
use super::{Ledger, Oracle, Promise, ensure};

/// How far one replica's bytes have been checked.
#[derive(Default)]
pub struct Watch {
    /// The log's generation, and those of its segments that have been rewritten.
    generation: (u64, Vec<(Offset, u32)>),
    checked: Offset,
    traced: String,
}

impl Watch {
    /// Prints the replica's state, if that has changed.
    pub fn trace(&mut self, now: Moment, node: NodeId, replica: &Replica) {
        let (log, role) = (replica.log(), if replica.is_leader() { "leads" } else { "has" });
        let (base, start, watermark) = (log.base_offset(), log.start_offset(), log.high_watermark());
        let (durable, LogEnd { last_epoch, offset }) = (log.durable_offset(), log.end());
        let line = format!(
            "{node} p{} {role} base {base}, start {start}, watermark {watermark}, durable {durable}, end {offset} in \
             {last_epoch:?} {}",
            log.partition().index,
            replica.fault().unwrap_or_default()
        );
        if line != self.traced {
            println!("{:>6}     {line}", now.0);
            self.traced = line;
        }
    }
}

/// The batches from `from` to the end, read as a follower's would be.
pub fn frames_from(log: &Log, mut from: Offset) -> Result<Vec<Frame>, StorageError> {
    let mut found = Vec::new();
    while from.max(log.base_offset()) < log.end_offset() {
        let frames = match log.read(from, log.end_offset(), usize::MAX) {
            Read::Ready(frames) => frames,
            Read::Disk(plan) => plan.run()?,
        };
        from = frames.end_offset().ok_or_else(|| StorageError::damaged(log.dir(), 0, "a read returned nothing"))?;
        found.extend(frames.iter());
    }
    Ok(found)
}

impl Oracle {
    /// Looks at a replica after an event.
    pub fn observe(&mut self, node: NodeId, replica: &Replica, watch: &mut Watch, now: Now) {
        let log = replica.log();
        let rewritten = log.segments().map(|segment| (segment.base_offset, segment.rewrite_generation));
        let generation = (log.generation(), rewritten.filter(|(_, generation)| *generation > 0).collect());
        if !replica.is_steady() || generation != watch.generation {
            (watch.generation, watch.checked) = (generation, Offset(0));
        }
        if !replica.is_steady() {
            return;
        }
        let is_damaged = self.is_damaged(node, log.partition());
        self.judge(log.partition(), |ledger, promise| {
            let mut check = || {
                ledger.keys.latest_clock = ledger.keys.latest_clock.max(now.wall);
                if replica.is_leader() {
                    ledger.commit(replica, is_damaged, promise)?;
                }
                ledger.allow_retention(replica, now);
                match ledger.check_stored(replica, watch.checked, promise) {
                    // A swap is half done. The frames are looked at when it is over.
                    Err(error) if error.is_stale() => return ledger.check_marks(replica),
                    Err(error) => {
                        ensure!(is_damaged, "cannot read its log, which nothing has harmed: {error}");
                    }
                    Ok(verdict) => verdict?,
                }
                watch.checked = log.end_offset();
                ledger.check_marks(replica)
            };
            check().map_err(|violation: String| format!("broker {node}: {violation}"))
        });
    }

    /// Checks a replica that the controller counts on.
    pub fn check_holder(&mut self, node: NodeId, replica: &Replica, state: &PartitionState) {
        let id = replica.log().partition();
        // A leader answers for what it holds even if it is damaged: it must find out before it is trusted.
        let is_leader = replica.is_leader() && replica.assignment().state.leader_epoch == state.leader_epoch;
        let is_excused = !replica.is_steady() || (self.is_damaged(node, id) && !is_leader);
        let holds = is_excused || self.holds_committed(replica, state);
        self.judge(id, |ledger, promise| {
            let (start, trimmed) = (replica.start_offset(), ledger.confirmed);
            let hides_trimmed = !is_leader || start >= trimmed || promise.history(state).is_some();
            ensure!(hides_trimmed, "broker {node} leads from offset {start}, after a trim to {trimmed}");
            let (end, durable, committed) = (replica.log().end(), replica.log().durable_offset(), &ledger.committed);
            ensure!(
                holds,
                "broker {node} is trusted, with {end:?} durable to {durable}, but lacks some of {committed:?}"
            );
            Ok(())
        });
    }

    pub fn holds_committed(&self, replica: &Replica, state: &PartitionState) -> bool {
        let log = replica.log();
        let Some(ledger) = self.ledgers.get(&log.partition()) else { return true };
        ledger.committed.get(&self.promise.history(state)).is_none_or(|committed| {
            let durable = ledger.tree.prefix(log.end(), log.durable_offset());
            committed.offset <= ledger.skipped || ledger.tree.extends(durable, *committed)
        })
    }

    /// Says how a partition falls short of being whole, committed to its end, and the same on every replica.
    pub fn check_converged(&self, state: &PartitionState, replicas: &[&Replica]) -> Result<(), String> {
        ensure!(state.is_whole() && state.leader.is_some(), "the ISR is not whole in {state:?}");
        let leader = replicas.iter().find(|replica| replica.is_leader()).ok_or("no replica leads")?.log();
        for (node, replica) in state.replicas.iter().zip(replicas) {
            let log = replica.log();
            let marks = (log.end(), log.high_watermark(), log.durable_offset());
            ensure!(replica.is_steady(), "broker {node} is out of service: {:?}", replica.fault());
            ensure!(replica.assignment().state == *state, "broker {node} has old metadata");
            ensure!(marks == (leader.end(), log.end_offset(), log.end_offset()), "broker {node} stands at {marks:?}");
            ensure!(log.start_offset() >= leader.start_offset(), "broker {node} keeps what its leader has deleted");
            ensure!(self.holds_committed(replica, state), "broker {node} lacks committed records");
        }
        let start = replicas.iter().map(|replica| replica.log().start_offset()).max().unwrap_or_default();
        let settings = &replicas[0].assignment().settings;
        if settings.compaction.is_some() {
            // Each replica compacts in its own time, and has been checked after each rewrite.
            return Ok(());
        }
        let stored = |log| {
            let frames = frames_from(log, start).map_err(|error| error.to_string())?;
            let records = frames.iter().flat_map(records_of).filter(|record| record.offset.unsigned_abs() >= start.0);
            Ok::<Vec<_>, String>(records.collect())
        };
        let expected = stored(leader)?;
        for (node, replica) in state.replicas.iter().zip(replicas) {
            ensure!(stored(replica.log())? == expected, "broker {node} has other records than its leader");
        }
        Ok(())
    }
}

impl Ledger {
    /// Takes a leader's watermark as the truth, unless it contradicts an earlier one.
    fn commit(&mut self, leader: &Replica, is_damaged: bool, promise: Promise) -> Result<(), String> {
        let claimed = self.tree.prefix(leader.log().end(), leader.log().high_watermark());
        let history = promise.history(&leader.assignment().state);
        // An old copy can bring back what an unclean election gave up. Nobody else need hold that.
        let is_revived = is_damaged && claimed.last_epoch < history && self.is_committed(claimed);
        // The entry also records that the election took place.
        let committed = self.committed.entry(history).or_default();
        if is_revived {
            return Ok(());
        }
        let (shorter, longer) =
            if claimed.offset < committed.offset { (claimed, *committed) } else { (*committed, claimed) };
        let agrees = self.tree.extends(longer, shorter) || (promise.unclean && shorter.offset <= self.skipped);
        ensure!(agrees, "commits {claimed:?}, where {committed:?} was committed");
        if std::mem::replace(committed, longer) != longer {
            self.note_keys(longer);
        }
        Ok(())
    }

    /// Checks the frames from `from` on and, if they lack anything, what the whole log then says of its keys.
    fn check_stored(
        &self,
        replica: &Replica,
        from: Offset,
        promise: Promise,
    ) -> Result<Result<(), String>, StorageError> {
        let log = replica.log();
        let witness = Witness { end: log.end(), start: log.start_offset(), settings: &replica.assignment().settings };
        Ok(match self.check_frames(witness, from, &frames_from(log, from)?) {
            Ok(true) if !promise.unclean => self.check_no_revival(witness, &frames_from(log, Offset(0))?),
            verdict => verdict.map(drop),
        })
    }

    fn allow_retention(&mut self, replica: &Replica, now: Now) {
        let (log, start) = (replica.log(), replica.start_offset());
        let remaining = || if self.uploaded > start { self.tree.bytes_from(start) } else { log.size_bytes() };
        let remaining = (replica.is_leader() && start > self.deletable).then(remaining);
        let settings = &replica.assignment().settings;
        self.allow_start(log.end(), start, settings, now.wall, remaining);
    }

    /// Works out by itself whether retention explains a start offset. Without `remaining_bytes`, as for a follower, only
    /// the ceiling does.
    pub(super) fn allow_start(
        &mut self,
        end: LogEnd,
        start: Offset,
        settings: &TopicSettings,
        now: Timestamp,
        remaining_bytes: Option<u64>,
    ) {
        if start <= self.deletable {
            return;
        }
        // A log that has skipped ahead does not lead back to the batch before its start.
        let before = |offset: Offset| {
            let last = Offset(offset.0.checked_sub(1)?);
            self.tree.frame(end, last).or_else(|| self.tree.oldest_at(last)).filter(|_| last >= self.deletable)
        };
        let removed = || std::iter::successors(before(start), |frame| before(frame.base_offset));
        let Some(newest) = removed().find(|frame| self.has_live_record(settings, frame)) else {
            self.deletable = start;
            return;
        };
        let is_old = |frame: &Frame| {
            let age = now.since(frame.append_time.min(Timestamp(frame.header.max_timestamp)));
            settings.retention.is_some_and(|limit| age > limit)
        };
        // One step can delete a segment by size, and then those behind it by time.
        let behind = removed().take_while(|frame| frame.base_offset > newest.base_offset && is_old(frame));
        let behind_bytes: u64 = behind.map(Frame::size_bytes).sum();
        let is_due = remaining_bytes.is_some_and(|bytes| {
            settings.retention_bytes.is_some_and(|limit| bytes + behind_bytes >= limit) || is_old(newest)
        });
        let is_expired = settings.maximum.is_some_and(|maximum| now.since(newest.append_time) >= maximum);
        if (is_due || is_expired) && !settings.minimum.protects(newest.append_time, now) {
            self.deletable = start;
        }
    }

    fn check_marks(&self, replica: &Replica) -> Result<(), String> {
        let log = replica.log();
        let (start, watermark) = (log.start_offset(), log.high_watermark());
        ensure!(start <= watermark, "starts at {start}, above its watermark {watermark}");
        // A follower may hear of its leader's local start before it hears of the upload.
        let is_allowed = start <= self.deletable.max(self.uploaded);
        let first = replica.start_offset();
        ensure!(is_allowed, "starts at {start}, but only {} may be deleted", self.deletable);
        ensure!(!replica.is_leader() || first <= self.deletable, "serves from {first}, not {}", self.deletable);
        let claimed = self.tree.prefix(log.end(), watermark);
        let is_committed = self.is_committed(claimed) || watermark <= self.skipped;
        ensure!(is_committed, "takes {claimed:?} for committed, which {:?} is", self.committed);
        Ok(())
    }
}
