//! A group's members, of whichever protocol. The two never mix.

use std::collections::{BTreeSet, VecDeque};

use skidway_model::{Error, ErrorCode, Moment, Result};

use crate::catalog::Catalog;
use crate::classic::{Classic, Phase};
use crate::entry::Change;
use crate::journal::{Pen, Serial};
use crate::ledger::Page;
use crate::messages::{Output, Ticket};
use crate::roster::Roster;

#[derive(Default)]
pub(crate) enum Membership {
    #[default]
    Nobody,
    Native(Roster),
    Classic(Box<Assembly>),
}

/// A classic group, and the state of its records.
#[derive(Default)]
pub(crate) struct Assembly {
    pub classic: Classic,
    /// Its records that are not yet committed, with its own ids for them.
    unstored: VecDeque<(Serial, u64)>,
    recorded: bool,
    stable: bool,
}

impl Membership {
    pub fn restore(page: &Page, now: Moment) -> Result<Self> {
        Ok(match &page.classic {
            _ if !page.seats.is_empty() => Self::Native(Roster::restore(&page.seats, now)),
            Some(record) => {
                let classic = Classic::restore(record, now)?;
                let stable = classic.phase() == Phase::Stable;
                Self::Classic(Box::new(Assembly { classic, unstored: VecDeque::new(), recorded: true, stable }))
            }
            None => Self::Nobody,
        })
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Nobody => 0,
            Self::Native(roster) => roster.members.len(),
            Self::Classic(assembly) => assembly.classic.describe().members.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Nobody => true,
            Self::Native(roster) => roster.members.is_empty(),
            Self::Classic(assembly) => assembly.classic.is_empty(),
        }
    }

    /// Refuses what must not be done under members.
    pub fn check_empty(&self, group: &str) -> Result<()> {
        let members = match self.count() {
            0 => return Ok(()),
            1 => "1 member".to_owned(),
            count => format!("{count} members"),
        };
        let message = format!("group {group:?} has {members}; stop them first, and see `skidway group describe`");
        Err(Error::new(ErrorCode::GroupInUse, message))
    }

    /// The topics that the members subscribe to. `None` if they do not say.
    pub fn topics(&self) -> Option<BTreeSet<String>> {
        match self {
            Self::Nobody => Some(BTreeSet::new()),
            Self::Native(roster) => {
                let topics: BTreeSet<_> = roster.members.values().flat_map(|member| &member.profile.topics).collect();
                Some(topics.into_iter().cloned().collect())
            }
            Self::Classic(assembly) => assembly.classic.topics(),
        }
    }

    /// The roster, which is begun if there are no members.
    pub fn native(&mut self, pen: &mut Pen) -> Result<&mut Roster> {
        if self.is_empty() {
            self.clear(pen);
            *self = Self::Native(Roster::default());
        }
        match self {
            Self::Native(roster) => Ok(roster),
            _ => Err(other_protocol(pen.group, "Kafka's protocol")),
        }
    }

    /// The classic group, which is begun if there is none.
    pub fn classic(&mut self, group: &str) -> Result<&mut Classic> {
        if matches!(self, Self::Nobody) {
            *self = Self::Classic(Box::default());
        }
        match self {
            Self::Classic(assembly) => Ok(&mut assembly.classic),
            _ => Err(other_protocol(group, "Skidway's gRPC API")),
        }
    }

    /// Forgets a membership that has no members.
    pub fn clear(&mut self, pen: &mut Pen) {
        if matches!(std::mem::take(self), Self::Classic(assembly) if assembly.recorded) {
            pen.write(Change::Classic(None));
        }
    }

    pub fn tick(&mut self, pen: &mut Pen, now: Moment) {
        match self {
            Self::Nobody => {}
            Self::Native(roster) => roster.expel(pen, |member| member.deadline() <= now),
            Self::Classic(assembly) => assembly.classic.tick(now),
        }
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        match self {
            Self::Nobody => None,
            Self::Native(roster) => roster.next_deadline(),
            Self::Classic(assembly) => assembly.classic.next_deadline(),
        }
    }

    /// Writes and tells what follows from the last event. Returns whether that made a new assignment.
    pub fn settle(&mut self, pen: &mut Pen, catalog: &Catalog, now: Moment) -> bool {
        let (rebalanced, idle) = match self {
            Self::Nobody => (false, false),
            Self::Native(roster) => (roster.reconcile(pen, catalog), roster.members.is_empty()),
            Self::Classic(assembly) => (assembly.settle(pen, now), assembly.classic.is_idle()),
        };
        if idle {
            self.clear(pen);
        }
        rebalanced
    }
}

impl Assembly {
    fn settle(&mut self, pen: &mut Pen, now: Moment) -> bool {
        while let Some((_, id)) = self.unstored.pop_front_if(|(serial, _)| *serial <= pen.journal.written) {
            self.classic.stored(id, true, now);
        }
        if let Some((id, record)) = self.classic.take_record() {
            pen.write(Change::Classic(Some(record)));
            self.unstored.push_back((*pen.last_write, id));
            self.recorded = true;
        }
        // It holds back those that must wait itself, and a heartbeat should not wait for somebody's commit.
        for (ticket, reply) in self.classic.take_replies() {
            pen.tell_now(Ticket(ticket), Output::Classic(reply));
        }
        let was_stable = std::mem::replace(&mut self.stable, self.classic.phase() == Phase::Stable);
        self.stable && !was_stable
    }
}

fn other_protocol(group: &str, protocol: &str) -> Error {
    let message = format!("group {group:?} has members that use {protocol}; stop them first, or use another group");
    Error::new(ErrorCode::GroupInUse, message)
}
