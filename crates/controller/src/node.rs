//! The parts of a running controller that its tasks and its gRPC service share.

use std::sync::Arc;

use skidway_model::metadata::{Metadata, Profile};
use skidway_model::{Error, ErrorCode, NodeId, Result};
use skidway_proto::transport::Dialer;
use skidway_quorum::{Quorum, Role};
use skidway_storage::KnownCluster;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::inbox::Inbox;
use crate::metrics::Metrics;

pub(crate) struct Node {
    pub id: NodeId,
    pub profile: Profile,
    pub known: Arc<KnownCluster>,
    pub dialer: Dialer,
    pub quorum: Quorum,
    pub inbox: Inbox,
    pub metrics: Metrics,
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
}

impl Node {
    pub fn new(
        id: NodeId,
        profile: Profile,
        known: Arc<KnownCluster>,
        dialer: Dialer,
        quorum: Quorum,
        inbox: Inbox,
    ) -> Self {
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        Self { id, profile, known, dialer, quorum, inbox, metrics: Metrics::default(), stop, tasks }
    }

    /// Runs a task until it ends or the controller stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    pub fn metadata(&self) -> Arc<Metadata> {
        self.quorum.metadata().borrow().clone()
    }

    pub fn role(&self) -> Role {
        *self.quorum.role().borrow()
    }

    /// The metadata, provided that this controller is the one to answer from it.
    pub fn active_metadata(&self) -> Result<Arc<Metadata>> {
        match self.role() {
            Role::Active { .. } if !self.stop.is_cancelled() => Ok(self.metadata()),
            _ => Err(self.not_active()),
        }
    }

    /// Resolves once this controller is not active.
    pub async fn stepped_down(self: Arc<Self>) {
        let mut role = self.quorum.role();
        tokio::select! {
            () = self.stop.cancelled() => {}
            _ = role.wait_for(|role| matches!(role, Role::Standby { .. })) => {}
        }
    }

    pub fn not_active(&self) -> Error {
        let id = self.id;
        let message = match self.role() {
            Role::Standby { leader: Some(leader) } => {
                format!("controller {id} is not the active one; controller {leader} is")
            }
            Role::Standby { leader: None } => {
                format!("controller {id} knows of no active controller; a majority of the controllers must be up")
            }
            Role::Active { .. } => format!("controller {id} is handing over, or has only just taken over; try again"),
        };
        Error::new(ErrorCode::NoController, message)
    }

    /// Whether the metadata lacks what this controller was started with.
    pub fn is_unreported(&self, metadata: &Metadata) -> bool {
        metadata.controllers.get(&self.id).is_some_and(|recorded| recorded.profile.as_ref() != Some(&self.profile))
    }
}
