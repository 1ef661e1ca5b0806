//! What the replica has to tell the controller. Reports follow from its state, and repeat until that changes, so losing
//! one does no harm.

use std::time::Duration;

use skidway_model::control::{Report, ReportKind};
use skidway_model::retention::Removal;
use skidway_model::{Moment, Now};

use crate::Replica;
use crate::fault::{Stage, is_heard};
use crate::replica::Role;

const REPEAT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Reporter {
    last: Vec<Report>,
    sent_at: Moment,
    /// These are events, and are handed out once.
    pub removals: Vec<Removal>,
}

impl Replica {
    /// The reports that are new, or due to be repeated.
    pub fn take_reports(&mut self, now: Now) -> Vec<Report> {
        let (partition, partition_epoch) = (self.id, self.assignment.state.partition_epoch);
        let confirmations = self.trims_to_confirm().filter(|_| self.fault.is_none()).map(ReportKind::OrderDone);
        let receipts = self.erasures_to_confirm().map(|(order, records)| ReportKind::Erased { order, records });
        let report = |kind| Report { partition, partition_epoch, kind };
        let kinds =
            self.standing(now.moment).into_iter().chain(self.cleaning_report()).chain(confirmations).chain(receipts);
        let mut reports: Vec<_> = kinds.map(report).collect();
        let reporter = &mut self.reporter;
        if reports == reporter.last && now.moment.since(reporter.sent_at) < REPEAT {
            reports.clear();
        } else {
            (reporter.last, reporter.sent_at) = (reports.clone(), now.moment);
        }
        reports.extend(reporter.removals.drain(..).map(ReportKind::Removed).map(report));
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
            Role::Leader(leader) if self.is_drained(leader, now) => Some(ReportKind::Drained),
            Role::Leader(leader) => {
                let proposal = leader.proposal.clone()?;
                Some(ReportKind::ProposeIsr { isr: proposal.isr, added: proposal.added })
            }
            Role::Idle if state.leader.is_none() && self.is_outdated() => {
                Some(ReportKind::Outdated { watermark: self.known_watermark() })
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
