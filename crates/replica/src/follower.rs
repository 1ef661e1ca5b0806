//! The follower's side of replication: saying where its log ends, and doing what the leader answers.

use skidway_model::metadata::Erasure;
use skidway_model::{LeaderEpoch, NodeId, Now, Offset, OrderId};
use skidway_storage::Frames;

use crate::replica::Role;
use crate::{Cleaning, Fetch, Marks, Replica, Reply, ReplyBody};

pub(crate) struct Follower {
    leader: NodeId,
    /// The last fetch of this round.
    sent: Option<Fetch>,
    /// Why it has stopped following this leader.
    pub refusal: Option<String>,
}

impl Follower {
    pub fn new(leader: NodeId) -> Self {
        Self { leader, sent: None, refusal: None }
    }
}

impl Replica {
    /// Opens a new round. Call it for each new stream to the leader, since replies may have been lost with the last.
    pub fn restart_fetching(&mut self) {
        if let Role::Follower(follower) = &mut self.role {
            self.round += 1;
            follower.sent = None;
        }
    }

    /// The leader for which [`Self::next_fetch`] has something.
    pub fn leader_to_tell(&self) -> Option<NodeId> {
        let Role::Follower(follower) = &self.role else { return None };
        // Receiving alone is no news: the leader sends on regardless, and counts only what is synced.
        let told = follower.sent.is_some_and(|sent| {
            sent.durable == self.log.durable_offset()
                && sent.cleaning == self.own_cleaning()
                && sent.partition_epoch == self.assignment.state.partition_epoch
        });
        (!told && follower.refusal.is_none() && self.log.is_settled()).then_some(follower.leader)
    }

    /// The fetch to send to `leader`, if there is news for it.
    pub fn next_fetch(&mut self, leader: NodeId) -> Option<Fetch> {
        self.leader_to_tell().filter(|node| *node == leader)?;
        let cleaning = self.own_cleaning();
        let Role::Follower(follower) = &mut self.role else { return None };
        follower.sent = Some(Fetch {
            leader_epoch: self.assignment.state.leader_epoch,
            partition_epoch: self.assignment.state.partition_epoch,
            round: self.round,
            end: self.log.end(),
            durable: self.log.durable_offset(),
            paused: self.full.is_some(),
            start: self.log.start_offset(),
            cleaning,
        });
        follower.sent
    }

    pub fn on_reply(&mut self, reply: Reply, now: Now) {
        self.on_filtered_reply(reply, OrderId(0), now);
    }

    /// The erasures that must be applied to a reply. That is slow, so a driver may do it with no lock held.
    pub fn erasures_for(&self, reply: &Reply) -> Vec<(OrderId, Erasure)> {
        let ReplyBody::Records { frames, .. } = &reply.body else { return Vec::new() };
        let covers = |erasure: &Erasure| frames.iter().next().is_some_and(|f| erasure.covers(f.base_offset, f.epoch));
        self.assignment.erasures.iter().copied().filter(|(_, erasure)| covers(erasure)).collect()
    }

    /// Takes a reply to which the erasures up to `applied` have been applied.
    pub fn on_filtered_reply(&mut self, reply: Reply, applied: OrderId, now: Now) {
        let Role::Follower(follower) = &self.role else { return };
        let current = reply.leader_epoch == self.assignment.state.leader_epoch && reply.round == self.round;
        if !current || follower.refusal.is_some() || reply.offset < self.log.end_offset() {
            return;
        }
        if reply.offset > self.log.end_offset() {
            // An earlier reply went missing.
            return self.restart_fetching();
        }
        match reply.body {
            ReplyBody::Records { frames, marks } => self.copy(frames, marks, applied),
            ReplyBody::Diverging { epoch, end } => self.cut(epoch, end),
            ReplyBody::Restart(point) => {
                tracing::info!(partition = %self.assignment.label, offset = %point.offset(), "restarting the log at the leader's start");
                self.log.restart(point);
                self.restart_fetching();
            }
        }
        self.advance(now);
    }

    fn own_cleaning(&self) -> Cleaning {
        Cleaning { done: self.log.cleaned_offset(), ..self.chores.cleaning }
    }

    fn copy(
        &mut self,
        frames: Frames,
        Marks { high_watermark, start, active_base, cleaning }: Marks,
        applied: OrderId,
    ) {
        // The leader may not have rewritten its own log yet, while this replica may have confirmed the order.
        let erasures = &self.assignment.erasures;
        let frames = frames.without(&erasures[erasures.partition_point(|(order, _)| *order <= applied)..]);
        if let Err(error) = frames.and_then(|(frames, _)| self.log.append_frames(frames)) {
            return self.refuse(format!("its leader sent records that do not continue its log: {error}"));
        }
        if active_base == self.log.end_offset() {
            self.log.roll();
        }
        self.log.set_high_watermark(high_watermark);
        self.log.advance_start(start);
        self.chores.cleaning.raise(cleaning);
    }

    /// Cuts the log where the leader says that it diverges, and nowhere else (R1, R2).
    fn cut(&mut self, epoch: Option<LeaderEpoch>, leader_end: Offset) {
        let own_end = epoch.and_then(|epoch| self.log.epoch_end(epoch)).map_or(Offset(0), |(_, end)| end);
        let to = leader_end.min(own_end);
        let committed = self.known_watermark();
        if to < committed {
            return self.refuse(format!(
                "its leader's log diverges at offset {to}, but the records up to {committed} were committed; \
                 it keeps them until an operator runs `skidway partition elect`"
            ));
        }
        tracing::info!(partition = %self.assignment.label, from = %self.log.end_offset(), %to, "cutting records that the leader lacks");
        if !self.restart_if_outrun(to) {
            self.log.truncate(to);
        }
        self.restart_fetching();
    }

    fn refuse(&mut self, cause: String) {
        tracing::error!(partition = %self.assignment.label, "the replica has stopped following: {cause}");
        if let Role::Follower(follower) = &mut self.role {
            follower.refusal = Some(cause);
        }
    }
}
