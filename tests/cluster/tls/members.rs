//! The cluster listener serves its members, each under its own id, and nobody else.

use std::fs;

use prost::Message;
use skidway::local::Role;
use skidway_model::control::Registration;
use skidway_model::metadata::encode;
use skidway_model::{DirectoryId, IncarnationId, NodeId};
use skidway_proto::cluster::{RegisterRequest, ReplicateRequest, Sender};
use skidway_proto::transport::{Dialer, REPLICATION_PREFACE};
use skidway_proto::v1;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::methods;
use crate::harness::{Certificates, Fixture, Process, Rpc, eventually, lines, skidway};

const NOT_SERVED: &str = "does not serve this call";
const UNTRUSTED: &str = "it does not trust the authority";

fn registration(node: u32) -> Vec<u8> {
    let registration = Registration {
        node: NodeId(node),
        cluster: None,
        directory: DirectoryId::from_slice(&[1; 16]).unwrap(),
        incarnation: IncarnationId::from_slice(&[2; 16]).unwrap(),
        // Not an address, so that it is refused even from its own node.
        client_address: String::new(),
        cluster_address: String::new(),
        kafka_addresses: Default::default(),
        console_url: None,
        settings: Default::default(),
        rack: None,
        versions: skidway_model::versions::Versions::current(),
        clean_shutdown: None,
    };
    RegisterRequest { registration: encode(&registration).into(), ..Default::default() }.encode_to_vec()
}

#[test]
fn every_cluster_method_is_closed_to_outsiders_and_to_a_node_under_anothers_id() {
    let (mut fixture, elsewhere) = (Fixture::secured(1, 1, &[]), TempDir::new().unwrap());
    let listeners = [1, 101].map(|node| (node, fixture.node(node).cluster_address()));
    let client_listener = fixture.node(1).client_address().unwrap();
    let (ours, foreign) = (fixture.certificates(), Certificates::new(elsewhere.path()));
    let as_member = ours.connector(Some(ours.files("node", "7")));
    let outsiders = [
        (Some(ours.connector(Some(foreign.files("node", "1")))), UNTRUSTED),
        (Some(ours.connector(Some(fixture.user_certificate("admin")))), "the certificate names none"),
        (Some(ours.connector(None)), "it requires a client certificate"),
        (None, "this port needs TLS"),
    ];
    let members = listeners.map(|(node, address)| Rpc::over_tls(node, address, as_member.clone()));
    let public = Rpc::over_tls(1, client_listener, as_member);

    let (methods, mut claims) = (methods::all(), 0);
    for method in &methods {
        let path = &method.path;
        let served = members.iter().position(|rpc| !method.refusal(rpc, Vec::new()).contains(NOT_SERVED));
        let served = served.unwrap_or_else(|| panic!("no node serves {path}"));
        let (node, address) = listeners[served];
        for (connector, cause) in &outsiders {
            let rpc = connector.clone().map_or_else(|| Rpc::new(address), |tls| Rpc::over_tls(node, address, tls));
            // On a busy machine the connection may be found broken before the reason is read.
            eventually(
                &format!("{path}: {cause}"),
                || method.refusal(&rpc, Vec::new()),
                |refusal| {
                    assert!(!refusal.is_empty(), "{path} has answered an outsider");
                    refusal.contains(cause)
                },
            );
        }
        let on_client_listener = method.refusal(&public, Vec::new());
        assert!(on_client_listener.contains(NOT_SERVED), "{path}: {on_client_listener}");

        let claiming =
            |node| if path.ends_with("/Register") { Some(registration(node)) } else { method.claiming(node) };
        let Some((own, anothers)) = claiming(7).zip(claiming(1)) else { continue };
        let (own, anothers) = (method.refusal(&members[served], own), method.refusal(&members[served], anothers));
        assert!(anothers.contains("claims to be node 1, and its certificate names 7"), "{path}: {anothers}");
        assert!(!own.contains("certificate"), "{path}: {own}");
        claims += 1;
    }
    assert!(methods.len() > 19 && claims > 12, "{} methods, {claims} with a claim", methods.len());
}

/// What a broker answers to a follower that greets it as `claimed`, or why it does not.
fn greet(dialer: &Dialer, address: &str, claimed: u32) -> String {
    let sender = Sender { node_id: claimed, ..Default::default() };
    let greeting = ReplicateRequest { sender: Some(sender), leader_id: 1, fetches: Vec::new() }.encode_to_vec();
    let message = [REPLICATION_PREFACE, &(greeting.len() as u32).to_be_bytes()[..], &[0; 4], &greeting].concat();
    let converse = async {
        let mut stream = dialer.replication(NodeId(1), address).await?;
        let mut answer = Vec::new();
        // A stranger's connection may be reset at any point.
        stream.write_all(&message).await.and(stream.flush().await).ok();
        stream.read_to_end(&mut answer).await.ok();
        skidway_model::Result::Ok(String::from_utf8_lossy(&answer).into_owned())
    };
    tokio::runtime::Runtime::new().unwrap().block_on(converse).unwrap_or_else(|error| error.message)
}

#[test]
fn replication_is_closed_to_outsiders_and_to_a_node_under_anothers_id() {
    let (mut fixture, elsewhere) = (Fixture::secured(1, 1, &[]), TempDir::new().unwrap());
    let address = fixture.node(1).cluster_address().to_string();
    let (ours, foreign) = (fixture.certificates(), Certificates::new(elsewhere.path()));
    let with = |files| Dialer::new(Some(ours.connector(files)));
    let outsiders = [Some(foreign.files("node", "7")), Some(fixture.user_certificate("admin")), None].map(with);
    for dialer in outsiders.iter().chain([&Dialer::default()]) {
        let answer = greet(dialer, &address, 7);
        assert!(!answer.as_bytes().starts_with(REPLICATION_PREFACE), "{answer}");
    }
    let member = with(Some(ours.files("node", "7")));
    let (own, anothers) = (greet(&member, &address, 7), greet(&member, &address, 1));
    assert!(anothers.contains("claims to be node 1, and its certificate names 7"), "{anothers}");
    assert!(own.as_bytes().starts_with(REPLICATION_PREFACE) && !own.contains("certificate"), "{own}");
}

#[test]
fn a_node_with_a_foreign_certificate_can_neither_fetch_nor_vote_nor_register() {
    let settings = ["default.replication.factor=2", "min.insync.replicas=1"];
    let (mut fixture, elsewhere) = (Fixture::secured(3, 2, &settings), TempDir::new().unwrap());
    fixture.run("topic create orders").ok();
    fixture.run_with_input("produce orders", b"before\n").ok();
    fixture.stop(2);
    fixture.stop(103);
    fixture.cluster.add(Role::Broker).unwrap();

    // They trust the cluster's authority as well as their own, so it is the cluster that must refuse.
    let (foreign, bundle) = (Certificates::new(elsewhere.path()), elsewhere.path().join("both.crt"));
    fs::write(&bundle, [fixture.ca_file(), foreign.ca_file()].map(|file| fs::read(file).unwrap()).concat()).unwrap();
    let strangers = [2, 3, 103].map(|id| (id, foreign.files("node", &id.to_string())));
    for (id, (certificate, key)) in &strangers {
        let files = [("certificate", certificate), ("key", key), ("ca", &bundle)];
        let node = fixture.node(*id);
        node.add_arguments(files.map(|(name, path)| format!("--set=tls.cluster.{name}.file={}", path.display())));
        node.start().unwrap();
    }
    for id in [2, 3] {
        let reason = || fixture.node(id).readiness().map_err(|error| error.to_string());
        eventually("the refusal", reason, |reason| reason.as_ref().is_err_and(|it| it.contains(UNTRUSTED))).ok();
    }
    let secret = lines(0..1000);
    fixture.run_with_input("produce orders", &secret).ok();
    let rpc = fixture.rpc(1);
    let brokers = rpc.call(rpc.admin().get_routes(v1::GetRoutesRequest::default())).unwrap().brokers;
    assert_eq!(brokers.iter().map(|broker| (broker.id, broker.up)).collect::<Vec<_>>(), [(1, true), (2, false)]);

    // With the stranger's vote, these two would be a majority.
    fixture.kill(102);
    fixture.run("topic create unborn --timeout 4s").fails("controller");
    fixture.stop(2);
    let dump = Process::spawn(skidway("log dump --records").arg(fixture.node(2).data_dir())).finish().text();
    assert!(dump.contains("before") && !dump.contains("timber"), "{dump}");

    // The certificate was all that it lacked: with the right one it votes, and without a restart.
    let (certificate, key) = fixture.certificates().files("node", "103");
    let (_, in_use) = &strangers[2];
    fs::copy(certificate, &in_use.0).and(fs::copy(key, &in_use.1)).unwrap();
    fixture.run("topic create born --if-not-exists -r 1 --timeout 80s").ok();
}
