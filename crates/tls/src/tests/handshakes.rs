//! Whom each end of a handshake accepts, and what it says when it does not.

use skidway_model::settings::ClientCertificates::{Off, Optional, Required};

use super::*;

#[tokio::test]
async fn a_peer_is_a_user_or_a_node_only_by_a_verified_certificate() {
    let ca = authority();
    let server = credentials(Some(&node(&ca, 1)), &ca);
    let (alice, second) = (user(&ca, "alice"), node(&ca, 2));
    for (clients, identity, name, id) in [
        (Required, Some(&alice), Some("alice"), None),
        (Optional, Some(&second), None, Some(NodeId(2))),
        (Optional, None, None, None),
        (Off, Some(&alice), None, None),
    ] {
        let (peer, connected) = meet(&server, clients, &credentials(identity, &ca), LOCALHOST).await;
        let peer = connected.and(peer).unwrap();
        assert_eq!((peer.is_encrypted, peer.user.as_deref(), peer.node), (true, name, id));
    }
}

#[tokio::test]
async fn a_server_must_have_the_expected_name_or_id() {
    let ca = authority();
    let (server, client) = (credentials(Some(&node(&ca, 1)), &ca), credentials(None, &ca));
    for expected in ["127.0.0.1", "[::1]", "a.example.org"].map(Expected::Host) {
        meet(&server, Off, &client, expected).await.1.unwrap();
    }
    meet(&server, Off, &client, Expected::Node(NodeId(1))).await.1.unwrap();
    let (_, connected) = meet(&server, Off, &client, Expected::Host("other")).await;
    assert_fails(connected, "its certificate is not for other, but for *.example.org, localhost, 127.0.0.1");
    assert_fails(meet(&server, Off, &client, Expected::Node(NodeId(2))).await.1, "that of node 1, not of node 2");

    let posing = credentials(Some(&user(&ca, "node 1")), &ca);
    assert_fails(meet(&posing, Off, &client, Expected::Node(NodeId(1))).await.1, "lacks the extended key usage");
}

#[tokio::test]
async fn both_ends_say_which_certificate_is_not_trusted() {
    let (ca, foreign) = (authority(), authority());
    let server = credentials(Some(&node(&ca, 1)), &ca);
    for expected in [LOCALHOST, Expected::Node(NodeId(1))] {
        let (accepted, connected) = meet(&server, Off, &credentials(None, &foreign), expected).await;
        assert_fails(connected, "its certificate is not signed by a trusted authority");
        assert_fails(accepted, "it does not trust the authority");
    }
    for clients in [Optional, Required] {
        let (accepted, connected) =
            meet(&server, clients, &credentials(Some(&node(&foreign, 2)), &ca), LOCALHOST).await;
        assert_fails(accepted, "its certificate is not signed by a trusted authority");
        assert_fails(connected, "it does not trust the authority");
    }
    let (accepted, connected) = meet(&server, Required, &credentials(None, &ca), LOCALHOST).await;
    assert_fails(accepted, "no client certificate");
    assert_fails(connected, "it requires a client certificate");
}

#[tokio::test]
async fn a_certificate_that_expires_while_it_is_in_use_is_refused_from_then_on() {
    let ca = authority();
    let sound = credentials(Some(&node(&ca, 1)), &ca);
    let brief = ca.issue(&Holder::Node(NodeId(2), Vec::new()), valid_for(Duration::from_secs(4))).unwrap();
    let brief = credentials(Some(&brief), &ca);
    while SystemTime::now() < brief.certificates()[0].1.not_after + Duration::from_secs(1) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let (accepted, connected) = meet(&sound, Required, &brief, LOCALHOST).await;
    assert_fails(accepted, "its certificate expired at 2");
    assert_fails(connected, "it finds this end's certificate expired");
    assert_fails(meet(&brief, Off, &sound, Expected::Node(NodeId(2))).await.1, "its certificate expired at 2");
}

#[test]
fn an_authority_is_opened_again_only_with_its_own_key() {
    let (ca, other) = (authority(), authority());
    let bundle = Issued { certificate: other.own().certificate.clone() + &ca.own().certificate, ..ca.own().clone() };
    let (certificates, key) = bundle.sources();
    let identity = Some(node(&Authority::open(&certificates, &key).unwrap(), 3).sources());
    Credentials::load(Sources { identity, authorities: Some(ca.own().sources().0), node: Some(NodeId(3)) }).unwrap();
    assert_fails(Authority::open(&other.own().sources().0, &key), "belongs to no certificate");
    assert_fails(ca.issue(&Holder::Node(NodeId(1), vec!["a:7400".to_owned()]), valid_for(DAY)), "leave out any port");
}
