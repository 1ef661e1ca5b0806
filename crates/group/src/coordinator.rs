//! The groups of one partition of the offsets topic: their limits, their timers, and the way to the log.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::{Error, ErrorCode, Moment, Now, OFFSETS_TOPIC, Result};

use crate::catalog::Catalog;
use crate::classic::{Refusal, Reply, Request};
use crate::entry::{Activity, Change, StoredRecord};
use crate::journal::{Held, Journal, Pen, Serial};
use crate::ledger::Ledger;
use crate::limits::{MAX_GROUPS, MAX_STATE_BYTES, MAX_UNWRITTEN_BYTES, check_group_name};
use crate::membership::Membership;
use crate::messages::{Notice, Output, Ticket};

pub struct Coordinator {
    pub(crate) catalog: Catalog,
    pub(crate) ledger: Ledger,
    pub(crate) journal: Journal,
    /// Every group that has members, stored records or unwritten ones.
    pub(crate) groups: BTreeMap<String, Group>,
    /// The group and the member of each open stream.
    pub(crate) streams: BTreeMap<Ticket, (String, String)>,
    timers: BTreeSet<(Moment, String)>,
    pub(crate) counts: Counts,
    /// What all classic groups hold. The ledger knows only of those whose assignment is stored.
    classic_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Group {
    pub membership: Membership,
    /// As last decided, so perhaps ahead of the ledger.
    pub activity: Option<Activity>,
    pub last_write: Serial,
    /// No timeout of its own falls earlier.
    due: Option<Moment>,
    /// Its part of the coordinator's count.
    classic_bytes: usize,
}

/// What has happened since the last look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub rebalances: u64,
    pub commits: u64,
    pub expired_groups: u64,
}

impl Coordinator {
    pub fn new(ledger: Ledger, catalog: Catalog, now: Now) -> Result<Self> {
        let mut groups = BTreeMap::new();
        for (name, page) in &ledger.groups {
            let membership = Membership::restore(page, now.moment)?;
            groups.insert(name.clone(), Group { membership, activity: page.activity, ..Group::default() });
        }
        let (journal, streams, timers, counts) = Default::default();
        let mut coordinator = Self { catalog, ledger, journal, groups, streams, timers, counts, classic_bytes: 0 };
        coordinator.review(now);
        Ok(coordinator)
    }

    /// Takes in newer metadata.
    pub fn update(&mut self, catalog: Catalog, now: Now) {
        if catalog != self.catalog {
            self.catalog = catalog;
            self.review(now);
        }
    }

    /// Takes a request of Kafka's protocol. Unless it is refused here, it gets one [`Output::Classic`].
    pub fn classic(&mut self, ticket: Ticket, group: &str, request: Request, now: Now) -> Result<()> {
        check_group_name(group)?;
        self.check_classic_room(group, &request)?;
        if let Request::Join(join) = &request {
            self.admit(group, join.member_id.is_empty())?;
        } else if !self.groups.get(group).is_some_and(|group| matches!(group.membership, Membership::Classic(_))) {
            let refusal = Output::Classic(Reply::Refused(Refusal::UnknownMember));
            self.edit(group, now, |_, pen| pen.tell_now(ticket, refusal));
            return Ok(());
        }
        self.edit(group, now, |membership, _| {
            membership.classic(group).map(|classic| classic.handle(ticket.0, request, now.moment))
        })
    }

    /// Newcomers are turned away first, so that the groups at work can still rebalance.
    fn check_classic_room(&self, group: &str, request: &Request) -> Result<()> {
        let limit = match request {
            Request::Join(join) if join.member_id.is_empty() => MAX_STATE_BYTES,
            Request::Join(_) | Request::Sync(_) => 2 * MAX_STATE_BYTES,
            Request::Heartbeat(_) | Request::Leave(_) => return Ok(()),
        };
        if self.classic_bytes <= limit {
            return Ok(());
        }
        let message = format!(
            "group {group:?} belongs to a partition of {OFFSETS_TOPIC} whose members hold {} MiB, which is the limit",
            limit >> 20
        );
        Err(Error::new(ErrorCode::LimitReached, message))
    }

    /// When [`Self::tick`] may next have something to do.
    pub fn next_deadline(&self) -> Option<Moment> {
        self.timers.first().map(|(due, _)| *due).into_iter().chain(self.journal.pulse_due).min()
    }

    pub fn tick(&mut self, now: Now) {
        let due = self.timers.iter().take_while(|(due, _)| *due <= now.moment);
        for group in due.map(|(_, group)| group.clone()).collect::<Vec<_>>() {
            self.edit(&group, now, |membership, pen| membership.tick(pen, now.moment));
        }
        self.journal.tick(now.moment);
    }

    /// The records to append, in order. They stay here until they are [`Self::written`].
    pub fn unwritten(&self) -> impl Iterator<Item = &StoredRecord> {
        self.journal.records()
    }

    /// The first `count` of the unwritten records are committed.
    pub fn written(&mut self, count: usize, now: Now) {
        let mut touched = BTreeSet::new();
        for entry in std::iter::from_fn(|| self.journal.pop()).take(count) {
            touched.insert(entry.group.clone());
            self.ledger.apply(entry);
        }
        for group in touched {
            // A roster waits for no write, and settling a large one after each commit would be dear.
            if self.roster(&group).is_none() {
                self.settle(&group, now);
            }
        }
    }

    pub fn take_outputs(&mut self) -> Vec<(Ticket, Output)> {
        let complete = |Held { group, ticket, mut output }| {
            if let Output::Notice(Notice::Granted { grants, .. }) = &mut output {
                for grant in grants {
                    grant.committed = self.ledger.commit(&group, grant.id).map(|commit| commit.position.clone());
                }
            }
            (ticket, output)
        };
        self.journal.release().map(complete).collect()
    }

    pub fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }

    /// Checks that there is room for a change to a group, and for what it would add.
    pub(crate) fn admit(&self, group: &str, grows: bool) -> Result<()> {
        check_group_name(group)?;
        if self.journal.unwritten_bytes > MAX_UNWRITTEN_BYTES {
            let message = format!("the coordinator of group {group:?} is behind with its writes; try again");
            return Err(Error::new(ErrorCode::Unavailable, message));
        }
        let excess = if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(group) {
            format!("{MAX_GROUPS} groups")
        } else if grows && self.ledger.size_bytes > MAX_STATE_BYTES {
            format!("{} MiB of offsets and members", MAX_STATE_BYTES >> 20)
        } else {
            return Ok(());
        };
        let message = format!(
            "group {group:?} belongs to a partition of {OFFSETS_TOPIC} that holds {excess}, which is the limit; delete \
             groups that are not in use"
        );
        Err(Error::new(ErrorCode::LimitReached, message))
    }

    /// The group, begun if need be, and a way to write for it. [`Self::settle`] must follow, unless it has a roster.
    pub(crate) fn open<'a>(&'a mut self, name: &'a str) -> (&'a mut Membership, Pen<'a>) {
        let Group { membership, last_write, .. } = self.groups.entry(name.to_owned()).or_default();
        (membership, Pen { journal: &mut self.journal, group: name, last_write })
    }

    pub(crate) fn edit<T>(&mut self, name: &str, now: Now, change: impl FnOnce(&mut Membership, &mut Pen) -> T) -> T {
        let (membership, mut pen) = self.open(name);
        let result = change(membership, &mut pen);
        self.settle(name, now);
        result
    }

    /// Carries out what follows from an event in a group, and sets its timer.
    pub(crate) fn settle(&mut self, name: &str, now: Now) {
        let Some(group) = self.groups.get_mut(name) else { return };
        let mut pen = Pen { journal: &mut self.journal, group: name, last_write: &mut group.last_write };
        self.counts.rebalances += u64::from(group.membership.settle(&mut pen, &self.catalog, now.moment));

        let held = match &group.membership {
            Membership::Classic(assembly) => assembly.classic.size_bytes(),
            _ => 0,
        };
        self.classic_bytes = self.classic_bytes + held - std::mem::replace(&mut group.classic_bytes, held);

        let is_empty = group.membership.is_empty();
        if is_empty != group.activity.is_none_or(|activity| activity.empty_since.is_some()) {
            group.activity = Some(Activity { empty_since: is_empty.then_some(now.wall) });
            pen.write(Change::Activity(group.activity));
        }
        let is_at_rest = matches!(group.membership, Membership::Nobody) && group.last_write <= self.journal.written;
        let mut due = group.membership.next_deadline();
        if let Some(old) = group.due.take() {
            self.timers.remove(&(old, name.to_owned()));
        }
        if is_at_rest {
            due = self.expire(name, now);
        }
        if let (Some(due), Some(group)) = (due, self.groups.get_mut(name)) {
            group.due = Some(due);
            self.timers.insert((due, name.to_owned()));
        }
    }

    /// Brings every group in line with the catalog.
    fn review(&mut self, now: Now) {
        for name in self.groups.keys().cloned().collect::<Vec<_>>() {
            let stored = self.keys(&name).into_iter();
            let orphans: Vec<_> = stored.filter(|id| self.catalog.name(id.topic).is_none()).collect();
            self.edit(&name, now, |membership, pen| {
                orphans.into_iter().for_each(|id| pen.write(Change::Offset(id, None)));
                if let Membership::Native(roster) = membership {
                    roster.outdated = true;
                }
            });
        }
    }
}
