//! Counts the connections of one kind of listener, in all and for each address, and reports those that it drops.

use std::collections::HashMap;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use skidway_tls::Protocol;

/// A client that is set up wrongly reconnects without end, and must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// From one address. A node is a stranger only for the moment of its handshake, and an outsider must not be able to
/// take the places that nodes need.
pub(crate) const MAX_STRANGERS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Client,
    Cluster,
    Http,
    Kafka,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Cluster => "cluster",
            Self::Http => "http",
            Self::Kafka => "kafka",
        }
    }

    pub(crate) fn protocol(self) -> Protocol {
        match self {
            Self::Client => Protocol::Grpc,
            Self::Cluster => Protocol::Cluster,
            Self::Http => Protocol::Http,
            Self::Kafka => Protocol::Kafka,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    pub connections_per_address: usize,
    /// For the handshake, and then again for the first request.
    pub setup: Duration,
    /// Without a call or a request under way.
    pub idle: Duration,
}

type Label = (&'static str, &'static str);

/// Shared by a node's gates.
#[derive(Clone, Default)]
pub struct Metrics {
    open: Family<[Label; 1], Gauge>,
    limit: Family<[Label; 1], Gauge>,
    dropped: Family<[Label; 2], Counter>,
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("skidway_connections", "Open connections", self.open.clone());
        registry.register("skidway_max_connections", "The limit on open connections", self.limit.clone());
        registry.register("skidway_dropped_connections", "Connections refused or closed", self.dropped.clone());
    }
}

/// Why a connection is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reason {
    TooMany,
    TooManyFromAddress,
    Silent,
    Idle,
    Handshake,
    TlsExpected,
    TlsUnexpected,
    NotANode,
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::TooMany => "too_many",
            Self::TooManyFromAddress => "too_many_from_address",
            Self::Silent => "silent",
            Self::Idle => "idle",
            Self::Handshake => "handshake",
            Self::TlsExpected => "tls_expected",
            Self::TlsUnexpected => "tls_unexpected",
            Self::NotANode => "not_a_node",
        }
    }
}

pub struct Gate {
    pub(crate) kind: Kind,
    pub limits: Limits,
    counts: Mutex<Counts>,
    open: Gauge,
    metrics: Metrics,
    last_warnings: Mutex<HashMap<Reason, Instant>>,
}

#[derive(Default)]
struct Counts {
    total: usize,
    by_network: Tally,
    strangers: Tally,
}

#[derive(Default)]
struct Tally(HashMap<IpAddr, usize>);

impl Tally {
    fn of(&self, network: IpAddr) -> usize {
        self.0.get(&network).copied().unwrap_or(0)
    }

    fn add(&mut self, network: IpAddr) {
        *self.0.entry(network).or_default() += 1;
    }

    fn subtract(&mut self, network: IpAddr) {
        if let Some(count @ 2..) = self.0.remove(&network) {
            self.0.insert(network, count - 1);
        }
    }
}

/// What counts as one address: a host commonly has a whole /64 of IPv6.
pub(crate) fn network_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        IpAddr::V4(_) => address,
    }
}

impl Gate {
    pub fn new(kind: Kind, limits: Limits, metrics: &Metrics) -> Arc<Self> {
        let label = [("listener", kind.name())];
        metrics.limit.get_or_create(&label).set(limits.connections.try_into().unwrap_or(i64::MAX));
        let open = metrics.open.get_or_create(&label).clone();
        let (counts, last_warnings) = Default::default();
        Arc::new(Self { kind, limits, counts, open, metrics: metrics.clone(), last_warnings })
    }

    /// A stranger has yet to show that it is a node, on a listener that is for nodes alone.
    pub(crate) fn enter(self: &Arc<Self>, peer: SocketAddr, is_stranger: bool) -> Option<Place> {
        let (mut counts, network) = (self.counts.lock(), network_of(peer.ip()));
        let from_address = counts.by_network.of(network);
        let (reason, cause) = if counts.total >= self.limits.connections {
            (Reason::TooMany, format!("the listener has {} already (max.connections)", counts.total))
        } else if from_address >= self.limits.connections_per_address {
            (Reason::TooManyFromAddress, format!("its address has {from_address} already (max.connections.per.ip)"))
        } else if is_stranger && counts.strangers.of(network) >= MAX_STRANGERS {
            (
                Reason::TooManyFromAddress,
                format!("its address has {MAX_STRANGERS} that have shown no node's certificate"),
            )
        } else {
            counts.total += 1;
            counts.by_network.add(network);
            if is_stranger {
                counts.strangers.add(network);
            }
            self.open.inc();
            return Some(Place { gate: Arc::clone(self), network, is_stranger });
        };
        drop(counts);
        self.complain(reason, peer, cause);
        None
    }

    pub(crate) fn count(&self, reason: Reason) {
        self.metrics.dropped.get_or_create(&[("listener", self.kind.name()), ("reason", reason.name())]).inc();
    }

    pub(crate) fn complain(&self, reason: Reason, peer: SocketAddr, cause: impl Display) {
        self.count(reason);
        let mut last_warnings = self.last_warnings.lock();
        if last_warnings.get(&reason).is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            last_warnings.insert(reason, Instant::now());
            drop(last_warnings);
            tracing::warn!(listener = %self.kind.name(), %peer, "refused a connection: {cause}");
        }
    }
}

/// One connection's part of the counts.
pub(crate) struct Place {
    gate: Arc<Gate>,
    network: IpAddr,
    is_stranger: bool,
}

impl Place {
    pub fn cease_to_be_stranger(&mut self) {
        if std::mem::take(&mut self.is_stranger) {
            self.gate.counts.lock().strangers.subtract(self.network);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.cease_to_be_stranger();
        let mut counts = self.gate.counts.lock();
        counts.total -= 1;
        counts.by_network.subtract(self.network);
        self.gate.open.dec();
    }
}
