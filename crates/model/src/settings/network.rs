//! A node's settings for TLS, and for what its listeners take on.

use std::path::PathBuf;
use std::time::Duration;

use super::definitions::LARGEST;
use super::layers::Layers;
use super::{Definition, Kind, Scope};

const PATH: Kind = Kind::Text("a file's path");
const CONNECTIONS: Kind = Kind::Count { min: 1, max: 1_000_000 };

const fn of_node(name: &'static str, kind: Kind, default: Option<&'static str>, doc: &'static str) -> Definition {
    Definition { name, scope: Scope::Node, aliases: &[], kind, default, doc }
}

pub(super) const CERTIFICATE: Definition =
    of_node("tls.certificate.file", PATH, None, "The node's certificate in PEM, then any intermediate ones.");
pub(super) const KEY: Definition = of_node("tls.key.file", PATH, None, "That certificate's private key.");
pub(super) const AUTHORITIES: Definition =
    of_node("tls.ca.file", PATH, None, "The authorities whose certificates the node accepts from others.");

pub(super) const LISTENERS: Definition = of_node(
    "tls.listeners",
    Kind::Text("client, cluster, http, kafka or kafka:NAME, with commas between"),
    None,
    "The listeners that use TLS.",
);

pub(super) const CLIENT_CERTIFICATES: Definition = of_node(
    "tls.client.certificates",
    Kind::Word(&["off", "optional", "required"]),
    Some("off"),
    "Whether the client, Kafka and HTTP listeners ask for a certificate.",
);

pub(super) const CLUSTER_CERTIFICATE: Definition =
    of_node("tls.cluster.certificate.file", PATH, None, "The certificate that the node shows to other nodes.");
pub(super) const CLUSTER_KEY: Definition =
    of_node("tls.cluster.key.file", PATH, None, "That certificate's private key.");
pub(super) const CLUSTER_AUTHORITIES: Definition =
    of_node("tls.cluster.ca.file", PATH, None, "The authorities whose certificates make a node a member.");

pub(super) const MAX_CONNECTIONS: Definition =
    of_node("max.connections", CONNECTIONS, None, "Connections at once on each listener; Kafka's count as one.");
pub(super) const MAX_CONNECTIONS_PER_IP: Definition =
    of_node("max.connections.per.ip", CONNECTIONS, None, "How many of those one address may have.");

pub(super) const SETUP_TIMEOUT: Definition = of_node(
    "connections.setup.timeout.ms",
    Kind::Duration { min: 100, max: 600_000, unlimited: false },
    Some("30000"),
    "The time for a TLS handshake, and then again for the first request.",
);

pub(super) const MAX_IDLE: Definition = of_node(
    "connections.max.idle.ms",
    Kind::Duration { min: 1000, max: LARGEST, unlimited: false },
    Some("600000"),
    "A connection is closed after this long without a call under way.",
);

pub(super) const ARRIVING_BYTES: Definition = of_node(
    "queued.max.request.bytes",
    Kind::Size { min: 80 << 20, max: LARGEST, unlimited: false },
    Some("536870912"),
    "The memory for gRPC requests of clients that are still arriving, and as much again for `Produce` calls that wait.",
);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkSettings {
    pub tls: TlsFiles,
    pub cluster_tls: TlsFiles,
    /// As it was written. `None` is every listener that has a certificate.
    pub tls_listeners: Option<String>,
    pub client_certificates: ClientCertificates,
    /// `None` where nobody set it: then it follows from the limit on open files.
    pub max_connections: Option<usize>,
    /// `None` where nobody set it: then half of all.
    pub max_connections_per_ip: Option<usize>,
    pub setup_timeout: Duration,
    pub max_idle: Duration,
    pub arriving_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub authorities: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    Off,
    /// One that is shown must still be valid.
    Optional,
    Required,
}

impl NetworkSettings {
    pub(super) fn from_layers(layers: &Layers<'_>) -> Self {
        let files = |definitions: [&Definition; 3]| {
            let [certificate, key, authorities] = definitions.map(|it| layers.text(it).map(PathBuf::from));
            TlsFiles { certificate, key, authorities }
        };
        Self {
            tls: files([&CERTIFICATE, &KEY, &AUTHORITIES]),
            cluster_tls: files([&CLUSTER_CERTIFICATE, &CLUSTER_KEY, &CLUSTER_AUTHORITIES]),
            tls_listeners: layers.text(&LISTENERS).map(str::to_owned),
            client_certificates: match layers.text(&CLIENT_CERTIFICATES) {
                Some("required") => ClientCertificates::Required,
                Some("optional") => ClientCertificates::Optional,
                _ => ClientCertificates::Off,
            },
            max_connections: layers.number(&MAX_CONNECTIONS),
            max_connections_per_ip: layers.number(&MAX_CONNECTIONS_PER_IP),
            setup_timeout: layers.duration(&SETUP_TIMEOUT).unwrap_or_default(),
            max_idle: layers.duration(&MAX_IDLE).unwrap_or_default(),
            arriving_bytes: layers.number(&ARRIVING_BYTES).unwrap_or(usize::MAX),
        }
    }
}
