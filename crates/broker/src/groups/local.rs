//! Calls for the groups that this broker coordinates, for a listener whose clients find the coordinator themselves.
//!
//! Each fails with `NotLeader` if another broker is the coordinator, and with `Unavailable` while this one is loading.

use std::sync::Arc;

use skidway_group::classic::{Description, Identity, Phase, Refusal, Reply, Request};
use skidway_group::{GroupOffset, Output};
use skidway_model::metadata::Metadata;
use skidway_model::{NodeId, Result};
use tokio::time::timeout;

use super::shard::{Shard, WRITE_PATIENCE, moved};
use super::topic::{Seat, home, offsets_topic};
use crate::node::Node;

/// The broker that coordinates a group.
pub async fn coordinator(node: &Arc<Node>, group: &str) -> Result<NodeId> {
    Ok(Seat::find(node, home(node, group).await?)?.broker.id)
}

/// Runs a request of Kafka's membership protocol, whose reply may wait for the other members.
pub async fn classic(node: &Arc<Node>, group: &str, request: Request) -> Result<Reply> {
    let shard = shard(node, group).await?;
    if matches!(request, Request::Join(_) | Request::Sync(_)) {
        // A rebalance cannot end without a write.
        shard.check_writable(node)?;
    }
    let ((), mut listener) =
        shard.begin(node, |coordinator, ticket, now| coordinator.classic(ticket, group, request, now))?;
    loop {
        match timeout(WRITE_PATIENCE, listener.next()).await {
            Ok(Output::Classic(reply)) => return Ok(reply),
            Ok(_) => return Err(moved()),
            Err(_) => shard.check_writable(node)?,
        }
    }
}

/// Returns when the offsets are durable.
pub async fn commit(
    node: &Arc<Node>,
    group: &str,
    identity: &Identity,
    mut offsets: Vec<GroupOffset>,
) -> Result<std::result::Result<(), Refusal>> {
    let shard = shard(node, group).await?;
    shard.check_writable(node)?;
    drop_future_epochs(&*node.metadata()?, &mut offsets);
    match shard
        .begin(node, |coordinator, ticket, now| coordinator.commit_classic(ticket, group, identity, &offsets, now))?
    {
        (Ok(()), listener) => listener.durable().await.map(Ok),
        (refused, _) => Ok(refused),
    }
}

/// An unknown group has none.
pub async fn committed(node: &Arc<Node>, group: &str) -> Result<Vec<GroupOffset>> {
    Ok(shard(node, group).await?.with(node, |coordinator, _| coordinator.committed(group)))
}

pub async fn delete_offsets(node: &Arc<Node>, group: &str, partitions: &[(String, u32)]) -> Result<()> {
    let shard = shard(node, group).await?;
    shard.change(node, |coordinator, ticket, now| coordinator.delete_offsets(ticket, group, partitions, now)).await
}

pub async fn describe_here(node: &Arc<Node>, group: &str) -> Result<Option<Description>> {
    Ok(shard(node, group).await?.with(node, |coordinator, _| coordinator.describe_classic(group)))
}

/// The name, protocol type and phase of each group that this broker coordinates.
pub async fn list_here(node: &Arc<Node>) -> Result<Vec<(String, String, Phase)>> {
    let Some(topic) = offsets_topic(&*node.metadata()?) else { return Ok(Vec::new()) };
    let mut groups = Vec::new();
    for (id, _) in topic.partitions().filter(|(_, state)| state.leader == Some(node.id)) {
        Shard::find(node, id).await?.with(node, |coordinator, _| {
            groups.extend(coordinator.names().filter_map(|name| {
                let (protocol_type, phase) = coordinator.summarize_classic(name)?;
                Some((name.to_owned(), protocol_type.to_owned(), phase))
            }));
        });
    }
    Ok(groups)
}

/// No leader would serve a reader who claims to have seen an epoch that has not begun.
pub(super) fn drop_future_epochs(metadata: &Metadata, offsets: &mut [GroupOffset]) {
    for offset in offsets {
        let topic = metadata.topic_ids.get(&offset.topic).and_then(|id| metadata.topics.get(id));
        let state = topic.and_then(|topic| topic.partitions.get(offset.partition as usize));
        offset.last_epoch.take_if(|epoch| state.is_none_or(|state| *epoch > state.leader_epoch));
    }
}

async fn shard(node: &Node, group: &str) -> Result<Arc<Shard>> {
    Shard::find(node, home(node, group).await?).await
}
