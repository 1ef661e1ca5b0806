//! A user's changes, and what is said back.

use std::collections::BTreeMap;

use skidway_model::settings::Described;
use skidway_model::{LeaderEpoch, NodeId, Offset, OrderId, PartitionId, Result, TopicId};

use super::{Draft, election, orders, settings, topics};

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
    /// With an id, only the topic that has it.
    DeleteTopic {
        name: String,
        id: Option<TopicId>,
    },
    /// The leader in `leader_epoch` has shown `before` to be committed.
    Trim {
        partition: PartitionId,
        before: Offset,
        leader_epoch: LeaderEpoch,
    },
    /// An election at any cost, chosen on the state in `leader_epoch` (R19).
    Elect {
        partition: PartitionId,
        leader: NodeId,
        leader_epoch: LeaderEpoch,
    },
    AlterCluster(SettingsEdit),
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
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSummary {
    pub id: TopicId,
    pub name: String,
    pub partitions: u32,
    pub replicas: u32,
}

impl Command {
    pub(super) fn carry_out(&self, draft: &mut Draft) -> Result<Outcome> {
        let records_before = draft.record_count();
        let mut outcome = Outcome::default();
        match self {
            Self::CreateTopic(new) => outcome.topic = Some(topics::create(draft, new)?),
            Self::AlterTopic { name, edit } => outcome.settings = settings::alter_topic(draft, name, edit)?,
            Self::AddPartitions { name, total, dry_run } => {
                outcome.topic = Some(topics::add_partitions(draft, name, *total, *dry_run)?);
            }
            Self::DeleteTopic { name, id } => outcome.orders = topics::delete(draft, name, *id)?,
            Self::Trim { partition, before, leader_epoch } => {
                outcome.orders = vec![orders::trim(draft, *partition, *before, *leader_epoch)?];
            }
            Self::Elect { partition, leader, leader_epoch } => {
                election::by_command(draft, *partition, *leader, *leader_epoch)?;
            }
            Self::AlterCluster(edit) => outcome.settings = settings::alter_cluster(draft, edit)?,
        }
        outcome.changed = draft.record_count() > records_before;
        Ok(outcome)
    }
}
