//! Controllers in this process, each on a listener and in a directory of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use skidway_controller::{Controller, ControllerConfig};
use skidway_model::NodeId;
use skidway_model::settings::{NodeSettings, check_cluster_settings};
use skidway_model::versions::Versions;
use skidway_proto::cluster::control_service_client::ControlServiceClient;
use skidway_proto::transport;
use skidway_storage::{DataDir, KnownCluster};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tonic::service::RoutesBuilder;
use tonic::transport::Channel;

/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub type Client = ControlServiceClient<Channel>;

pub struct Member {
    pub controller: Controller,
    pub client: Client,
    server: JoinHandle<()>,
    _directory: TempDir,
}

/// One controller for each configuration, with the ids 101, 102...
pub async fn start(configurations: &[&[(&str, &str)]]) -> Vec<Member> {
    let mut listeners = Vec::new();
    for (id, _) in (101..).zip(configurations) {
        listeners.push((NodeId(id), TcpListener::bind("127.0.0.1:0").await.unwrap()));
    }
    let controllers: BTreeMap<_, _> =
        listeners.iter().map(|(id, listener)| (*id, listener.local_addr().unwrap().to_string())).collect();

    let mut members = Vec::new();
    for ((id, listener), configuration) in listeners.into_iter().zip(configurations) {
        let directory = TempDir::new().unwrap();
        let data_dir = Arc::new(DataDir::open(directory.path(), id).unwrap());
        let cluster = check_cluster_settings(configuration.iter().copied()).unwrap();
        let settings = NodeSettings { cluster, ..NodeSettings::default() };
        let known = KnownCluster::open(&data_dir, controllers.clone(), &controllers[&id], Versions::current()).unwrap();
        let config = ControllerConfig {
            data_dir,
            known: Arc::new(known),
            dialer: Default::default(),
            settings,
            is_new_cluster: false,
        };
        let controller = Controller::start(config).await.unwrap();

        let mut routes = RoutesBuilder::default();
        controller.add_routes(&mut routes);
        let serving =
            transport::server().add_routes(routes.routes()).serve_with_incoming(transport::incoming(listener));
        let server = tokio::spawn(async move { serving.await.unwrap() });
        let client = Client::new(transport::endpoint(&controllers[&id]).unwrap().connect_lazy());
        members.push(Member { controller, client, server, _directory: directory });
    }
    members
}

impl Member {
    pub fn metrics(&self) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        self.controller.register_metrics(&mut registry);
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text
    }

    pub fn is_active(&self) -> bool {
        self.metrics().contains("\nskidway_controller_active 1\n")
    }

    pub async fn stop(self) {
        self.controller.shutdown().await;
        self.server.abort();
    }
}

/// The index of the active one, once there is one.
pub async fn active(members: &[Member]) -> usize {
    eventually("a controller is active", async || members.iter().position(Member::is_active)).await
}

pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("it never happened that {what}"))
}
