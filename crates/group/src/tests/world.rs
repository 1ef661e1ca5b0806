//! A coordinator with a log, a clock, and members that follow the protocol. Ownership is checked at every grant.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use skidway_model::{BrokerEpoch, ErrorCode, Moment, NodeId, Now, Offset, PartitionId, Result, Timestamp, TopicId};

use crate::*;

pub const GROUP: &str = "g";
pub const RETENTION: Duration = Duration::from_secs(7 * 86_400);

pub struct World {
    pub coordinator: Coordinator,
    pub log: Vec<StoredRecord>,
    pub now: Now,
    pub topics: BTreeMap<String, (TopicId, u32)>,
    pub members: BTreeMap<u32, Member>,
    /// The outputs for tickets that are no member's.
    pub answers: BTreeMap<Ticket, Output>,
    /// The latest commit in each partition that a member was told is durable.
    pub acknowledged: BTreeMap<PartitionId, u64>,
    counter: u64,
}

#[derive(Default)]
pub struct Member {
    pub topics: BTreeSet<String>,
    pub ticket: Option<Ticket>,
    /// With the offset that each was granted at.
    pub held: BTreeMap<PartitionId, Option<u64>>,
    pub revoked: BTreeSet<PartitionId>,
    pub pending: Option<usize>,
    pub refusals: Vec<ErrorCode>,
    pub lease_ends: Moment,
    pub revocations: usize,
    attached: Option<Moment>,
    pings: VecDeque<Moment>,
    commits: VecDeque<(PartitionId, u64)>,
}

pub fn host(member: u32) -> Host {
    Host { node: NodeId(member), epoch: BrokerEpoch(1) }
}

pub fn offset(topic: &str, partition: u32, offset: u64) -> GroupOffset {
    GroupOffset::new(topic, partition, Position { offset: Offset(offset), ..Position::default() })
}

impl World {
    pub fn new(topics: &[(&str, u32)]) -> Self {
        let now = Now { moment: Moment(1), wall: Timestamp(1_700_000_000_000) };
        let coordinator = Coordinator::new(Ledger::default(), Catalog::default(), now).unwrap();
        let (log, members, answers, acknowledged) = Default::default();
        let mut world =
            Self { coordinator, log, now, topics: BTreeMap::new(), members, answers, acknowledged, counter: 0 };
        topics.iter().for_each(|(name, partitions)| world.set_topic(name, *partitions));
        world
    }

    pub fn ticket(&mut self) -> Ticket {
        self.counter += 1;
        Ticket(self.counter)
    }

    /// Creates or grows a topic, or deletes it with 0.
    pub fn set_topic(&mut self, name: &str, partitions: u32) {
        let fresh = TopicId::from_u128(self.ticket().0.into());
        self.topics.entry(name.to_owned()).or_insert((fresh, 0)).1 = partitions;
        self.topics.retain(|_, (_, partitions)| *partitions > 0);
        self.coordinator.update(self.catalog(), self.now);
        self.deliver();
    }

    pub fn id(&self, topic: &str, index: u32) -> PartitionId {
        PartitionId { topic: self.topics[topic].0, index }
    }

    pub fn member(&mut self, member: u32) -> &mut Member {
        self.members.entry(member).or_default()
    }

    pub fn held(&self, member: u32) -> BTreeSet<PartitionId> {
        self.members[&member].held.keys().copied().collect()
    }

    pub fn join(&mut self, member: u32, topics: &[&str]) {
        self.member(member).topics = topics.iter().map(ToString::to_string).collect();
        self.attach(member).unwrap();
    }

    pub fn attachment(&mut self, member: u32) -> Attachment {
        let topics = self.member(member).topics.clone();
        Attachment {
            group: GROUP.to_owned(),
            member: member.to_string(),
            attempt: self.ticket().0,
            profile: Profile { host: host(member), client_name: "c".to_owned(), address: "a".to_owned(), topics },
            held: self.held(member),
            replaces: None,
        }
    }

    pub fn attach(&mut self, member: u32) -> Result<()> {
        let attachment = self.attachment(member);
        self.attach_with(member, attachment)
    }

    pub fn attach_with(&mut self, id: u32, attachment: Attachment) -> Result<()> {
        let (ticket, now) = (self.ticket(), self.now);
        self.coordinator.attach(ticket, attachment, now)?;
        let member = self.member(id);
        (member.ticket, member.attached) = (Some(ticket), Some(now.moment));
        member.pings.clear();
        member.commits.clear();
        self.deliver();
        Ok(())
    }

    pub fn cut(&mut self, member: u32) {
        if let Some(ticket) = self.member(member).ticket.take() {
            self.coordinator.detach(ticket);
        }
    }

    pub fn ping(&mut self, member: u32) {
        let now = self.now.moment;
        self.member(member).pings.push_back(now);
        self.say(member, Message::Ping);
    }

    pub fn commit(&mut self, member: u32, id: PartitionId, offset: u64) {
        self.member(member).commits.push_back((id, offset));
        self.say(member, Message::Commit(vec![(id, Position { offset: Offset(offset), ..Position::default() })]));
    }

    pub fn release(&mut self, id: u32) {
        let member = self.member(id);
        let revoked = std::mem::take(&mut member.revoked);
        member.held.retain(|id, _| !revoked.contains(id));
        self.say(id, Message::Release(revoked.into_iter().collect()));
    }

    pub fn leave(&mut self, member: u32) {
        self.member(member).held.clear();
        self.say(member, Message::Leave);
        self.members.remove(&member);
    }

    /// Stores offsets from outside the group.
    pub fn store(&mut self, offsets: &[GroupOffset]) -> Result<Ticket> {
        let ticket = self.ticket();
        self.coordinator.commit(ticket, GROUP, offsets, self.now)?;
        self.deliver();
        Ok(ticket)
    }

    pub fn committed(&self) -> Vec<GroupOffset> {
        self.coordinator.committed(GROUP)
    }

    /// Commits up to that many records.
    pub fn write(&mut self, most: usize) {
        let records: Vec<_> = self.coordinator.unwritten().take(most).cloned().collect();
        self.coordinator.written(records.len(), self.now);
        self.log.extend(records);
        self.deliver();
    }

    pub fn flush(&mut self) {
        while self.coordinator.unwritten().next().is_some() {
            self.write(usize::MAX);
        }
    }

    /// Writes and releases until nothing is left to do.
    pub fn settle(&mut self) {
        self.flush();
        while let Some((&id, _)) = self.members.iter().find(|(_, member)| !member.revoked.is_empty()) {
            self.release(id);
            self.flush();
        }
    }

    /// The coordinator is woken only if it asked to be.
    pub fn pass(&mut self, span: Duration) {
        self.now = Now { moment: self.now.moment.plus(span), wall: self.now.wall.plus(span) };
        for member in self.members.values_mut().filter(|member| member.lease_ends <= self.now.moment) {
            // Its broker reports the loss, and drops the stream.
            if member.attached.is_none_or(|sent| sent.plus(LEASE) <= self.now.moment) || !member.held.is_empty() {
                *member = Member { topics: member.topics.clone(), ..Member::default() };
            }
        }
        if self.coordinator.next_deadline().is_some_and(|due| due <= self.now.moment) {
            self.coordinator.tick(self.now);
        }
        self.deliver();
    }

    /// Another coordinator loads the log, compacted, with that many of the records that were in flight.
    pub fn fail_over(&mut self, survivors: usize) {
        self.log.extend(self.coordinator.unwritten().take(survivors).cloned());
        let latest: BTreeMap<_, _> = self.log.drain(..).map(|record| (record.key.clone(), record)).collect();
        self.log = latest.into_values().filter(|record| record.value.is_some()).collect();
        self.coordinator = Coordinator::new(self.replay(), self.catalog(), self.now).unwrap();
        self.members.values_mut().for_each(|member| member.ticket = None);
    }

    pub fn replay(&self) -> Ledger {
        let mut ledger = Ledger::default();
        self.log.iter().for_each(|record| ledger.replay(record).unwrap());
        ledger
    }

    pub fn deliver(&mut self) {
        for (ticket, output) in self.coordinator.take_outputs() {
            match self.members.iter().find(|(_, member)| member.ticket == Some(ticket)) {
                Some((&id, _)) => self.tell(id, output),
                None => drop(self.answers.insert(ticket, output)),
            }
        }
    }

    fn catalog(&self) -> Catalog {
        Catalog::new(self.topics.clone(), Some(RETENTION))
    }

    fn say(&mut self, member: u32, message: Message) {
        if let Some(ticket) = self.member(member).ticket {
            self.coordinator.hear(ticket, message, self.now);
        }
        self.deliver();
    }

    fn tell(&mut self, id: u32, output: Output) {
        if let Output::Notice(Notice::Granted { grants, .. }) = &output {
            grants.iter().for_each(|grant| self.check(grant));
        }
        let member = self.members.get_mut(&id).unwrap();
        match output {
            Output::Notice(Notice::Granted { grants, pending }) => {
                member.lease_ends = member.attached.take().map_or(member.lease_ends, |sent| sent.plus(LEASE));
                member.held.extend(grants.into_iter().map(|grant| (grant.id, grant.committed.map(|at| at.offset.0))));
                member.pending = Some(pending);
            }
            Output::Notice(Notice::Revoked(ids)) => {
                member.revocations += ids.len();
                member.revoked.extend(ids.into_iter().filter(|id| member.held.contains_key(id)));
            }
            Output::Notice(Notice::Committed) => self.acknowledged.extend([member.commits.pop_front().unwrap()]),
            Output::Notice(Notice::Pong) => member.lease_ends = member.pings.pop_front().unwrap().plus(LEASE),
            Output::Refused(error) => {
                member.commits.pop_front().unwrap();
                member.refusals.push(error.code);
            }
            Output::Finished(outcome) => {
                member.ticket = None;
                member.refusals.extend(outcome.err().map(|error| error.code));
            }
            Output::Classic(reply) => panic!("member {id} got {reply:?}"),
        }
    }

    fn check(&self, grant: &Grant) {
        let reader = self.members.iter().find(|(_, member)| member.held.contains_key(&grant.id));
        assert_eq!(reader.map(|(id, _)| id), None, "{} was granted while it was being read", grant.id);
        if self.topics.values().any(|(topic, _)| *topic == grant.id.topic) {
            let (given, floor) = (grant.committed.as_ref().map(|at| at.offset.0), self.acknowledged.get(&grant.id));
            assert!(given >= floor.copied(), "{} was granted at {given:?}, after a commit of {floor:?}", grant.id);
        }
    }
}
