//! The checks on what replicas hold.

use skidway_model::control::LogEnd;
use skidway_model::metadata::PartitionState;
use skidway_model::{Moment, NodeId, Now, Offset, Timestamp};
use skidway_replica::Replica;
use skidway_storage::{Frame, Log, Read, StorageError};

use super::{Ledger, Oracle, Promise, ensure};

/// How far one replica's bytes have been checked.
#[derive(Default)]
pub struct Watch {
    generation: u64,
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

/// A replica that is out of service or in the middle of a cut vouches for nothing.
fn is_steady(replica: &Replica) -> bool {
    replica.fault().is_none() && replica.log().is_settled()
}

impl Oracle {
    /// Looks at a replica after an event.
    pub fn observe(&mut self, node: NodeId, replica: &Replica, watch: &mut Watch, now: Now) {
        let log = replica.log();
        if !is_steady(replica) || log.generation() != watch.generation {
            (watch.generation, watch.checked) = (log.generation(), Offset(0));
        }
        if !is_steady(replica) {
            return;
        }
        let is_damaged = self.is_damaged(node, log.partition());
        let unchecked = frames_from(log, std::mem::replace(&mut watch.checked, log.end_offset()));
        self.judge(log.partition(), |ledger, promise| {
            let check = || {
                match unchecked {
                    Ok(frames) => frames.iter().try_for_each(|frame| ledger.tree.check(log.end(), frame))?,
                    Err(error) => {
                        ensure!(is_damaged, "cannot read its log, which nothing has harmed: {error}");
                    }
                }
                if replica.is_leader() {
                    ledger.commit(replica, promise)?;
                    ledger.allow_retention(replica, now);
                }
                ledger.check_marks(log)
            };
            check().map_err(|violation: String| format!("broker {node}: {violation}"))
        });
    }

    /// Checks a replica that the controller counts on.
    pub fn check_holder(&mut self, node: NodeId, replica: &Replica, state: &PartitionState) {
        let id = replica.log().partition();
        // A leader answers for what it holds even if it is damaged: it must find out before it is trusted.
        let is_leader = replica.is_leader() && replica.assignment().state.leader_epoch == state.leader_epoch;
        let is_excused = !is_steady(replica) || (self.is_damaged(node, id) && !is_leader);
        let holds = is_excused || self.holds_committed(replica, state);
        self.judge(id, |ledger, promise| {
            let (start, trimmed) = (replica.log().start_offset(), ledger.confirmed);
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
            committed.offset <= ledger.trimmed || ledger.tree.extends(durable, *committed)
        })
    }

    /// Says how a partition falls short of being whole, committed to its end, and the same on every replica.
    pub fn check_converged(&self, state: &PartitionState, replicas: &[&Replica]) -> Result<(), String> {
        ensure!(state.is_whole() && state.leader.is_some(), "the ISR is not whole in {state:?}");
        let leader = replicas.iter().find(|replica| replica.is_leader()).ok_or("no replica leads")?.log();
        for (node, replica) in state.replicas.iter().zip(replicas) {
            let log = replica.log();
            let marks = (log.end(), log.high_watermark(), log.durable_offset());
            ensure!(is_steady(replica), "broker {node} is out of service: {:?}", replica.fault());
            ensure!(replica.assignment().state == *state, "broker {node} has old metadata");
            ensure!(marks == (leader.end(), log.end_offset(), log.end_offset()), "broker {node} stands at {marks:?}");
            ensure!(log.start_offset() >= leader.start_offset(), "broker {node} keeps what its leader has deleted");
            ensure!(self.holds_committed(replica, state), "broker {node} lacks committed records");
        }
        let start = replicas.iter().map(|replica| replica.log().start_offset()).max().unwrap_or_default();
        let stored = |log| {
            let frames = frames_from(log, start).map_err(|error| error.to_string())?.into_iter();
            Ok::<Vec<_>, String>(frames.map(|frame| (frame.append_time, frame.starts_segment, frame.batch)).collect())
        };
        let expected = stored(leader)?;
        for (node, replica) in state.replicas.iter().zip(replicas) {
            ensure!(stored(replica.log())? == expected, "broker {node} has other bytes than its leader");
        }
        Ok(())
    }
}

impl Ledger {
    /// Takes a leader's watermark as the truth, unless it contradicts an earlier one.
    fn commit(&mut self, leader: &Replica, promise: Promise) -> Result<(), String> {
        let claimed = self.tree.prefix(leader.log().end(), leader.log().high_watermark());
        let committed = self.committed.entry(promise.history(&leader.assignment().state)).or_default();
        let (shorter, longer) =
            if claimed.offset < committed.offset { (claimed, *committed) } else { (*committed, claimed) };
        let agrees = self.tree.extends(longer, shorter) || (promise.unclean && shorter.offset <= self.trimmed);
        ensure!(agrees, "commits {claimed:?}, where {committed:?} was committed");
        *committed = longer;
        Ok(())
    }

    /// Works out by itself whether retention explains a leader's start offset.
    fn allow_retention(&mut self, leader: &Replica, now: Now) {
        let (log, settings) = (leader.log(), &leader.assignment().settings);
        if log.start_offset() <= self.deletable {
            return;
        }
        let is_large = settings.retention_bytes.is_some_and(|limit| log.size_bytes() >= limit);
        let newest = self.tree.frame(log.end(), Offset(log.start_offset().0 - 1));
        let age = newest.map(|frame| now.wall.since(frame.append_time.min(Timestamp(frame.header.max_timestamp))));
        if is_large || settings.retention.is_some_and(|retention| age > Some(retention)) {
            self.deletable = log.start_offset();
        }
    }

    fn check_marks(&self, log: &Log) -> Result<(), String> {
        let (start, watermark) = (log.start_offset(), log.high_watermark());
        ensure!(start <= watermark, "starts at {start}, above its watermark {watermark}");
        ensure!(start <= self.deletable, "starts at {start}, but only {} may be deleted", self.deletable);
        let claimed = self.tree.prefix(log.end(), watermark);
        let is_committed = self.is_committed(claimed) || watermark <= self.trimmed;
        ensure!(is_committed, "takes {claimed:?} for committed, which {:?} is", self.committed);
        Ok(())
    }
}
