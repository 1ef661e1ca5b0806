//! What a tender is told: by the metadata, by its replica's log, and through its host.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_model::control::ReportKind;
use skidway_model::metadata::{Erasure, Metadata, Order, OrderKind, RemoteLog};
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, NodeId, Now, Offset, OrderId, PartitionEpoch, PartitionId, Result};
use skidway_storage::{Frames, Log};

/// The broker around a tender.
pub trait Host {
    fn now(&self) -> Now;

    /// `None` unless the replica leads in the tender's epoch. It must have been told all that the duty says.
    fn view(&self) -> Option<View>;

    /// The replica's frames, from the one that holds `from`, that end at or below `below` and fit in `max_bytes`. None
    /// if events have overtaken the read.
    fn read(&self, from: Offset, below: Offset, max_bytes: usize) -> impl Future<Output = Result<Frames>>;

    /// Tells the controller something, which may be lost, late or repeated.
    fn report(&self, kind: ReportKind);
}

#[derive(Clone, Debug)]
pub struct View {
    pub duty: Arc<Duty>,
    pub local: Local,
}

/// All that one version of the metadata says to the leader of a partition that is tiered, or has been.
#[derive(Clone, Debug, PartialEq)]
pub struct Duty {
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: PartitionEpoch,
    pub remote: Option<RemoteLog>,
    pub settings: Arc<TopicSettings>,
    /// Oldest first.
    pub orders: Vec<Order>,
}

impl Duty {
    /// The duties of a broker.
    pub fn all(metadata: &Metadata, node: NodeId) -> BTreeMap<PartitionId, Self> {
        let mut duties = BTreeMap::new();
        for topic in metadata.topics.values() {
            let settings = Arc::new(metadata.topic_settings(topic));
            for (id, state) in topic.partitions() {
                if state.leader == Some(node) && (settings.tiering.is_some() || state.remote.is_some()) {
                    let duty = Self {
                        leader_epoch: state.leader_epoch,
                        partition_epoch: state.partition_epoch,
                        remote: state.remote.clone(),
                        settings: Arc::clone(&settings),
                        orders: Vec::new(),
                    };
                    duties.insert(id, duty);
                }
            }
        }
        for order in metadata.orders.values() {
            if let Some(duty) = duties.get_mut(&order.partition) {
                duty.orders.push(order.clone());
            }
        }
        duties
    }

    /// The offset below which trims remove everything.
    pub(crate) fn trimmed_before(&self) -> Offset {
        let trims = self.orders.iter().filter_map(|order| match order.kind {
            OrderKind::Trim { before } => Some(before),
            OrderKind::Erase(_) | OrderKind::Delete | OrderKind::Drop => None,
        });
        trims.max().unwrap_or_default()
    }

    pub(crate) fn erasures(&self) -> impl Iterator<Item = (OrderId, Erasure)> {
        self.orders.iter().filter_map(|order| match order.kind {
            OrderKind::Erase(erasure) => Some((order.id, erasure)),
            OrderKind::Trim { .. } | OrderKind::Delete | OrderKind::Drop => None,
        })
    }
}

/// The leader's own log, as far as it is not in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Local {
    pub start: Offset,
    pub high_watermark: Offset,
    /// The size of the segments that have no record in the store.
    pub later_bytes: u64,
    /// Where each segment ends that is closed and committed but not all in the store, oldest first.
    pub backlog: Vec<Offset>,
    pub backlog_bytes: u64,
}

impl View {
    pub fn new(duty: Arc<Duty>, log: &Log) -> Self {
        let uploaded = duty.remote.as_ref().map_or(Offset(0), |remote| remote.span.end_offset);
        let mut local = Local { start: log.start_offset(), high_watermark: log.high_watermark(), ..Local::default() };
        let uploadable = if duty.settings.tiering.is_some() { log.active_base_offset() } else { Offset(0) };
        for segment in log.segments().rev().take_while(|segment| segment.end_offset > uploaded.max(local.start)) {
            if segment.base_offset >= uploaded {
                local.later_bytes += segment.size_bytes;
            }
            if !segment.is_empty() && segment.end_offset <= uploadable.min(local.high_watermark) {
                local.backlog.push(segment.end_offset);
                local.backlog_bytes += segment.size_bytes;
            }
        }
        local.backlog.reverse();
        Self { duty, local }
    }
}

/// The orders of deleted topics for which any broker may now [`crate::purge`]: no running replica can still upload.
pub fn due_purges(metadata: &Metadata) -> impl Iterator<Item = &Order> {
    let deletions = metadata.orders.values().filter(|order| order.kind == OrderKind::Delete && order.remote_pending);
    deletions.filter(|order| !order.pending.iter().any(|node| metadata.is_active(*node)))
}
