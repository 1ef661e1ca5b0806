//! The handle on a running controller, from start to stop.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use skidway_model::metadata::{AccessEdit, Metadata, Profile};
use skidway_model::settings::NodeSettings;
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::cluster::control_service_server::ControlServiceServer;
use skidway_proto::transport::{Dialer, MAX_MESSAGE_BYTES};
use skidway_quorum::{LISTEN_FIRST, Quorum, QuorumConfig, Role};
use skidway_storage::{DataDir, KnownCluster};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;
use tonic::service::RoutesBuilder;

use crate::inbox::Inbox;
use crate::node::Node;
use crate::service::Service;
use crate::{configuration, driver, metrics, securing};

#[derive(Clone, Debug)]
pub struct ControllerConfig {
    pub data_dir: Arc<DataDir>,
    pub known: Arc<KnownCluster>,
    pub settings: NodeSettings,
    pub dialer: Dialer,
    /// Whoever starts the node knows that no cluster exists yet, so it need not listen for one (R17).
    pub is_new_cluster: bool,
}

/// A running controller, active or not. Clones share it, and dropping the last one ends its deciding.
#[derive(Clone)]
pub struct Controller {
    node: Arc<Node>,
    _stop_on_drop: Arc<DropGuard>,
}

impl Controller {
    /// Recovers the stored state and returns, without waiting for the other controllers.
    pub async fn start(config: ControllerConfig) -> Result<Self> {
        let ControllerConfig { data_dir, known, dialer, settings, is_new_cluster } = config;
        let id = data_dir.node();
        let quorum = Quorum::start(QuorumConfig {
            data_dir,
            known: known.clone(),
            dialer: dialer.clone(),
            listen_first: if is_new_cluster { Duration::ZERO } else { LISTEN_FIRST },
            snapshot_every: settings.metadata_snapshot_entries,
        })
        .await?;

        let lists_only_itself = known.listed().keys().eq([&id]);
        let profile = Profile { settings: settings.cluster, versions: known.versions().clone(), lists_only_itself };
        let (inbox, requests) = Inbox::new();
        let node = Arc::new(Node::new(id, profile, known, dialer, quorum, inbox));
        node.spawn(driver::run(node.clone(), requests));
        node.spawn(metrics::count_elections(node.clone()));
        node.spawn(configuration::keep_reported(node.clone()));
        Ok(Self { _stop_on_drop: Arc::new(node.stop.clone().drop_guard()), node })
    }

    /// Adds what brokers and other controllers call on the cluster listener.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        let server = ControlServiceServer::new(Service(self.node.clone()));
        routes.add_service(server.max_decoding_message_size(MAX_MESSAGE_BYTES));
        self.node.quorum.add_routes(routes);
    }

    pub fn metadata(&self) -> watch::Receiver<Arc<Metadata>> {
        self.node.quorum.metadata()
    }

    /// Makes a change to the users on the authority of this host's operator, whichever controller is active.
    pub async fn secure(&self, edit: AccessEdit) -> Result<()> {
        securing::request(&self.node, edit).await
    }

    /// Adds the metrics under their full names.
    pub fn register_metrics(&self, registry: &mut Registry) {
        metrics::register(&self.node, registry);
    }

    /// Succeeds if the cluster is founded and a controller, this or another, is known to be active.
    pub fn readiness(&self) -> Result<()> {
        let id = self.node.id;
        let message = if self.node.stop.is_cancelled() {
            format!("controller {id} is stopping")
        } else if let Some(exclusion) = self.node.quorum.exclusion() {
            exclusion
        } else if self.node.metadata().cluster.is_none() {
            format!(
                "controller {id} is in no cluster yet; a new one is founded once all its controllers are up, and one \
                 that exists takes it in after `skidway controller add`"
            )
        } else if self.node.role() == (Role::Standby { leader: None }) {
            return Err(self.node.not_active());
        } else if !self.node.quorum.status().controllers.iter().any(|member| member.id == id && member.voter) {
            format!("controller {id} is catching up with the others, and has no vote yet")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorCode::NoController, message))
    }

    /// Resolves if the node must stop, as after a failed sync.
    pub async fn failed(&self) -> Error {
        self.node.quorum.failed().await
    }

    /// Ends the brokers' streams, hands the quorum over if it can, and closes the files, all in bounded time.
    pub async fn shutdown(&self) {
        self.node.stop.cancel();
        self.node.tasks.close();
        self.node.tasks.wait().await;
        self.node.quorum.shutdown().await;
    }
}
