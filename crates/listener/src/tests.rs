//! Listeners on loopback, with real peers.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use http_body::{Body, Frame};
use prometheus_client::registry::Registry;
use skidway_model::settings::ClientCertificates;
use skidway_model::{NodeId, Result};
use skidway_proto::from_status;
use skidway_proto::transport::Dialer;
use skidway_tls::authority::{Authority, Holder, valid_for};
use skidway_tls::{Acceptor, Connector, Credentials, Sources};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tonic::service::Routes;
use tonic::transport::Channel;
use tonic_health::ServingStatus;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::server::{HealthReporter, health_reporter};
use tower::ServiceExt;

use crate::gate::{MAX_STRANGERS, network_of};
use crate::{Arrivals, Gate, Kind, Limits, Listener, Metrics, Peer, Requests, Tasks, grpc, http};

const PATIENCE: Duration = Duration::from_secs(60);
const ROOMY: Limits = Limits { connections: 100, connections_per_address: 100, setup: PATIENCE, idle: PATIENCE };
const HASTY: Limits = Limits { setup: Duration::from_secs(2), idle: Duration::from_secs(1), ..ROOMY };
const ARRIVING_BYTES: usize = 64 << 10;

struct Server {
    address: SocketAddr,
    registry: Registry,
    health: HealthReporter,
}

impl Server {
    async fn start(kind: Kind, limits: Limits, tls: Option<Credentials>) -> Self {
        let (mut registry, metrics) = (Registry::default(), Metrics::default());
        metrics.register(&mut registry);
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let tls = tls.map(|credentials| Acceptor::new(credentials, ClientCertificates::Required));
        let listener = Listener { socket, tls, gate: Gate::new(kind, limits, &metrics) };
        let (health, service) = health_reporter();
        if kind == Kind::Http {
            let peer = get(async |Extension(peer): Extension<Peer>| peer.address.ip().to_string());
            let probes = Router::new().route("/healthz", get(async || "alive"));
            http::serve(listener, probes.clone().route("/peer", peer), probes, &Tasks::default());
        } else {
            let arrivals = Arrivals::new(ARRIVING_BYTES, &mut registry);
            let meters = grpc::Meters { arrivals, requests: Requests::new(Vec::new(), &mut registry) };
            grpc::serve(listener, Routes::new(service), meters, &Tasks::default());
        }
        Self { address, registry, health }
    }

    async fn wait_for(&self, sample: &str) {
        let page = || {
            let mut page = String::new();
            prometheus_client::encoding::text::encode(&mut page, &self.registry).unwrap();
            page
        };
        let seen = async {
            while !page().lines().any(|line| line.ends_with(sample)) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        assert!(timeout(PATIENCE, seen).await.is_ok(), "no {sample} in\n{}", page());
    }

    fn channel(&self, tls: Option<Credentials>) -> Channel {
        let dialer = Dialer::new(tls.map(|credentials| Connector::new(credentials).unwrap()));
        dialer.channel(NodeId(1), &self.address.to_string()).unwrap()
    }

    fn health(&self, tls: Option<Credentials>) -> HealthClient<Channel> {
        HealthClient::new(self.channel(tls))
    }

    async fn check(&self, tls: Option<Credentials>) -> Result<()> {
        self.health(tls).check(HealthCheckRequest::default()).await.map(drop).map_err(|status| from_status(&status))
    }

    async fn connect_from(&self, host: u8, first_bytes: &[u8]) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, host], 0).into()).unwrap();
        let mut stream = socket.connect(self.address).await.unwrap();
        stream.write_all(first_bytes).await.unwrap();
        stream
    }

    async fn get(&self, host: u8, path: &str) -> String {
        until_closed(self.connect_from(host, format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await).await
    }
}

/// A request's body that sends its bytes, and then neither more nor an end.
struct Stalling(Option<Bytes>);

impl Body for Stalling {
    type Data = Bytes;
    type Error = skidway_model::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.0.take().map_or(Poll::Pending, |data| Poll::Ready(Some(Ok(Frame::data(data)))))
    }
}

async fn until_closed(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    timeout(PATIENCE, stream.read_to_end(&mut bytes)).await.expect("the connection stays open").ok();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// For node 1, and for a user.
fn certificates() -> [Option<Credentials>; 2] {
    let authority = Authority::generate(valid_for(60 * PATIENCE)).unwrap();
    [Holder::Node(NodeId(1), Vec::new()), Holder::User("alice".to_owned())].map(|holder| {
        let identity = Some(authority.issue(&holder, valid_for(60 * PATIENCE)).unwrap().sources());
        Some(
            Credentials::load(Sources { identity, authorities: Some(authority.own().sources().0), node: None })
                .unwrap(),
        )
    })
}

#[tokio::test]
async fn connections_are_limited_in_all_and_for_each_address() {
    let server = Server::start(Kind::Http, Limits { connections: 3, connections_per_address: 2, ..ROOMY }, None).await;
    let first = [server.connect_from(1, b"").await, server.connect_from(1, b"").await];
    assert_eq!(server.get(1, "/peer").await, "");
    server.wait_for(r#"reason="too_many_from_address"} 1"#).await;
    let _third = server.connect_from(2, b"").await;
    assert_eq!(server.get(3, "/peer").await, "");
    server.wait_for(r#"reason="too_many"} 1"#).await;

    drop(first);
    server.wait_for(r#"skidway_connections{listener="http"} 1"#).await;
    assert!(server.get(1, "/peer").await.ends_with("127.0.0.1"));
}

#[test]
fn an_ipv6_network_counts_as_one_address() {
    let [a, b, other] =
        ["2001:db8::1", "2001:db8::f:0:0:2", "2001:db8:0:1::1"].map(|it| network_of(it.parse().unwrap()));
    assert!(a == b && a != other);
}

#[tokio::test]
async fn outsiders_get_few_of_the_places_that_are_for_nodes() {
    let [node, _] = certificates();
    let server = Server::start(Kind::Cluster, ROOMY, node.clone()).await;
    let mut member = server.health(node);
    member.check(HealthCheckRequest::default()).await.unwrap();
    let mut silent = Vec::new();
    for _ in 0..=MAX_STRANGERS {
        silent.push(server.connect_from(1, b"").await);
    }
    server.wait_for(r#"reason="too_many_from_address"} 1"#).await;
    server.wait_for(&format!("skidway_connections{{listener=\"cluster\"}} {}", MAX_STRANGERS + 1)).await;
}

#[tokio::test]
async fn a_peer_that_makes_no_request_is_dropped_and_holds_nobody_up() {
    let [node, _] = certificates();
    let (web, plain) = (Server::start(Kind::Http, HASTY, None).await, Server::start(Kind::Client, HASTY, None).await);
    let encrypted = Server::start(Kind::Client, HASTY, node.clone()).await;
    let silent = [
        web.connect_from(1, b"").await,
        web.connect_from(1, b"GET /peer HTTP/1.1\r\nHost: a").await,
        web.connect_from(1, b"GET /peer HTTP/1.1\r\n\r\nGET /peer HT").await,
        plain.connect_from(1, b"PRI * HT").await,
        plain.connect_from(1, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await,
        encrypted.connect_from(1, b"\x16\x03\x01").await,
    ];
    encrypted.check(node).await.unwrap();
    for stream in silent {
        until_closed(stream).await;
    }
    for (server, sample) in [(&web, "silent\"} 2"), (&web, "idle\"} 1"), (&plain, "silent\"} 2")] {
        server.wait_for(sample).await;
    }
    encrypted.wait_for("silent\"} 1").await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_but_not_one_with_a_quiet_stream() {
    let server = Server::start(Kind::Client, HASTY, None).await;
    let (mut watcher, mut idler) = (server.health(None), server.health(None));
    let mut changes = watcher.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    changes.message().await.unwrap();
    for round in 1..=2 {
        idler.check(HealthCheckRequest::default()).await.unwrap();
        server.wait_for(&format!("reason=\"idle\"}} {round}")).await;
        server.wait_for(r#"skidway_connections{listener="client"} 1"#).await;
    }
    server.health.set_service_status("", ServingStatus::NotServing).await;
    assert!(changes.message().await.unwrap().is_some());
}

#[tokio::test]
async fn a_peer_on_the_wrong_port_is_told_so() {
    let [node, user] = certificates();
    let (plain, client) =
        (Server::start(Kind::Client, ROOMY, None).await, Server::start(Kind::Client, ROOMY, node.clone()).await);
    let cluster = Server::start(Kind::Cluster, ROOMY, node.clone()).await;
    let web = Server::start(Kind::Http, ROOMY, node.clone()).await;
    client.check(user.clone()).await.unwrap();
    cluster.check(node.clone()).await.unwrap();
    for (server, tls, cause, reason) in [
        (&plain, user.clone(), "it does not speak TLS", "tls_unexpected"),
        (&client, None, "this port needs TLS", "tls_expected"),
        (&cluster, None, "this port needs TLS", "tls_expected"),
        (&cluster, user, "the certificate names none", "not_a_node"),
        (&web, node, "another protocol", "handshake"),
    ] {
        let error = server.check(tls).await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
        server.wait_for(&format!("reason=\"{reason}\"}} 1")).await;
    }
    assert!(web.get(1, "/healthz").await.ends_with("alive"));
    assert!(web.get(1, "/peer").await.contains("use https://"));
}

#[tokio::test]
async fn a_call_that_is_evicted_fails_alone_and_can_be_retried() {
    let server = Server::start(Kind::Client, ROOMY, None).await;
    let channel = server.channel(None);
    let mut unfinished = vec![0; 2 * ARRIVING_BYTES];
    unfinished[1..5].copy_from_slice(&(4 * ARRIVING_BYTES as u32).to_be_bytes());
    let request = ::http::Request::post("/grpc.health.v1.Health/Check").header("content-type", "application/grpc");
    let request = request.body(tonic::body::Body::new(Stalling(Some(unfinished.into())))).unwrap();
    let response = timeout(PATIENCE, channel.clone().oneshot(request)).await.expect("the call is kept").unwrap();
    let error = from_status(&tonic::Status::from_header_map(response.headers()).unwrap());
    assert!(error.message.contains("queued.max.request.bytes") && error.is_retriable(), "{error}");
    HealthClient::new(channel).check(HealthCheckRequest::default()).await.unwrap();
    server.wait_for("skidway_evicted_requests_total 1").await;
    server.wait_for("skidway_arriving_request_bytes 0").await;
}

#[tokio::test]
async fn a_stream_ends_at_its_deadline() {
    let server = Server::start(Kind::Client, ROOMY, None).await;
    let mut request = tonic::Request::new(HealthCheckRequest::default());
    // The client's own timer ends with the response's head, for which this leaves ample time.
    request.set_timeout(Duration::from_secs(3));
    let mut changes = server.health(None).watch(request).await.unwrap().into_inner();
    changes.message().await.unwrap();
    let error = from_status(&timeout(PATIENCE, changes.message()).await.unwrap().unwrap_err());
    assert!(error.message.contains("grpc-timeout") && error.outcome_unknown, "{error:?}");
}
