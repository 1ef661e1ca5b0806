//! The active controller's decisions, as a state machine with no I/O, clock, randomness or hash order.
//!
//! A round goes like this: [`Decider::draft`] opens a [`Draft`] on the committed metadata, any number of inputs add
//! records to it, [`Draft::finish`] makes them one change, the caller commits that, and only then gives out the
//! answers. A refused input adds nothing.
//!
//! The [`Decider`] holds only what a successor can do without: who was heard when, and where leaderless logs end. None
//! of it assumes that a draft was committed, so after a failed commit the caller simply starts the next round.
//!
//! This crate is internal.

mod access;
mod apply;
mod audit;
mod command;
mod controllers;
mod draft;
mod election;
mod erasure;
mod hold;
mod internal;
mod isr;
mod membership;
mod moves;
mod orders;
mod partition;
mod placement;
mod preferred;
mod recovery;
mod remote;
mod settings;
#[cfg(test)]
mod tests;
mod topics;
mod upgrade;

use std::sync::Arc;
use std::time::Duration;

use skidway_model::control::{Registration, Report, ReportKind};
use skidway_model::metadata::{Actor, Metadata, Profile};
use skidway_model::{BrokerEpoch, MetadataVersion, Moment, NodeId, Now, Result};

pub use apply::TopicDiff;
pub use command::{Command, NewTopic, Outcome, SettingsEdit, TopicSummary};
pub use controllers::{ControllerRequest, MAX_CONTROLLERS};
pub use draft::Draft;
pub use erasure::{Extent, NewErasure};
pub use hold::Clearance;
pub use membership::{Heartbeat, MAX_BROKERS, check_epoch};
pub use moves::{PlannedMove, ReplicaCommand};
pub use topics::MAX_REPLICAS;
pub use upgrade::Upgrade;

use membership::Membership;
use preferred::Preferred;
use recovery::{Answer, Recovery};

/// How often [`Decider::tick`] is due.
pub const TICK: Duration = Duration::from_millis(100);

/// Of a longer gap between two rounds, the rest is the controller's own stall, and counts against nobody (R18).
const LONGEST_STEP: Duration = Duration::from_millis(300);

/// The soft state of one spell as the active controller.
#[derive(Clone, Debug)]
pub struct Decider {
    last_round: Moment,
    /// The time for which this controller has been running, less its stalls. All its timeouts count in this.
    awake: Moment,
    /// The version on which the last tick went through all partitions.
    surveyed: Option<MetadataVersion>,
    /// A version on which no move could advance.
    moves_rest_on: Option<MetadataVersion>,
    membership: Membership,
    recovery: Recovery,
    preferred: Preferred,
}

impl Decider {
    /// Takes over. Every active broker gets a whole session in which to find this controller.
    pub fn new(metadata: &Metadata, now: Moment) -> Self {
        let awake = Moment::default();
        Self {
            last_round: now,
            awake,
            surveyed: None,
            moves_rest_on: None,
            membership: Membership::new(metadata, awake),
            recovery: Recovery::default(),
            preferred: Preferred::default(),
        }
    }

    /// Starts a round, whose inputs all count as arriving at `now`.
    pub fn draft(&mut self, committed: Arc<Metadata>, now: Now) -> Draft {
        self.awake = self.awake.plus(now.moment.since(self.last_round).min(LONGEST_STEP));
        self.last_round = self.last_round.max(now.moment);
        self.membership.note_fenced(&committed);
        Draft::new(committed, now.wall)
    }

    /// Gives a starting broker its epoch (R6, R9, R17).
    pub fn register(&mut self, draft: &mut Draft, registration: &Registration) -> Result<BrokerEpoch> {
        self.membership.register(draft, registration, self.awake)
    }

    pub fn heartbeat(&mut self, draft: &mut Draft, heartbeat: Heartbeat) -> Result<()> {
        self.membership.heartbeat(draft, heartbeat, self.awake)
    }

    /// Fences the brokers whose processes are known to be gone, without waiting for their sessions to end.
    pub fn found_dead(&mut self, draft: &mut Draft, dead: &[(NodeId, BrokerEpoch)]) {
        self.membership.end_sessions(draft, dead);
        self.membership.fence_silent(draft, self.awake);
    }

    /// Takes what one broker's replicas have to say. What no longer applies is passed over.
    pub fn reports(&mut self, draft: &mut Draft, node: NodeId, epoch: BrokerEpoch, reports: &[Report]) -> Result<()> {
        check_epoch(draft.metadata(), node, epoch)?;
        for report in reports {
            let id = report.partition;
            let is_current = draft
                .metadata()
                .partition(id)
                .is_some_and(|state| state.partition_epoch == report.partition_epoch && state.replicas.contains(&node));
            match &report.kind {
                &ReportKind::OrderDone(order) => orders::confirm(draft, order, node, None),
                &ReportKind::Erased { order, records } => orders::confirm(draft, order, node, Some(records)),
                &ReportKind::RemoteOrderDone { order, records } => orders::confirm_remote(draft, order, node, records),
                ReportKind::Remote { leader_epoch, log } => remote::revise(draft, id, node, *leader_epoch, log),
                &ReportKind::Removed(removal) => audit::note_removal(draft, id, node, removal),
                ReportKind::Stray => orders::drop_stray(draft, id, node),
                _ if !is_current => {}
                ReportKind::ProposeIsr { isr, added } => isr::propose(draft, id, node, isr, added),
                ReportKind::Resign => isr::resign(draft, id, node),
                ReportKind::Failed => isr::fail(draft, id, node),
                ReportKind::Drained => isr::hand_over(draft, id, node),
                ReportKind::Cleaned { below, followers } => isr::note_cleaned(draft, id, node, *below, followers),
                &ReportKind::LogEnd { end, watermark } => {
                    let answer = Answer { broker_epoch: epoch, end: Some(end), watermark };
                    self.recovery.answer(draft, id, node, answer, self.awake);
                }
                &ReportKind::Outdated { watermark } => {
                    let answer = Answer { broker_epoch: epoch, end: None, watermark };
                    self.recovery.answer(draft, id, node, answer, self.awake);
                }
            }
        }
        Ok(())
    }

    /// Does what has fallen due. It costs next to nothing while the metadata stands still.
    pub fn tick(&mut self, draft: &mut Draft) {
        if self.surveyed != Some(draft.metadata().version) {
            self.surveyed = Some(draft.metadata().version);
            self.preferred.survey(draft.committed(), self.awake);
        }
        settings::follow_majority(draft);
        self.membership.fence_silent(draft, self.awake);
        self.recovery.tick(draft, self.awake);
        let responsive = self.membership.responsive(draft.metadata(), self.awake);
        self.preferred.restore(draft, &responsive, self.awake);
        let version = Some(draft.metadata().version);
        if draft.record_count() > 0 || self.moves_rest_on != version {
            moves::advance(draft);
            self.moves_rest_on = version.filter(|_| draft.record_count() == 0);
        }
    }

    /// Carries out a change: all of it, or none. Without an actor, it is the cluster's own.
    pub fn administer(&self, draft: &mut Draft, command: &Command, actor: Option<&Actor>) -> Result<Outcome> {
        command.carry_out(draft, actor)
    }

    /// Records what a controller was started with.
    pub fn configuration(&self, draft: &mut Draft, controller: NodeId, profile: &Profile) -> Result<()> {
        settings::record_configuration(draft, controller, profile)
    }
}
