//! The calls that move partitions and take brokers out.
//!
//! The cluster carries a move out by itself, so a call returns once its moves have begun, and [`Admin::list_moves`]
//! says how they go.

use std::sync::Arc;

use skidway_proto::v1;
pub use skidway_proto::v1::{
    BrokerForecast, BrokerLoad, BrokerRemoved, CheckStopResponse as StopCheck, DecommissionCancelled,
    DecommissionOrdered, LeaderTransferred, LeavingBroker, ListMovesResponse as MoveList, MovePlan, MoveStage,
    MovesCancelled, MovesEnded, MovesOrdered, OrderedMove, PartitionMove, ReplicaCountChanged, RunningMove,
    SetReplicasResponse as ReplicaCountChange,
};

use super::Admin;
use crate::routing::{Effect, Link};
use crate::{Error, ErrorCode, Result};

/// Where a partition is to be, for [`Admin::move_partitions`]. The moves of a [`MovePlan`] convert into these.
#[derive(Clone, Debug)]
#[must_use]
pub struct Destination(PartitionMove);

impl Destination {
    /// As many brokers as the partition has replicas. The first becomes its preferred leader.
    pub fn new(topic: impl Into<String>, partition: u32, replicas: impl IntoIterator<Item = u32>) -> Self {
        let mut planned = PartitionMove::default();
        (planned.topic, planned.partition) = (topic.into(), Some(partition));
        planned.to_replicas.extend(replicas);
        Self(planned)
    }
}

/// It is refused if the partition has changed since the plan was made.
impl From<PartitionMove> for Destination {
    fn from(mut planned: PartitionMove) -> Self {
        // The id says as much, and with long names the largest plan would not fit a request.
        if !planned.topic_id.is_empty() {
            planned.topic.clear();
        }
        Self(planned)
    }
}

/// A broker for [`Admin::decommission_broker`]. The id of a running one converts into this.
#[derive(Clone, Debug)]
#[must_use]
pub struct Departure(v1::DecommissionBrokerRequest);

impl Departure {
    /// A broker that is down and will not return. Its disk is written off: records that only it holds are lost.
    pub fn dead(broker: u32) -> Self {
        Self(v1::DecommissionBrokerRequest { broker: Some(broker), dead: true, ..Default::default() })
    }
}

impl From<u32> for Departure {
    fn from(broker: u32) -> Self {
        Self(v1::DecommissionBrokerRequest { broker: Some(broker), ..Default::default() })
    }
}

/// The moves that [`Admin::cancel_moves`] stops.
#[derive(Clone, Debug)]
#[must_use]
pub struct MoveSelection(v1::CancelMovesRequest);

impl MoveSelection {
    /// Every move in the cluster.
    pub fn all() -> Self {
        Self(v1::CancelMovesRequest { all: true, ..Default::default() })
    }

    /// Those of one topic.
    pub fn topic(topic: impl Into<String>) -> Self {
        Self(v1::CancelMovesRequest { topic: topic.into(), ..Default::default() })
    }

    /// That of one partition.
    pub fn partition(topic: impl Into<String>, partition: u32) -> Self {
        Self(v1::CancelMovesRequest { partition: Some(partition), ..Self::topic(topic).0 })
    }
}

impl Admin {
    /// Begins to move partitions: all of them, or none. At most 10,000 can be given.
    pub async fn move_partitions(&self, moves: impl IntoIterator<Item = impl Into<Destination>>) -> Result<MovePlan> {
        let moves = moves.into_iter().map(|destination| destination.into().0).collect();
        let request = v1::MovePartitionsRequest { moves, dry_run: self.dry_run };
        Ok(call!(self, self.effect(Effect::Repeatable), move_partitions(request))?.plan.unwrap_or_default())
    }

    /// The moves that would even out replicas and leaders. Pass them to [`move_partitions`](Self::move_partitions).
    pub async fn plan_rebalance(&self) -> Result<MovePlan> {
        Ok(call!(self, Effect::None, plan_rebalance(v1::PlanRebalanceRequest {}))?.plan.unwrap_or_default())
    }

    /// Begins to add replicas to a topic's partitions, or to drop some, until each has that many.
    pub async fn set_replicas(&self, topic: &str, replicas: u32) -> Result<ReplicaCountChange> {
        let request = v1::SetReplicasRequest { topic: topic.to_owned(), replicas, dry_run: self.dry_run };
        call!(self, self.effect(Effect::Repeatable), set_replicas(request))
    }

    /// Begins to move everything off a broker, which is then removed from the cluster. Calling it again finds new
    /// places for whatever is still to stay there.
    pub async fn decommission_broker(&self, broker: impl Into<Departure>) -> Result<MovePlan> {
        let request = v1::DecommissionBrokerRequest { dry_run: self.dry_run, ..broker.into().0 };
        Ok(call!(self, self.effect(Effect::Repeatable), decommission_broker(request))?.plan.unwrap_or_default())
    }

    /// Keeps a leaving broker, stops the moves off it, and says how many there were.
    pub async fn cancel_decommission(&self, broker: u32) -> Result<u32> {
        self.refuse_dry_run("cancelling")?;
        let request = v1::CancelDecommissionRequest { broker: Some(broker) };
        Ok(call!(self, Effect::Repeatable, cancel_decommission(request))?.cancelled_moves)
    }

    /// Stops moves, and says how many were running. Their partitions keep the replicas that they had.
    pub async fn cancel_moves(&self, moves: MoveSelection) -> Result<u32> {
        self.refuse_dry_run("cancelling")?;
        Ok(call!(self, Effect::Repeatable, cancel_moves(moves.0))?.cancelled_moves)
    }

    /// The running moves of one topic or of all, and the leaving brokers.
    pub async fn list_moves(&self, topic: Option<&str>) -> Result<MoveList> {
        let mut request = v1::ListMovesRequest { topic: topic.unwrap_or_default().to_owned(), ..Default::default() };
        let mut list = call!(self, Effect::None, list_moves(request))?;
        while !list.next_page_token.is_empty() {
            request.page_token = list.next_page_token;
            let page = call!(self, Effect::None, list_moves(request))?;
            list.moves.extend(page.moves);
            list.next_page_token = page.next_page_token;
            list.metadata_version = list.metadata_version.min(page.metadata_version);
        }
        Ok(list)
    }

    /// Makes the first of `brokers` that is in sync the partition's leader and its preferred one, and says which that
    /// was. No record is lost.
    pub async fn transfer_leader(&self, topic: &str, partition: u32, brokers: &[u32]) -> Result<u32> {
        self.refuse_dry_run("a transfer of leadership")?;
        let (topic, brokers) = (topic.to_owned(), brokers.to_vec());
        let request = v1::TransferLeaderRequest { topic, partition: Some(partition), brokers };
        Ok(call!(self, Effect::Repeatable, transfer_leader(request))?.leader)
    }

    /// Whether a node can stop without breaking a minimum ISR or the controllers' majority.
    pub async fn check_stop(&self, node: u32) -> Result<StopCheck> {
        call!(self, Effect::None, check_stop(v1::CheckStopRequest { node: Some(node) }))
    }

    fn refuse_dry_run(&self, what: &str) -> Result<()> {
        if self.dry_run {
            return Err(Error::new(ErrorCode::InvalidRequest, format!("{what} has no dry run; nothing was changed")));
        }
        Ok(())
    }
}
