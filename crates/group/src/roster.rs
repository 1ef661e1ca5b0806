//! The members of a group that uses `Subscribe`, and who owns which partition.
//!
//! Each member has a share, which the assignment decides, and owns what it has been granted. A partition outside its
//! owner's share is revoked. It is granted to the next member only when the owner has released it or is gone, and the
//! grant is sent only when the record of it is committed. So the stored owners always include everybody who may be
//! reading, and a new coordinator need wait for nobody.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::{Error, ErrorCode, Moment, PartitionId, Result, TopicId};

use crate::assign::{Claim, assign};
use crate::catalog::Catalog;
use crate::entry::{Change, Seat};
use crate::journal::Pen;
use crate::limits::{MAX_MEMBERS, SILENCE};
use crate::messages::{Attachment, Grant, Notice, Output, Profile, Ticket};

#[derive(Default)]
pub(crate) struct Roster {
    pub members: BTreeMap<String, Member>,
    /// All that any member owns.
    taken: BTreeSet<PartitionId>,
    /// The shares must be worked out again.
    pub outdated: bool,
}

pub(crate) struct Member {
    pub profile: Profile,
    attempt: u64,
    pub owned: BTreeSet<PartitionId>,
    pub share: BTreeSet<PartitionId>,
    pub stream: Option<Stream>,
    pub heard: Moment,
    /// It differs from its last record.
    unsaved: bool,
}

pub(crate) struct Stream {
    pub ticket: Ticket,
    /// What it has been asked to release.
    revoked: BTreeSet<PartitionId>,
    /// How many partitions it was last told to expect.
    pending: Option<usize>,
}

impl Roster {
    /// The members get a full lease from now, since the last coordinator may just have renewed theirs.
    pub fn restore(seats: &BTreeMap<String, Seat>, now: Moment) -> Self {
        let mut roster = Self { outdated: true, ..Self::default() };
        for (id, seat) in seats {
            let mut member = Member::new(seat.profile.clone(), now);
            for (&topic, indexes) in &seat.owned {
                member.owned.extend(indexes.iter().map(|&index| PartitionId { topic, index }));
            }
            (member.attempt, member.share) = (seat.attempt, member.owned.clone());
            roster.taken.extend(&member.owned);
            roster.members.insert(id.clone(), member);
        }
        roster
    }

    pub fn attach(&mut self, pen: &mut Pen, ticket: Ticket, attachment: Attachment, now: Moment) -> Result<()> {
        let Attachment { group, member: id, attempt, profile, held, replaces } = attachment;
        let known = self.members.get(&id);
        if known.is_some_and(|member| attempt <= member.attempt) {
            return Err(superseded());
        }
        if !known.map_or(held.is_empty(), |member| held.is_subset(&member.owned)) {
            return Err(fenced(&group, &id));
        }
        if known.is_none() {
            let replaced = replaces.and_then(|previous| self.remove(pen, &previous, Err(fenced(&group, &previous))));
            if self.members.len() >= MAX_MEMBERS {
                let message = format!("group {group:?} has {MAX_MEMBERS} members, which is the limit");
                return Err(Error::new(ErrorCode::LimitReached, message));
            }
            let share = replaced.map(|previous| previous.share).unwrap_or_default();
            self.members.insert(id.clone(), Member { share, ..Member::new(profile, now) });
            self.outdated = true;
        }
        let Some(member) = self.members.get_mut(&id) else { return Ok(()) };
        // Either the grant or the release was lost with the last stream.
        for partition in member.owned.difference(&held) {
            self.taken.remove(partition);
        }
        (member.owned, member.attempt, member.heard, member.unsaved) = (held, attempt, now, true);
        if let Some(old) = member.stream.replace(Stream { ticket, revoked: BTreeSet::new(), pending: None }) {
            pen.tell(old.ticket, Output::Finished(Err(superseded())));
        }
        Ok(())
    }

    /// The member, if this is still its stream.
    pub fn on_stream(&mut self, id: &str, ticket: Ticket) -> Option<&mut Member> {
        self.members.get_mut(id).filter(|member| member.stream.as_ref().is_some_and(|stream| stream.ticket == ticket))
    }

    pub fn release(&mut self, id: &str, partitions: &[PartitionId]) {
        let Some(member) = self.members.get_mut(id) else { return };
        for partition in partitions {
            if member.owned.remove(partition) {
                self.taken.remove(partition);
                member.unsaved = true;
                member.stream.as_mut().map(|stream| stream.revoked.remove(partition));
            }
        }
    }

    /// Takes a member out, and ends its stream with `outcome`.
    pub fn remove(&mut self, pen: &mut Pen, id: &str, outcome: Result<()>) -> Option<Member> {
        let member = self.members.remove(id)?;
        for partition in &member.owned {
            self.taken.remove(partition);
        }
        self.outdated = true;
        pen.write(Change::Member(id.to_owned(), None));
        if let Some(stream) = &member.stream {
            pen.tell(stream.ticket, Output::Finished(outcome));
        }
        Some(member)
    }

    /// Takes out the members that can no longer be reading.
    pub fn expel(&mut self, pen: &mut Pen, is_gone: impl Fn(&Member) -> bool) {
        let gone: Vec<_> =
            self.members.iter().filter(|(_, member)| is_gone(member)).map(|(id, _)| id.clone()).collect();
        for id in gone {
            let error = fenced(pen.group, &id);
            self.remove(pen, &id, Err(error));
        }
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.members.values().map(Member::deadline).min()
    }

    pub fn is_stable(&self) -> bool {
        self.members.values().all(|member| member.owned == member.share)
    }

    /// Moves the owners towards the shares. Returns whether any share has changed.
    pub fn reconcile(&mut self, pen: &mut Pen, catalog: &Catalog) -> bool {
        let changed = std::mem::take(&mut self.outdated) && self.reassign(catalog);
        // Any prefix of the records may be all that survives, so those that free partitions go before those that take them.
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.unsaved) {
            member.save(pen, id);
        }
        for (id, member) in &mut self.members {
            member.advance(pen, id, &mut self.taken, catalog);
        }
        changed
    }

    fn reassign(&mut self, catalog: &Catalog) -> bool {
        let mut sizes = BTreeMap::new();
        let mut claims = Vec::new();
        for member in self.members.values() {
            let topics: Vec<_> = member.profile.topics.iter().filter_map(|name| catalog.topics.get(name)).collect();
            sizes.extend(topics.iter().copied().copied());
            let topics = topics.into_iter().map(|(id, _)| *id).collect();
            claims.push(Claim { topics, share: &member.share, owned: &member.owned });
        }
        let shares = assign(&sizes, &claims);
        let mut changed = false;
        for (member, share) in self.members.values_mut().zip(shares) {
            changed |= member.share != share;
            member.share = share;
        }
        changed
    }
}

impl Member {
    fn new(profile: Profile, heard: Moment) -> Self {
        let (owned, share) = (BTreeSet::new(), BTreeSet::new());
        Self { profile, attempt: 0, owned, share, stream: None, heard, unsaved: false }
    }

    /// When its lease has certainly run out.
    pub fn deadline(&self) -> Moment {
        self.heard.plus(SILENCE)
    }

    fn save(&mut self, pen: &mut Pen, id: &str) {
        let mut owned: BTreeMap<TopicId, Vec<u32>> = BTreeMap::new();
        for partition in &self.owned {
            owned.entry(partition.topic).or_default().push(partition.index);
        }
        let seat = Seat { profile: self.profile.clone(), attempt: self.attempt, owned };
        pen.write(Change::Member(id.to_owned(), Some(seat)));
        self.unsaved = false;
    }

    fn advance(&mut self, pen: &mut Pen, id: &str, taken: &mut BTreeSet<PartitionId>, catalog: &Catalog) {
        let Some(stream) = &mut self.stream else { return };
        let free = self.share.iter().filter(|partition| !taken.contains(partition));
        // The offsets are filled in when the grant leaves, by which time the last owner's commits are in the ledger.
        let grant =
            |id: &PartitionId| Some(Grant { id: *id, topic: catalog.name(id.topic)?.to_owned(), committed: None });
        let grants: Vec<_> = free.filter_map(grant).collect();
        self.owned.extend(grants.iter().map(|grant| grant.id));
        taken.extend(grants.iter().map(|grant| grant.id));

        let surplus = self.owned.difference(&self.share).copied();
        let revoked: Vec<_> = surplus.filter(|partition| stream.revoked.insert(*partition)).collect();
        let pending = self.share.difference(&self.owned).count();
        let is_news = stream.pending.replace(pending) != Some(pending) || !grants.is_empty();
        let ticket = stream.ticket;
        if !grants.is_empty() {
            self.save(pen, id);
        }
        if is_news {
            pen.tell(ticket, Output::Notice(Notice::Granted { grants, pending }));
        }
        if !revoked.is_empty() {
            pen.tell(ticket, Output::Notice(Notice::Revoked(revoked)));
        }
    }
}

fn fenced(group: &str, member: &str) -> Error {
    Error::new(ErrorCode::MemberFenced, format!("member {member:?} has lost its place in group {group:?}"))
}

fn superseded() -> Error {
    Error::new(ErrorCode::Unavailable, "the member has a later stream to its coordinator")
}
