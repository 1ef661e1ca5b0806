//! Trims and topic deletions: the controller commits an order, and the call waits for the running replicas to obey it.

use std::collections::BTreeSet;
use std::time::Duration;

use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, OrderId, Result};
use skidway_proto::cluster::TrimCommand;
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::v1;

use super::admin::administer;
use super::{ELECTION_PATIENCE, find_topic, invalid};
use crate::node::Node;
use crate::requests::{self, Reach, Target, patiently};

/// After this, a running replica that has not confirmed is listed as pending, like one that is down.
const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(5);

pub async fn delete_topic(node: &Node, request: v1::DeleteTopicRequest) -> Result<v1::DeleteTopicResponse> {
    let done = administer(
        node,
        Command::DeleteTopic(skidway_proto::cluster::DeleteCommand { request: Some(request), clearance: None }),
    )
    .await?;
    Ok(v1::DeleteTopicResponse { pending_brokers: await_confirmations(node, &done.orders).await })
}

pub async fn trim(node: &Node, request: &v1::TrimPartitionRequest) -> Result<v1::TrimPartitionResponse> {
    let index = request.partition.ok_or_else(|| invalid("`partition` is required"))?;
    let (id, _) = find_topic(&*node.metadata()?, &request.topic, &request.topic_id)?.partition(index)?;
    let target = Target { id, seen_epoch: LeaderEpoch(0), reach: Reach::Leader };
    let look = || patiently(node, ELECTION_PATIENCE, || requests::offsets(node, target, None));

    let (before, offsets) = (request.before_offset, look().await?);
    if before > offsets.high_watermark {
        let (topic, end) = (&request.topic, offsets.high_watermark);
        let code = if offsets.provisional { ErrorCode::OffsetNotAvailable } else { ErrorCode::OffsetOutOfRange };
        let message = format!("cannot trim {topic}/{index} before {before}: its committed records end at {end}");
        return Err(Error::new(code, message).with_offset(Offset(end)));
    }
    // Even a trim below the start offset is ordered: only the leader may have moved its start that far.
    let command = TrimCommand {
        partition: Some(id.into()),
        before_offset: before,
        leader_epoch: offsets.leader_epoch,
        from_offset: offsets.start_offset,
        minimum_ms: 0,
    };
    let done = administer(node, Command::Trim(command)).await?;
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
