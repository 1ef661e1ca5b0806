//! The follower's end of the streams: one for each other broker, connected while that broker leads anything here.
//!
//! Each has a thread of its own. So it can write unsynced records itself, and confirm them without waking another
//! thread, while a disk that is slow to take them holds up nothing but the stream.

use std::collections::hash_map::{Entry, HashMap};
use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use skidway_model::metadata::{Broker, Metadata};
use skidway_model::{Error, ErrorCode, NodeId, OrderId, Result};
use skidway_proto::cluster::{ReplicateRequest, ReplicateResponse};
use skidway_proto::transport;
use skidway_replica::{Reply, ReplyBody};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::socket::{self, Inbox, Outbox};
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
        let mut threads: HashMap<NodeId, DropGuard> = HashMap::new();
        loop {
            let metadata = Arc::clone(&applied.borrow_and_update());
            threads.retain(|broker, _| metadata.brokers.contains_key(broker));
            for &broker in metadata.brokers.keys().filter(|broker| **broker != node.id) {
                let Entry::Vacant(place) = threads.entry(broker) else { continue };
                match follow_in_thread(&node, broker) {
                    Ok(thread) => _ = place.insert(thread),
                    Err(error) => node.fail(Error::new(ErrorCode::Internal, format!("cannot start a thread: {error}"))),
                }
            }
            // `node` owns the sender, so the wait cannot fail.
            applied.changed().await.ok();
        }
    });
}

/// The thread ends when the guard is dropped.
fn follow_in_thread(node: &Arc<Node>, leader: NodeId) -> std::io::Result<DropGuard> {
    let stop = CancellationToken::new();
    let following = stop.clone().run_until_cancelled_owned(follow(Arc::clone(node), leader));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    // As a task, it can wake itself without a system call.
    let task = runtime.spawn(following);
    std::thread::Builder::new().name(format!("follow-{leader}")).spawn(move || runtime.block_on(task))?;
    Ok(stop.drop_guard())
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
    let connection = node.config.dialer.replication(leader.id, &leader.cluster_address).await?;
    let (mut inbox, mut outbox) = socket::open(connection, transport::MAX_MESSAGE_BYTES).await?;
    let greeting = ReplicateRequest { sender: Some(node.sender()?), leader_id: leader.id.0, fetches: Vec::new() };
    outbox.send(&greeting, &[]).await?;
    if let Some(refusal) = inbox.receive::<ReplicateResponse>().await?.0.refusal {
        return Err(refusal.into());
    }
    for partition in node.all_partitions() {
        partition.with(|replica, _| {
            if replica.assignment().state.leader == Some(leader.id) {
                replica.restart_fetching();
            }
        });
    }
    tokio::select! {
        biased;
        error = receive(node, inbox) => error,
        error = send(node, leader.id, outbox) => error,
    }
}

async fn send(node: &Node, leader: NodeId, mut outbox: Outbox<impl AsyncWrite + Unpin>) -> Result<Infallible> {
    let ready = node.wiring.for_leaders.of(leader);
    loop {
        let must_ping = tokio::select! {
            biased;
            () = ready.wait() => false,
            () = outbox.ping_due() => true,
        };
        let fetches: Vec<_> = std::iter::from_fn(|| ready.pop())
            .filter_map(|id| Some(wire::encode_fetch(id, node.partition(id)?.with(|r, _| r.next_fetch(leader))??)))
            .take(MAX_FETCHES_PER_MESSAGE)
            .collect();
        if must_ping || !fetches.is_empty() {
            outbox.send(&ReplicateRequest { fetches, ..Default::default() }, &[]).await?;
        }
    }
}

async fn receive(node: &Node, mut inbox: Inbox<impl AsyncRead + Unpin>) -> Result<Infallible> {
    loop {
        node.wiring.usage.room_in_memory().await;
        let (response, mut frames) = inbox.receive::<ReplicateResponse>().await?;
        for reply in response.replies {
            let (id, reply) = wire::decode_reply(reply, &mut frames)?;
            if let Some(partition) = node.partition(id) {
                deliver(node, &partition, reply).await;
            }
        }
        let_sender_run().await;
    }
}

/// A stream that is never idle must still confirm what it has stored. Tokio's own yield would poll the sockets too.
async fn let_sender_run() {
    let mut has_yielded = false;
    let once = |context: &mut std::task::Context<'_>| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    poll_fn(once).await;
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
    partition.with_blocking(|replica, now| replica.on_filtered_reply(reply, applied, now));
}
