//! Moves, replica counts and decommissioning (R20).
//!
//! Only brokers know how large the partitions are and how much room there is. So the broker that takes the call makes a
//! `survey`, has the planner choose the moves, and sends those to the controller. That refuses them if a partition has
//! changed meanwhile, and otherwise carries them out by itself.

mod events;
mod listing;
mod stopping;
mod survey;

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_access::Resource;
use skidway_model::metadata::{Metadata, PartitionState, Topic};
use skidway_model::{Error, ErrorCode, NodeId, PartitionId, Result};
use skidway_planner::{self as planner, Move};
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::cluster::replicas_command::Command as Change;
use skidway_proto::cluster::{
    CancelMovesCommand, DecommissionCommand, MoveCommand, PlannedMove, ReplicasCommand, SetReplicasCommand,
    TransferCommand,
};
use skidway_proto::v1;

pub use self::events::audit_event;
pub use self::listing::{list, warnings};
pub use self::stopping::check_stop;
use self::survey::Survey;
use super::admin::administer_for;
use super::describe::{self, numbers};
use super::inspection::id_bytes;
use super::{find_topic, invalid};
use crate::access::Caller;
use crate::node::Node;

/// The most moves in a request or a reply, so that either fits a message.
const MAX_MOVES: usize = 10_000;

/// A leader lets its writes in flight commit before it hands over, which takes milliseconds.
const TRANSFER_PATIENCE: Duration = Duration::from_secs(10);

pub async fn relocate(
    node: &Node,
    request: v1::MovePartitionsRequest,
    actor: v1::Actor,
) -> Result<v1::MovePartitionsResponse> {
    if request.moves.len() > MAX_MOVES {
        let message =
            format!("{} moves are listed, and the limit is {MAX_MOVES}; send them in parts", request.moves.len());
        return Err(Error::new(ErrorCode::LimitReached, message));
    }
    let survey = Survey::take(node).await?;
    let moves = request.moves.iter().filter_map(|wanted| resolve(&survey.metadata, wanted).transpose());
    let moves = moves.collect::<Result<Vec<_>>>()?;
    survey.check_room(&moves)?;
    let change = Change::Relocate(MoveCommand { moves: to_wire(&moves) });
    let metadata_version = submit(node, change, request.dry_run, actor).await?;
    Ok(v1::MovePartitionsResponse { plan: Some(v1::MovePlan { metadata_version, ..survey.describe(&moves) }) })
}

/// `None` if the partition is there already, or on its way. So the call can be repeated.
fn resolve(metadata: &Metadata, wanted: &v1::PartitionMove) -> Result<Option<Move>> {
    let index = wanted.partition.ok_or_else(|| invalid("`partition` is required"))?;
    let topic = if wanted.topic.is_empty() && !wanted.topic_id.is_empty() {
        let id = wanted.topic_id.parse().map_err(|_| invalid("`topic_id` is not a UUID"))?;
        let deleted = || Error::new(ErrorCode::UnknownTopic, format!("the topic with id {id} has been deleted"));
        metadata.topics.get(&id).ok_or_else(deleted)?
    } else {
        find_topic(metadata, &wanted.topic, &wanted.topic_id)?
    };
    let (partition, state) = topic.partition(index)?;
    let nodes = |ids: &[u32]| ids.iter().copied().map(NodeId).collect::<Vec<_>>();
    let from =
        if wanted.from_replicas.is_empty() { state.destination().to_vec() } else { nodes(&wanted.from_replicas) };
    Ok(Some(Move { partition, from, to: nodes(&wanted.to_replicas) }).filter(|it| it.to != state.destination()))
}

pub async fn plan_rebalance(node: &Node) -> Result<v1::PlanRebalanceResponse> {
    let (survey, mut moves) = Survey::take(node).await?.plan(node, planner::rebalance).await;
    let postponed = moves.len().saturating_sub(MAX_MOVES);
    moves.truncate(MAX_MOVES);
    let mut plan = survey.describe(&moves);
    plan.warnings.extend(survey.left_out(&moves, postponed));
    Ok(v1::PlanRebalanceResponse { plan: Some(plan) })
}

pub async fn set_replicas(
    node: &Node,
    request: v1::SetReplicasRequest,
    caller: &Caller,
) -> Result<v1::SetReplicasResponse> {
    let survey = Survey::take(node).await?;
    let topic = survey.metadata.topic_named(&request.topic)?;
    let (id, old_replicas, replicas) = (topic.id, other_count(topic, request.replicas), request.replicas);
    let counts = BTreeMap::from([(id, replicas as usize)]);
    let (survey, moves) = survey.plan(node, move |layout| planner::resize(layout, &counts)).await;
    let moves = moves.map_err(|obstacle| survey.refusal(obstacle, &format!("cannot have {replicas} replicas")))?;
    let change = Change::SetReplicas(SetReplicasCommand { topic_id: id_bytes(id), replicas, moves: to_wire(&moves) });
    let metadata_version = submit(node, change, request.dry_run, caller.actor()).await?;
    let mut plan = v1::MovePlan { metadata_version, ..survey.describe(&moves) };
    if !caller.sees(Resource::Cluster) {
        plan.brokers.clear();
    }
    Ok(v1::SetReplicasResponse { plan: Some(plan), old_replicas: old_replicas.unwrap_or(replicas) })
}

/// The moves for those of the listed topics that are to have another number of replicas.
pub async fn plan_listed(node: &Node, specs: &[v1::TopicSpec]) -> Result<Vec<PlannedMove>> {
    let metadata = node.metadata()?;
    let differing = specs.iter().filter_map(|spec| {
        let (topic, replicas) = (metadata.topic_named(&spec.name).ok()?, spec.replicas?);
        other_count(topic, replicas).map(|_| (topic.id, replicas as usize))
    });
    let counts: BTreeMap<_, _> = differing.collect();
    if counts.is_empty() {
        return Ok(Vec::new());
    }
    let (survey, moves) = Survey::take(node).await?.plan(node, move |layout| planner::resize(layout, &counts)).await;
    moves.map(|moves| to_wire(&moves)).map_err(|obstacle| {
        let mut error = survey.refusal(obstacle, "cannot have that many replicas").with_field("replicas");
        let is_faulty = |spec: &v1::TopicSpec| metadata.topic_ids.get(&spec.name) == Some(&obstacle.partition().topic);
        error.entry = specs.iter().position(is_faulty).map(|entry| entry as u32);
        error
    })
}

/// A change that was cancelled halfway leaves partitions with different counts, so all of them are looked at.
fn other_count(topic: &Topic, wanted: u32) -> Option<u32> {
    topic.partitions.iter().map(|state| state.destination().len() as u32).find(|count| *count != wanted)
}

pub async fn decommission(
    node: &Node,
    request: v1::DecommissionBrokerRequest,
    actor: v1::Actor,
) -> Result<v1::DecommissionBrokerResponse> {
    let broker = request.broker.ok_or_else(|| invalid("`broker` is required"))?;
    let (survey, moves) = Survey::take(node).await?.plan(node, move |it| planner::evacuate(it, NodeId(broker))).await;
    let moves = moves.map_err(|obstacle| survey.refusal(obstacle, &format!("cannot leave broker {broker}")))?;
    let change = Change::Decommission(DecommissionCommand { broker, dead: request.dead, moves: to_wire(&moves) });
    let metadata_version = submit(node, change, request.dry_run, actor).await?;
    let mut plan = v1::MovePlan { metadata_version, ..survey.describe(&moves) };
    plan.warnings.extend(survey.departure_warnings(NodeId(broker)));
    Ok(v1::DecommissionBrokerResponse { plan: Some(plan) })
}

pub async fn cancel_decommission(
    node: &Node,
    request: v1::CancelDecommissionRequest,
    actor: v1::Actor,
) -> Result<v1::CancelDecommissionResponse> {
    let broker = request.broker.ok_or_else(|| invalid("`broker` is required"))?;
    describe::quorum(node).await?;
    let leaves = |state: &PartitionState| {
        state.original().contains(&NodeId(broker)) && !state.destination().contains(&NodeId(broker))
    };
    let cancelled_moves = node.metadata()?.partitions().filter(|(_, state)| leaves(state)).count() as u32;
    submit(node, Change::CancelDecommission(broker), false, actor).await?;
    Ok(v1::CancelDecommissionResponse { cancelled_moves })
}

pub async fn cancel(node: &Node, request: v1::CancelMovesRequest, actor: v1::Actor) -> Result<v1::CancelMovesResponse> {
    if request.all != request.topic.is_empty() || (request.all && request.partition.is_some()) {
        return Err(invalid("give either `topic`, with or without `partition`, or `all`"));
    }
    describe::quorum(node).await?;
    let metadata = node.metadata()?;
    let mut chosen: Vec<_> = match request.partition {
        _ if request.all => metadata.partitions().collect(),
        Some(index) => vec![metadata.topic_named(&request.topic)?.partition(index)?],
        None => metadata.topic_named(&request.topic)?.partitions().collect(),
    };
    chosen.retain(|(_, state)| state.moving.is_some() && !state.is_cancelling());
    let partitions = chosen.iter().map(|(id, _)| (*id).into()).collect();
    submit(node, Change::CancelMoves(CancelMovesCommand { partitions }), false, actor).await?;
    Ok(v1::CancelMovesResponse { cancelled_moves: chosen.len() as u32 })
}

pub async fn transfer_leader(
    node: &Node,
    request: v1::TransferLeaderRequest,
    actor: v1::Actor,
) -> Result<v1::TransferLeaderResponse> {
    let index = request.partition.ok_or_else(|| invalid("`partition` is required"))?;
    describe::quorum(node).await?;
    let metadata = node.metadata()?;
    let (id, state) = metadata.topic_named(&request.topic)?.partition(index)?;
    // With none in sync, the controller says what is wrong with the first.
    let in_sync = request.brokers.iter().find(|broker| state.isr.contains(&NodeId(**broker)));
    let leader = *in_sync.or(request.brokers.first()).ok_or_else(|| invalid("`brokers` must name a replica"))?;
    submit(node, Change::TransferLeader(TransferCommand { partition: Some(id.into()), leader }), false, actor).await?;
    let leads = |metadata: &Metadata| metadata.partition(id).is_some_and(|state| state.leader == Some(NodeId(leader)));
    if !node.await_metadata(TRANSFER_PATIENCE, leads).await {
        let message =
            format!("broker {leader} is the preferred leader of {}, but has not yet taken over", label(&metadata, id));
        return Err(Error::new(ErrorCode::Timeout, message).with_unknown_outcome());
    }
    Ok(v1::TransferLeaderResponse { leader })
}

/// Returns a version of the metadata that includes the change.
async fn submit(node: &Node, change: Change, dry_run: bool, actor: v1::Actor) -> Result<u64> {
    let command = Command::Replicas(ReplicasCommand { command: Some(change), dry_run });
    Ok(administer_for(node, command, Some(actor)).await?.metadata_version)
}

fn to_wire(moves: &[Move]) -> Vec<PlannedMove> {
    let planned =
        |it: &Move| PlannedMove { partition: Some(it.partition.into()), from: numbers(&it.from), to: numbers(&it.to) };
    moves.iter().map(planned).collect()
}

fn topic_name(metadata: &Metadata, id: PartitionId) -> String {
    metadata.topics.get(&id.topic).map_or_else(|| id.topic.to_string(), |topic| topic.name.clone())
}

/// "orders/3".
fn label(metadata: &Metadata, id: PartitionId) -> String {
    format!("{}/{}", topic_name(metadata, id), id.index)
}
