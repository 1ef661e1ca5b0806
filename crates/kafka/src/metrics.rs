//! What the listener counts, and what it logs of the connections that it ends.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::connection::Close;

/// A client that is set up wrongly reconnects without end, and must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    pub connections: Gauge,
    requests: Family<Label, Counter>,
    request_seconds: Family<Label, Histogram>,
    errors: Family<[(&'static str, String); 2], Counter>,
    closed: Family<Label, Counter>,
    last_warning: Mutex<Option<Instant>>,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            connections: Gauge::default(),
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 4.0, 9))),
            errors: Family::default(),
            closed: Family::default(),
            last_warning: Mutex::default(),
        };
        let registry = registry.sub_registry_with_prefix("skidway_kafka");
        registry.register("connections", "Open connections of Kafka's clients", metrics.connections.clone());
        registry.register("closed_connections", "Connections that have ended", metrics.closed.clone());
        registry.register("requests", "Requests received", metrics.requests.clone());
        registry.register("request_duration_seconds", "From a request to its reply", metrics.request_seconds.clone());
        registry.register("errors", "Error codes in replies", metrics.errors.clone());
        metrics
    }

    pub fn count_request(&self, api: &'static str) {
        self.requests.get_or_create(&[("api", api)]).inc();
    }

    pub fn time_request(&self, api: &'static str, took: Duration) {
        self.request_seconds.get_or_create(&[("api", api)]).observe(took.as_secs_f64());
    }

    pub fn count_error(&self, api: &str, error: ResponseError) {
        self.errors.get_or_create(&[("api", api.to_owned()), ("error", format!("{error:?}"))]).inc();
    }

    pub fn report_close(&self, peer: SocketAddr, close: &Close) {
        let (reason, complaint) = close.explain();
        self.closed.get_or_create(&[("reason", reason)]).inc();
        let Some(complaint) = complaint else { return };
        let mut last_warning = self.last_warning.lock();
        if last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last_warning = Some(Instant::now());
            tracing::warn!(%peer, "closed a Kafka connection: {complaint}");
        }
    }
}
