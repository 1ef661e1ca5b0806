//! Binding the node's ports, and deciding what address to give out for each.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow};
use skidway_proto::transport::check_address;
use tokio::net::{TcpListener, lookup_host};

use super::config::{Config, KafkaListener};

/// A bound port, and the address under which others are told to reach it.
pub struct Listener {
    pub socket: TcpListener,
    pub advertised: String,
}

pub struct Listeners {
    /// Only a broker has one.
    pub client: Option<Listener>,
    pub cluster: Listener,
    pub http: TcpListener,
    /// By name. Only a broker has any.
    pub kafka: BTreeMap<String, Listener>,
}

impl Listeners {
    pub async fn bind(config: &Config) -> Result<Self> {
        let mut client = None;
        if config.roles.broker {
            let socket = bind(&config.listen, "--listen").await?;
            client = Some(advertise(socket, &config.listen, config.advertise.as_deref(), "--advertise").await?);
        }
        let socket = bind(&config.cluster_listen, "--cluster-listen").await?;
        let given = config.cluster_advertise.as_deref();
        let cluster = advertise(socket, &config.cluster_listen, given, "--cluster-advertise").await?;
        warn_if_unreachable(cluster.socket.local_addr()?, &cluster.advertised);
        let http = bind(&config.http_listen, "--http-listen").await?;
        let kafka = if config.roles.broker { bind_kafka(&config.kafka).await? } else { BTreeMap::new() };
        Ok(Self { client, cluster, http, kafka })
    }
}

async fn bind_kafka(wanted: &[KafkaListener]) -> Result<BTreeMap<String, Listener>> {
    let mut listeners = BTreeMap::new();
    for KafkaListener { name, listen, advertise: given, is_optional } in wanted {
        match bind(listen, "--kafka-listen").await {
            Ok(socket) => {
                listeners.insert(name.clone(), advertise(socket, listen, given.as_deref(), "--kafka-advertise").await?);
            }
            Err(error) if *is_optional => tracing::warn!("Kafka's clients will not reach this broker: {error}"),
            Err(error) => return Err(error),
        }
    }
    Ok(listeners)
}

async fn bind(address: &str, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("cannot listen on {address}: the port is already in use; free it, or choose another with {flag}")
        }
        _ => anyhow!("cannot listen on {address}: {error}; choose another address with {flag}"),
    })
}

/// Without a given address, the listener's own is advertised, with the port that it really got. A wildcard means
/// nothing to others, so the machine's name stands in for it.
async fn advertise(socket: TcpListener, listen: &str, given: Option<&str>, flag: &str) -> Result<Listener> {
    let bound = socket.local_addr()?;
    let advertised = match given {
        Some(address) => address.to_owned(),
        None if bound.ip().is_unspecified() => under_host_name(bound.port()).await.with_context(|| {
            format!("{listen} is a wildcard, and this machine has no name that resolves; give {flag} HOST:PORT")
        })?,
        None => format!("{}:{}", host_of(listen), bound.port()),
    };
    Ok(Listener { socket, advertised })
}

async fn under_host_name(port: u16) -> Option<String> {
    let name = tokio::fs::read_to_string("/proc/sys/kernel/hostname").await.ok()?;
    let address = format!("{}:{port}", name.trim());
    check_address(&address).ok()?;
    lookup_host(address.clone()).await.ok()?.next().map(|_| address)
}

/// Only a warning, since a proxy or a port mapping may lie between the two.
fn warn_if_unreachable(bound: SocketAddr, advertised: &str) {
    let is_loopback = host_of(advertised) == "localhost"
        || advertised.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback());
    if !advertised.ends_with(&format!(":{}", bound.port())) || (bound.ip().is_loopback() && !is_loopback) {
        tracing::warn!(
            "other nodes will look for this one at {advertised}, but it listens on {bound}; \
             unless something forwards the one to the other, set --cluster-listen"
        );
    }
}

pub fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_taken_kafka_port_is_an_error_only_if_it_was_asked_for() {
        let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let listen = taken.local_addr().unwrap().to_string();
        let wanted =
            |is_optional| [KafkaListener { name: "a".into(), listen: listen.clone(), advertise: None, is_optional }];
        assert!(bind_kafka(&wanted(true)).await.unwrap().is_empty());
        assert!(bind_kafka(&wanted(false)).await.is_err_and(|error| error.to_string().contains("--kafka-listen")));
    }
}
