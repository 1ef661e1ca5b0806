//! The leader's end of the streams.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use prost::Message as _;
use skidway_model::{Error, ErrorCode, NodeId, PartitionId, Result};
use skidway_proto::Certified;
use skidway_proto::cluster::{ReplicateRequest, ReplicateResponse, Sender};
use skidway_replica::{Fetch, NextReply, Peer, Reply, ReplyBody, ReplyLoad};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::socket::{self, Inbox, Outbox};
use super::wire;
use crate::node::Node;
use crate::partition::Partition;

/// Well above the most fetches that a follower puts in one message.
const MAX_REQUEST_BYTES: usize = 1 << 20;

/// No commit waits for a follower to learn the watermark, so that news waits this long for records to travel with.
const MARKS_DELAY: Duration = Duration::from_millis(10);

/// A message is closed once it holds this much, and no partition adds more than this at a turn.
const MESSAGE_BYTES: usize = 1 << 20;

/// Disk reads at once for one follower. They run beside the replies from memory, so catching up delays no commit.
const CONCURRENT_LOADS: usize = 2;

/// More than a broker can hold, so a follower that passes it is making partitions up.
const MAX_PARKED_FETCHES: usize = 200_000;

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

/// Serves a follower's connection until it ends.
pub async fn serve(node: &Node, connection: impl AsyncRead + AsyncWrite, caller: Certified) -> Result<()> {
    let (mut inbox, mut outbox) = socket::open(connection, MAX_REQUEST_BYTES).await?;
    let (greeting, _) = inbox.receive().await?;
    let admitted = caller.check(&greeting).and_then(|()| admit(node, &greeting));
    let refusal = admitted.clone().err().map(Into::into);
    outbox.send(&ReplicateResponse { replies: Vec::new(), refusal }, &[]).await?;
    let peer = admitted?;

    let slot = node.followers.take_over(peer.node);
    let _turn = slot.turn.lock().await;
    let outcome = tokio::select! {
        biased;
        () = slot.replaced.cancelled() => Ok(()),
        Err(error) = receive(node, peer, inbox) => Err(error),
        Err(error) = send(node, peer.node, outbox) => Err(error),
    };
    for partition in node.all_partitions() {
        partition.with(|replica, now| replica.on_disconnect(peer.node, now));
    }
    outcome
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

async fn receive(node: &Node, peer: Peer, mut inbox: Inbox<impl AsyncRead + Unpin>) -> Result<Infallible> {
    // Fetches for partitions that the follower heard of before this broker did.
    let mut parked: BTreeMap<PartitionId, Fetch> = BTreeMap::new();
    let deliver = |id, fetch| node.partition(id).map(|p| p.with(|replica, now| replica.on_fetch(peer, fetch, now)));
    let mut applied = node.applied.subscribe();
    while parked.len() <= MAX_PARKED_FETCHES {
        let mut next = pin!(inbox.receive::<ReplicateRequest>());
        let (request, _) = loop {
            tokio::select! {
                request = &mut next => break request?,
                _ = applied.changed(), if !parked.is_empty() => {
                    parked.retain(|id, fetch| deliver(*id, *fetch).is_none());
                }
            }
        };
        for fetch in &request.fetches {
            let (id, fetch) = wire::decode_fetch(fetch)?;
            if deliver(id, fetch).is_none() {
                parked.insert(id, fetch);
            }
        }
    }
    Err(Error::new(ErrorCode::LimitReached, "the follower fetches partitions that do not exist"))
}

async fn send(node: &Node, follower: NodeId, mut outbox: Outbox<impl AsyncWrite + Unpin>) -> Result<Infallible> {
    let ready = node.wiring.for_followers.of(follower);
    let (mut waiting_loads, mut loads) = (VecDeque::new(), FuturesUnordered::new());
    // Those of replicas for which no commit waits. They give way to the others, and to producers.
    let (mut waiting_backlogs, mut backlogs) = (VecDeque::new(), FuturesUnordered::new());
    // It runs on when the marks have left with records, since setting a timer for each commit would cost more.
    let (mut marks_due, mut is_timing) = (pin!(sleep(Duration::ZERO)), false);
    loop {
        let mut message = Message::default();
        while !message.is_urgent && message.bytes < MESSAGE_BYTES {
            while loads.len() < CONCURRENT_LOADS
                && let Some((partition, load)) = waiting_loads.pop_front()
            {
                loads.push(load_reply(node, partition, load));
            }
            while backlogs.len() < CONCURRENT_LOADS
                && let Some((partition, load)) = waiting_backlogs.pop_front()
            {
                backlogs.push(load_reply(node, partition, load));
            }
            if !is_timing && message.bytes > 0 {
                marks_due.as_mut().reset(Instant::now() + MARKS_DELAY);
                is_timing = true;
            }
            tokio::select! {
                biased;
                Some((id, reply)) = loads.next() => message.add(id, reply),
                Some((id, reply)) = backlogs.next() => message.add(id, reply),
                () = ready.wait() => {}
                () = &mut marks_due, if is_timing => (is_timing, message.is_urgent) = (false, message.bytes > 0),
                () = outbox.ping_due() => message.is_urgent = true,
            }
            while message.bytes < MESSAGE_BYTES
                && let Some(id) = ready.pop()
            {
                let Some(partition) = node.partition(id) else { continue };
                match partition.with(|replica, _| replica.next_reply(follower, MESSAGE_BYTES)).flatten() {
                    Some(NextReply::Ready(reply)) => message.add(id, Some(reply)),
                    Some(NextReply::Load(load)) if load.is_backlog() => waiting_backlogs.push_back((partition, load)),
                    Some(NextReply::Load(load)) => waiting_loads.push_back((partition, load)),
                    None => {}
                }
            }
        }
        node.wiring.metrics.replicated_bytes.inc_by(message.bytes as u64);
        outbox.send(&message.header, &message.frames).await?;
    }
}

async fn load_reply(node: &Node, partition: Arc<Partition>, load: ReplyLoad) -> (PartitionId, Option<Reply>) {
    let (began, is_backlog) = (Instant::now(), load.is_backlog());
    let loaded = node.blocking(move || load.run()).await;
    if is_backlog {
        node.courtesy.give_way(began, loaded.size_bytes() as u64).await;
    }
    (partition.id, partition.with(|replica, now| replica.finish_reply(loaded, now)).flatten())
}

#[derive(Default)]
struct Message {
    header: ReplicateResponse,
    frames: Vec<Bytes>,
    bytes: usize,
    is_urgent: bool,
}

impl Message {
    fn add(&mut self, id: PartitionId, reply: Option<Reply>) {
        let Some(reply) = reply else { return };
        match &reply.body {
            ReplyBody::Records { frames, .. } => {
                self.bytes += frames.size_bytes();
                self.is_urgent |= !frames.is_empty();
            }
            ReplyBody::Diverging { .. } | ReplyBody::Restart(_) => self.is_urgent = true,
        }
        let reply = wire::encode_reply(id, reply, &mut self.frames);
        self.bytes += reply.encoded_len();
        self.header.replies.push(reply);
    }
}
