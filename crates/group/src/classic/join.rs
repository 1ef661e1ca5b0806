//! The first half of a rebalance: gathering the members of the next generation, and choosing a protocol and a leader.

use std::cmp::Reverse;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::Moment;

use super::member::{Member, Waiting};
use super::{
    Classic, Join, Joined, MAX_MEMBERS, MAX_METADATA_BYTES, MAX_NAME_BYTES, MAX_PROTOCOLS, Phase, Refusal, Reply,
    SESSION_TIMEOUTS,
};

/// An empty group waits this long after each newcomer for another, so that workers started together share one round.
pub(super) const GATHERING_PAUSE: Duration = Duration::from_millis(300);
pub(super) const GATHERING_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub(super) struct Gathering {
    began: Moment,
    pub ends: Moment,
}

impl Classic {
    /// `None` if the reply is put off.
    pub(super) fn join(&mut self, ticket: u64, join: &Join, now: Moment) -> Result<Option<Reply>, Refusal> {
        if !SESSION_TIMEOUTS.contains(&join.session_timeout) {
            return Err(Refusal::InvalidSessionTimeout);
        }
        let is_newcomer = join.member_id.is_empty();
        let (id, former_id) = if is_newcomer {
            (&join.fresh_id, join.instance_id.as_deref().and_then(|instance| self.holder(instance)))
        } else if join.instance_id.is_none() && self.promised.contains_key(&join.member_id) {
            (&join.member_id, None)
        } else {
            self.member(&join.member_id, join.instance_id.as_deref())?;
            (&join.member_id, Some(join.member_id.clone()))
        };
        self.check_protocols(join, former_id.as_deref())?;
        let mut member = Member::new(join, now);
        self.check_room(id, &member, former_id.as_deref())?;
        if is_newcomer && join.instance_id.is_none() && join.id_required {
            self.promised.insert(id.clone(), now.plus(join.session_timeout));
            return Err(Refusal::MemberIdRequired(id.clone()));
        }
        self.promised.remove(id);
        self.protocol_type.clone_from(&join.protocol_type);

        let superseded = if is_newcomer { Refusal::FencedInstance } else { Refusal::RebalanceInProgress };
        let former = former_id.and_then(|former_id| Some((self.remove(&former_id, superseded)?, former_id)));
        member.waiting = Some(Waiting::Join(ticket));
        let Some((former, former_id)) = former else {
            self.members.insert(id.clone(), member);
            self.gather(now);
            self.rebalance(now);
            return Ok(None);
        };
        Ok(self.rejoin(ticket, join, member, (former_id, former), now))
    }

    /// Puts a member in the place of its former self, which costs a rebalance unless nothing has changed.
    fn rejoin(
        &mut self,
        ticket: u64,
        join: &Join,
        mut member: Member,
        (former_id, former): (String, Member),
        now: Moment,
    ) -> Option<Reply> {
        let is_newcomer = join.member_id.is_empty();
        let id = if is_newcomer { &join.fresh_id } else { &join.member_id };
        if self.leader == former_id {
            self.leader.clone_from(id);
        }
        // A restart changes a member's metadata, which lists what it owns, but not what it wants.
        let resumes = is_newcomer
            && self.phase == Phase::Stable
            && member.protocols.iter().map(|it| &it.name).eq(former.protocols.iter().map(|it| &it.name))
            && member.topics() == former.topics();
        // It has only missed its reply. But a leader joins a stable group to assign anew, as when a topic has grown.
        let repeats = !is_newcomer
            && member.protocols == former.protocols
            && (self.phase == Phase::Syncing || self.phase == Phase::Stable && self.leader != *id);
        member.assignment = former.assignment;
        member.instance_id = former.instance_id;
        if repeats {
            member.waiting = None;
            member.owes_sync = former.owes_sync;
        } else if resumes {
            let (record, can_skip_assignment) = (self.last_record + 1, join.can_skip_assignment);
            member.waiting = Some(Waiting::Return { ticket, record, former_id, can_skip_assignment });
        }
        self.members.insert(id.clone(), member);
        if repeats {
            return Some(Reply::Joined(self.joined(id)));
        }
        if resumes {
            self.write_record();
        } else {
            self.rebalance(now);
        }
        None
    }

    /// The members always have a protocol in common.
    fn check_protocols(&self, join: &Join, former_id: Option<&str>) -> Result<(), Refusal> {
        let others = || self.members.iter().filter(|(id, _)| Some(id.as_str()) != former_id).map(|(_, member)| member);
        let is_name = |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len());
        let fits = is_name(&join.protocol_type)
            && (self.is_empty() || join.protocol_type == self.protocol_type)
            && join.protocols.len() <= MAX_PROTOCOLS
            && join.protocols.iter().all(|protocol| protocol.name.len() <= MAX_NAME_BYTES)
            && join.protocols.iter().any(|protocol| others().all(|other| other.metadata(&protocol.name).is_some()));
        if fits { Ok(()) } else { Err(Refusal::InconsistentProtocol) }
    }

    fn check_room(&self, id: &str, member: &Member, former_id: Option<&str>) -> Result<(), Refusal> {
        let freed = former_id.map_or(0, |former_id| self.members[former_id].size_bytes(former_id));
        let has_place = former_id.is_some() || self.promised.contains_key(id);
        let fits = (has_place || self.members.len() + self.promised.len() < MAX_MEMBERS)
            && self.metadata_bytes() - freed + member.size_bytes(id) <= MAX_METADATA_BYTES;
        if fits { Ok(()) } else { Err(Refusal::GroupFull) }
    }

    fn gather(&mut self, now: Moment) {
        let began = if self.phase == Phase::Empty { Some(now) } else { self.gathering.map(|it| it.began) };
        self.gathering =
            began.map(|began| Gathering { began, ends: now.plus(GATHERING_PAUSE).min(began.plus(GATHERING_LIMIT)) });
    }

    /// Begins a round, unless one is under way.
    pub(super) fn rebalance(&mut self, now: Moment) {
        if self.phase == Phase::Joining {
            return;
        }
        for member in self.members.values_mut() {
            member.owes_sync = false;
            member.waiting = match member.waiting.take() {
                Some(Waiting::Sync(ticket)) => {
                    member.last_heard = now;
                    self.replies.push((ticket, Reply::Refused(Refusal::RebalanceInProgress)));
                    None
                }
                waiting => waiting.map(|waiting| Waiting::Join(waiting.ticket())),
            };
        }
        self.phase = Phase::Joining;
        self.assignment_record = None;
        self.renew_patience(now);
    }

    fn renew_patience(&mut self, now: Moment) {
        let longest = self.members.values().map(|member| member.rebalance_timeout).max().unwrap_or_default();
        self.patience_ends = Some(now.plus(longest.max(GATHERING_LIMIT)));
    }

    /// Begins the next generation, if everybody has joined or the time is up.
    pub(super) fn finish_joining(&mut self, now: Moment) {
        if self.phase != Phase::Joining {
            return;
        }
        self.gathering.take_if(|gathering| gathering.ends <= now);
        let is_late = self.patience_ends.is_some_and(|end| end <= now);
        if is_late {
            // A static member keeps its share until its session ends: it may be restarting.
            self.expel(now, |member| !member.has_joined() && member.instance_id.is_none());
        }
        let all_here = self.promised.is_empty() && self.members.values().all(Member::has_joined);
        if self.is_empty() {
            self.become_empty();
        } else if is_late || all_here && self.gathering.is_none() {
            self.renew_patience(now);
            self.begin_generation(now);
        }
    }

    fn become_empty(&mut self) {
        self.next_generation(Phase::Empty);
        self.patience_ends = None;
        self.protocol.clear();
        self.leader.clear();
        self.write_record();
    }

    fn next_generation(&mut self, phase: Phase) {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.phase = phase;
        self.gathering = None;
    }

    fn begin_generation(&mut self, now: Moment) {
        let joined = self.members.iter().filter(|(_, member)| member.has_joined());
        let joined: Vec<_> = joined.map(|(id, _)| id.clone()).collect();
        // With only absent static members, nobody could assign.
        let Some(first) = joined.first() else { return };
        if !joined.contains(&self.leader) {
            self.leader.clone_from(first);
        }
        self.next_generation(Phase::Syncing);
        self.protocol = self.vote().unwrap_or_default();
        self.members.values_mut().for_each(|member| member.assignment = Bytes::new());
        for id in &joined {
            let reply = Reply::Joined(self.joined(id));
            let Some(member) = self.members.get_mut(id) else { continue };
            member.hear(now);
            member.owes_sync = true;
            self.replies.extend(member.waiting.take().map(|waiting| (waiting.ticket(), reply)));
        }
    }

    /// Each member votes for its favourite among the protocols that all have. The leader's order breaks a tie.
    fn vote(&self) -> Option<String> {
        let offered = self.members.get(&self.leader)?.protocols.iter().map(|protocol| &protocol.name);
        let shared: Vec<_> =
            offered.filter(|name| self.members.values().all(|it| it.metadata(name).is_some())).collect();
        let favourites = self.members.values().filter_map(|member| {
            member.protocols.iter().map(|protocol| &protocol.name).find(|name| shared.contains(name))
        });
        let votes = |name: &String| favourites.clone().filter(|favourite| *favourite == name).count();
        shared.iter().copied().min_by_key(|name| Reverse(votes(name))).cloned()
    }

    pub(super) fn joined(&self, id: &str) -> Joined {
        Joined {
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            member_id: id.to_owned(),
            members: if self.leader == id { self.describe().members } else { Vec::new() },
            skip_assignment: false,
        }
    }
}
