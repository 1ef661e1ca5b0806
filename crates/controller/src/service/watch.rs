//! The stream on which a broker follows the metadata: change by change, or by a snapshot where there is a gap.

use std::sync::Arc;

use futures::Stream;
use skidway_model::metadata::{Change, encode};
use skidway_model::{MetadataVersion, Result};
use skidway_proto::cluster::watch_metadata_response::Update;
use skidway_proto::cluster::{WatchMetadataRequest, WatchMetadataResponse};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::{check_not_behind, identify};
use crate::node::Node;

pub(super) async fn serve(
    node: &Arc<Node>,
    request: WatchMetadataRequest,
) -> Result<impl Stream<Item = Result<WatchMetadataResponse>> + use<>> {
    let (broker, _) = identify(node, request.sender.as_ref())?;
    let sent = MetadataVersion(request.version);
    if sent > node.metadata().version {
        node.quorum.confirm_leadership().await?;
        check_not_behind(node, broker, sent)?;
    }
    // Subscribing comes first, so that every change after the version read here arrives.
    let changes = node.quorum.changes();
    let current = node.metadata().version;
    let watch = Watch { node: node.clone(), changes, sent, has_gap: sent < current };
    Ok(futures::stream::unfold(watch, |mut watch| async move {
        let update = watch.next().await?;
        Some((Ok(WatchMetadataResponse { update: Some(update) }), watch))
    }))
}

struct Watch {
    node: Arc<Node>,
    changes: Receiver<Arc<Change>>,
    /// The version that the broker has once it has applied all that was sent.
    sent: MetadataVersion,
    has_gap: bool,
}

impl Watch {
    async fn next(&mut self) -> Option<Update> {
        while !self.has_gap {
            match self.changes.recv().await {
                Ok(change) if change.version <= self.sent => {}
                Ok(change) if change.version == self.sent.next() => {
                    self.sent = change.version;
                    return Some(Update::Change(encode(&*change).into()));
                }
                Ok(_) => self.has_gap = true,
                // The next change shows whether any of those that were missed is needed.
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return None,
            }
        }
        let metadata = self.node.metadata();
        (self.sent, self.has_gap) = (metadata.version, false);
        // With many partitions this takes long enough to hold heartbeats up.
        let snapshot = tokio::task::spawn_blocking(move || encode(&*metadata)).await.ok()?;
        Some(Update::Snapshot(snapshot.into()))
    }
}
