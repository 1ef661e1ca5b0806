//! What a replica hears from the metadata, and what replicas say to each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::control::LogEnd;
use skidway_model::metadata::{BrokerState, Erasure, Metadata, OrderKind, PartitionState, Topic};
use skidway_model::settings::TopicSettings;
use skidway_model::{BrokerEpoch, LeaderEpoch, NodeId, Offset, OrderId, PartitionEpoch, PartitionId};
use skidway_storage::{Frames, RestartPoint};

/// One run of one broker (R6).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub node: NodeId,
    pub epoch: BrokerEpoch,
}

/// All that the metadata says to one replica.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// `topic/partition`, for messages.
    pub label: String,
    pub state: PartitionState,
    pub settings: Arc<TopicSettings>,
    /// `replica.lag.time.max.ms`.
    pub lag_limit: Duration,
    /// The brokers that may join an ISR, with their epochs.
    pub active: Arc<BTreeMap<NodeId, BrokerEpoch>>,
    /// Those that stand, and the furthest that has ended (R24).
    pub trims: Vec<Trim>,
    /// The erasures that anybody has yet to confirm, oldest first.
    pub erasures: Vec<(OrderId, Erasure)>,
    /// Those that this replica has yet to confirm.
    pub unconfirmed_erasures: Vec<(OrderId, Erasure)>,
    /// The last erasure that nobody waits for this replica to confirm.
    pub erased_through: OrderId,
}

/// An order to move the start offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trim {
    pub before: Offset,
    /// The order, while the controller waits for this replica to confirm it.
    pub unconfirmed: Option<OrderId>,
}

impl Assignment {
    /// The assignments of the partitions that `node` holds of those topics.
    pub fn of<'a>(
        metadata: &Metadata,
        topics: impl Iterator<Item = &'a Arc<Topic>>,
        node: NodeId,
        lag_limit: Duration,
    ) -> BTreeMap<PartitionId, Self> {
        let active = metadata.brokers.values().filter(|broker| broker.state == BrokerState::Active);
        let active = Arc::new(active.map(|broker| (broker.id, broker.epoch)).collect::<BTreeMap<_, _>>());
        let mut assignments = BTreeMap::new();
        for topic in topics {
            let settings = Arc::new(metadata.topic_settings(topic));
            for (id, state) in topic.partitions().filter(|(_, state)| state.replicas.contains(&node)) {
                let ended = Some(state.purged.trimmed_to).filter(|before| *before > Offset(0));
                let assignment = Self {
                    label: format!("{}/{}", topic.name, id.index),
                    state: state.clone(),
                    settings: Arc::clone(&settings),
                    lag_limit,
                    active: Arc::clone(&active),
                    trims: Vec::from_iter(ended.map(|before| Trim { before, unconfirmed: None })),
                    erasures: Vec::new(),
                    unconfirmed_erasures: Vec::new(),
                    erased_through: state.purged.erased_through,
                };
                assignments.insert(id, assignment);
            }
        }
        for order in metadata.orders.values() {
            let Some(assignment) = assignments.get_mut(&order.partition) else { continue };
            let unconfirmed = order.pending.contains(&node).then_some(order.id);
            match order.kind {
                OrderKind::Trim { before } => assignment.trims.push(Trim { before, unconfirmed }),
                OrderKind::Erase(erasure) => {
                    assignment.erasures.push((order.id, erasure));
                    match unconfirmed {
                        Some(order) => assignment.unconfirmed_erasures.push((order, erasure)),
                        None => assignment.erased_through = assignment.erased_through.max(order.id),
                    }
                }
                OrderKind::Delete | OrderKind::Drop => {}
            }
        }
        assignments
    }
}

/// Where a follower stands. It holds until the next one: the leader sends whatever follows, as it arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub leader_epoch: LeaderEpoch,
    /// The state that the follower has seen. It can be proposed for the ISR only from that very state, so a fetch from
    /// before a fault cannot bring it back after the controller has removed it.
    pub partition_epoch: PartitionEpoch,
    /// A higher round asks the leader to send from `end`. Within a round, a fetch only reports progress.
    pub round: u64,
    pub end: LogEnd,
    pub durable: Offset,
    /// Send no records: the follower's disk is full.
    pub paused: bool,
    pub start: Offset,
    pub cleaning: Cleaning,
}

/// How far compaction has come: on one follower in a fetch, and on all replicas in a reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cleaning {
    /// No record below this is superseded by another below it.
    pub done: Offset,
    /// Expired tombstones wait for `done` to get this far everywhere.
    pub wanted: Offset,
}

impl Cleaning {
    pub(crate) fn raise(&mut self, other: Self) {
        *self = Self { done: self.done.max(other.done), wanted: self.wanted.max(other.wanted) };
    }
}

/// What followers copy from their leader, besides its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks {
    pub high_watermark: Offset,
    pub start: Offset,
    /// Where the active segment begins, so that a roll without an append is copied too.
    pub active_base: Offset,
    pub cleaning: Cleaning,
}

/// The leader's next step for a follower.
#[derive(Clone, Debug)]
pub struct Reply {
    pub leader_epoch: LeaderEpoch,
    pub round: u64,
    /// Where the leader takes the follower's log to end.
    pub offset: Offset,
    pub body: ReplyBody,
}

#[derive(Clone, Debug)]
pub enum ReplyBody {
    /// What follows, which may be only news of the offsets.
    Records { frames: Frames, marks: Marks },
    /// The leader's greatest epoch not above the follower's last, and where it ends (R2).
    Diverging { epoch: Option<LeaderEpoch>, end: Offset },
    /// The follower is behind all that the leader holds (R14).
    Restart(RestartPoint),
}
