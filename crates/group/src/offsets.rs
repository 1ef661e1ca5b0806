//! Committing, deleting and expiring offsets. Unless a call here is refused, it gets one [`Output::Finished`].

use std::collections::BTreeSet;
use std::time::Duration;

use skidway_model::{Error, ErrorCode, Moment, Now, PartitionId, Result};

use crate::classic::{Classic, Identity, Refusal};
use crate::coordinator::{Coordinator, Group};
use crate::entry::{Change, Commit};
use crate::limits::{check_commit_size, check_group_name};
use crate::membership::Membership;
use crate::messages::{GroupOffset, Output, Position, Ticket};

/// Expiry goes by the wall clock, which may jump while a timer runs.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

impl Coordinator {
    /// Stores offsets for a group that has no members.
    pub fn commit(&mut self, ticket: Ticket, group: &str, offsets: &[GroupOffset], now: Now) -> Result<()> {
        self.groups.get(group).map_or(Ok(()), |known| known.membership.check_empty(group))?;
        self.store_named(ticket, group, offsets, now)
    }

    /// Stores offsets in the name of a member of Kafka's protocol, or of nobody.
    pub fn commit_classic(
        &mut self,
        ticket: Ticket,
        group: &str,
        identity: &Identity,
        offsets: &[GroupOffset],
        now: Now,
    ) -> Result<std::result::Result<(), Refusal>> {
        let verdict = match self.groups.get_mut(group).map(|group| &mut group.membership) {
            Some(Membership::Classic(assembly)) => assembly.classic.check_commit(identity, now.moment),
            Some(Membership::Native(_)) => Err(Refusal::UnknownMember),
            Some(Membership::Nobody) | None => Classic::default().check_commit(identity, now.moment),
        };
        match verdict {
            Ok(()) => self.store_named(ticket, group, offsets, now).map(Ok),
            refused => Ok(refused),
        }
    }

    /// Forgets a group that has no members.
    pub fn delete(&mut self, ticket: Ticket, group: &str, now: Now) -> Result<()> {
        self.known(group)?.membership.check_empty(group)?;
        self.forget(group);
        self.finish(ticket, group, now);
        Ok(())
    }

    /// Forgets some offsets, of topics that no member subscribes to.
    pub fn delete_offsets(
        &mut self,
        ticket: Ticket,
        group: &str,
        partitions: &[(String, u32)],
        now: Now,
    ) -> Result<()> {
        let subscribed = self.known(group)?.membership.topics();
        let is_read = |topic: &String| subscribed.as_ref().is_none_or(|topics| topics.contains(topic));
        if let Some((topic, _)) = partitions.iter().find(|(topic, _)| is_read(topic)) {
            let message = format!("group {group:?} has members that read {topic:?}; stop them first");
            return Err(Error::new(ErrorCode::GroupInUse, message));
        }
        let named = partitions.iter().filter_map(|(topic, index)| self.catalog.find(topic, *index));
        let doomed = &named.collect::<BTreeSet<_>>() & &self.keys(group);
        let (_, mut pen) = self.open(group);
        doomed.into_iter().for_each(|id| pen.write(Change::Offset(id, None)));
        self.finish(ticket, group, now);
        Ok(())
    }

    /// The offsets that are durable. An unknown group has none.
    pub fn committed(&self, group: &str) -> Vec<GroupOffset> {
        let named = self.ledger.offsets(group).filter_map(|(id, commit)| {
            Some(GroupOffset::new(self.catalog.name(id.topic)?, id.index, commit.position.clone()))
        });
        let mut offsets: Vec<_> = named.collect();
        offsets.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        offsets
    }

    /// Writes offsets that their sender may commit. Those of a deleted topic are dropped.
    pub(crate) fn store(&mut self, group: &str, mut positions: Vec<(PartitionId, Position)>, now: Now) -> Result<()> {
        positions.retain(|(id, _)| self.catalog.name(id.topic).is_some());
        let grows = positions.iter().any(|(id, new)| {
            self.ledger.commit(group, *id).is_none_or(|old| old.position.metadata.len() < new.metadata.len())
        });
        self.admit(group, grows)?;
        self.counts.commits += 1;
        let (_, mut pen) = self.open(group);
        for (id, position) in positions {
            pen.write(Change::Offset(id, Some(Commit { position, time: now.wall })));
        }
        Ok(())
    }

    /// For a group without members or unwritten records: forgets it if its time has come, or says when to look again.
    pub(crate) fn expire(&mut self, group: &str, now: Now) -> Option<Moment> {
        let Some(page) = self.ledger.groups.get(group) else {
            self.groups.remove(group);
            return None;
        };
        if let Some(last_commit) = page.offsets.values().map(|commit| commit.time).max() {
            let emptied = page.activity.and_then(|activity| activity.empty_since).unwrap_or(last_commit);
            let left = last_commit.max(emptied).plus(self.catalog.retention?).since(now.wall);
            if !left.is_zero() {
                return Some(now.moment.plus(left.min(LONGEST_SLEEP)));
            }
            tracing::info!(?group, "the offsets of a group without members have expired");
            self.counts.expired_groups += 1;
        }
        self.forget(group);
        None
    }

    fn store_named(&mut self, ticket: Ticket, group: &str, offsets: &[GroupOffset], now: Now) -> Result<()> {
        check_commit_size(offsets.len())?;
        let resolve = |offset: &GroupOffset| {
            offset.check()?;
            let GroupOffset { topic, partition, .. } = offset;
            let id = self.catalog.find(topic, *partition).ok_or_else(|| {
                let exists = self.catalog.topics.contains_key(topic);
                let code = if exists { ErrorCode::UnknownPartition } else { ErrorCode::UnknownTopic };
                Error::new(code, format!("{topic}/{partition} does not exist; nothing was committed"))
            })?;
            Ok((id, offset.position()))
        };
        let positions = offsets.iter().map(resolve).collect::<Result<_>>()?;
        self.store(group, positions, now)?;
        self.finish(ticket, group, now);
        Ok(())
    }

    fn finish(&mut self, ticket: Ticket, group: &str, now: Now) {
        self.edit(group, now, |_, pen| pen.tell(ticket, Output::Finished(Ok(()))));
    }

    fn known(&self, group: &str) -> Result<&Group> {
        check_group_name(group)?;
        self.groups.get(group).ok_or_else(|| unknown_group(group))
    }

    /// The partitions in which a group has an offset, or is about to.
    pub(crate) fn keys(&self, group: &str) -> BTreeSet<PartitionId> {
        let mut keys: BTreeSet<_> = self.ledger.offsets(group).map(|(id, _)| id).collect();
        if self.groups.get(group).is_some_and(|group| group.last_write > self.journal.written) {
            for entry in self.journal.entries().filter(|entry| entry.group == group) {
                if let Change::Offset(id, Some(_)) = entry.change {
                    keys.insert(id);
                }
            }
        }
        keys
    }

    fn forget(&mut self, group: &str) {
        let keys = self.keys(group);
        let had_activity = self.groups.get_mut(group).and_then(|group| group.activity.take()).is_some();
        let (membership, mut pen) = self.open(group);
        membership.clear(&mut pen);
        keys.into_iter().for_each(|id| pen.write(Change::Offset(id, None)));
        // Last, since offsets that outlived it would seem to have been idle for longer.
        if had_activity {
            pen.write(Change::Activity(None));
        }
    }
}

pub fn unknown_group(group: &str) -> Error {
    Error::new(ErrorCode::UnknownGroup, format!("group {group:?} does not exist; see `skidway group list`"))
}
