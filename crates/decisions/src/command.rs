//! A user's changes, and what is said back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skidway_model::metadata::{AccessEdit, Actor, Permission, Secret, SettingChange};
use skidway_model::settings::Described;
use skidway_model::versions::FormatLevel;
use skidway_model::{LeaderEpoch, NodeId, Offset, OrderId, PartitionId, Result, TopicId};

use super::{
    Clearance, ControllerRequest, Draft, NewErasure, PlannedMove, ReplicaCommand, TopicDiff, Upgrade, access, apply,
    audit, controllers, election, erasure, moves, orders, settings, topics, upgrade,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    CreateTopic(NewTopic),
    AlterTopic {
        name: String,
        edit: SettingsEdit,
    },
    AddPartitions {
        name: String,
        total: u32,
        dry_run: bool,
    },
    /// Creates the topics that do not exist, and gives the others these partitions and exactly these settings.
    ApplyTopics {
        topics: Vec<NewTopic>,
        /// For the topics whose number of replicas changes.
        moves: Vec<PlannedMove>,
        dry_run: bool,
        release_hold: bool,
    },
    /// With an id, only the topic that has it. Under `retention.min.ms` it needs a clearance.
    DeleteTopic {
        name: String,
        id: Option<TopicId>,
        clearance: Option<Clearance>,
    },
    /// The leader in `leader_epoch`, whose log starts at `from`, has shown the records below `before` to be committed,
    /// and older than `minimum`.
    Trim {
        partition: PartitionId,
        from: Offset,
        before: Offset,
        leader_epoch: LeaderEpoch,
        minimum: Duration,
    },
    Erase(NewErasure),
    ChangeControllers(ControllerRequest),
    CancelControllerChange,
    /// Without a level, to the highest that every node supports.
    FinalizeUpgrade {
        level: Option<FormatLevel>,
        dry_run: bool,
    },
    /// An election at any cost, chosen on the state in `leader_epoch`, of a log that ends at `end_offset` (R19).
    Elect {
        partition: PartitionId,
        leader: NodeId,
        leader_epoch: LeaderEpoch,
        end_offset: Offset,
        /// That log is an old copy, so erasures are undone (R24).
        missed_erasure: bool,
    },
    AlterCluster(SettingsEdit),
    /// With the epoch of the actor's login, if it has one, and a secret that is fresh for each request.
    Access(AccessEdit, Option<u64>, Secret),
    Replicas {
        command: ReplicaCommand,
        dry_run: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTopic {
    /// Fresh for each request.
    pub id: TopicId,
    pub name: String,
    pub partitions: Option<u32>,
    pub replicas: Option<u32>,
    /// As the user wrote them.
    pub settings: BTreeMap<String, String>,
    pub if_not_exists: bool,
    pub dry_run: bool,
}

/// Names and values as the user wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SettingsEdit {
    pub set: BTreeMap<String, String>,
    pub unset: Vec<String>,
    /// Lets `retention.min.ms` go down.
    pub release_hold: bool,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Whether the command added to the draft.
    pub changed: bool,
    /// For a topic created, found or given partitions.
    pub topic: Option<TopicSummary>,
    /// For altered settings: those that are, or in a dry run would be, in force.
    pub settings: Vec<Described>,
    /// The orders that carry the command out.
    pub orders: Vec<OrderId>,
    /// For altered settings: the topic's own, or the cluster's overrides, that change.
    pub changes: Vec<SettingChange>,
    /// The voters once a change of them is done.
    pub controllers: BTreeSet<NodeId>,
    pub upgrade: Option<Upgrade>,
    /// For each topic of an applied list.
    pub diffs: Vec<TopicDiff>,
    /// The number of an erasure.
    pub erasure: Option<u64>,
    /// Those that were granted or revoked.
    pub permissions: Vec<Permission>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSummary {
    pub id: TopicId,
    pub name: String,
    pub partitions: u32,
    pub replicas: u32,
}

impl Command {
    pub(super) fn carry_out(&self, draft: &mut Draft, actor: Option<&Actor>) -> Result<Outcome> {
        let records_before = draft.record_count();
        let outcome = draft.attempt(actor, self.is_dry_run(), |draft| self.decide(draft))?;
        let changed = draft.record_count() > records_before;
        if changed {
            audit::prune_changes(draft);
        }
        Ok(Outcome { changed, ..outcome })
    }

    fn is_dry_run(&self) -> bool {
        match self {
            Self::CreateTopic(new) => new.dry_run,
            Self::ChangeControllers(request) => request.dry_run,
            Self::CancelControllerChange => false,
            Self::FinalizeUpgrade { dry_run, .. } => *dry_run,
            Self::AlterTopic { edit, .. } | Self::AlterCluster(edit) => edit.dry_run,
            Self::AddPartitions { dry_run, .. }
            | Self::ApplyTopics { dry_run, .. }
            | Self::Replicas { dry_run, .. } => *dry_run,
            Self::DeleteTopic { .. } | Self::Trim { .. } | Self::Erase(_) | Self::Elect { .. } => false,
            Self::Access(..) => false,
        }
    }

    fn decide(&self, draft: &mut Draft) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        match self {
            Self::CreateTopic(new) => {
                let created = topics::create(draft, new).map_err(|error| settings::as_spelled(error, &new.settings));
                outcome.topic = Some(created?);
            }
            Self::AlterTopic { name, edit } => {
                let altered = settings::alter_topic(draft, name, edit);
                (outcome.settings, outcome.changes) =
                    altered.map_err(|error| settings::as_spelled(error, &edit.set))?;
            }
            Self::AddPartitions { name, total, .. } => {
                outcome.topic = Some(topics::add_partitions(draft, name, *total)?)
            }
            Self::ApplyTopics { topics, moves, release_hold, .. } => {
                outcome.diffs = apply::apply(draft, topics, moves, *release_hold)?
            }
            Self::DeleteTopic { name, id, clearance } => {
                outcome.orders = topics::delete(draft, name, *id, clearance.as_ref())?;
            }
            &Self::Trim { partition, from, before, leader_epoch, minimum } => {
                outcome.orders = vec![orders::trim(draft, partition, from..before, leader_epoch, minimum)?];
            }
            Self::ChangeControllers(request) => {
                (outcome.controllers, outcome.changes) = controllers::change(draft, request)?;
            }
            Self::CancelControllerChange => controllers::cancel(draft),
            Self::FinalizeUpgrade { level, .. } => outcome.upgrade = Some(upgrade::finalize(draft, *level)?),
            Self::Erase(new) => outcome.erasure = Some(erasure::order(draft, new)?),
            &Self::Elect { partition, leader, leader_epoch, end_offset, missed_erasure } => {
                election::by_command(draft, partition, leader, leader_epoch, end_offset, missed_erasure)?;
            }
            Self::Access(edit, epoch, fresh) => outcome.permissions = access::edit(draft, edit, *epoch, fresh)?,
            Self::AlterCluster(edit) => (outcome.settings, outcome.changes) = settings::alter_cluster(draft, edit)?,
            Self::Replicas { command, .. } => moves::decide(draft, command)?,
        }
        Ok(outcome)
    }
}
