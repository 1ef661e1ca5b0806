//! The state that all of a broker's tasks share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};
use skidway_access::Gate;
use skidway_model::metadata::Metadata;
use skidway_model::{BrokerEpoch, ClusterId, Error, ErrorCode, MetadataVersion, NodeId, PartitionId, Result};
use skidway_proto::cluster::Sender;
use skidway_replica::StoredLogs;
use tokio::sync::{Semaphore, SetOnce, watch};
use tokio_util::sync::CancellationToken;

use crate::BrokerConfig;
use crate::api::backlog::Backlog;
use crate::api::crowding::Crowding;
use crate::control::ControllerLink;
use crate::courtesy::Courtesy;
use crate::groups::Groups;
use crate::partition::{Partition, Wiring};
use crate::peers::Peers;
use crate::replication::FollowerStreams;
use crate::tiering::Tiering;

/// How many disk reads and inflations run at once. Each holds a buffer, so this bounds their memory.
const BLOCKING_JOBS: usize = 8;

/// This process's place in its cluster.
#[derive(Clone, Copy)]
pub struct Membership {
    pub cluster: ClusterId,
    pub epoch: BrokerEpoch,
    /// The first metadata that includes this registration. Nothing older may be acted on (R9).
    pub since: MetadataVersion,
}

pub struct Node {
    pub id: NodeId,
    pub config: BrokerConfig,
    pub membership: OnceLock<Membership>,
    /// The metadata that the replicas have been told. Its version is 0 until there is any.
    pub applied: watch::Sender<Arc<Metadata>>,
    pub gate: Gate,
    pub partitions: RwLock<HashMap<PartitionId, Arc<Partition>>>,
    /// The logs found at start that the metadata has not claimed. They are kept until an order says otherwise (R17).
    pub unclaimed: Mutex<StoredLogs>,
    pub wiring: Arc<Wiring>,
    pub controller: ControllerLink,
    pub peers: Peers,
    pub followers: FollowerStreams,
    pub courtesy: Courtesy,
    pub crowding: Crowding,
    pub backlog: Backlog,
    pub groups: Groups,
    pub tiering: Tiering,
    /// The broker has asked the controller to move everything off it.
    pub stopping: watch::Sender<bool>,
    /// Ends every task and stream.
    pub halt: CancellationToken,
    pub failure: SetOnce<Error>,
    producers_issued: AtomicU64,
    blocking_jobs: Arc<Semaphore>,
}

impl Node {
    pub fn new(config: BrokerConfig, wiring: Wiring, unclaimed: StoredLogs) -> Self {
        let applied = watch::Sender::default();
        Self {
            id: config.data_dir.node(),
            gate: Gate::new(applied.subscribe(), config.settings.logins_required),
            peers: Peers::new(config.dialer.clone()),
            backlog: Backlog::new(config.settings.network.arriving_bytes),
            config,
            membership: OnceLock::new(),
            applied,
            partitions: RwLock::default(),
            unclaimed: Mutex::new(unclaimed),
            wiring: Arc::new(wiring),
            controller: ControllerLink::default(),
            followers: FollowerStreams::default(),
            courtesy: Courtesy::default(),
            crowding: Crowding::default(),
            groups: Groups::default(),
            tiering: Tiering::default(),
            stopping: watch::Sender::new(false),
            halt: CancellationToken::new(),
            failure: SetOnce::new(),
            producers_issued: AtomicU64::new(0),
            blocking_jobs: Arc::new(Semaphore::new(BLOCKING_JOBS)),
        }
    }

    /// The metadata to serve requests from, or why there is none.
    pub fn metadata(&self) -> Result<Arc<Metadata>> {
        if self.halt.is_cancelled() {
            return Err(self.stopped());
        }
        let metadata = Arc::clone(&self.applied.borrow());
        if metadata.cluster.is_none() {
            return Err(self.not_joined());
        }
        Ok(metadata)
    }

    /// Waits for metadata that meets a condition. Returns whether it came in time.
    pub async fn await_metadata(&self, patience: Duration, condition: impl Fn(&Metadata) -> bool) -> bool {
        let mut applied = self.applied.subscribe();
        tokio::time::timeout(patience, applied.wait_for(|metadata| condition(metadata))).await.is_ok()
    }

    pub fn membership(&self) -> Result<Membership> {
        self.membership.get().copied().ok_or_else(|| self.not_joined())
    }

    pub fn sender(&self) -> Result<Sender> {
        self.membership().map(|membership| Sender::new(membership.cluster, self.id, membership.epoch))
    }

    pub fn partition(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.partitions.read().get(&id).cloned()
    }

    pub fn all_partitions(&self) -> Vec<Arc<Partition>> {
        self.partitions.read().values().cloned().collect()
    }

    /// No two broker epochs in a cluster are equal, so an id made from one needs no quorum (R13).
    pub fn issue_producer_id(&self) -> Result<i64> {
        let epoch = self.membership()?.epoch;
        let count = self.producers_issued.fetch_add(1, Ordering::Relaxed);
        match (i32::try_from(epoch.0), u32::try_from(count)) {
            (Ok(epoch), Ok(count)) => Ok(i64::from(epoch) << 32 | i64::from(count)),
            _ => Err(Error::new(
                ErrorCode::LimitReached,
                format!("broker {} is out of producer ids; restart it", self.id),
            )),
        }
    }

    /// Runs a task until it ends or the broker halts.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.halt.clone().run_until_cancelled_owned(task));
    }

    /// Runs a job that reads the disk or works for long, away from the async workers.
    pub async fn blocking<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = Arc::clone(&self.blocking_jobs).acquire_owned().await;
        unblock(move || (job(), permit).0).await
    }

    /// Stops the process's work as a broker, with a reason for its operator.
    pub fn fail(&self, error: Error) {
        // The first failure is the cause; any later one follows from it.
        self.failure.set(error).ok();
    }

    pub fn stopped(&self) -> Error {
        Error::new(ErrorCode::Unavailable, format!("broker {} is stopping", self.id))
    }

    fn not_joined(&self) -> Error {
        let message = format!("broker {} has not yet joined its cluster: {}", self.id, self.controller.trouble());
        Error::new(ErrorCode::Unavailable, message)
    }
}

/// Runs a job on a blocking thread.
pub async fn unblock<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(job).await {
        Ok(value) => value,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(_) => std::future::pending().await,
        },
    }
}
