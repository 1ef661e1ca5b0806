//! Changes to the metadata, and how each is replayed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AuditEdit, Broker, BrokerState, Controller, ControllerChange, Departure, Metadata, Order, OrderKind,
    PartitionState, RemoteLog, Secret, Topic, User,
};
use crate::settings::SettingMap;
use crate::versions::FormatLevel;
use crate::{ClusterId, MetadataVersion, NodeId, OrderId, PartitionId, TopicId};

/// Records that take effect together, or not at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The version that it produces: one more than the version that it was decided on.
    pub version: MetadataVersion,
    pub records: Vec<Record>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The first record of a cluster (R17).
    Founded {
        cluster: ClusterId,
        controllers: Vec<Controller>,
    },
    Controller(Controller),
    ControllerRemoved(NodeId),
    ControllerChange(Option<ControllerChange>),
    /// The change that holds it is still in the formats of the level before, so that any node can read this far.
    Format(FormatLevel),
    /// A registration, which replaces the broker's earlier one.
    Broker(Broker),
    BrokerState {
        node: NodeId,
        state: BrokerState,
    },
    /// A decommissioning begins or changes, or with `None` is cancelled.
    Departure {
        node: NodeId,
        departure: Option<Departure>,
    },
    BrokerRemoved {
        node: NodeId,
    },
    TopicCreated(Topic),
    TopicSettings {
        topic: TopicId,
        settings: SettingMap,
    },
    PartitionsAdded {
        topic: TopicId,
        partitions: Vec<PartitionState>,
    },
    /// Also drops the topic's earlier orders. The orders to delete its logs follow in the same change.
    TopicDeleted {
        topic: TopicId,
    },
    Partition {
        partition: PartitionId,
        state: PartitionState,
    },
    /// Leaves the partition epoch alone, so that an upload does not void a proposal for the ISR.
    Remote {
        partition: PartitionId,
        log: RemoteLog,
    },
    Configured(SettingMap),
    Overrides(SettingMap),
    Order(Order),
    OrderDone {
        order: OrderId,
        node: NodeId,
    },
    RemoteOrderDone {
        order: OrderId,
    },
    /// A new user, or all of one that has changed.
    User(User),
    UserDeleted {
        name: String,
    },
    LoginsRequired(bool),
    DecoyKey(Secret),
    Audit(AuditEdit),
}

impl Metadata {
    /// Applies a change that was decided on exactly this version, and returns whether it was.
    ///
    /// A deposed controller's change can still be committed after its successor's. It is then skipped, on every node
    /// alike.
    pub fn apply(&mut self, change: &Change) -> bool {
        if change.version != self.version.next() {
            return false;
        }
        self.version = change.version;
        for record in &change.records {
            self.replay(record);
        }
        true
    }

    /// Replays one record and leaves the version alone, so that a controller can draft several decisions as one change.
    pub fn replay(&mut self, record: &Record) {
        match record {
            Record::Founded { cluster, controllers } => {
                self.cluster = Some(*cluster);
                self.controllers = controllers.iter().map(|controller| (controller.id, controller.clone())).collect();
            }
            Record::Controller(controller) => {
                self.controllers.insert(controller.id, controller.clone());
            }
            Record::ControllerRemoved(node) => drop(self.controllers.remove(node)),
            Record::ControllerChange(change) => self.controller_change.clone_from(change),
            Record::Format(level) => self.format = *level,
            Record::Broker(broker) => {
                self.last_broker_epoch = self.last_broker_epoch.max(broker.epoch);
                self.brokers.insert(broker.id, broker.clone());
            }
            Record::BrokerState { node, state } => {
                if let Some(broker) = self.brokers.get_mut(node) {
                    broker.state = *state;
                }
            }
            Record::Departure { node, departure } => {
                self.departures.remove(node);
                self.departures.extend(departure.map(|departure| (*node, departure)));
            }
            Record::BrokerRemoved { node } => {
                self.departures.remove(node);
                self.retired.entry(*node).or_default().extend(self.brokers.remove(node).map(|broker| broker.directory));
            }
            Record::TopicCreated(topic) => {
                Arc::make_mut(&mut self.topic_ids).insert(topic.name.clone(), topic.id);
                self.topics.insert(topic.id, Arc::new(topic.clone()));
            }
            Record::TopicSettings { topic, settings } => {
                self.edit_topic(*topic, |topic| topic.settings.clone_from(settings));
            }
            Record::PartitionsAdded { topic, partitions } => {
                self.edit_topic(*topic, |topic| topic.partitions.extend_from_slice(partitions));
            }
            Record::TopicDeleted { topic } => {
                if let Some(deleted) = self.topics.remove(topic) {
                    Arc::make_mut(&mut self.topic_ids).remove(&deleted.name);
                }
                let orders = self.orders.values().filter(|order| order.partition.topic == *topic);
                for id in orders.map(|order| order.id).collect::<Vec<_>>() {
                    self.drop_order(id);
                }
            }
            Record::Partition { partition, state } => self.edit_partition(*partition, |slot| slot.clone_from(state)),
            Record::Remote { partition, log } => {
                self.edit_partition(*partition, |state| state.remote = Some(log.clone()))
            }
            Record::Configured(settings) => self.configured.clone_from(settings),
            Record::Overrides(settings) => self.overrides.clone_from(settings),
            Record::Order(order) => {
                self.last_order = self.last_order.max(order.id);
                Arc::make_mut(&mut self.orders).insert(order.id, order.clone());
            }
            Record::OrderDone { order, node } => self.edit_order(*order, |order| {
                order.pending.remove(node);
            }),
            Record::RemoteOrderDone { order } => self.edit_order(*order, |order| order.remote_pending = false),
            Record::User(user) => {
                self.access.last_login_epoch = self.access.last_login_epoch.max(user.login_epoch);
                Arc::make_mut(&mut self.access.users).insert(user.name.clone(), Arc::new(user.clone()));
            }
            Record::UserDeleted { name } => drop(Arc::make_mut(&mut self.access.users).remove(name)),
            Record::LoginsRequired(required) => self.access.logins_required = *required,
            Record::DecoyKey(key) => self.access.decoy_key = key.clone(),
            Record::Audit(edit) => self.audit.replay(edit),
        }
    }

    fn edit_order(&mut self, id: OrderId, edit: impl FnOnce(&mut Order)) {
        let Some(order) = Arc::make_mut(&mut self.orders).get_mut(&id) else { return };
        edit(order);
        if !order.pending.is_empty() || order.remote_pending {
            return;
        }
        let Order { partition, kind, .. } = *order;
        self.drop_order(id);
        match kind {
            OrderKind::Trim { before } => self.edit_partition(partition, |PartitionState { purged, .. }| {
                purged.trimmed_to = purged.trimmed_to.max(before);
            }),
            OrderKind::Erase(_) => self.edit_partition(partition, |PartitionState { purged, .. }| {
                purged.erased_through = purged.erased_through.max(id);
            }),
            OrderKind::Delete | OrderKind::Drop => {}
        }
    }

    fn drop_order(&mut self, id: OrderId) {
        let Some(number) = Arc::make_mut(&mut self.orders).remove(&id).and_then(|order| order.erasure_number()) else {
            return;
        };
        // An erasure's orders have consecutive ids, so any that remain are the neighbours of this one.
        let neighbours = [self.orders.range(..id).next_back(), self.orders.range(id..).next()];
        if !neighbours.into_iter().flatten().any(|(_, order)| order.erasure_number() == Some(number)) {
            self.spent_digests += 1;
        }
    }

    fn edit_partition(&mut self, id: PartitionId, edit: impl FnOnce(&mut PartitionState)) {
        self.edit_topic(id.topic, |topic| topic.partitions.get_mut(id.index as usize).map_or((), edit));
    }

    fn edit_topic(&mut self, id: TopicId, edit: impl FnOnce(&mut Topic)) {
        if let Some(topic) = self.topics.get_mut(&id) {
            edit(Arc::make_mut(topic));
        }
    }
}
