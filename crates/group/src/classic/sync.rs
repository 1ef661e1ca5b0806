//! The second half of a rebalance: storing the leader's assignment, and then handing it out.

use std::collections::BTreeMap;

use bytes::Bytes;
use skidway_model::Moment;

use super::member::Waiting;
use super::{Assigned, Classic, Joined, MAX_ASSIGNMENT_BYTES, Phase, Refusal, Reply, SyncRequest};

impl Classic {
    /// `None` if the reply is put off.
    pub(super) fn sync(&mut self, ticket: u64, sync: &SyncRequest, now: Moment) -> Result<Option<Reply>, Refusal> {
        let id = &sync.identity.member_id;
        self.current_member(&sync.identity)?.hear(now);
        let differs = |claimed: &Option<String>, actual: &str| claimed.as_ref().is_some_and(|it| it != actual);
        if differs(&sync.protocol_type, &self.protocol_type) || differs(&sync.protocol, &self.protocol) {
            return Err(Refusal::InconsistentProtocol);
        }
        if self.phase == Phase::Joining {
            return Err(Refusal::RebalanceInProgress);
        }
        if self.phase == Phase::Syncing && *id == self.leader && self.assignment_record.is_none() {
            self.assign(&sync.assignments)?;
        }
        let is_stable = self.phase == Phase::Stable;
        let member = self.current_member(&sync.identity)?;
        member.owes_sync = false;
        if is_stable {
            return Ok(Some(self.assigned(id)));
        }
        let superseded = member.waiting.replace(Waiting::Sync(ticket));
        self.replies.extend(superseded.map(|it| (it.ticket(), Reply::Refused(Refusal::RebalanceInProgress))));
        Ok(None)
    }

    fn assign(&mut self, assignments: &[(String, Bytes)]) -> Result<(), Refusal> {
        if assignments.iter().map(|(_, assignment)| assignment.len()).sum::<usize>() > MAX_ASSIGNMENT_BYTES {
            return Err(Refusal::GroupFull);
        }
        let assignments: BTreeMap<_, _> = assignments.iter().map(|(id, assignment)| (id, assignment)).collect();
        for (id, member) in &mut self.members {
            member.assignment = assignments.get(id).map(|it| Bytes::copy_from_slice(it)).unwrap_or_default();
        }
        self.write_record();
        self.assignment_record = Some(self.last_record);
        Ok(())
    }

    fn assigned(&self, id: &str) -> Reply {
        Reply::Assigned(Assigned {
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            assignment: self.members.get(id).map(|member| member.assignment.clone()).unwrap_or_default(),
        })
    }

    /// Reports what became of a record from [`Self::take_record`]. A record stands for all earlier ones too.
    pub fn stored(&mut self, record: u64, durable: bool, now: Moment) {
        let settles_assignment = self.assignment_record.take_if(|awaited| *awaited <= record).is_some();
        let is_due = |waiting: &mut Waiting| match waiting {
            Waiting::Join(_) => false,
            Waiting::Sync(_) => settles_assignment,
            Waiting::Return { record: awaited, .. } => *awaited <= record,
        };
        let mut due = Vec::new();
        for (id, member) in &mut self.members {
            if let Some(waiting) = member.waiting.take_if(is_due) {
                member.hear(now);
                due.push((id.clone(), waiting));
            }
        }
        for (id, waiting) in due {
            let ticket = waiting.ticket();
            let reply = match waiting {
                _ if !durable => Reply::Refused(Refusal::NotStored),
                Waiting::Return { former_id, can_skip_assignment, .. } => {
                    Reply::Joined(self.returned(&id, former_id, can_skip_assignment))
                }
                _ => self.assigned(&id),
            };
            self.replies.push((ticket, reply));
        }
        if settles_assignment && durable {
            self.phase = Phase::Stable;
        } else if settles_assignment {
            self.rebalance(now);
        }
    }

    /// A leader that returns must not assign, for nobody would hear of it. One that cannot be told so is led to
    /// believe that its former self still leads.
    fn returned(&self, id: &str, former_id: String, can_skip_assignment: bool) -> Joined {
        let joined = self.joined(id);
        if self.leader != id {
            joined
        } else if can_skip_assignment {
            Joined { skip_assignment: true, ..joined }
        } else {
            Joined { leader: former_id, members: Vec::new(), ..joined }
        }
    }
}
