//! The jobs that a broker runs with no lock held.

use std::sync::Arc;

use skidway_model::{NodeId, Now, Offset, PartitionId};
use skidway_replica::Replica;
use skidway_storage::{Disk, Done, StorageError};

use super::chores::STEP_BYTES;
use super::{Action, Cluster, Event, Job, Message, Pid};
use crate::counters::Counter;

const SCRUB_BYTES: usize = 4096;

impl Cluster {
    pub(super) fn run_job(&mut self, node: NodeId, pid: Pid, id: PartitionId, job: Job) {
        if self.process(node).is_none_or(|process| process.pid != pid && process.owner_of(id) != pid) {
            return;
        }
        let next = match job {
            Job::Write(mut work) => {
                work.write();
                Job::Sync(work)
            }
            Job::Sync(work) => Job::Done(work.run()),
            Job::Done(done) => {
                self.count_failure(&done);
                return self.back_from_disk(node, id, |replica, now| replica.finish_work(done, now));
            }
            Job::Reopen(reopen) => {
                let disk: Arc<dyn Disk> = Arc::new(self.machine(node).disk.clone());
                let stored_before = self.stored_bytes(node);
                let reopened = reopen.run(&disk);
                self.count_recovery(node, stored_before);
                Job::Reopened(reopened)
            }
            Job::Reopened(reopened) => {
                let end = |cluster: &Self| cluster.replica(node, id).map(|replica| replica.log().end_offset());
                let end_before = end(self);
                self.back_from_disk(node, id, |replica, now| replica.finish_reopen(reopened, now));
                let was_cut = end(self).is_some_and(|end| Some(end) < end_before);
                return self.counters.count_if(Counter::CutUnstored, was_cut && !self.oracle.is_damaged(node, id));
            }
            Job::LoadReply(follower, load) => Job::ReplyLoaded(follower, load.run()),
            Job::ReplyLoaded(follower, loaded) => {
                // The reply goes before those that follow from it.
                let place = self.outbox.len();
                let reply = self.drive(node, id, |slot, now| slot.replica.finish_reply(loaded, now)).flatten();
                if let (Some(reply), Some(process)) = (reply, self.process(node)) {
                    let (pid, action) = (process.callers[&follower], Action::Message(Message::Reply(id, reply)));
                    self.outbox.insert(place, Event { from: node, to: follower, pid, action });
                }
                return;
            }
            Job::Read(reader, load) => Job::ReadLoaded(reader, load.run()),
            Job::ReadLoaded(reader, loaded) => return self.finish_read(node, id, reader, loaded),
            Job::Probe(load) => Job::Probed(load.run()),
            Job::Probed(loaded) => {
                self.drive(node, id, |slot, now| slot.replica.finish_probe(loaded, now));
                return;
            }
            Job::Chore(mut chore) => {
                chore.step(STEP_BYTES);
                Job::Stepped(chore)
            }
            Job::Stepped(chore) => return self.continue_chore(node, id, chore),
            Job::Discard(chore) => {
                chore.discard();
                if !self.died_on_disk(node) {
                    self.drive(node, id, |slot, now| slot.replica.end_chore(now));
                }
                return;
            }
            Job::Tend(tending) => return self.poll_tender(node, id, tending).unwrap_or_default(),
            Job::ColdRead(cold) => return self.poll_cold_read(node, id, cold),
            Job::Delete(order) => return self.delete(node, id, order),
            Job::Scrub(load) => Job::Scrubbed(load.run()),
            Job::Scrubbed(loaded) => {
                self.drive(node, id, |slot, now| {
                    slot.scrubbed = slot.replica.accept(loaded, now).ok().flatten().unwrap_or_default();
                });
                return;
            }
        };
        if !self.died_on_disk(node) {
            self.submit(node, id, next);
        }
    }

    /// Checks the next few stored bytes, and starts over at the end.
    pub fn scrub(&mut self, node: NodeId, id: PartitionId) {
        let Some(slot) = self.process(node).and_then(|process| process.slots.get_mut(&id)) else { return };
        let step = |from| slot.replica.scrub(from, SCRUB_BYTES);
        if let Some(load) = step(slot.scrubbed).or_else(|| step(Offset(0))) {
            self.submit(node, id, Job::Scrub(load));
        }
    }

    pub(super) fn submit(&mut self, node: NodeId, id: PartitionId, job: Job) {
        if let Some(pid) = self.process(node).map(|process| process.owner_of(id)) {
            self.outbox.push(Event { from: node, to: node, pid, action: Action::Disk(id, job.into()) });
        }
    }

    /// The size of all of a broker's segment files.
    pub(super) fn stored_bytes(&self, node: NodeId) -> u64 {
        let files = self.machines[&node].disk.files();
        files.iter().filter(|(path, _)| path.extension().is_some_and(|kind| kind == "log")).map(|(_, size)| size).sum()
    }

    /// Notes whether opening logs has cut any.
    pub(super) fn count_recovery(&mut self, node: NodeId, stored_before: u64) {
        let is_damaged = self.partitions().any(|id| self.oracle.is_damaged(node, id));
        let was_cut = self.stored_bytes(node) < stored_before;
        self.counters.count_if(if is_damaged { Counter::CutDamaged } else { Counter::CutTorn }, was_cut);
    }

    fn count_failure(&mut self, done: &Done) {
        if let Some(StorageError::Io { action, .. }) = done.error() {
            self.counters.count(if action.starts_with("sync") { Counter::FailedSync } else { Counter::FailedWrite });
        }
    }

    fn back_from_disk(&mut self, node: NodeId, id: PartitionId, finish: impl FnOnce(&mut Replica, Now)) {
        let waiting = self.drive(node, id, |slot, now| {
            slot.on_disk = false;
            finish(&mut slot.replica, now);
            slot.waiting_chore.take()
        });
        if let Some(chore) = waiting.flatten() {
            self.submit(node, id, Job::Stepped(chore));
        }
        self.begin_deletions(node);
        if self.process(node).is_some_and(|process| process.halted) {
            self.halt(node);
        }
    }
}
