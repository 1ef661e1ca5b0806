//! All that `raft.log` says, in memory. Snapshots keep it small.

use std::collections::BTreeMap;

use openraft::EntryPayload;
use skidway_proto::cluster::raft_log_record::Event;

use crate::tallies::Counts;
use crate::types::{Entry, Member, Membership, Position, Vote};
use crate::wire::{Malformed, Wire};

pub struct LogState {
    pub owner: Member,
    pub vote: Option<Vote>,
    pub purged: Option<Position>,
    pub committed: Option<Position>,
    pub entries: BTreeMap<u64, Entry>,
    /// As they were read. From then on the log's writer keeps them.
    pub tallies: Counts,
}

impl LogState {
    pub fn new(owner: Member) -> Self {
        Self { owner, vote: None, purged: None, committed: None, entries: BTreeMap::new(), tallies: Counts::new() }
    }

    pub fn replay(events: Vec<Event>) -> Result<Self, Malformed> {
        let mut events = events.into_iter();
        let Some(Event::Owner(owner)) = events.next() else { return Err(Malformed::Field("the log has no owner")) };
        let mut state = Self::new(Member::from_wire(owner)?);
        for event in events {
            match event {
                Event::Owner(_) => return Err(Malformed::Field("the log has two owners")),
                Event::Ballot(ballot) => state.vote = Some(Vote::from_wire(ballot)?),
                Event::Entry(entry) => state.push(Entry::from_wire(entry)?),
                Event::TruncatedFrom(index) => state.truncate_from(index),
                Event::Purged(position) => state.purge(Position::from_wire(position)?),
                Event::Tallies(tallies) => state.tallies = Counts::from_wire(tallies)?,
                Event::Committed(position) => state.committed = Some(Position::from_wire(position)?),
            }
        }
        Ok(state)
    }

    /// The shortest sequence of events that replays to this state, but for the tallies.
    pub fn events(&self) -> Vec<Event> {
        let mut events = vec![Event::Owner(self.owner.to_wire())];
        events.extend(self.vote.map(|vote| Event::Ballot(vote.to_wire())));
        events.extend(self.purged.map(|purged| Event::Purged(purged.to_wire())));
        events.extend(self.entries.values().map(|entry| Event::Entry(entry.to_wire())));
        events.extend(self.committed.map(|committed| Event::Committed(committed.to_wire())));
        events
    }

    pub fn push(&mut self, entry: Entry) {
        self.entries.insert(entry.log_id.index, entry);
    }

    pub fn truncate_from(&mut self, index: u64) {
        self.entries.split_off(&index);
    }

    pub fn purge(&mut self, through: Position) {
        self.entries = self.entries.split_off(&(through.index + 1));
        self.purged = Some(through);
    }

    pub fn last(&self) -> Option<Position> {
        self.entries.values().next_back().map(|entry| entry.log_id).or(self.purged)
    }

    /// Whether metadata that has applied up to `position` can carry on from this log.
    pub fn continues(&self, position: Option<Position>) -> bool {
        let entry = position.and_then(|position| self.entries.get(&position.index));
        position == self.purged || entry.is_some_and(|entry| Some(entry.log_id) == position)
    }

    pub fn last_membership(&self) -> Option<&Membership> {
        self.entries.values().rev().find_map(|entry| match &entry.payload {
            EntryPayload::Membership(membership) => Some(membership),
            _ => None,
        })
    }
}
