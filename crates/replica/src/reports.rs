//! What the replica has to tell the controller. Reports follow from its state, and repeat until that changes, so losing
//! one does no harm.

use std::time::Duration;

use skidway_model::control::{Report, ReportKind};
use skidway_model::{Moment, Now};

use crate::Replica;
use crate::fault::{Stage, is_heard};
use crate::replica::Role;

const REPEAT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Reporter {
    last: Vec<Report>,
    sent_at: Moment,
}

impl Replica {
    /// The reports that are new, or due to be repeated.
    pub fn take_reports(&mut self, now: Now) -> Vec<Report> {
        let (partition, partition_epoch) = (self.id, self.assignment.state.partition_epoch);
        let confirmations = self.trims_to_confirm().filter(|_| self.fault.is_none()).map(ReportKind::OrderDone);
        let kinds = self.standing(now.moment).into_iter().chain(confirmations);
        let reports: Vec<_> = kinds.map(|kind| Report { partition, partition_epoch, kind }).collect();
        if reports == self.reporter.last && now.moment.since(self.reporter.sent_at) < REPEAT {
            return Vec::new();
        }
        self.reporter = Reporter { last: reports.clone(), sent_at: now.moment };
        reports
    }

    fn standing(&self, now: Moment) -> Option<ReportKind> {
        let state = &self.assignment.state;
        if let Some(Stage::Stopped { found_in }) = self.fault.as_ref().map(|fault| fault.stage) {
            return (!is_heard(found_in, self.node, state)).then_some(ReportKind::Failed);
        }
        match &self.role {
            Role::Leader(_) if self.disk_wait(now) > self.assignment.lag_limit && state.isr.len() > 1 => {
                Some(ReportKind::Resign)
            }
            Role::Leader(leader) => {
                let proposal = leader.proposal.clone()?;
                Some(ReportKind::ProposeIsr { isr: proposal.isr, added: proposal.added })
            }
            // A tail is synced before it is advertised (R11).
            Role::Idle if state.leader.is_none() => {
                let steady = self.log.is_settled() && self.log.durable_offset() == self.log.end_offset();
                steady.then(|| ReportKind::LogEnd { end: self.offer(), watermark: self.known_watermark() })
            }
            Role::Idle | Role::Follower(_) => None,
        }
    }
}
