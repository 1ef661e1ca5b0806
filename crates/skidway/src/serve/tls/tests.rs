//! Which listeners the settings give TLS.

use std::fs;

use skidway_model::settings::{NodeSettings, parse_properties};
use skidway_tls::authority::{Authority, Holder, valid_for};
use tempfile::TempDir;

use super::*;

const OWN: &str = "tls.certificate.file=@/crt\ntls.key.file=@/key\n";
const CA: &str = "tls.ca.file=@/ca\n";
const CLUSTER: &str = "tls.cluster.certificate.file=@/crt\ntls.cluster.key.file=@/key\ntls.cluster.ca.file=@/ca\n";

/// Whether the client, HTTP and cluster listeners, and Kafka's `near` and `far`, use TLS.
fn encrypted(lines: &[&str]) -> Result<[bool; 5]> {
    let (dir, validity) = (TempDir::new()?, valid_for(Duration::from_secs(3600)));
    let authority = Authority::generate(validity.clone())?;
    let own = authority.issue(&Holder::Node(NodeId(1), Vec::new()), validity)?;
    for (name, text) in [("crt", &own.certificate), ("key", &own.key), ("ca", &authority.own().certificate)] {
        fs::write(dir.path().join(name), text)?;
    }
    let text = lines.concat().replace('@', &dir.path().to_string_lossy());
    let settings = NodeSettings::resolve(&[parse_properties(text.as_bytes(), "test")?])?;
    let tls = Tls::load(&settings.network, NodeId(1), &["near", "far"])?;
    let [client, http, cluster] = [Kind::Client, Kind::Http, Kind::Cluster].map(|kind| tls.acceptor(kind));
    Ok([client, http, cluster, tls.kafka_acceptor("near"), tls.kafka_acceptor("far")].map(|it| it.is_some()))
}

#[test]
fn a_certificate_covers_every_listener_unless_they_are_listed() {
    assert_eq!(encrypted(&[]).unwrap(), [false; 5]);
    assert_eq!(encrypted(&[OWN, CA]).unwrap(), [true; 5]);
    assert_eq!(encrypted(&[CLUSTER]).unwrap(), [false, false, true, false, false]);
    assert_eq!(encrypted(&[OWN, "tls.listeners=Client, kafka:far,"]).unwrap(), [true, false, false, false, true]);
}

#[test]
fn settings_that_would_leave_a_listener_open_are_refused() {
    for (lines, cause) in [
        (&["tls.key.file=@/key"][..], "without tls.certificate.file"),
        (&[CA], "the node has no certificate"),
        (&[OWN], "TLS between nodes needs tls.ca.file"),
        (&[OWN, CA, "tls.listeners=clients"], "\"clients\" is no listener"),
        (&[OWN, CA, "tls.listeners=kafka:nearby"], "kafka:near, kafka:far"),
        (&[OWN, CA, "tls.listeners=,"], "names no listener"),
        (&[CLUSTER, "tls.listeners=http"], "http, which needs tls.certificate.file"),
        (&[OWN, CLUSTER, "tls.client.certificates=required"], "needs tls.ca.file"),
        (&["tls.client.certificates=required"], "no listener for clients uses TLS"),
    ] {
        let message = format!("{:#}", encrypted(lines).unwrap_err());
        assert!(message.contains(cause), "{message}");
    }
}
