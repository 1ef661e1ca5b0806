//! Moving replicas (R20): the commands, and what they refuse.
//!
//! A command only gives partitions their targets. From there `progress` takes each move through its stages by what the
//! metadata shows, so another controller simply carries on. `departure` is the same for brokers that are leaving.

mod departure;
mod progress;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_model::metadata::{Event, Metadata, Move, OrderedMove, PartitionState, ReplicaEvent};
use skidway_model::{Error, ErrorCode, NodeId, PartitionId, Result, TopicId, conflicts};

pub(super) use departure::note_alive;
pub(super) use progress::advance;

use super::partition::revise;
use super::{Draft, MAX_REPLICAS, audit, topics};

/// Each can be repeated: what is already so is passed over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaCommand {
    /// Each partition keeps its number of replicas.
    Move { moves: Vec<PlannedMove> },
    /// The moves must leave every partition of the topic with that many.
    SetReplicas { topic: TopicId, replicas: u32, moves: Vec<PlannedMove> },
    /// Sends those that are moving back to their original replicas.
    CancelMoves { partitions: Vec<PartitionId> },
    /// To a member of the ISR, which becomes the preferred leader too.
    TransferLeader { partition: PartitionId, to: NodeId },
    /// The moves must leave the broker with nothing. `is_dead` is the operator's word that it will not run again.
    Decommission { broker: NodeId, is_dead: bool, moves: Vec<PlannedMove> },
    /// Also cancels the moves that take replicas off the broker.
    CancelDecommission { broker: NodeId },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedMove {
    pub partition: PartitionId,
    /// The partition's destination when the move was planned.
    pub from: Vec<NodeId>,
    /// The first is to be the preferred leader.
    pub to: Vec<NodeId>,
}

pub(super) fn decide(draft: &mut Draft, command: &ReplicaCommand) -> Result<()> {
    match command {
        ReplicaCommand::Move { moves } => order(draft, moves, None),
        ReplicaCommand::SetReplicas { topic, replicas, moves } => set_replicas(draft, *topic, *replicas, moves),
        ReplicaCommand::CancelMoves { partitions } => cancel(draft, partitions),
        &ReplicaCommand::TransferLeader { partition, to } => transfer_leader(draft, partition, to),
        ReplicaCommand::Decommission { broker, is_dead, moves } => departure::begin(draft, *broker, *is_dead, moves),
        &ReplicaCommand::CancelDecommission { broker } => departure::cancel(draft, broker),
    }
}

pub(super) fn set_replicas(draft: &mut Draft, id: TopicId, replicas: u32, moves: &[PlannedMove]) -> Result<()> {
    let metadata = draft.metadata();
    let topic = Arc::clone(topics::find(metadata, id)?);
    let name = &topic.name;
    let refuse = |code, message: String| Err(Error::new(code, message).with_field("replicas"));
    if replicas == 0 {
        return refuse(ErrorCode::InvalidRequest, format!("topic {name} needs at least 1 replica"));
    }
    topics::check_broker_count(metadata, name, replicas)?;
    if conflicts::check_min_isr(name, &topic.settings, replicas).is_err() {
        let message = format!("topic {name} has a min.insync.replicas above {replicas}; lower that first");
        return refuse(ErrorCode::InvalidSetting, message);
    }
    let count = |state: &PartitionState| state.destination().len();
    let elsewhere: usize =
        metadata.partitions().filter(|(other, _)| other.topic != id).map(|(_, state)| count(state)).sum();
    if elsewhere + topic.partitions.len() * replicas as usize > MAX_REPLICAS {
        let message =
            format!("{replicas} replicas of topic {name} would take the cluster past its limit of {MAX_REPLICAS}");
        return refuse(ErrorCode::LimitReached, message);
    }
    if moves.iter().any(|planned| planned.partition.topic != id) {
        return refuse(
            ErrorCode::InvalidRequest,
            format!("a move for the replicas of topic {name} is of another topic"),
        );
    }

    let from = topic.replica_count();
    if from != replicas {
        note(draft, Some(id), ReplicaEvent::CountChanged { from, to: replicas });
    }
    order(draft, moves, Some(replicas as usize))?;
    if draft.metadata().topics[&id].partitions.iter().any(|state| count(state) != replicas as usize) {
        return refuse(
            ErrorCode::InvalidRequest,
            format!("topic {name} has changed since the plan was made; try again"),
        );
    }
    Ok(())
}

/// Queues moves, each to `count` replicas or else to as many as its partition has.
fn order(draft: &mut Draft, moves: &[PlannedMove], count: Option<usize>) -> Result<()> {
    let mut ordered = BTreeMap::<_, Vec<_>>::new();
    for planned in moves {
        let PlannedMove { partition, from, to } = planned;
        if topics::find_partition(draft.metadata(), *partition)?.1.destination() != to {
            check(draft.metadata(), planned, count)?;
            aim(draft, *partition, to.clone());
            let entry = OrderedMove { partition: partition.index, from: from.clone(), to: to.clone() };
            ordered.entry(partition.topic).or_default().push(entry);
        }
    }
    for (topic, moves) in ordered {
        note(draft, Some(topic), ReplicaEvent::MovesOrdered { moves });
    }
    Ok(())
}

fn check(metadata: &Metadata, PlannedMove { partition, from, to }: &PlannedMove, count: Option<usize>) -> Result<()> {
    let (_, state) = topics::find_partition(metadata, *partition)?;
    let refuse = |code, fault: String| Err(refusal(metadata, *partition, code, &fault));
    if state.destination() != from {
        return refuse(ErrorCode::InvalidRequest, "has changed since the plan was made; try again".to_owned());
    }
    let count = count.unwrap_or(from.len());
    if to.len() != count || to.iter().collect::<BTreeSet<_>>().len() != count {
        let fault = format!("is to have {count} replicas, so its move must name {count} different brokers");
        return refuse(ErrorCode::InvalidRequest, fault);
    }
    for node in to {
        let is_new = !state.replicas.contains(node) && !from.contains(node);
        let (code, cause) = if !metadata.brokers.contains_key(node) {
            (ErrorCode::InvalidRequest, "is not in the cluster; see `skidway broker list`")
        } else if metadata.is_leaving(*node) {
            (ErrorCode::InvalidRequest, "is being decommissioned; choose another")
        } else if is_new && !metadata.is_active(*node) {
            (ErrorCode::NotEnoughBrokers, "is down; start it, or choose another")
        } else {
            continue;
        };
        return refuse(code, format!("cannot have a replica on broker {node}, which {cause}"));
    }
    // An election may have been waiting for a broker that is now written off.
    let may_get_leader = state.replicas.iter().any(|node| metadata.is_written_off(*node));
    if state.leader.is_none() && !may_get_leader && to.iter().any(|node| !state.replicas.contains(node)) {
        let fault = "has no leader to copy its records from; see `skidway cluster health`";
        return refuse(ErrorCode::NotEnoughReplicas, fault.to_owned());
    }
    Ok(())
}

/// Gives a partition a new target. What an earlier move has added stays until it is safe to drop.
fn aim(draft: &mut Draft, id: PartitionId, target: Vec<NodeId>) {
    let ordered = draft.time();
    revise(draft, id, |state| {
        let fresh = || Box::new(Move { target: Vec::new(), adding: BTreeSet::new(), ordered, started: None });
        state.moving.get_or_insert_with(fresh).target = target;
        state.handover = None;
    });
}

fn cancel(draft: &mut Draft, partitions: &[PartitionId]) -> Result<()> {
    let mut cancelled = BTreeMap::<_, Vec<_>>::new();
    for &id in partitions {
        let metadata = draft.metadata();
        let (topic, state) = topics::find_partition(metadata, id)?;
        if state.moving.is_none() || state.is_cancelling() {
            continue;
        }
        let original = state.original();
        let refuse = |fault: String| Err(refusal(metadata, id, ErrorCode::InvalidRequest, &fault));
        if let Some(node) = original.iter().find(|node| metadata.is_leaving(**node)) {
            return refuse(format!("is moving off broker {node}, which is being decommissioned; cancel that instead"));
        }
        if conflicts::check_min_isr(&topic.name, &topic.settings, original.len() as u32).is_err() {
            return refuse(format!(
                "would go back to {} replicas; lower its min.insync.replicas first",
                original.len()
            ));
        }
        aim(draft, id, original);
        cancelled.entry(id.topic).or_default().push(id.index);
    }
    for (topic, partitions) in cancelled {
        note(draft, Some(topic), ReplicaEvent::MovesCancelled { partitions });
    }
    Ok(())
}

fn transfer_leader(draft: &mut Draft, id: PartitionId, to: NodeId) -> Result<()> {
    let metadata = draft.metadata();
    let (_, state) = topics::find_partition(metadata, id)?;
    let refuse = |code, fault: String| Err(refusal(metadata, id, code, &fault));
    if !state.destination().contains(&to) {
        let listed: Vec<_> = state.destination().iter().map(ToString::to_string).collect();
        let fault = if state.replicas.contains(&to) { "is moving off" } else { "has no replica on" };
        return refuse(ErrorCode::InvalidRequest, format!("{fault} broker {to}; choose from {}", listed.join(", ")));
    }
    let Some(from) = state.leader.filter(|_| state.isr.contains(&to)) else {
        let fault = format!("is not in sync on broker {to}, which therefore cannot lead; see `skidway cluster health`");
        return refuse(ErrorCode::InvalidRequest, fault);
    };
    let records_before = draft.record_count();
    revise(draft, id, |state| {
        // As the preferred leader, it keeps what it is given.
        for nodes in state.moving.iter_mut().map(|moving| &mut moving.target).chain([&mut state.replicas]) {
            nodes.sort_by_key(|node| *node != to);
        }
        state.handover = Some(to);
    });
    if draft.record_count() > records_before {
        note(draft, Some(id.topic), ReplicaEvent::LeaderTransferred { partition: id.index, from, to });
    }
    Ok(())
}

/// For a partition that exists.
fn refusal(metadata: &Metadata, id: PartitionId, code: ErrorCode, fault: &str) -> Error {
    Error::new(code, format!("{}/{} {fault}", metadata.topics[&id.topic].name, id.index))
}

fn note(draft: &mut Draft, topic: Option<TopicId>, event: ReplicaEvent) {
    let topic = topic.and_then(|id| draft.metadata().topics.get(&id).cloned());
    audit::note(draft, topic.as_deref(), Event::Replicas(event));
}
