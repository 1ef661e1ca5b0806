//! The leader's end of the streams.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use skidway_model::{Error, ErrorCode, NodeId, PartitionId, Result};
use skidway_proto::cluster::replication_service_server::{ReplicationService, ReplicationServiceServer};
use skidway_proto::cluster::{PartitionReply, ReplicateRequest, ReplicateResponse, Sender};
use skidway_proto::{from_status, to_status};
use skidway_replica::{Fetch, NextReply, Peer, Reply, ReplyBody, ReplyLoad};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::wire;
use crate::node::Node;
use crate::partition::Partition;

/// A message is closed once it holds this much, and no partition adds more than this at a turn.
const MESSAGE_BYTES: usize = 1 << 20;

/// What a reply is taken to cost besides its records.
const REPLY_OVERHEAD_BYTES: usize = 64;

/// Disk reads at once for one follower. They run beside the replies from memory, so catching up delays no commit.
const CONCURRENT_LOADS: usize = 2;

/// More than a broker can hold, so a follower that passes it is making partitions up.
const MAX_PARKED_FETCHES: usize = 200_000;

type Replies = mpsc::Sender<std::result::Result<ReplicateResponse, Status>>;

/// The one stream that each follower may have.
#[derive(Default)]
pub struct FollowerStreams(Mutex<HashMap<NodeId, Slot>>);

#[derive(Clone, Default)]
struct Slot {
    replaced: CancellationToken,
    /// Held by a stream until it has told the replicas that it is gone, so that it cannot undo its successor's work.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl FollowerStreams {
    fn take_over(&self, follower: NodeId) -> Slot {
        let mut slots = self.0.lock();
        let slot = slots.entry(follower).or_default();
        std::mem::take(&mut slot.replaced).cancel();
        slot.clone()
    }
}

pub struct Service(Arc<Node>);

pub fn service(node: &Arc<Node>) -> ReplicationServiceServer<Service> {
    ReplicationServiceServer::new(Service(Arc::clone(node)))
}

#[tonic::async_trait]
impl ReplicationService for Service {
    type ReplicateStream = ReceiverStream<std::result::Result<ReplicateResponse, Status>>;

    async fn replicate(
        &self,
        request: Request<Streaming<ReplicateRequest>>,
    ) -> std::result::Result<Response<Self::ReplicateStream>, Status> {
        let (caller, mut requests) = (skidway_proto::Certified::of(&request), request.into_inner());
        let greeting = requests.message().await?.unwrap_or_default();
        let peer = caller.check(&greeting).and_then(|()| admit(&self.0, &greeting)).map_err(to_status)?;
        let (replies, outgoing) = mpsc::channel(1);
        let slot = self.0.followers.take_over(peer.node);
        self.0.spawn(serve(Arc::clone(&self.0), peer, slot, requests, replies));
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }
}

fn admit(node: &Node, greeting: &ReplicateRequest) -> Result<Peer> {
    let metadata = node.metadata()?;
    let (follower, epoch) = Sender::parse(greeting.sender.as_ref(), node.membership()?.cluster)?;
    if greeting.leader_id != node.id.0 {
        let message = format!("broker {} answers at the address of broker {}", node.id, greeting.leader_id);
        return Err(Error::new(ErrorCode::WrongIdentity, message));
    }
    match metadata.brokers.get(&follower) {
        Some(broker) if broker.epoch <= epoch => Ok(Peer { node: follower, epoch }),
        Some(_) => Err(Error::new(ErrorCode::StaleBroker, format!("broker {follower} has registered again since"))),
        None => Err(Error::new(ErrorCode::Unavailable, format!("broker {} has not heard of {follower} yet", node.id))),
    }
}

async fn serve(node: Arc<Node>, peer: Peer, slot: Slot, requests: Streaming<ReplicateRequest>, replies: Replies) {
    let _turn = slot.turn.lock().await;
    tokio::select! {
        biased;
        () = slot.replaced.cancelled() => {}
        result = receive(&node, peer, requests) => {
            tracing::debug!(follower = %peer.node, ?result, "a follower's stream has ended");
        }
        () = send(&node, peer.node, replies) => {}
    }
    for partition in node.all_partitions() {
        partition.with(|replica, now| replica.on_disconnect(peer.node, now));
    }
}

async fn receive(node: &Node, peer: Peer, mut requests: Streaming<ReplicateRequest>) -> Result<()> {
    // Fetches for partitions that the follower heard of before this broker did.
    let mut parked: BTreeMap<PartitionId, Fetch> = BTreeMap::new();
    let deliver = |id, fetch| node.partition(id).map(|p| p.with(|replica, now| replica.on_fetch(peer, fetch, now)));
    let mut applied = node.applied.subscribe();
    while parked.len() <= MAX_PARKED_FETCHES {
        tokio::select! {
            request = requests.message() => {
                let Some(request) = request.map_err(|status| from_status(&status))? else { break };
                for fetch in &request.fetches {
                    let (id, fetch) = wire::decode_fetch(fetch)?;
                    if deliver(id, fetch).is_none() {
                        parked.insert(id, fetch);
                    }
                }
            }
            _ = applied.changed(), if !parked.is_empty() => parked.retain(|id, fetch| deliver(*id, *fetch).is_none()),
        }
    }
    Ok(())
}

async fn send(node: &Node, follower: NodeId, replies: Replies) {
    let ready = node.wiring.for_followers.of(follower);
    let mut waiting_loads = VecDeque::new();
    let mut loads = FuturesUnordered::new();
    while let Ok(place) = replies.reserve().await {
        let mut message = Message::default();
        while message.replies.is_empty() {
            while loads.len() < CONCURRENT_LOADS
                && let Some((partition, load)) = waiting_loads.pop_front()
            {
                loads.push(load_reply(node, partition, load));
            }
            tokio::select! {
                Some((id, reply)) = loads.next() => message.add(id, reply),
                () = ready.wait() => {}
            }
            while message.bytes < MESSAGE_BYTES
                && let Some(id) = ready.pop()
            {
                let Some(partition) = node.partition(id) else { continue };
                match partition.with(|replica, _| replica.next_reply(follower, MESSAGE_BYTES)).flatten() {
                    Some(NextReply::Ready(reply)) => message.add(id, Some(reply)),
                    Some(NextReply::Load(load)) => waiting_loads.push_back((partition, load)),
                    None => {}
                }
            }
        }
        node.wiring.metrics.replicated_bytes.inc_by(message.bytes as u64);
        place.send(Ok(ReplicateResponse { replies: message.replies }));
    }
}

async fn load_reply(node: &Node, partition: Arc<Partition>, load: ReplyLoad) -> (PartitionId, Option<Reply>) {
    let loaded = node.blocking(move || load.run()).await;
    (partition.id, partition.with(|replica, now| replica.finish_reply(loaded, now)).flatten())
}

#[derive(Default)]
struct Message {
    replies: Vec<PartitionReply>,
    bytes: usize,
}

impl Message {
    fn add(&mut self, id: PartitionId, reply: Option<Reply>) {
        let Some(reply) = reply else { return };
        self.bytes += REPLY_OVERHEAD_BYTES;
        if let ReplyBody::Records { frames, .. } = &reply.body {
            self.bytes += frames.size_bytes();
        }
        self.replies.push(wire::encode_reply(id, reply));
    }
}
