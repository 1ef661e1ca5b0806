//! The handle on one controller's part in the quorum, from start to stop.

use std::sync::Arc;
use std::time::Duration;

use openraft::{ReadPolicy, ServerState};
use parking_lot::Mutex;
use skidway_model::metadata::{Change, Metadata};
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::cluster::quorum_service_server::QuorumServiceServer;
use skidway_proto::transport;
use tokio::sync::{Notify, broadcast, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tonic::service::RoutesBuilder;

use crate::config::{DEADLINE, QuorumConfig};
use crate::failure::{Failure, blocking, storage_error};
use crate::network::Network;
use crate::node::{Node, no_majority};
use crate::peers::{Peers, list};
use crate::role::{self, Role};
use crate::service::Service;
use crate::status::{self, QuorumStatus};
use crate::store::{Log, Store};
use crate::types::Raft;
use crate::{founding, pace, purge, roster};

const HAND_OVER_DEADLINE: Duration = Duration::from_millis(700);
const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(1900);
const CONFIRM_RETRY: Duration = Duration::from_millis(10);

/// One controller's part in the quorum. Clones share it, and dropping the last one begins a [`Quorum::shutdown`].
#[derive(Clone)]
pub struct Quorum {
    node: Arc<Node>,
    stop: CancellationToken,
    task: TaskTracker,
    _stop_on_drop: Arc<DropGuard>,
}

impl Quorum {
    /// Recovers the stored state and returns, without waiting for the other controllers.
    pub async fn start(config: QuorumConfig) -> Result<Self> {
        config.check()?;
        let raft_config = Arc::new(config.for_openraft());
        let QuorumConfig { data_dir, controllers, dialer, .. } = config;
        let alone = controllers.len() == 1;
        let failure = Failure::default();
        let store = {
            let (data_dir, failure) = (data_dir.clone(), failure.clone());
            blocking(move || Store::open(&data_dir, alone, &failure)).await?
        };
        let peers = Arc::new(Peers::new(store.member, controllers, dialer)?);
        let has_log = !store.nodes.is_empty();
        if has_log && store.nodes != peers.nodes() {
            let (path, stored, listed) = (data_dir.path().display(), list(&store.nodes), list(&peers.nodes()));
            let message = format!(
                "data directory {path} belongs to a cluster whose controllers are {stored}, not {listed}: correct \
                 --controllers"
            );
            return Err(Error::new(ErrorCode::WrongIdentity, message));
        }

        let outlet = store.machine.outlet();
        let raft = Raft::new(store.member, raft_config, Network(peers.clone()), store.log.clone(), store.machine);
        let node = Arc::new(Node {
            raft: raft.await.map_err(storage_error)?,
            peers,
            outlet,
            data_dir,
            failure,
            role: watch::Sender::new(Role::Standby { leader: None }),
            leading: watch::Sender::new(false),
            heard_from_leader: Mutex::new(None),
            probed: Notify::new(),
        });
        // Only a founder writes to its log before it joins, so a log without a cluster is an interrupted founding.
        if let Some(cluster) = node.cluster().await.or(has_log.then(|| store.member.cluster_to_found())) {
            node.join(cluster).await?;
        }
        if alone && has_log {
            node.raft.trigger().elect(false).await.map_err(storage_error)?;
        }

        let (stop, task) = (CancellationToken::new(), TaskTracker::new());
        task.spawn(run(node.clone(), store.log, stop.clone()));
        task.close();
        Ok(Self { node, _stop_on_drop: Arc::new(stop.clone().drop_guard()), stop, task })
    }

    /// Adds the service that the other controllers call on the cluster listener.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        let server = QuorumServiceServer::new(Service(self.node.clone()));
        routes.add_service(server.max_decoding_message_size(transport::MAX_MESSAGE_BYTES));
    }

    /// The metadata as this node has applied it.
    pub fn metadata(&self) -> watch::Receiver<Arc<Metadata>> {
        self.node.outlet.metadata.subscribe()
    }

    /// Each change that takes effect, in order, once [`Quorum::metadata`] shows it.
    ///
    /// A snapshot from the leader shows as a gap in the versions. A receiver that is 1,024 changes behind lags.
    pub fn changes(&self) -> broadcast::Receiver<Arc<Change>> {
        self.node.outlet.changes.subscribe()
    }

    pub fn role(&self) -> watch::Receiver<Role> {
        self.node.role.subscribe()
    }

    /// Replicates a change, and returns once it is applied here: `false` if it was skipped, because another change took
    /// its version. The quorum makes changes of its own, so every caller must expect that.
    ///
    /// A controller that is not active refuses with [`ErrorCode::NoController`]. If it is deposed meanwhile, or 5 s
    /// pass, the error has an unknown outcome.
    pub async fn commit(&self, change: Change) -> Result<bool> {
        self.ensure_active()?;
        self.node.commit(&change).await
    }

    /// Succeeds if a majority still follows this controller after the call began. [`Quorum::metadata`] then shows every
    /// change that was committed before it.
    pub async fn confirm_leadership(&self) -> Result<()> {
        let confirm = async {
            loop {
                self.ensure_active()?;
                if self.node.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_ok() {
                    return Ok(());
                }
                tokio::time::sleep(CONFIRM_RETRY).await;
            }
        };
        timeout(DEADLINE, confirm).await.map_err(|_| no_majority())?
    }

    pub fn status(&self) -> QuorumStatus {
        QuorumStatus::of(&self.node)
    }

    /// Resolves if the node must stop, as after a failed sync. It has then left the quorum already.
    pub async fn failed(&self) -> Error {
        self.node.failure.wait().await
    }

    /// Hands leadership over if it can, and closes the files. It takes under 2 s, with or without a majority.
    pub async fn shutdown(&self) {
        self.stop.cancel();
        if timeout(SHUTDOWN_DEADLINE, self.task.wait()).await.is_err() {
            tracing::warn!("the quorum's files are not closed yet; the next start may replay the Raft log");
        }
    }

    fn ensure_active(&self) -> Result<()> {
        let role = *self.node.role.borrow();
        match role {
            Role::Active { .. } => Ok(()),
            Role::Standby { .. } => Err(self.node.not_active()),
        }
    }
}

/// The node's one task. It holds the data directory, and so its lock, until the files are closed.
async fn run(node: Arc<Node>, log: Log, stop: CancellationToken) {
    let upkeep = async {
        founding::await_cluster(&node).await?;
        tokio::join!(roster::keep(&node), pace::keep(&node));
        Ok(())
    };
    tokio::select! {
        () = stop.cancelled() => {}
        _ = node.failure.wait() => {}
        () = snapshot_by_size(&node) => {}
        () = purge::keep(&node, &log) => {}
        error = role::follow(&node) => node.failure.report(error),
        Err(error) = upkeep => node.failure.report(error),
    }
    role::publish(&node, false, Role::Standby { leader: None });
    hand_over(&node).await;
    if let Err(cause) = node.raft.shutdown().await {
        tracing::warn!("Raft did not stop cleanly: {cause}");
    }
    log.close().await;
    let outlet = node.outlet.clone();
    blocking(move || outlet.close()).await;
}

/// openraft counts only entries towards a snapshot, however large they are.
async fn snapshot_by_size(node: &Node) {
    let mut metadata = node.outlet.metadata.subscribe();
    while metadata.changed().await.is_ok() {
        if node.outlet.needs_snapshot() {
            // It fails only if Raft has stopped, which `role::follow` reports.
            let _ = node.raft.trigger().snapshot().await;
        }
    }
}

/// Has the voter that is furthest along stand for election at once, and stays to vote for it.
async fn hand_over(node: &Node) {
    let metrics = node.metrics();
    let voters = metrics.membership_config.voter_ids();
    let successor = voters
        .filter(|voter| *voter != metrics.id && status::is_reachable(&metrics, voter))
        .min_by_key(|voter| (status::entries_behind(&metrics, voter), status::silence_of(&metrics, voter)));
    let Some(successor) = successor.filter(|_| metrics.state == ServerState::Leader) else { return };
    if node.raft.trigger().transfer_leader(successor).await.is_ok() {
        let wait = node.raft.wait(Some(HAND_OVER_DEADLINE));
        let replaced = wait.metrics(|now| now.current_leader.is_some_and(|leader| leader != now.id), "hand over");
        let succeeded = replaced.await.is_ok();
        tracing::info!(successor = %successor.node, succeeded, "handed the quorum over");
    }
}
