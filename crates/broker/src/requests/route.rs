//! Finding a partition's leader, and noticing when it changes under a request.

use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, LeaderEpoch, PartitionId, Result};
use tokio::time::{Instant, sleep, timeout};

use crate::node::Node;
use crate::partition::Partition;
use crate::peers::PeerLink;

/// How long a request waits for this broker's metadata to catch up with its sender's.
pub const METADATA_PATIENCE: Duration = Duration::from_millis(500);

/// Some failures mend with no change in the metadata, such as a connection that comes back.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// A leader that has handed over and runs on has answered its calls, but the news can overtake those answers.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// Whether a request may be forwarded.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Here,
    Leader,
}

impl Reach {
    pub fn of(leader_only: bool) -> Self {
        if leader_only { Self::Here } else { Self::Leader }
    }
}

/// The partition that a request is for.
#[derive(Clone, Copy)]
pub struct Target {
    pub id: PartitionId,
    /// The highest leader epoch that the sender has seen.
    pub seen_epoch: LeaderEpoch,
    pub reach: Reach,
}

pub(super) enum Route {
    Local(Arc<Partition>),
    Remote(Remote),
}

pub(super) struct Remote {
    pub link: Arc<PeerLink>,
    pub id: PartitionId,
    pub epoch: LeaderEpoch,
}

impl Target {
    pub(super) async fn route(self, node: &Node) -> Result<Route> {
        let is_known =
            |metadata: &Metadata| metadata.partition(self.id).is_none_or(|state| state.leader_epoch >= self.seen_epoch);
        let mut metadata = node.metadata()?;
        if !is_known(&metadata) {
            node.await_metadata(METADATA_PATIENCE, is_known).await;
            metadata = node.metadata()?;
        }
        let Some(topic) = metadata.topics.get(&self.id.topic) else {
            return Err(Error::new(ErrorCode::UnknownTopic, "the topic has been deleted"));
        };
        let (_, state) = topic.partition(self.id.index)?;
        let not_leader =
            |cause: String| Error::new(ErrorCode::NotLeader, format!("{}/{} {cause}", topic.name, self.id.index));
        let Some(leader) = state.leader.and_then(|leader| metadata.brokers.get(&leader)) else {
            return Err(not_leader("has no leader; see `skidway cluster health`".to_owned()));
        };
        if leader.id == node.id {
            return node.partition(self.id).map(Route::Local).ok_or_else(|| not_leader("is not open".to_owned()));
        }
        if self.reach == Reach::Here {
            return Err(not_leader(format!("is led by broker {}, not by broker {}", leader.id, node.id)));
        }
        let epoch = state.leader_epoch.max(self.seen_epoch);
        Ok(Route::Remote(Remote { link: node.peers.link(leader)?, id: self.id, epoch }))
    }
}

impl Remote {
    /// Runs a call to the leader, but gives up if that is deposed or takes too long: it may be frozen.
    pub async fn call<T>(&self, node: &Node, limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
        let deposed = |metadata: &Metadata| metadata.partition(self.id).is_none_or(|now| now.leader_epoch > self.epoch);
        let leader = self.link.id;
        let patience = async {
            let was_deposed = node.await_metadata(limit, deposed).await;
            if was_deposed && node.metadata().is_ok_and(|metadata| metadata.is_active(leader)) {
                sleep(LAST_ANSWERS).await;
            }
            was_deposed
        };
        tokio::select! {
            biased;
            result = call => result,
            was_deposed = patience => Err(if was_deposed {
                Error::new(ErrorCode::NotLeader, format!("broker {leader} lost the leadership before it answered"))
            } else {
                Error::new(ErrorCode::Timeout, format!("broker {leader}, the leader, did not answer in time"))
            }),
            () = node.halt.cancelled() => Err(node.stopped()),
        }
    }
}

/// Repeats an attempt for as long as it fails in a way that an election would mend. It must be safe to repeat.
pub async fn patiently<T, F>(node: &Node, patience: Duration, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + patience;
    let mut applied = node.applied.subscribe();
    loop {
        let error = match attempt().await {
            Err(error) if matches!(error.code, ErrorCode::NotLeader | ErrorCode::Unavailable) => error,
            decided => return decided,
        };
        if error.outcome_unknown || node.halt.is_cancelled() || Instant::now() >= deadline {
            return Err(error);
        }
        timeout(RETRY_PAUSE, applied.changed()).await.ok();
    }
}
