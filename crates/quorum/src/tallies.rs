//! Finds out that a member's files are an old copy (R17).
//!
//! Such a member has forgotten votes and entries that others counted on. So each member counts the syncs of its log,
//! tells the count only once it is durable, and passes on the highest that it has heard of every other. An honest member
//! is never behind what others remember of it. One that is has gone back, and must give up its identity.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use skidway_proto::cluster as pb;
use skidway_proto::cluster::raft_log_record::Event;
use tokio_util::sync::CancellationToken;

use crate::types::Member;
use crate::wire::Wire;

pub type Counts = BTreeMap<Member, u64>;

pub struct Tallies {
    me: Member,
    state: Mutex<State>,
    /// Cancelled once another member remembers more of this one than it does itself.
    pub gone_back: CancellationToken,
}

struct State {
    /// Its keys are this member and those of the quorum, which bounds it.
    counts: Counts,
    is_written: bool,
}

impl Tallies {
    pub fn new(me: Member, mut counts: Counts) -> Self {
        counts.entry(me).or_default();
        Self { me, state: Mutex::new(State { counts, is_written: true }), gone_back: CancellationToken::new() }
    }

    pub fn set_members(&self, members: &BTreeSet<Member>) {
        let counts = &mut self.state.lock().counts;
        counts.retain(|member, _| *member == self.me || members.contains(member));
        for member in members {
            counts.entry(*member).or_default();
        }
    }

    pub fn is_member(&self, member: Member) -> bool {
        self.state.lock().counts.contains_key(&member)
    }

    pub fn to_wire(&self) -> Option<pb::RaftTallies> {
        Some(self.state.lock().counts.to_wire())
    }

    /// Takes in what another member of the cluster knows.
    pub fn hear(&self, theirs: &Counts) {
        let State { counts, is_written } = &mut *self.state.lock();
        for (member, &heard) in theirs {
            match counts.get_mut(member).filter(|known| **known < heard) {
                Some(_) if *member == self.me => self.gone_back.cancel(),
                Some(known) => (*known, *is_written) = (heard, false),
                None => {}
            }
        }
    }

    /// Whether `sender` says less of itself than it is known to have done. So does a message that was overtaken.
    pub fn is_behind(&self, sender: Member, theirs: &Counts) -> bool {
        theirs.get(&sender) < self.state.lock().counts.get(&sender)
    }

    pub fn has_news(&self) -> bool {
        !self.state.lock().is_written
    }

    /// The record for the log, counting `further` syncs that are about to cover it.
    pub fn record(&self, further: u64) -> Event {
        let mut state = self.state.lock();
        state.is_written = true;
        let mut counts = state.counts.clone();
        *counts.entry(self.me).or_default() += further;
        Event::Tallies(counts.to_wire())
    }

    pub fn count_sync(&self) {
        *self.state.lock().counts.entry(self.me).or_default() += 1;
    }
}
