//! The cluster's metadata, of which every node keeps a full copy.
//!
//! The active controller decides a [`Change`], the quorum commits it, and every node applies it with
//! [`Metadata::apply`]. Nothing else alters the metadata. These types are also a stored format (see [`encode`]): a
//! new field, record or variant belongs to a new format level, and nothing is ever renamed (docs/upgrades.md).

mod access;
mod audit;
mod change;
mod encoding;
mod erasure;
mod moving;
mod node;
mod order;
mod permission;
mod quorum;
mod receipts;
mod remote;
mod topic;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use access::{Access, AccessEdit, ScramKeys, Secret, User, UserAction, Verifier, check_user_name};
pub use audit::{Actor, Audit, AuditEdit, AuditEntry, AuditList, Event, SettingChange, Subject};
pub use change::{Change, Record};
pub use encoding::{DecodeError, FORMAT_VERSION, decode, encode};
pub use erasure::{Erasure, KeyDigest};
pub use moving::{Departure, Move, MoveStage, OrderedMove, ReplicaEvent};
pub use node::{Broker, BrokerState};
pub use order::{Order, OrderKind};
pub use permission::{Permission, Permissions, ResourceType, Right};
pub use quorum::{Controller, ControllerChange, Profile};
pub use receipts::{Confirmation, PartitionReceipts, Receipt, Receipts};
pub use remote::RemoteLog;
pub use topic::{PartitionState, Purged, Topic};

use crate::settings::{ClusterSettings, SettingMap, TopicSettings};
use crate::versions::FormatLevel;
use crate::{
    BrokerEpoch, ClusterId, DirectoryId, Error, ErrorCode, MetadataVersion, NodeId, OrderId, PartitionId, Result,
    TopicId, check_topic_name,
};

/// Everything that the controllers have decided, as of one version. Clones share whatever can be large.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub version: MetadataVersion,
    /// `None` only before the founding record.
    pub cluster: Option<ClusterId>,
    /// The finalized level. No format of a higher one may be written, by any node.
    pub format: FormatLevel,
    pub controllers: BTreeMap<NodeId, Controller>,
    pub controller_change: Option<ControllerChange>,
    pub brokers: BTreeMap<NodeId, Broker>,
    /// The brokers that are being decommissioned.
    pub departures: BTreeMap<NodeId, Departure>,
    /// The data directories of the brokers that have been removed, which may not come back.
    pub retired: BTreeMap<NodeId, BTreeSet<DirectoryId>>,
    pub topics: BTreeMap<TopicId, Arc<Topic>>,
    pub topic_ids: Arc<BTreeMap<String, TopicId>>,
    /// The cluster-wide settings on which a majority of the controllers' configurations agree.
    pub configured: SettingMap,
    /// The settings made with `cluster config set`, which win over `configured`.
    pub overrides: SettingMap,
    /// The orders that some replica, or the object store, has yet to confirm.
    pub orders: Arc<BTreeMap<OrderId, Order>>,
    pub last_order: OrderId,
    pub last_broker_epoch: BrokerEpoch,
    pub audit: Audit,
    pub access: Access,
    /// How many erasures have lost their last order. Whenever it rises, each controller purges its files of the past,
    /// where the hash of the key still is.
    pub spent_digests: u64,
}

impl Metadata {
    /// The topic of that name, or an error fit for a user.
    pub fn topic_named(&self, name: &str) -> Result<&Arc<Topic>> {
        if let Some(topic) = self.topic_ids.get(name).and_then(|id| self.topics.get(id)) {
            return Ok(topic);
        }
        check_topic_name(name)?;
        let message = format!("topic {name} does not exist; see `skidway topic list` and `skidway topic create`");
        Err(Error::new(ErrorCode::UnknownTopic, message))
    }

    pub fn partition(&self, id: PartitionId) -> Option<&PartitionState> {
        self.topics.get(&id.topic)?.partitions.get(id.index as usize)
    }

    /// Every partition of every topic, in a fixed order.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        self.topics.values().flat_map(|topic| topic.partitions())
    }

    /// Whether the broker may lead and join an ISR.
    pub fn is_active(&self, node: NodeId) -> bool {
        self.brokers.get(&node).is_some_and(|broker| broker.state == BrokerState::Active)
    }

    /// Whether one node is the only controller and the only broker.
    pub fn is_cluster_of_one(&self) -> bool {
        self.controllers.len() == 1 && self.controllers.keys().eq(self.brokers.keys())
    }

    pub fn cluster_settings(&self) -> ClusterSettings {
        ClusterSettings::resolve(&self.overrides, &self.configured)
    }

    pub fn topic_settings(&self, topic: &Topic) -> TopicSettings {
        TopicSettings::resolve(&topic.settings, &self.overrides, &self.configured)
    }
}
