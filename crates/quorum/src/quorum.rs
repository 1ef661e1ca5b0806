//! The handle on one controller's part in the quorum, from start to stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::ReadPolicy;
use skidway_model::metadata::{Change, Metadata};
use skidway_model::{ClusterId, Error, Result};
use skidway_proto::cluster::quorum_service_server::QuorumServiceServer;
use skidway_proto::transport;
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tonic::service::RoutesBuilder;

use crate::config::{DEADLINE, QuorumConfig};
use crate::life::{Life, Setting};
use crate::node::{Node, no_majority};
use crate::role::Role;
use crate::service::Service;
use crate::status::{QuorumStatus, has_stale_answer};
use crate::store::{Feeds, Store};

const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(1900);
const CONFIRM_RETRY: Duration = Duration::from_millis(10);
const ROLL_CALL_PAUSE: Duration = Duration::from_millis(2);

/// One controller's part in the quorum. Clones share it, and dropping the last one begins a [`Quorum::shutdown`].
#[derive(Clone)]
pub struct Quorum {
    /// The member that this controller is now.
    current: watch::Receiver<Arc<Node>>,
    stop: CancellationToken,
    task: TaskTracker,
    _stop_on_drop: Arc<DropGuard>,
}

impl Quorum {
    /// Recovers the stored state and returns, without waiting for the other controllers.
    pub async fn start(config: QuorumConfig) -> Result<Self> {
        config.check()?;
        let (feeds, role) = (Feeds::new(config.known.clone()), watch::Sender::new(Role::Standby { leader: None }));
        let setting = Setting { config, feeds, role };
        let life = Life::begin(&setting, Store::open).await?;
        let (publisher, current) = watch::channel(life.node.clone());
        let (stop, task) = (CancellationToken::new(), TaskTracker::new());
        task.spawn(life.run(setting, publisher, stop.clone()));
        task.close();
        Ok(Self { current, _stop_on_drop: Arc::new(stop.clone().drop_guard()), stop, task })
    }

    /// Adds the service that the other controllers call on the cluster listener.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        let server = QuorumServiceServer::new(Service(self.current.clone()));
        routes.add_service(server.max_decoding_message_size(transport::MAX_MESSAGE_BYTES));
    }

    /// The metadata as this node has applied it. It starts again from nothing if the files turn out to be an old copy.
    pub fn metadata(&self) -> watch::Receiver<Arc<Metadata>> {
        self.node().outlet.metadata.subscribe()
    }

    /// Each change that takes effect, in order, once [`Quorum::metadata`] shows it.
    ///
    /// A snapshot from the leader shows as a gap in the versions. A receiver that is 1,024 changes behind lags.
    pub fn changes(&self) -> broadcast::Receiver<Arc<Change>> {
        self.node().outlet.changes.subscribe()
    }

    pub fn role(&self) -> watch::Receiver<Role> {
        self.node().role.subscribe()
    }

    /// Replicates a change, and returns once it is applied here: `false` if it was skipped, because another change took
    /// its version. The quorum makes changes of its own, so every caller must expect that.
    ///
    /// A controller that is not active refuses with [`ErrorCode::NoController`]. If it is deposed meanwhile, or 5 s
    /// pass, the error has an unknown outcome.
    pub async fn commit(&self, change: Change) -> Result<bool> {
        self.ensure_active()?;
        self.node().commit(&change).await
    }

    /// Succeeds if a majority still follows this controller after the call began. [`Quorum::metadata`] then shows every
    /// change that was committed before it.
    pub async fn confirm_leadership(&self) -> Result<()> {
        let confirm = async {
            loop {
                self.ensure_active()?;
                if self.node().raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_ok() {
                    return Ok(());
                }
                tokio::time::sleep(CONFIRM_RETRY).await;
            }
        };
        timeout(DEADLINE, confirm).await.map_err(|_| no_majority())?
    }

    /// A controller that has just gone, or has given its vote up, still counts here for 1.5 s.
    pub fn status(&self) -> QuorumStatus {
        QuorumStatus::of(&self.node())
    }

    /// The status for an operator to act on: a controller is reachable only if Raft has heard from it after the call
    /// began. It takes up to 1.5 s if one has just gone, and also does what [`Quorum::confirm_leadership`] does.
    pub async fn call_roll(&self) -> Result<QuorumStatus> {
        let (node, began) = (self.node(), Instant::now());
        // It fails only if Raft has stopped, and then so does the confirmation.
        let _ = node.raft.trigger().heartbeat().await;
        while has_stale_answer(&node.metrics(), began.elapsed()) {
            tokio::time::sleep(ROLL_CALL_PAUSE).await;
        }
        self.confirm_leadership().await?;
        Ok(self.status())
    }

    /// The cluster that this controller has founded or been taken into.
    pub fn cluster(&self) -> Option<ClusterId> {
        self.node().peers.cluster.get().copied()
    }

    /// Why this controller does nothing, if it has been removed or is yet to be added.
    pub fn exclusion(&self) -> Option<String> {
        self.node().exclusion()
    }

    /// Resolves if the node must stop, as after a failed sync. It has then left the quorum already.
    pub async fn failed(&self) -> Error {
        let failure = self.node().failure.clone();
        failure.wait().await
    }

    /// Hands leadership over if it can, and closes the files. It takes under 2 s, with or without a majority.
    pub async fn shutdown(&self) {
        self.stop.cancel();
        if timeout(SHUTDOWN_DEADLINE, self.task.wait()).await.is_err() {
            tracing::warn!("the quorum's files are not closed yet; the next start may replay the Raft log");
        }
    }

    fn node(&self) -> Arc<Node> {
        self.current.borrow().clone()
    }

    fn ensure_active(&self) -> Result<()> {
        let role = *self.node().role.borrow();
        match role {
            Role::Active { .. } => Ok(()),
            Role::Standby { .. } => Err(self.node().not_active()),
        }
    }
}
