//! Puts each bound port behind its limits and its TLS.

use std::sync::Arc;

use prometheus_client::registry::Registry;
use rustix::process::{Resource, getrlimit};
use skidway_listener::{Gate, Kind, Limits, Listener, Metrics};
use skidway_model::settings::NetworkSettings;
use tokio::net::TcpListener;

use super::config::Config;
use super::tls::Tls;

const MOST_CONNECTIONS: usize = 8192;

pub struct Gates {
    pub settings: NetworkSettings,
    tls: Tls,
    metrics: Metrics,
}

impl Gates {
    pub fn start(config: &Config, registry: &mut Registry) -> Self {
        let (tls, metrics) = (config.tls.clone(), Metrics::default());
        metrics.register(registry);
        registry.register_collector(Box::new(tls.clone()));
        tls.keep_reloading();
        Self { settings: config.settings.network.clone(), tls, metrics }
    }

    pub fn listener(&self, kind: Kind, socket: TcpListener) -> Listener {
        Listener { socket, tls: self.tls.acceptor(kind), gate: self.gate(kind) }
    }

    /// Kafka's listeners count their connections together.
    pub fn kafka(&self) -> impl Fn(&str, TcpListener) -> Listener {
        let gate = self.gate(Kind::Kafka);
        move |name, socket| Listener { socket, tls: self.tls.kafka_acceptor(name), gate: Arc::clone(&gate) }
    }

    fn gate(&self, kind: Kind) -> Arc<Gate> {
        let connections = self.settings.max_connections.unwrap_or_else(|| share_of_descriptors(kind));
        let limits = Limits {
            connections,
            connections_per_address: self.settings.max_connections_per_ip.unwrap_or(connections.div_ceil(2)),
            setup: self.settings.setup_timeout,
            idle: self.settings.max_idle,
        };
        Gate::new(kind, limits, &self.metrics)
    }
}

/// With every listener full, over a third of the descriptors is still left to the logs.
fn share_of_descriptors(kind: Kind) -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    let parts = if matches!(kind, Kind::Client | Kind::Kafka) { 4 } else { 16 };
    descriptors.map_or(MOST_CONNECTIONS, |descriptors| (descriptors / parts).min(MOST_CONNECTIONS))
}
