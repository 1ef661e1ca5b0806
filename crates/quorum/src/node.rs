//! The parts of a running controller that its tasks and its gRPC service share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use parking_lot::Mutex;
use skidway_model::metadata::{self, Change};
use skidway_model::versions::FormatLevel;
use skidway_model::{ClusterId, Error, ErrorCode, NodeId, Result};
use skidway_storage::DataDir;
use tokio::sync::{Notify, watch};

use crate::config::DEADLINE;
use crate::failure::{Failure, blocking, storage_error};
use crate::peers::{Peers, list};
use crate::role::Role;
use crate::status;
use crate::store::Outlet;
use crate::types::{Metrics, Proposal, Raft};

/// The largest change, encoded. A partition takes about 200 bytes of one.
pub const MAX_CHANGE_BYTES: usize = 64 << 20;
const LEASE_RETRY: Duration = Duration::from_millis(10);
const HAND_OVER_DEADLINE: Duration = Duration::from_millis(700);

pub struct Node {
    pub raft: Raft,
    pub peers: Arc<Peers>,
    pub outlet: Arc<Outlet>,
    pub data_dir: Arc<DataDir>,
    pub failure: Failure,
    pub role: watch::Sender<Role>,
    /// Like being active, but without the founding record, which a leader needs this to write.
    pub leading: watch::Sender<bool>,
    pub heard_from_leader: Mutex<Option<Instant>>,
    /// Another controller has just asked who this one is, so it is up.
    pub probed: Notify,
    pub listen_first: Duration,
    /// A cluster that has called on this controller as one of its own, before taking it in.
    pub claimed_by: OnceLock<ClusterId>,
    /// Another cluster that takes this controller for one of its own, after it has founded its own.
    pub rival: OnceLock<ClusterId>,
    /// The highest that all the founding controllers support, if this one has heard from all.
    pub founding_level: Mutex<Option<FormatLevel>>,
    /// False while the files are a copy that may be old. Raft is then told nothing, and does nothing.
    pub is_vetted: AtomicBool,
}

impl Node {
    pub fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    pub fn heard_from_leader_within(&self, limit: Duration) -> bool {
        self.heard_from_leader.lock().is_some_and(|heard| heard.elapsed() < limit)
    }

    /// Returns at once, unless this controller leads a quorum of itself and so has nothing to time.
    pub async fn until_not_alone(&self) {
        let mut updates = self.raft.metrics();
        while is_alone(&updates.borrow_and_update()) && updates.changed().await.is_ok() {}
    }

    /// Why this controller does nothing, if the cluster does not count it among its controllers.
    pub fn exclusion(&self) -> Option<String> {
        let (me, controllers) = (self.peers.me.node, self.peers.known.referral().controllers);
        (!controllers.is_empty() && !controllers.contains_key(&me)).then(|| {
            format!(
                "controller {me} does nothing, because it has been removed or is yet to be added: the controllers are \
                 {}. Take its controller role away, or run `skidway controller add`",
                list(controllers.keys())
            )
        })
    }

    /// Has the voter that is furthest along of those that `may_lead` stand for election at once, and stays to vote.
    pub async fn hand_over(&self, may_lead: impl Fn(NodeId) -> bool) {
        let metrics = self.metrics();
        let voters = metrics.membership_config.voter_ids();
        let successor = voters
            .filter(|voter| *voter != metrics.id && may_lead(voter.node) && status::is_reachable(&metrics, voter))
            .min_by_key(|voter| (status::entries_behind(&metrics, voter), status::silence_of(&metrics, voter)));
        let Some(successor) = successor.filter(|_| metrics.state == ServerState::Leader) else { return };
        if self.raft.trigger().transfer_leader(successor).await.is_ok() {
            let wait = self.raft.wait(Some(HAND_OVER_DEADLINE));
            let replaced = wait.metrics(|now| now.current_leader.is_some_and(|leader| leader != now.id), "hand over");
            let succeeded = replaced.await.is_ok();
            tracing::info!(successor = %successor.node, succeeded, "handed the quorum over");
        }
    }

    /// The broker in this process may have learnt the cluster's id first.
    pub async fn cluster(&self) -> Option<ClusterId> {
        if let Some(&cluster) = self.peers.cluster.get() {
            return Some(cluster);
        }
        // The directory holds its lock across a sync.
        let data_dir = self.data_dir.clone();
        blocking(move || data_dir.cluster()).await
    }

    /// Durably ties this node to `cluster`.
    pub async fn join(&self, cluster: ClusterId) -> Result<()> {
        let data_dir = self.data_dir.clone();
        if let Err(cause) = blocking(move || data_dir.join_cluster(cluster)).await {
            let error = storage_error(cause);
            self.failure.report(error.clone());
            return Err(error);
        }
        self.peers.cluster.get_or_init(|| cluster);
        Ok(())
    }

    pub async fn commit(&self, change: &Change) -> Result<bool> {
        let bytes = metadata::encode(change);
        if bytes.len() > MAX_CHANGE_BYTES {
            let message = format!(
                "the change to the metadata takes {} bytes, and the limit is {MAX_CHANGE_BYTES}; make it in smaller steps",
                bytes.len()
            );
            return Err(Error::new(ErrorCode::LimitReached, message));
        }
        let proposal = Proposal(bytes.into());
        let deadline = tokio::time::Instant::now() + DEADLINE;
        let mut leading = self.leading.subscribe();
        while *leading.borrow() && tokio::time::Instant::now() < deadline {
            let reply = tokio::select! {
                biased;
                reply = self.raft.client_write(proposal.clone()) => reply,
                () = leading.wait_for(|leading| !leading).map(drop) => return Err(self.deposed()),
                () = tokio::time::sleep_until(deadline) => return Err(no_majority().with_unknown_outcome()),
            };
            match reply {
                Ok(reply) => return Ok(reply.data),
                // Nothing was appended. A leader also says this while a few heartbeats are late, which passes.
                Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => tokio::time::sleep(LEASE_RETRY).await,
                Err(_) => return Err(self.deposed()),
            }
        }
        Err(self.not_active())
    }

    pub fn not_active(&self) -> Error {
        let node = self.peers.me.node;
        let message = match *self.role.borrow() {
            Role::Standby { leader: Some(leader) } => {
                format!("controller {node} is not the active one; controller {leader} is")
            }
            _ => format!("controller {node} knows of no active controller; a majority of the controllers must be up"),
        };
        Error::new(ErrorCode::NoController, message)
    }

    fn deposed(&self) -> Error {
        let node = self.peers.me.node;
        let message = format!("controller {node} stopped being active during a change, which may yet take effect");
        Error::new(ErrorCode::NoController, message).with_unknown_outcome()
    }
}

/// Whether this controller leads, and is the only member.
pub fn is_alone(metrics: &Metrics) -> bool {
    metrics.state == ServerState::Leader && metrics.membership_config.nodes().all(|(member, _)| *member == metrics.id)
}

pub fn no_majority() -> Error {
    let message = format!("a majority of the controllers did not answer within {DEADLINE:?}; check that they are up");
    Error::new(ErrorCode::Timeout, message)
}
