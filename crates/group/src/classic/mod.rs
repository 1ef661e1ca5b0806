//! Kafka's classic membership protocol, for one group. It has no I/O, clock or randomness.
//!
//! The members assign the partitions themselves, and the group only makes them agree:
//!
//! ```text
//! Empty --a join--> Joining --all have joined, or time is up--> Syncing --the assignment is stored--> Stable
//!                      ^------------ a member comes, goes, or changes what it wants -------------------'
//! ```
//!
//! Each round is a generation, and a request from an earlier one is refused. Every request comes with a ticket, and gets
//! exactly one reply through [`Classic::take_replies`], at once or later. No member learns an assignment before the
//! record from [`Classic::take_record`] is durable, so the next coordinator carries on from it without a rebalance.
//!
//! A static member keeps its instance id across restarts. It takes its former place without a rebalance, and the
//! process that held that place is fenced.

mod consumer;
mod join;
mod member;
mod messages;
mod record;
mod sync;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::Moment;

pub use consumer::{CONSUMER, encode_assignment};
use member::{MEMBER_OVERHEAD_BYTES, Member};
pub use messages::{
    Assigned, Description, Identity, Join, Joined, Leaver, MemberDescription, Phase, Protocol, Refusal, Reply, Request,
    SyncRequest,
};

const SESSION_TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(6)..=Duration::from_secs(30 * 60);

/// Ids that are handed out and not yet used count too.
const MAX_MEMBERS: usize = 2_000;
const MAX_PROTOCOLS: usize = 16;
const MAX_NAME_BYTES: usize = 255;
const MAX_METADATA_BYTES: usize = 4 << 20;
const MAX_ASSIGNMENT_BYTES: usize = 3 << 20;

/// No record from [`Classic::take_record`] is larger.
pub const MAX_RECORD_BYTES: usize = MAX_METADATA_BYTES + MAX_ASSIGNMENT_BYTES + (64 << 10);

#[derive(Debug, Default)]
pub struct Classic {
    phase: Phase,
    generation: i32,
    protocol_type: String,
    protocol: String,
    leader: String,
    members: BTreeMap<String, Member>,
    /// The ids that newcomers have been told to join with, and until when they may.
    promised: BTreeMap<String, Moment>,
    /// When those that have not joined, or have not asked for their assignment, are left behind.
    patience_ends: Option<Moment>,
    gathering: Option<join::Gathering>,
    /// The id of the latest record.
    last_record: u64,
    /// The record that holds the assignment of a group that is syncing.
    assignment_record: Option<u64>,
    record: Option<Bytes>,
    replies: Vec<(u64, Reply)>,
}

impl Classic {
    pub fn handle(&mut self, ticket: u64, request: Request, now: Moment) {
        self.tick(now);
        let answer = match request {
            Request::Join(join) => self.join(ticket, &join, now),
            Request::Sync(sync) => self.sync(ticket, &sync, now),
            Request::Heartbeat(identity) => self.heartbeat(&identity, now).map(|()| Some(Reply::Alive)),
            Request::Leave(leavers) => {
                Ok(Some(Reply::Left(leavers.iter().map(|leaver| self.leave(leaver, now)).collect())))
            }
        };
        let reply = answer.unwrap_or_else(|refusal| Some(Reply::Refused(refusal)));
        self.replies.extend(reply.map(|reply| (ticket, reply)));
        self.finish_joining(now);
    }

    /// Acts on the timeouts that have run out.
    pub fn tick(&mut self, now: Moment) {
        self.promised.retain(|_, until| *until > now);
        self.expel(now, |member| member.expiry().is_some_and(|expiry| expiry <= now));
        if self.phase != Phase::Joining && self.patience_ends.take_if(|end| *end <= now).is_some() {
            self.expel(now, |member| member.owes_sync);
        }
        self.finish_joining(now);
    }

    /// When [`Self::tick`] next has something to do.
    pub fn next_deadline(&self) -> Option<Moment> {
        let sessions = self.members.values().filter_map(Member::expiry);
        let gathering = self.gathering.map(|gathering| gathering.ends);
        sessions.chain(self.promised.values().copied()).chain(self.patience_ends).chain(gathering).min()
    }

    pub fn take_replies(&mut self) -> Vec<(u64, Reply)> {
        std::mem::take(&mut self.replies)
    }

    /// A record to store in place of the group's last one. Report the outcome to [`Self::stored`], under this id.
    pub fn take_record(&mut self) -> Option<(u64, Bytes)> {
        self.record.take().map(|record| (self.last_record, record))
    }

    /// Whether offsets may be committed in this name. One that is no member's passes only while there are no members.
    pub fn check_commit(&mut self, identity: &Identity, now: Moment) -> Result<(), Refusal> {
        if identity.generation < 0 && self.is_empty() {
            return Ok(());
        }
        let phase = self.phase;
        let member = self.current_member(identity)?;
        if phase == Phase::Syncing {
            // It has the new generation, but cannot know yet which partitions are its own.
            return Err(Refusal::RebalanceInProgress);
        }
        member.hear(now);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Whether nothing would be lost by dropping the group.
    pub fn is_idle(&self) -> bool {
        self.is_empty() && self.promised.is_empty() && self.record.is_none() && self.replies.is_empty()
    }

    pub fn size_bytes(&self) -> usize {
        self.metadata_bytes() + self.members.values().map(|member| member.assignment.len()).sum::<usize>()
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// It outlasts the members, and is empty if there never were any.
    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    /// The topics that the members subscribe to. `None` if they are not consumers, or do not say.
    pub fn topics(&self) -> Option<BTreeSet<String>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            topics.extend(member.topics().filter(|_| self.protocol_type == CONSUMER)?);
        }
        Some(topics)
    }

    pub fn describe(&self) -> Description {
        Description {
            phase: self.phase,
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            members: self.members.iter().map(|(id, member)| member.describe(id, &self.protocol)).collect(),
        }
    }

    fn heartbeat(&mut self, identity: &Identity, now: Moment) -> Result<(), Refusal> {
        self.current_member(identity)?.hear(now);
        if self.phase == Phase::Joining { Err(Refusal::RebalanceInProgress) } else { Ok(()) }
    }

    fn leave(&mut self, leaver: &Leaver, now: Moment) -> Result<(), Refusal> {
        if self.promised.remove(&leaver.member_id).is_some() {
            return Ok(());
        }
        let id = match &leaver.instance_id {
            Some(instance) if leaver.member_id.is_empty() => self.holder(instance).ok_or(Refusal::UnknownMember)?,
            _ => leaver.member_id.clone(),
        };
        self.member(&id, leaver.instance_id.as_deref())?;
        self.remove(&id, Refusal::UnknownMember);
        self.rebalance(now);
        Ok(())
    }

    /// Removes the members that meet a condition, and has the others share their work.
    fn expel(&mut self, now: Moment, condition: impl Fn(&Member) -> bool) {
        let expelled = self.members.iter().filter(|(_, member)| condition(member));
        for id in expelled.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            tracing::info!(member = ?id, "a member did not answer in time, and leaves its group");
            self.remove(&id, Refusal::UnknownMember);
            self.rebalance(now);
        }
    }

    /// Takes a member out, and refuses the request that it waits on.
    fn remove(&mut self, id: &str, refusal: Refusal) -> Option<Member> {
        let mut member = self.members.remove(id)?;
        self.replies.extend(member.waiting.take().map(|waiting| (waiting.ticket(), Reply::Refused(refusal))));
        Some(member)
    }

    /// The id of the member that has an instance id.
    fn holder(&self, instance: &str) -> Option<String> {
        let mut members = self.members.iter();
        members.find(|(_, member)| member.instance_id.as_deref() == Some(instance)).map(|(id, _)| id.clone())
    }

    fn member(&mut self, id: &str, instance: Option<&str>) -> Result<&mut Member, Refusal> {
        if let Some(instance) = instance {
            let holder = self.holder(instance).ok_or(Refusal::UnknownMember)?;
            if holder != id {
                // Fencing ends a client. The last coordinator may have given it this id without living to store it.
                let unsure = self.members[&holder].unconfirmed;
                return Err(if unsure { Refusal::UnknownMember } else { Refusal::FencedInstance });
            }
        }
        self.members.get_mut(id).ok_or(Refusal::UnknownMember)
    }

    fn current_member(&mut self, identity: &Identity) -> Result<&mut Member, Refusal> {
        let generation = self.generation;
        let member = self.member(&identity.member_id, identity.instance_id.as_deref())?;
        if identity.generation == generation { Ok(member) } else { Err(Refusal::IllegalGeneration) }
    }

    fn metadata_bytes(&self) -> usize {
        let promised = self.promised.keys().map(|id| MEMBER_OVERHEAD_BYTES + id.len());
        self.members.iter().map(|(id, member)| member.size_bytes(id)).chain(promised).sum()
    }
}
