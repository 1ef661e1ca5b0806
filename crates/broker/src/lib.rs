//! A broker: it holds replicas, replicates them, and serves clients. This crate is internal.
//!
//! The protocol lives in `skidway-replica`. This crate drives it with real disks, sockets and clocks:
//!
//! - `partition` locks one replica, and after each event hands what it wants done to the disk and the streams;
//! - `control` keeps the session with the active controller, and applies the metadata that arrives;
//! - `replication` runs one stream for each pair of brokers;
//! - `requests` writes and reads, here or at the leader, and `api` puts gRPC in front of that;
//! - `upkeep` ticks, watches free space, scrubs, and deletes what it is ordered to.

mod api;
mod clock;
mod control;
mod lifecycle;
mod metrics;
mod node;
mod partition;
mod peers;
mod ready;
mod replication;
mod requests;
mod upkeep;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use prometheus_client::registry::Registry;
use skidway_model::settings::NodeSettings;
use skidway_model::{Error, ErrorCode, NodeId, Result};
use skidway_storage::DataDir;
use tonic::service::RoutesBuilder;

use crate::node::Node;

pub struct BrokerConfig {
    pub data_dir: Arc<DataDir>,
    /// The cluster listeners of the controllers.
    pub controllers: BTreeMap<NodeId, String>,
    /// Where clients reach this broker.
    pub client_address: String,
    /// Where other nodes reach this broker.
    pub cluster_address: String,
    pub settings: NodeSettings,
}

/// A running broker.
#[derive(Clone)]
pub struct Broker(Arc<Node>);

impl Broker {
    /// Recovers the logs, and then joins the cluster in the background.
    pub async fn start(config: BrokerConfig) -> Result<Self> {
        lifecycle::start(config).await.map(Self)
    }

    /// Adds the public services.
    pub fn add_client_routes(&self, routes: &mut RoutesBuilder) {
        routes.add_service(api::record_service(&self.0)).add_service(api::admin_service(&self.0));
    }

    /// Adds the services for other brokers.
    pub fn add_cluster_routes(&self, routes: &mut RoutesBuilder) {
        routes.add_service(replication::service(&self.0)).add_service(api::forward_service(&self.0));
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        metrics::register(&self.0, registry);
    }

    /// Whether the broker serves as a member of its cluster, and if not, why.
    pub fn readiness(&self) -> Result<()> {
        let node = &self.0;
        let metadata = node.metadata()?;
        let cause = if *node.stopping.borrow() {
            "is stopping"
        } else if !metadata.is_active(node.id) {
            "is fenced until the controller hears from it"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorCode::Unavailable, format!("broker {} {cause}", node.id)))
    }

    /// Resolves if the broker cannot go on, as when another process has taken its id.
    pub async fn failed(&self) -> Error {
        self.0.failure.wait().await.clone()
    }

    /// Hands leadership over, ends all streams and closes the logs. It ends in bounded time without a quorum too.
    pub async fn shutdown(&self) {
        lifecycle::stop(&self.0).await;
    }
}
