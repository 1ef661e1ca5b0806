//! A broker: it holds replicas, replicates them, and serves clients. This crate is internal.
//!
//! The protocol lives in `skidway-replica`. This crate drives it with real disks, sockets and clocks:
//!
//! - `partition` locks one replica, and after each event hands what it wants done to the disk and the streams;
//! - `control` keeps the session with the active controller, and applies the metadata that arrives;
//! - `replication` runs one stream for each pair of brokers;
//! - `requests` writes and reads, here or at the leader, and `api` puts gRPC in front of that;
//! - `access` checks every request of a client against its login's permissions;
//! - `operations` offers the same to the Kafka listener and the console;
//! - `groups` coordinates consumer groups, and `tiering` moves records to the object store and reads them back;
//! - `upkeep` ticks, watches free space, scrubs, rewrites segments, and deletes what it is ordered to.

mod access;
mod api;
mod clock;
mod control;
mod courtesy;
mod groups;
mod holdings;
mod lifecycle;
mod metrics;
mod node;
pub mod operations;
mod partition;
mod peers;
mod ready;
mod replication;
mod requests;
mod tiering;
mod upkeep;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use prometheus_client::registry::Registry;
use skidway_access::Gate;
use skidway_model::settings::NodeSettings;
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::Certified;
use skidway_proto::transport::Dialer;
use skidway_storage::{DataDir, KnownCluster};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::service::RoutesBuilder;

pub use crate::access::Entry;
use crate::node::Node;

pub struct BrokerConfig {
    pub data_dir: Arc<DataDir>,
    pub known: Arc<KnownCluster>,
    /// Where clients reach this broker.
    pub client_address: String,
    /// Where other nodes reach this broker.
    pub cluster_address: String,
    /// Where Kafka's clients reach this broker, by the name of the listener.
    pub kafka_addresses: BTreeMap<String, String>,
    pub settings: NodeSettings,
    pub dialer: Dialer,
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
        routes.add_service(self.behind_login(api::record_service(&self.0)));
        routes.add_service(self.behind_login(api::admin_service(&self.0)));
        routes.add_service(self.behind_login(groups::group_service(&self.0)));
    }

    /// A service for the client listener that needs a login while logins are on.
    pub fn behind_login<S>(&self, service: S) -> Entry<S> {
        Entry::new(&self.0, service)
    }

    /// The same logins and permissions, for the HTTP listener.
    pub fn gate(&self) -> &Gate {
        &self.0.gate
    }

    /// Adds the services for other brokers.
    pub fn add_cluster_routes(&self, routes: &mut RoutesBuilder) {
        api::add_cluster_routes(&self.0, routes);
        groups::add_cluster_routes(&self.0, routes);
        tiering::add_cluster_routes(&self.0, routes);
    }

    /// Serves a follower's connection to the cluster listener, until it ends.
    pub async fn serve_follower(&self, connection: impl AsyncRead + AsyncWrite, caller: Certified) {
        let serving = replication::serve(&self.0, connection, caller);
        if let Some(Err(error)) = self.0.halt.run_until_cancelled(serving).await {
            tracing::debug!("a follower's stream has ended: {error}");
        }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        metrics::register(&self.0, registry);
        groups::register_metrics(&self.0, registry);
        tiering::register_metrics(&self.0, registry);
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

    /// Whether it has failed because the cluster will not have its data directory, as after it is decommissioned.
    pub fn is_turned_away(&self) -> bool {
        self.0.failure.get().is_some_and(|error| error.code == ErrorCode::WrongIdentity)
    }

    /// Hands leadership over, ends all streams and closes the logs. It ends in bounded time without a quorum too.
    pub async fn shutdown(&self) {
        lifecycle::stop(&self.0).await;
    }
}
