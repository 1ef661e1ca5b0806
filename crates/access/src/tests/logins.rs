//! Who passes the gate, by password or by certificate.

use std::pin::pin;
use std::task::{Context, Waker};

use skidway_model::ErrorCode::{PermissionDenied, TooManyLogins, Unauthenticated, Unavailable};
use skidway_model::metadata::{Permission, Record};

use super::{PASSWORD, Rig, peer, refusal};
use crate::{Action, Mechanism, Method, Resource};

const ADA: &[u8] = b"Basic YWRhOm9wZW4gc2VzYW1l";

#[tokio::test]
async fn nobody_passes_without_metadata_and_a_node_that_insists_needs_logins_before_its_cluster_does() {
    for insists in [false, true] {
        let rig = Rig::new(insists);
        assert_eq!(refusal(rig.gate.admit(None, None, peer(1, 1)).await), Some(Unavailable));
        assert!(!rig.gate.principal(None).sees(Resource::Cluster));
        rig.found();
        rig.set_user("root", None, vec![Permission::ADMINISTRATOR]);
        for (header, certificate) in [(None, None), (Some(&b"Bearer x"[..]), None), (None, Some("stranger"))] {
            let refused = refusal(rig.gate.admit(header, certificate, peer(1, 1)).await);
            assert_eq!(refused, insists.then_some(Unauthenticated));
        }
        assert_eq!(refusal(rig.gate.admit(Some(ADA), None, peer(1, 1)).await), Some(Unauthenticated));
    }
}

#[tokio::test]
async fn a_login_that_comes_before_the_first_administrator_can_be_retried() {
    let rig = Rig::new(true);
    rig.found();
    let attempts = async || {
        [
            refusal(rig.gate.readiness()),
            refusal(rig.gate.admit(Some(ADA), None, peer(1, 1)).await),
            refusal(rig.gate.admit(None, Some("ada"), peer(1, 1)).await),
            refusal(rig.gate.begin_scram(Mechanism::Sha256, b"n,,n=ada,r=abcdefghijklmnop")),
        ]
    };
    assert_eq!(attempts().await, [Some(Unavailable); 4]);
    assert_eq!(rig.gate.0.metrics.failures.get(), 0);
    rig.set_user("ada", Some(PASSWORD), vec![Permission::ADMINISTRATOR]);
    assert_eq!(attempts().await, [None; 4]);
}

#[tokio::test]
async fn a_password_wins_over_a_certificate_and_a_user_without_one_has_none_that_works() {
    let rig = Rig::secured();
    rig.set_user("robot", None, Vec::new());
    for (header, user, method) in [(Some(ADA), "ada", Method::Password), (None, "robot", Method::Certificate)] {
        let principal = rig.gate.admit(header, Some("robot"), peer(1, 1)).await.unwrap();
        assert_eq!(principal.login().map(|login| (login.user(), login.method())), Some((user, method)));
        assert_eq!(refusal(principal.may(Action::Describe, Resource::Topic("t"))), Some(PermissionDenied));
    }
    for header in [&b""[..], b"Basic", b"Basic !", b"Basic YWRh", b"Basic /zr/", b"Bearer x"] {
        assert_eq!(refusal(rig.gate.admit(Some(header), Some("robot"), peer(1, 1)).await), Some(Unauthenticated));
    }
    let wrong = rig.gate.log_in_with_password("ada", "", peer(1, 1)).await.unwrap_err();
    for name in ["robot", "nobody"] {
        assert_eq!(rig.gate.log_in_with_password(name, "", peer(1, 1)).await.unwrap_err(), wrong);
    }
}

#[tokio::test]
async fn a_login_ends_with_its_password_and_does_not_pass_to_a_namesake() {
    let rig = Rig::secured();
    let ada = rig.gate.admit(Some(ADA), None, peer(1, 1)).await.unwrap();
    let mut ended = pin!(ada.until_refused(|| ada.check_login()));
    rig.set_user("bob", None, Vec::new());
    assert!(ended.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());

    rig.replay(Record::UserDeleted { name: "ada".to_owned() });
    rig.set_user("ada", Some("another password"), vec![Permission::ADMINISTRATOR]);
    assert_eq!(ended.await.code, Unauthenticated);
    assert_eq!(refusal(ada.may(Action::Read, Resource::Cluster)), Some(Unauthenticated));
    assert_eq!(refusal(rig.gate.admit(Some(ADA), None, peer(1, 1)).await), Some(Unauthenticated));
}

#[tokio::test]
async fn failures_hold_up_neither_other_addresses_nor_connections_that_have_logged_in() {
    let rig = Rig::secured();
    let log_in = async |password: &str, peer| refusal(rig.gate.log_in_with_password("ada", password, peer).await);
    assert_eq!(log_in(PASSWORD, peer(1, 1)).await, None);
    for port in 100..300 {
        assert_eq!(log_in("the old password", peer(1, port)).await, Some(Unauthenticated));
    }
    assert_eq!(log_in(PASSWORD, peer(1, 2)).await, None, "one wrong password is one failure, however often it comes");

    // Time pays failures off meanwhile, so the right password may get a few tries in before it is held up.
    let mut was_held_up = false;
    for port in 300..1300 {
        log_in(&format!("wrong {port}"), peer(1, 3)).await;
        was_held_up |= log_in(PASSWORD, peer(1, port)).await == Some(TooManyLogins);
        assert_eq!(log_in(PASSWORD, peer(1, 1)).await, None);
        assert_eq!(log_in(PASSWORD, peer(2, port)).await, None);
    }
    assert!(was_held_up);
    assert!(rig.gate.0.metrics.failures.get() > 200 && rig.gate.0.metrics.throttled.get() > 0);
}
