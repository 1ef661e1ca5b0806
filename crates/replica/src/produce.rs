//! Taking writes, and answering them once they are as safe as their producer asked.

use skidway_model::{Error, ErrorCode, Moment, Now, Result};
use skidway_record::Summary;
use skidway_storage::{Appended, FRAME_OVERHEAD, Sequence};

use crate::replica::Role;
use crate::{Replica, timestamps};

/// When a write is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// Once it is committed.
    All,
    /// Once the leader's own copy is durable.
    Leader,
    /// At once.
    None,
}

/// A batch to append.
pub struct Write<'a> {
    pub batch: &'a [u8],
    /// What validating `batch` gave.
    pub summary: &'a Summary,
    pub acks: Acks,
    pub deadline: Moment,
}

/// Matches an [`Ack`] to its write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// The answer to a write that was taken. An error here always has an unknown outcome.
#[derive(Debug)]
pub struct Ack {
    pub ticket: Ticket,
    pub result: Result<Appended>,
}

pub(crate) struct Waiter {
    ticket: Ticket,
    appended: Appended,
    acks: Acks,
    deadline: Moment,
}

impl Waiter {
    pub fn fail(&self, error: Error) -> Ack {
        Ack { ticket: self.ticket, result: Err(error) }
    }
}

impl Replica {
    /// Appends a batch, or recognizes it as a retry (R13). An error is a refusal: this attempt stored nothing.
    pub fn produce(&mut self, write: &Write<'_>, now: Now) -> Result<Ticket> {
        self.leader()?;
        let label = &self.assignment.label;
        let header = &write.summary.header;
        let appended = match self.log.check_sequence(header, now.wall) {
            Sequence::Duplicate(first) => first,
            Sequence::Next => self.append(write, now)?,
            // Behind a refused batch, the reason for that refusal is the one to give.
            Sequence::OutOfOrder { expected } => {
                self.check_capacity(write.acks)?;
                let (producer, sequence) = (header.producer_id, header.base_sequence);
                let message = format!(
                    "producer {producer} sent sequence {sequence} to {label}, which expects {expected}; nothing was written"
                );
                return Err(Error::new(ErrorCode::OutOfOrderSequence, message));
            }
            Sequence::Fenced => {
                let message = format!("producer {} has since written to {label} in a later epoch", header.producer_id);
                return Err(Error::new(ErrorCode::ProducerFenced, message));
            }
            Sequence::TooManyProducers => {
                let message = format!(
                    "{label} has had too many idempotent producers within 24 hours; keep a producer instead of starting one for each write"
                );
                return Err(Error::new(ErrorCode::LimitReached, message));
            }
        };
        self.last_ticket += 1;
        let ticket = Ticket(self.last_ticket);
        if let Role::Leader(leader) = &mut self.role {
            leader.waiters.push_back(Waiter { ticket, appended, acks: write.acks, deadline: write.deadline });
        }
        self.release_waiters();
        Ok(ticket)
    }

    /// Refuses writes until then, so that none slips in between a look at the log and what is done about it.
    pub fn pause_writes(&mut self, until: Moment) {
        self.paused_until = until;
    }

    /// The writes that have been decided since the last call.
    pub fn take_acks(&mut self) -> impl Iterator<Item = Ack> {
        self.acks.drain(..)
    }

    fn append(&mut self, write: &Write<'_>, now: Now) -> Result<Appended> {
        let assignment = &self.assignment;
        timestamps::check(write.summary, &assignment.settings, now.wall)?;
        let label = &assignment.label;
        if assignment.settings.compaction.is_some() && write.summary.has_null_key {
            let message =
                format!("{label} is compacted (cleanup.policy), so every record needs a key; nothing was written");
            return Err(Error::new(ErrorCode::InvalidBatch, message));
        }
        if now.moment < self.paused_until {
            let message = format!("{label} is being checked before its topic is deleted; nothing was written");
            return Err(Error::new(ErrorCode::Unavailable, message));
        }
        self.check_capacity(write.acks)?;
        if let Role::Leader(leader) = &mut self.role {
            // Followers that have everything are not late until now.
            leader.followers.values_mut().for_each(|progress| progress.refresh(self.log.end_offset(), now.moment));
        }
        let appended = self.log.append(write.batch, assignment.state.leader_epoch, now.wall, &assignment.settings);
        self.credit_copies(FRAME_OVERHEAD + write.batch.len());
        Ok(appended)
    }

    fn check_capacity(&self, acks: Acks) -> Result<()> {
        let (label, node) = (&self.assignment.label, self.node);
        if self.stopping {
            let message = format!("broker {node} is stopping, and is handing {label} over; nothing was written");
            return Err(Error::new(ErrorCode::NotLeader, message));
        }
        if self.leading().and_then(|leader| leader.handover).is_some_and(|handover| handover.pauses_writes) {
            let message = format!("broker {node} is handing {label} over to another leader; nothing was written");
            return Err(Error::new(ErrorCode::NotLeader, message));
        }
        if let Some(cause) = &self.full {
            let message = format!("broker {node} has no room for {label}: {cause}; nothing was written");
            return Err(Error::new(ErrorCode::StorageFull, message));
        }
        if acks == Acks::All && !self.assignment.state.has_min_isr() {
            return Err(self.too_few_replicas("nothing was written"));
        }
        Ok(())
    }

    fn too_few_replicas(&self, outcome: &str) -> Error {
        let state = &self.assignment.state;
        let (label, have, need) = (&self.assignment.label, state.isr.len(), state.min_isr);
        let plural = if have == 1 { "" } else { "s" };
        let missing = state.replicas.iter().filter(|node| !state.isr.contains(node)).map(|node| {
            let condition = if self.assignment.active.contains_key(node) { "behind" } else { "down" };
            format!("broker {node} is {condition}")
        });
        let missing = missing.collect::<Vec<_>>().join(", ");
        let message = format!(
            "{label} has {have} in-sync replica{plural} and needs {need} (min.insync.replicas); {outcome}\n  \
             {missing}: see `skidway cluster health`"
        );
        Error::new(ErrorCode::NotEnoughReplicas, message)
    }

    /// Answers the writes that are safe enough, and those that cannot be committed with the ISR as it is (R7).
    pub(crate) fn release_waiters(&mut self) {
        let stuck = matches!(&self.role, Role::Leader(leader) if !leader.waiters.is_empty())
            && !self.assignment.state.has_min_isr();
        let error = stuck.then(|| self.too_few_replicas("the write may still be committed").with_unknown_outcome());
        let Role::Leader(leader) = &mut self.role else { return };
        leader.waiters.retain(|waiter| {
            let safe_end = match waiter.acks {
                Acks::All => self.log.high_watermark(),
                Acks::Leader => self.log.durable_offset(),
                Acks::None => self.log.end_offset(),
            };
            if waiter.appended.end_offset <= safe_end {
                self.acks.push(Ack { ticket: waiter.ticket, result: Ok(waiter.appended) });
            } else if let (Acks::All, Some(error)) = (waiter.acks, &error) {
                self.acks.push(waiter.fail(error.clone()));
            } else {
                return true;
            }
            false
        });
    }

    pub(crate) fn expire_waiters(&mut self, now: Moment) {
        let Role::Leader(leader) = &mut self.role else { return };
        leader.waiters.retain(|waiter| {
            if waiter.deadline > now {
                return true;
            }
            let message = format!(
                "the write to {} was not replicated in time, and may still be committed; see `skidway cluster health`",
                self.assignment.label
            );
            self.acks.push(waiter.fail(Error::new(ErrorCode::Timeout, message).with_unknown_outcome()));
            false
        });
    }
}
