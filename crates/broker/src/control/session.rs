//! The session with the active controller.
//!
//! Heartbeats have a connection of their own, which a large snapshot or a flood of reports cannot starve.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::control::{CleanShutdown, Registration};
use skidway_model::metadata::{self, Change, DecodeError, Metadata};
use skidway_model::{ClusterId, Error, ErrorCode, IncarnationId, Result};
use skidway_proto::cluster::watch_metadata_response::Update;
use skidway_proto::cluster::{HeartbeatRequest, HeartbeatResponse, WatchMetadataRequest};
use skidway_proto::from_status;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tonic::Streaming;

use super::link::Client;
use super::search::{self, Session};
use crate::node::{Node, unblock};

const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// The least time between two writes of the metadata's version.
const NOTE_INTERVAL: Duration = Duration::from_secs(5);
const WAITING_NOTICE: Duration = Duration::from_secs(5);

/// Heartbeats for each session timeout. The broker looks for another controller when half of them go unanswered.
const BEATS: u32 = 6;

pub async fn run(node: Arc<Node>, clean_shutdown: Option<CleanShutdown>, received: watch::Sender<Arc<Metadata>>) {
    let config = &node.config;
    let cluster = config.data_dir.cluster();
    let registration = Bytes::from(metadata::encode(&Registration {
        node: node.id,
        cluster,
        directory: config.data_dir.directory(),
        incarnation: IncarnationId::random(),
        client_address: config.client_address.clone(),
        cluster_address: config.cluster_address.clone(),
        kafka_addresses: config.kafka_addresses.clone(),
        console_url: config.settings.console.url.clone(),
        rack: config.settings.rack.clone(),
        settings: config.settings.cluster.clone(),
        versions: config.known.versions().clone(),
        clean_shutdown,
    }));
    loop {
        let Err(error) = attend(&node, cluster, &registration, &received).await;
        node.controller.set_active(None);
        if !error.is_retriable() {
            return node.fail(error);
        }
        tracing::warn!("lost the controller: {error}");
        sleep(RETRY_PAUSE).await;
    }
}

/// Finds the active controller, and stays with it for as long as it answers.
async fn attend(
    node: &Node,
    cluster: Option<ClusterId>,
    registration: &Bytes,
    received: &watch::Sender<Arc<Metadata>>,
) -> Result<Infallible> {
    let Session { controller, client, beats, answers } = tokio::select! {
        session = search::find(node, cluster, registration) => session?,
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

/// Notes how far the metadata has come, so that a later run recognizes controllers that have gone back behind that.
pub async fn note_versions(node: Arc<Node>) {
    let mut applied = node.applied.subscribe();
    while applied.changed().await.is_ok() {
        sleep(NOTE_INTERVAL).await;
        applied.mark_unchanged();
        note_version(&node).await;
    }
}

pub async fn note_version(node: &Node) {
    let known = Arc::clone(&node.config.known);
    if let Err(error) = unblock(move || known.save_version()).await {
        node.fail(error);
    }
}

pub(super) fn beat(node: &Node) -> Result<HeartbeatRequest> {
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
        let (current, known) = (Arc::clone(&received.borrow()), Arc::clone(&node.config.known));
        let updated =
            unblock(move || advance(&current, &update).and_then(|new| known.learn(&new).map(|()| new))).await?;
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

pub(super) async fn next<T>(stream: &mut Streaming<T>) -> Result<T> {
    let message = stream.message().await.map_err(|status| from_status(&status))?;
    message.ok_or_else(|| Error::new(ErrorCode::NoController, "it ended the stream"))
}
