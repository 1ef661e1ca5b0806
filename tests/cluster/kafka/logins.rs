//! SASL, and a connection's life as its user's password and permissions change.

use std::io::Write;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::*;

use super::client::*;
use crate::harness::{Fixture, Process, skidway};

pub const PASSWORD: &str = "correct horse";

/// One broker with the topic `orders` and an administrator, on which logins are still off.
pub fn cluster() -> Fixture {
    let settings = [
        "default.replication.factor=1",
        "offsets.topic.num.partitions=1",
        "auto.create.topics.enable=true",
        "connections.setup.timeout.ms=15s",
    ];
    let fixture = Fixture::with(1, 1, &settings);
    fixture.run("topic create orders").ok();
    fixture.run_with_input("user create admin", PASSWORD.as_bytes()).ok();
    fixture.run("acl grant admin admin --cluster").ok();
    fixture
}

/// Runs a command as the administrator. Any new password is the same as that user's.
#[track_caller]
pub fn administer(fixture: &Fixture, words: &str) {
    let mut command = skidway(words);
    command.args(["--user", "admin", "--brokers", &fixture.cluster.bootstrap()[0]]);
    Process::spawn(command.env("SKIDWAY_PASSWORD", PASSWORD).env("SKIDWAY_NEW_PASSWORD", PASSWORD)).finish().ok();
}

pub fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text(mechanism))
}

pub fn token(token: &str) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(token.to_owned().into())
}

impl Client {
    /// With PLAIN.
    pub fn log_in(&mut self, user: &str, password: &str) -> SaslAuthenticateResponse {
        assert_eq!(self.call(1, &handshake("PLAIN")).error_code, 0);
        self.call(2, &token(&format!("\0{user}\0{password}")))
    }

    pub fn of_user(fixture: &mut Fixture, user: &str) -> Self {
        let mut client = Self::new(fixture, 1);
        assert_eq!(client.log_in(user, PASSWORD).error_code, 0, "{user}");
        client
    }
}

#[test]
fn a_connection_logs_in_once_and_follows_its_users_fate() {
    let mut fixture = cluster();
    let (mut silent, mut anonymous) = (Client::new(&mut fixture, 1), Client::new(&mut fixture, 1));
    assert_eq!(silent.call(1, &handshake("PLAIN")).error_code, 0);

    // Credentials are checked before they are required, so that clients can be given theirs first.
    let refusal = Client::new(&mut fixture, 1).log_in("ada", PASSWORD);
    assert_eq!(refusal.error_code, Code::SaslAuthenticationFailed.code());
    assert!(refusal.error_message.as_ref().unwrap().contains("needs no login"), "{refusal:?}");
    administer(&fixture, "user create ada");
    let mut ada = Client::of_user(&mut fixture, "ada");
    assert_eq!(ada.write("orders", 0, batch("one", None)), Ok(0));
    assert_eq!(anonymous.write("orders", 0, batch("two", None)), Ok(1));
    administer(&fixture, "user logins on");
    anonymous.assert_closed();
    assert_eq!(ada.write("orders", 0, batch("denied", None)), Err(Code::TopicAuthorizationFailed));

    refuse_what_is_no_login(&mut fixture);

    // Version 0 of the handshake is followed by bare tokens.
    administer(&fixture, "acl grant ada read,write --topic orders");
    let mut old = Client::new(&mut fixture, 1);
    assert_eq!(old.call(0, &handshake("PLAIN")).error_code, 0);
    old.send_frame(format!("ada\0ada\0{PASSWORD}").into());
    assert_eq!(old.read_frame().as_deref(), Some(&b""[..]));
    assert_eq!(fetched(old.call(4, &fetch("orders", &[(0, 0)]))), [["one", "two"]]);
    assert_eq!(old.call(1, &handshake("PLAIN")).error_code, Code::IllegalSaslState.code());

    let waiting = ada.send(12, &fetch("orders", &[(0, 2)]).with_max_wait_ms(60_000));
    administer(&fixture, "acl revoke ada read --topic orders");
    let revoked = ada.receive::<FetchRequest>(12, waiting).responses.remove(0).partitions.remove(0);
    assert_eq!(revoked.error_code, Code::TopicAuthorizationFailed.code());
    assert_eq!(ada.write("orders", 0, batch("three", None)), Ok(2));

    administer(&fixture, "user passwd ada");
    ada.assert_closed();
    let mut ada = Client::of_user(&mut fixture, "ada");
    administer(&fixture, "user delete ada --yes");
    ada.assert_closed();
    silent.assert_closed();

    // The metrics need a login too.
    administer(&fixture, "user logins off --yes");
    assert_eq!(super::bad_requests::sample(&mut fixture, "closed_connections_total{reason=\"malformed\"}"), 1);
}

fn refuse_what_is_no_login(fixture: &mut Fixture) {
    let mut client = Client::new(fixture, 1);
    let offer = client.call(1, &handshake("GSSAPI"));
    assert_eq!(offer.error_code, Code::UnsupportedSaslMechanism.code());
    assert_eq!(offer.mechanisms, ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map(text));
    client.assert_closed();

    let mut client = Client::new(fixture, 1);
    assert_eq!(client.call(2, &token(&format!("\0ada\0{PASSWORD}"))).error_code, Code::IllegalSaslState.code());
    client.assert_closed();

    for (mechanism, wrong) in [("PLAIN", format!("admin\0ada\0{PASSWORD}")), ("SCRAM-SHA-256", "n,,".to_owned())] {
        let mut client = Client::new(fixture, 1);
        client.call(1, &handshake(mechanism));
        assert_eq!(client.call(2, &token(&wrong)).error_code, Code::SaslAuthenticationFailed.code());
        client.assert_closed();
    }

    // SCRAM's first step proves nothing.
    let mut client = Client::new(fixture, 1);
    client.call(1, &handshake("SCRAM-SHA-512"));
    assert!(client.call(2, &token("n,,n=admin,r=nonce")).auth_bytes.starts_with(b"r=nonce"));
    assert_eq!(client.try_call(12, &metadata(&[])), None);

    let mut client = Client::new(fixture, 1);
    client.call(0, &handshake("PLAIN"));
    client.send_frame("\0ada\0not her password".into());
    client.assert_closed();

    let mut client = Client::new(fixture, 1);
    client.socket.write_all(&[0, 0, 0x20, 1, 0, ApiKey::ApiVersions as u8]).unwrap();
    client.assert_closed();
}
