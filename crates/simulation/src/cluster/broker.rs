//! Giving a replica an event and carrying out what follows from it, as the broker's `Partition` does.

use std::hash::Hash;
use std::sync::Arc;

use skidway_model::control::ReportKind;
use skidway_model::metadata::Metadata;
use skidway_model::{NodeId, Now, PartitionId};
use skidway_replica::{NextReply, Peer, Reply, ReplyBody};

use super::process::Slot;
use super::{Action, Answer, CONTROLLER, Cluster, Event, Job, Message};
use crate::counters::Counter;

impl Cluster {
    /// `None` if the broker is down or has no such replica. The invariants are checked before anything leaves it.
    pub(super) fn drive<T>(
        &mut self,
        node: NodeId,
        id: PartitionId,
        event: impl FnOnce(&mut Slot, Now) -> T,
    ) -> Option<T> {
        let now = self.clock(node);
        let machine = self.machines.get_mut(&node)?;
        let process = machine.process.as_mut()?;
        let (pid, halted, peer) = (process.pid, process.halted, Peer { node, epoch: process.membership?.0 });
        let slot = process.slots.get_mut(&id)?;
        slot.replica.set_full(machine.full.then(|| "its disk is full".to_owned()));
        let start_before = slot.replica.log().start_offset();

        let result = event(slot, now);

        let Slot { replica, life, waiting, on_disk, is_retiring, watch, .. } = slot;
        self.oracle.observe(node, replica, watch, now);
        let (log, trims) = (replica.log(), &replica.assignment().trims);
        let has_expired = replica.is_leader()
            && trims.iter().map(|trim| trim.before).fold(start_before, Ord::max) < log.start_offset();
        self.counters.count_if(Counter::Retention, has_expired);
        (node, log.end_offset(), log.durable_offset(), log.high_watermark(), log.size_bytes()).hash(&mut self.digest);
        if self.tracing {
            watch.trace(self.now, node, replica);
        }
        for ack in replica.take_acks().collect::<Vec<_>>() {
            let attempt = waiting.remove(&ack.ticket).expect("a write is answered once");
            self.oracle.check_ack(replica, &attempt, &ack.result);
            self.answers.push(Answer::Write(attempt, ack.result));
        }

        let mut post = |to, action| {
            let pid = match action {
                Action::Message(Message::Reply(..)) => process.callers[&to],
                Action::Disk(..) => *life,
                _ => pid,
            };
            self.outbox.push(Event { from: node, to, pid, action });
        };
        if !halted {
            while let Some(follower) = { replica.followers_to_serve().next() } {
                match replica.next_reply(follower, self.config.reply_bytes) {
                    Some(NextReply::Ready(reply)) => post(follower, Action::Message(Message::Reply(id, reply))),
                    Some(NextReply::Load(load)) => post(node, Action::Disk(id, Job::LoadReply(follower, load).into())),
                    None => panic!("broker {node} has news for broker {follower}, and no reply"),
                }
            }
            if let Some(leader) = replica.leader_to_tell()
                && let Some(fetch) = replica.next_fetch(leader)
            {
                post(leader, Action::Message(Message::Fetch(id, peer, fetch)));
            }
            if !*on_disk
                && !*is_retiring
                && let Some(job) =
                    replica.take_work(now).map(Job::Write).or_else(|| replica.take_reopen(now).map(Job::Reopen))
            {
                *on_disk = true;
                post(node, Action::Disk(id, job.into()));
            }
            let reports = replica.take_reports(now);
            if !reports.is_empty() {
                self.counters.count_if(Counter::Resignation, reports[0].kind == ReportKind::Resign);
                post(CONTROLLER, Action::Message(Message::Reports(peer.epoch, reports)));
            }
        }
        self.check_holders(id);
        Some(result)
    }

    /// The first invariant, which an event on one replica or in the metadata can break for another.
    pub(super) fn check_holders(&mut self, id: PartitionId) {
        let Some(state) = self.controller.committed.partition(id) else { return };
        for node in state.isr.iter().chain(&state.eligible).chain(&state.candidates) {
            if let Some(slot) = self.machines[node].process.as_ref().and_then(|process| process.slots.get(&id)) {
                self.oracle.check_holder(*node, &slot.replica, state);
            }
        }
    }

    /// A message arrives at a broker.
    pub(super) fn receive(&mut self, event: Event) {
        let (aftermath, node) = (event.aftermath_of_loss(), event.to);
        let Action::Message(message) = event.action else { return };
        let Some(process) = self.process(node).filter(|process| !process.halted) else {
            return self.outbox.extend(aftermath);
        };
        match message {
            Message::Fetch(id, peer, fetch) => {
                let caller = process.callers.entry(peer.node).or_default();
                *caller = event.pid.max(*caller);
                if self.drive(node, id, |slot, now| slot.replica.on_fetch(peer, fetch, now)).is_none() {
                    self.outbox.extend(aftermath);
                }
            }
            _ if event.pid != process.pid => {}
            Message::Reply(id, reply) => self.follow(node, id, reply),
            Message::Registered(epoch, since) => {
                process.membership.get_or_insert((epoch, since));
                let received = Arc::clone(&process.received);
                self.take_in(node, received);
            }
            Message::Dismissed => self.halt(node),
            Message::Change(change) if change.version == process.received.version.next() => {
                let mut metadata = Metadata::clone(&process.received);
                metadata.apply(&change);
                self.take_in(node, Arc::new(metadata));
            }
            Message::Snapshot(metadata) if metadata.version > process.received.version => {
                self.counters.count(Counter::Snapshot);
                self.take_in(node, metadata);
            }
            _ => {}
        }
    }

    fn follow(&mut self, node: NodeId, id: PartitionId, reply: Reply) {
        let is_restart = matches!(reply.body, ReplyBody::Restart(_));
        let cut = self.drive(node, id, |Slot { replica, .. }, now| {
            let (generation, watermark) = (replica.log().generation(), replica.log().high_watermark());
            replica.on_reply(reply, now);
            (replica.log().generation() != generation).then(|| replica.log().end_offset() < watermark)
        });
        match cut.flatten() {
            Some(_) if is_restart => self.counters.count(Counter::Restarted),
            Some(true) => self.counters.count(Counter::CutCommitted),
            Some(false) => self.counters.count(Counter::CutDivergent),
            None => {}
        }
    }

    /// The leader learns of it first, since it serves a follower's new stream only after the old has ended.
    pub(super) fn break_stream(&mut self, follower: NodeId, leader: NodeId) {
        for id in self.partitions() {
            self.drive(leader, id, |slot, now| slot.replica.on_disconnect(follower, now));
        }
        if let Some(process) = self.process(follower) {
            process.broken.insert(leader);
        }
    }
}
