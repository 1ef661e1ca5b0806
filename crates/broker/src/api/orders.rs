//! Trims and topic deletions: the controller commits an order, and the call waits for the running replicas to obey it.

use std::collections::BTreeSet;
use std::time::Duration;

use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, OrderId, Result};
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::cluster::removal_question::Removal;
use skidway_proto::cluster::{Clearance, DeleteCommand, TrimCommand};
use skidway_proto::v1;

use super::admin::administer_for;
use super::{ELECTION_PATIENCE, find_topic, invalid, minimum};
use crate::clock;
use crate::node::Node;
use crate::requests::{self, Reach, Target, patiently};

/// After this, a running replica that has not confirmed is listed as pending, like one that is down.
const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(5);

/// A deletion under `retention.min.ms` must be decided this soon after its check began.
const CLEARANCE_LIFE: Duration = Duration::from_secs(8);
/// The leaders refuse writes for longer than that and the slowest commit, so that they learn of the deletion first.
const WRITE_PAUSE: Duration = Duration::from_secs(20);

pub async fn delete_topic(
    node: &Node,
    request: &v1::DeleteTopicRequest,
    actor: v1::Actor,
) -> Result<v1::DeleteTopicResponse> {
    let cleared = patiently(node, ELECTION_PATIENCE, || clear_for_deletion(node, request)).await;
    let command = cleared.map_err(|error| minimum::unchecked(node, &request.name, error))?;
    let done = administer_for(node, Command::DeleteTopic(command), Some(actor)).await?;
    Ok(v1::DeleteTopicResponse { pending_brokers: await_confirmations(node, &done.orders).await })
}

async fn clear_for_deletion(node: &Node, request: &v1::DeleteTopicRequest) -> Result<DeleteCommand> {
    let metadata = node.metadata()?;
    let topic = find_topic(&metadata, &request.name, &request.topic_id).ok();
    let Some(topic) = topic.filter(|topic| !minimum::of(&metadata, topic).is_zero()) else {
        return Ok(DeleteCommand { request: Some(request.clone()), clearance: None });
    };
    let all: Vec<_> = (0..topic.partitions.len() as u32).collect();
    let check = |pause: Duration| {
        minimum::consult(node, &metadata, topic, &all, Removal::DeletePauseMs(pause.as_millis() as u64))
    };
    // The first look pauses nobody, so that a refused deletion does not disturb a topic that is in use.
    check(Duration::ZERO).await?;
    let expiry_time = clock::now().wall.plus(CLEARANCE_LIFE).0;
    let leader_epochs = check(WRITE_PAUSE).await?.values().map(|verdict| verdict.leader_epoch).collect();
    let minimum_ms = minimum::of(&metadata, topic).as_millis() as u64;
    Ok(DeleteCommand {
        request: Some(v1::DeleteTopicRequest { name: topic.name.clone(), topic_id: topic.id.to_string() }),
        clearance: Some(Clearance { minimum_ms, leader_epochs, expiry_time }),
    })
}

/// The minimum under which the leader has shown the trim to be allowed.
async fn clear_for_trim(node: &Node, request: &v1::TrimPartitionRequest, index: u32) -> Result<Duration> {
    let metadata = node.metadata()?;
    let topic = metadata.topic_named(&request.topic)?;
    let minimum = minimum::of(&metadata, topic);
    if !minimum.is_zero() {
        minimum::consult(node, &metadata, topic, &[index], Removal::TrimBefore(request.before_offset)).await?;
    }
    Ok(minimum)
}

pub async fn trim(
    node: &Node,
    request: &v1::TrimPartitionRequest,
    actor: v1::Actor,
) -> Result<v1::TrimPartitionResponse> {
    let index = request.partition.ok_or_else(|| invalid("`partition` is required"))?;
    let (id, _) = find_topic(&*node.metadata()?, &request.topic, &request.topic_id)?.partition(index)?;
    let target = Target { id, seen_epoch: LeaderEpoch(0), reach: Reach::Leader };
    let look = || patiently(node, ELECTION_PATIENCE, || requests::offsets(node, target, None));

    let unchecked = |error| minimum::unchecked(node, &request.topic, error);
    let (before, offsets) = (request.before_offset, look().await.map_err(unchecked)?);
    if before > offsets.high_watermark {
        let (topic, end) = (&request.topic, offsets.high_watermark);
        let code = if offsets.provisional { ErrorCode::OffsetNotAvailable } else { ErrorCode::OffsetOutOfRange };
        let message = format!("cannot trim {topic}/{index} before {before}: its committed records end at {end}");
        return Err(Error::new(code, message).with_offset(Offset(end)));
    }
    let minimum =
        patiently(node, ELECTION_PATIENCE, || clear_for_trim(node, request, index)).await.map_err(unchecked)?;
    // Even a trim below the start offset is ordered: only the leader may have moved its start that far.
    let command = TrimCommand {
        partition: Some(id.into()),
        before_offset: before,
        leader_epoch: offsets.leader_epoch,
        from_offset: offsets.start_offset,
        minimum_ms: minimum.as_millis() as u64,
    };
    let done = administer_for(node, Command::Trim(command), Some(actor)).await?;
    let pending_brokers = await_confirmations(node, &done.orders).await;

    let start_offset = look().await.map_or(0, |offsets| offsets.start_offset);
    if start_offset < before {
        let message = "the trim is ordered and will take effect, but the leader has not yet shown that it has";
        return Err(Error::new(ErrorCode::Timeout, message).with_unknown_outcome());
    }
    Ok(v1::TrimPartitionResponse { start_offset, pending_brokers })
}

/// The brokers that have still not confirmed.
async fn await_confirmations(node: &Node, orders: &[u64]) -> Vec<u32> {
    let pending = |metadata: &Metadata| -> BTreeSet<NodeId> {
        let open = orders.iter().filter_map(|id| metadata.orders.get(&OrderId(*id)));
        open.flat_map(|order| order.pending.iter().copied()).collect()
    };
    let all_running_did = |metadata: &Metadata| !pending(metadata).into_iter().any(|node| metadata.is_active(node));
    node.await_metadata(CONFIRMATION_PATIENCE, all_running_did).await;
    pending(&node.applied.borrow()).into_iter().map(|node| node.0).collect()
}
