//! The session with the active controller.
//!
//! The broker asks all controllers at once, so a frozen one delays nothing, and stays with the first that answers a
//! heartbeat. Heartbeats have a connection of their own, which a large snapshot or a flood of reports cannot starve.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::select_all;
use skidway_model::control::{CleanShutdown, Registration};
use skidway_model::metadata::{self, Change, DecodeError, Metadata};
use skidway_model::{BrokerEpoch, ClusterId, Error, ErrorCode, IncarnationId, MetadataVersion, NodeId, Result};
use skidway_proto::cluster::watch_metadata_response::Update;
use skidway_proto::cluster::{HeartbeatRequest, HeartbeatResponse, RegisterRequest, WatchMetadataRequest};
use skidway_proto::{from_status, transport};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::link::Client;
use crate::node::{Membership, Node, unblock};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const WAITING_NOTICE: Duration = Duration::from_secs(5);

/// Heartbeats for each session timeout. The broker looks for another controller when half of them go unanswered.
const BEATS: u32 = 6;

struct Session {
    controller: NodeId,
    client: Client,
    beats: mpsc::Sender<HeartbeatRequest>,
    answers: Streaming<HeartbeatResponse>,
}

pub async fn run(node: Arc<Node>, clean_shutdown: Option<CleanShutdown>, received: watch::Sender<Arc<Metadata>>) {
    let config = &node.config;
    let registration = Bytes::from(metadata::encode(&Registration {
        node: node.id,
        cluster: config.data_dir.cluster(),
        directory: config.data_dir.directory(),
        incarnation: IncarnationId::random(),
        client_address: config.client_address.clone(),
        cluster_address: config.cluster_address.clone(),
        kafka_addresses: config.kafka_addresses.clone(),
        rack: config.settings.rack.clone(),
        settings: config.settings.cluster.clone(),
        clean_shutdown,
    }));
    loop {
        let Err(error) = attend(&node, &registration, &received).await;
        node.controller.set_active(None);
        if !error.is_retriable() {
            return node.fail(error);
        }
        tracing::warn!("lost the controller: {error}");
        sleep(RETRY_PAUSE / 10).await;
    }
}

/// Finds the active controller, and stays with it for as long as it answers.
async fn attend(node: &Node, registration: &Bytes, received: &watch::Sender<Arc<Metadata>>) -> Result<Infallible> {
    let attempts =
        node.config.controllers.iter().map(|(id, address)| Box::pin(court(node, *id, address, registration)));
    let Session { controller, client, beats, answers } = tokio::select! {
        (session, ..) = select_all(attempts) => session?,
        never = complain(node) => match never {},
    };
    tracing::info!(%controller, "in touch with the active controller");
    node.controller.set_active(Some(client.clone()));
    tokio::select! {
        error = send_beats(node, beats) => error,
        error = hear_answers(node, answers) => error,
        error = follow_metadata(node, client, received) => error,
    }
}

async fn complain(node: &Node) -> Infallible {
    loop {
        sleep(WAITING_NOTICE).await;
        tracing::warn!("waiting for an active controller: {}", node.controller.trouble());
    }
}

/// Tries one controller until it takes the broker on, or turns it down for good.
async fn court(node: &Node, controller: NodeId, address: &str, registration: &Bytes) -> Result<Session> {
    loop {
        let cause = match timeout(ATTEMPT_TIMEOUT, open(node, controller, address, registration)).await {
            Ok(Err(error)) if error.is_retriable() => error.message,
            Ok(decided) => return decided,
            Err(_) => "no answer".to_owned(),
        };
        node.controller.note_trouble(controller, format!("controller {controller} at {address}: {cause}"));
        // Controllers that start together with their brokers are ready within moments.
        sleep(if node.membership.get().is_some() { RETRY_PAUSE } else { RETRY_PAUSE / 2 }).await;
    }
}

async fn open(node: &Node, controller: NodeId, address: &str, registration: &Bytes) -> Result<Session> {
    let connect = || {
        let channel = node.config.dialer.channel(controller, address);
        channel.map(|channel| Client::new(channel).max_decoding_message_size(transport::MAX_MESSAGE_BYTES))
    };
    let mut client = connect()?;
    if node.membership.get().is_none() {
        register(node, &mut client, registration).await?;
    }
    let (beats, outgoing) = mpsc::channel(2);
    beats.send(beat(node)?).await.ok();
    let response = connect()?.heartbeat(ReceiverStream::new(outgoing)).await;
    let mut answers = response.map_err(|status| from_status(&status))?.into_inner();
    next(&mut answers).await?;
    Ok(Session { controller, client, beats, answers })
}

async fn register(node: &Node, client: &mut Client, registration: &Bytes) -> Result<()> {
    let response = client.register(RegisterRequest { registration: registration.clone() }).await;
    let response = response.map_err(|status| from_status(&status))?.into_inner();
    let cluster = ClusterId::from_slice(&response.cluster_id)
        .ok_or_else(|| Error::new(ErrorCode::Internal, "the controller named no cluster"))?;
    let data_dir = Arc::clone(&node.config.data_dir);
    let joined = unblock(move || data_dir.join_cluster(cluster)).await;
    joined.map_err(|error| Error::new(ErrorCode::WrongIdentity, error.to_string()))?;
    let (epoch, since) = (BrokerEpoch(response.broker_epoch), MetadataVersion(response.metadata_version));
    node.membership.get_or_init(|| Membership { cluster, epoch, since });
    tracing::info!(%cluster, %epoch, "registered");
    Ok(())
}

fn beat(node: &Node) -> Result<HeartbeatRequest> {
    let metadata_version = node.applied.borrow().version.0;
    Ok(HeartbeatRequest { sender: Some(node.sender()?), metadata_version, stopping: *node.stopping.borrow() })
}

fn beat_interval(node: &Node) -> Duration {
    node.applied.borrow().cluster_settings().broker_session_timeout / BEATS
}

async fn send_beats(node: &Node, beats: mpsc::Sender<HeartbeatRequest>) -> Result<Infallible> {
    let (mut applied, mut stopping) = (node.applied.subscribe(), node.stopping.subscribe());
    loop {
        // If the stream has ended, its other half says why.
        beats.send(beat(node)?).await.ok();
        tokio::select! {
            () = sleep(beat_interval(node)) => {}
            _ = applied.changed() => {}
            _ = stopping.changed() => {}
        }
    }
}

async fn hear_answers(node: &Node, mut answers: Streaming<HeartbeatResponse>) -> Result<Infallible> {
    loop {
        let silent = |_| Error::new(ErrorCode::Timeout, "it has stopped answering heartbeats");
        timeout(beat_interval(node) * BEATS / 2, next(&mut answers)).await.map_err(silent)??;
    }
}

async fn follow_metadata(
    node: &Node,
    mut client: Client,
    received: &watch::Sender<Arc<Metadata>>,
) -> Result<Infallible> {
    let request = WatchMetadataRequest { sender: Some(node.sender()?), version: received.borrow().version.0 };
    let mut updates = client.watch_metadata(request).await.map_err(|status| from_status(&status))?.into_inner();
    loop {
        let Some(update) = next(&mut updates).await?.update else { continue };
        let current = Arc::clone(&received.borrow());
        let updated = unblock(move || advance(&current, &update)).await?;
        // A controller that has been deposed without knowing it may offer an older state.
        if updated.version > received.borrow().version {
            received.send_replace(Arc::new(updated));
        }
    }
}

fn advance(current: &Metadata, update: &Update) -> Result<Metadata> {
    let unreadable = |error: DecodeError| Error::new(ErrorCode::Internal, error.to_string());
    match update {
        Update::Snapshot(bytes) => metadata::decode(bytes).map_err(unreadable),
        Update::Change(bytes) => {
            let change: Change = metadata::decode(bytes).map_err(unreadable)?;
            let mut updated = current.clone();
            if change.version > current.version && !updated.apply(&change) {
                return Err(Error::new(ErrorCode::Unavailable, "its stream of metadata skipped a change"));
            }
            Ok(updated)
        }
    }
}

async fn next<T>(stream: &mut Streaming<T>) -> Result<T> {
    let message = stream.message().await.map_err(|status| from_status(&status))?;
    message.ok_or_else(|| Error::new(ErrorCode::NoController, "it ended the stream"))
}
