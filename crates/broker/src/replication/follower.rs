//! The follower's end of the streams: one task for each other broker, connected while that broker leads anything here.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::{Broker, Metadata};
use skidway_model::{Error, ErrorCode, NodeId, OrderId, Result};
use skidway_proto::cluster::replication_service_client::ReplicationServiceClient;
use skidway_proto::cluster::{ReplicateRequest, ReplicateResponse};
use skidway_proto::{from_status, transport};
use skidway_replica::{Reply, ReplyBody};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::wire;
use crate::node::Node;
use crate::partition::Partition;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_FETCHES_PER_MESSAGE: usize = 4096;

pub fn start(node: &Arc<Node>) {
    let node = Arc::clone(node);
    Arc::clone(&node).spawn(async move {
        let mut applied = node.applied.subscribe();
        let mut known = HashSet::from([node.id]);
        loop {
            for &broker in applied.borrow_and_update().brokers.keys().filter(|broker| known.insert(**broker)) {
                node.spawn(follow(Arc::clone(&node), broker));
            }
            // `node` owns the sender, so the wait cannot fail.
            applied.changed().await.ok();
        }
    });
}

async fn follow(node: Arc<Node>, leader: NodeId) {
    let mut applied = node.applied.subscribe();
    let mut pause = FIRST_PAUSE;
    loop {
        let leads_here = |metadata: &Arc<Metadata>| {
            metadata.partitions().any(|(_, state)| state.leader == Some(leader) && state.replicas.contains(&node.id))
        };
        let needed = applied.wait_for(leads_here).await.map(|metadata| metadata.brokers.get(&leader).cloned());
        let Ok(Some(broker)) = needed else { return };
        let began = Instant::now();
        // A connection to a broker that has since been fenced or restarted may hang for seconds before it fails.
        let replaced = |metadata: &Arc<Metadata>| metadata.brokers.get(&leader) != Some(&broker);
        let error = tokio::select! {
            Err(error) = stream(&node, &broker) => error,
            _ = applied.wait_for(replaced) => continue,
        };
        pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        if pause == FIRST_PAUSE || pause == LONGEST_PAUSE {
            tracing::warn!(%leader, address = broker.cluster_address, "cannot replicate: {error}");
        }
        timeout(pause, applied.changed()).await.ok();
    }
}

async fn stream(node: &Node, leader: &Broker) -> Result<Infallible> {
    let channel = node.config.dialer.channel(leader.id, &leader.cluster_address)?;
    let mut client = ReplicationServiceClient::new(channel).max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
    let (requests, outgoing) = mpsc::channel(1);
    let greeting = ReplicateRequest { sender: Some(node.sender()?), leader_id: leader.id.0, fetches: Vec::new() };
    requests.send(greeting).await.ok();
    let replies = client.replicate(ReceiverStream::new(outgoing)).await.map_err(|status| from_status(&status))?;
    for partition in node.all_partitions() {
        partition.with(|replica, _| {
            if replica.assignment().state.leader == Some(leader.id) {
                replica.restart_fetching();
            }
        });
    }
    tokio::select! {
        error = receive(node, replies.into_inner()) => error,
        error = send(node, leader.id, requests) => error,
    }
}

async fn send(node: &Node, leader: NodeId, requests: mpsc::Sender<ReplicateRequest>) -> Result<Infallible> {
    let ready = node.wiring.for_leaders.of(leader);
    loop {
        ready.wait().await;
        let place = requests.reserve().await.map_err(|_| ended())?;
        let fetches: Vec<_> = std::iter::from_fn(|| ready.pop())
            .filter_map(|id| Some(wire::encode_fetch(id, node.partition(id)?.with(|r, _| r.next_fetch(leader))??)))
            .take(MAX_FETCHES_PER_MESSAGE)
            .collect();
        if !fetches.is_empty() {
            place.send(ReplicateRequest { fetches, ..Default::default() });
        }
    }
}

async fn receive(node: &Node, mut replies: Streaming<ReplicateResponse>) -> Result<Infallible> {
    loop {
        node.wiring.usage.room_in_memory().await;
        let response = replies.message().await.map_err(|status| from_status(&status))?.ok_or_else(ended)?;
        for reply in response.replies {
            let (id, reply) = wire::decode_reply(reply)?;
            if let Some(partition) = node.partition(id) {
                deliver(node, &partition, reply).await;
            }
        }
    }
}

async fn deliver(node: &Node, partition: &Arc<Partition>, mut reply: Reply) {
    let erasures = partition.view(|replica| replica.erasures_for(&reply)).unwrap_or_default();
    let mut applied = OrderId(0);
    if let (Some(&(last, _)), ReplyBody::Records { frames, .. }) = (erasures.last(), &mut reply.body) {
        let unfiltered = frames.clone();
        // If this fails, the replica meets the same failure and reports it.
        if let Ok((filtered, _)) = node.blocking(move || unfiltered.without(&erasures)).await {
            (*frames, applied) = (filtered, last);
        }
    }
    partition.with(|replica, now| replica.on_filtered_reply(reply, applied, now));
}

fn ended() -> Error {
    Error::new(ErrorCode::Unavailable, "the leader ended the stream")
}
