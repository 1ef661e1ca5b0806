//! What the coordinator hears of the members that use `Subscribe`: their streams open, speak and break, and their
//! brokers die. Each event is passed to the group's roster.

use std::collections::BTreeSet;

use skidway_model::{Error, ErrorCode, Now, PartitionId, Result};

use crate::coordinator::Coordinator;
use crate::journal::Pen;
use crate::membership::Membership;
use crate::messages::{Attachment, Host, Message, Notice, Output, Position, Ticket};
use crate::roster::Roster;

impl Coordinator {
    /// Opens a member's stream. An error is a refusal.
    pub fn attach(&mut self, ticket: Ticket, attachment: Attachment, now: Now) -> Result<()> {
        let (group, member) = (attachment.group.clone(), attachment.member.clone());
        let is_known = self.roster(&group).is_some_and(|roster| roster.members.contains_key(&member));
        self.admit(&group, !is_known)?;
        self.edit(&group, now, |membership, pen| membership.native(pen)?.attach(pen, ticket, attachment, now.moment))?;
        self.streams.insert(ticket, (group, member));
        Ok(())
    }

    /// Takes the next message of a stream. One from a stream that has been ended or replaced changes nothing.
    pub fn hear(&mut self, ticket: Ticket, message: Message, now: Now) {
        let Some((group, id)) = self.streams.get(&ticket).cloned() else { return };
        let Some(member) = self.roster(&group).and_then(|roster| roster.on_stream(&id, ticket)) else { return };
        member.heard = now.moment;
        match message {
            Message::Ping => self.journal.ping(ticket, now.moment),
            Message::Commit(positions) => {
                let foreign = positions.iter().map(|(id, _)| *id).find(|id| !member.owned.contains(id));
                self.commit_owned(ticket, &group, positions, foreign, now);
            }
            Message::Release(partitions) => self.edit_roster(&group, now, |roster, _| roster.release(&id, &partitions)),
            Message::Leave => self.edit_roster(&group, now, |roster, pen| drop(roster.remove(pen, &id, Ok(())))),
        }
    }

    /// A stream has broken. Its member may still be reading, and keeps its partitions until its lease is over.
    pub fn detach(&mut self, ticket: Ticket) {
        let Some((group, id)) = self.streams.remove(&ticket) else { return };
        if let Some(member) = self.roster(&group).and_then(|roster| roster.on_stream(&id, ticket)) {
            member.stream = None;
        }
    }

    /// The brokers of all members that use `Subscribe`.
    pub fn hosts(&self) -> BTreeSet<Host> {
        self.rosters().flat_map(|(_, roster)| roster.members.values()).map(|member| member.profile.host).collect()
    }

    /// A broker's process has ended, so its members' leases need not be waited out.
    pub fn host_died(&mut self, host: Host, now: Now) {
        let groups: Vec<_> = self.rosters().map(|(name, _)| name.clone()).collect();
        for group in groups {
            self.edit_roster(&group, now, |roster, pen| roster.expel(pen, |member| member.profile.host == host));
        }
    }

    fn commit_owned(
        &mut self,
        ticket: Ticket,
        group: &str,
        positions: Vec<(PartitionId, Position)>,
        foreign: Option<PartitionId>,
        now: Now,
    ) {
        let outcome = match foreign {
            None => self.store(group, positions, now),
            Some(id) => {
                let (topic, index) = (self.catalog.name(id.topic).unwrap_or("a deleted topic"), id.index);
                let message = format!("the member does not own {topic}/{index}; nothing was committed");
                Err(Error::new(ErrorCode::MemberFenced, message))
            }
        };
        self.open(group).1.tell(ticket, outcome.map_or_else(Output::Refused, |()| Output::Notice(Notice::Committed)));
    }

    pub(crate) fn roster(&mut self, group: &str) -> Option<&mut Roster> {
        match &mut self.groups.get_mut(group)?.membership {
            Membership::Native(roster) => Some(roster),
            _ => None,
        }
    }

    fn rosters(&self) -> impl Iterator<Item = (&String, &Roster)> {
        self.groups.iter().filter_map(|(name, group)| match &group.membership {
            Membership::Native(roster) => Some((name, roster)),
            _ => None,
        })
    }

    fn edit_roster(&mut self, group: &str, now: Now, change: impl FnOnce(&mut Roster, &mut Pen)) {
        self.edit(group, now, |membership, pen| {
            if let Membership::Native(roster) = membership {
                change(roster, pen);
            }
        });
    }
}
