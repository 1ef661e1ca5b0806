//! The broker and the controller of one node: starting and stopping them in order, and how they are as a whole.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use skidway_access::Gate;
use skidway_broker::{Broker, BrokerConfig};
use skidway_controller::{Controller, ControllerConfig};
use skidway_model::versions::Versions;
use skidway_storage::{DataDir, KnownCluster};

use super::config::Config;
use super::listeners::Listener;
use super::{logins, recovery};

/// What runs in this node, by its roles.
pub struct Parts {
    pub broker: Option<Broker>,
    pub controller: Option<Controller>,
    controller_gate: Option<Gate>,
}

impl Parts {
    /// The broker comes first. Its recovery may be long, and a controller that ran meanwhile could win an election
    /// while nobody can reach it.
    pub async fn start(
        config: Config,
        data_dir: Arc<DataDir>,
        client: Option<&Listener>,
        cluster: &Listener,
        kafka_addresses: BTreeMap<String, String>,
    ) -> Result<Self> {
        let (insists, path) = (config.settings.logins_required, config.data_dir.clone());
        let Config { first_administrator, node_id, roles, controllers, settings, tls, is_new_cluster, .. } = config;
        let dialer = tls.dialer()?;
        let controllers = controllers.unwrap_or_else(|| BTreeMap::from([(node_id, cluster.advertised.clone())]));
        let known = Arc::new(KnownCluster::open(&data_dir, controllers, &cluster.advertised, Versions::current())?);
        let mut parts = Self { broker: None, controller: None, controller_gate: None };
        if let Some(client) = client {
            let config = BrokerConfig {
                data_dir: data_dir.clone(),
                known: known.clone(),
                client_address: client.advertised.clone(),
                cluster_address: cluster.advertised.clone(),
                kafka_addresses,
                settings: settings.clone(),
                dialer: dialer.clone(),
            };
            parts.broker = Some(Broker::start(config).await?);
        }
        if roles.controller {
            match Controller::start(ControllerConfig { data_dir, known, settings, dialer, is_new_cluster }).await {
                Ok(controller) => parts.controller = Some(controller),
                Err(error) => {
                    parts.shutdown().await;
                    return Err(error.into());
                }
            }
        }
        if let Some(controller) = &parts.controller {
            parts.controller_gate = Some(Gate::new(controller.metadata(), insists));
            tokio::spawn(recovery::watch(controller.clone(), path));
            if insists {
                tokio::spawn(logins::keep_required(controller.clone(), first_administrator));
            }
        }
        Ok(parts)
    }

    /// A controller goes on without a broker that the cluster has turned away.
    fn present_broker(&self) -> Option<&Broker> {
        self.broker.as_ref().filter(|broker| self.controller.is_none() || !broker.is_turned_away())
    }

    /// The broker's comes first. A controller has metadata from its own disk, which a broker beside it may still lack.
    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        self.present_broker().map(Broker::gate).into_iter().chain(&self.controller_gate)
    }

    /// A broker serves without a quorum, so a node with both roles is as ready as its broker, while it has one.
    pub fn readiness(&self) -> skidway_model::Result<()> {
        match self.present_broker() {
            Some(broker) => broker.readiness()?,
            None => self.controller.as_ref().map_or(Ok(()), Controller::readiness)?,
        }
        self.gates().next().map_or(Ok(()), Gate::readiness)
    }

    pub async fn failed(&self) -> skidway_model::Error {
        tokio::select! {
            Some(error) = self.broker_failed() => error,
            Some(error) = async { Some(self.controller.as_ref()?.failed().await) } => error,
            else => pending().await,
        }
    }

    /// A broker that has been decommissioned does not take its node's controller with it.
    async fn broker_failed(&self) -> Option<skidway_model::Error> {
        let broker = self.broker.as_ref()?;
        let error = broker.failed().await;
        if self.controller.is_none() || !broker.is_turned_away() {
            return Some(error);
        }
        tracing::error!(%error, "this node goes on as a controller only; start it with --roles controller from now on");
        broker.shutdown().await;
        None
    }

    /// The broker comes first, since it needs a controller to hand its partitions over.
    pub async fn shutdown(&self) {
        if let Some(broker) = &self.broker {
            broker.shutdown().await;
        }
        if let Some(controller) = &self.controller {
            controller.shutdown().await;
        }
    }
}
