//! SCRAM exchanges, sound and malformed.

use base64::prelude::{BASE64_STANDARD, Engine};
use skidway_model::ErrorCode::Unauthenticated;
use skidway_model::Result;

use super::{PASSWORD, Rig, peer, refusal};
use crate::logins::Account;
use crate::{Exchange, Login, Mechanism, password};

/// The client's last message.
fn prove(mechanism: Mechanism, name: &str, password: &str, server_first: &str) -> String {
    let fields: Vec<_> = server_first.split(',').map(|field| &field[2..]).collect();
    let salt = BASE64_STANDARD.decode(fields[1]).unwrap().as_slice().into();
    let (client_key, keys) = mechanism.derive(password, &salt, fields[2].parse().unwrap());
    let signed = format!("c=biws,r={}", fields[0]);
    let mask = mechanism.sign(keys.stored_key.bytes(), format!("n={name},r=abc,{server_first},{signed}").as_bytes());
    let proof: Vec<_> = client_key.as_ref().iter().zip(mask.as_ref()).map(|(key, mask)| key ^ mask).collect();
    format!("{signed},p={}", BASE64_STANDARD.encode(proof))
}

fn begin(rig: &Rig, mechanism: Mechanism, name: &str) -> (Exchange, String) {
    rig.gate.begin_scram(mechanism, format!("n,,n={name},r=abc").as_bytes()).unwrap()
}

async fn log_in(rig: &Rig, mechanism: Mechanism, name: &str, password: &str) -> Result<Login> {
    let (exchange, server_first) = begin(rig, mechanism, name);
    let last = prove(mechanism, name, password, &server_first);
    Ok(rig.gate.finish_scram(exchange, last.as_bytes(), peer(1, 1)).await?.0)
}

#[test]
fn the_example_of_rfc_7677_passes() {
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap().as_slice().into();
    let account = Account { name: "user".to_owned(), epoch: Some(1), verifier: password::hash("pencil", salt, 4096) };
    let (first, nonce) = (b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO", "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
    let (exchange, _) = Exchange::begin(Mechanism::Sha256, first, nonce, |_| Ok(account)).unwrap();
    let last = format!("c=biws,r=rOprNGfwEbeRWgbNEkqO{nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
    assert_eq!(exchange.finish(last.as_bytes()).unwrap().unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
}

#[tokio::test]
async fn an_unknown_user_looks_like_a_wrong_password() {
    let rig = Rig::secured();
    for mechanism in [Mechanism::Sha256, Mechanism::Sha512] {
        assert_eq!(log_in(&rig, mechanism, "ada", PASSWORD).await.unwrap().user(), "ada");
        let wrong = log_in(&rig, mechanism, "ada", "something else").await.unwrap_err();
        assert_eq!(log_in(&rig, mechanism, "nobody", PASSWORD).await.unwrap_err(), wrong);
    }
    let salt = |name| begin(&rig, Mechanism::Sha256, name).1.split(',').nth(1).unwrap().to_owned();
    assert_eq!(salt("nobody"), salt("nobody"));
    assert_ne!(salt("nobody"), salt("somebody"));
    assert_eq!(salt("nobody").len(), salt("ada").len());
}

#[tokio::test]
async fn a_proof_serves_neither_another_exchange_nor_a_password_that_has_changed() {
    let rig = Rig::secured();
    let (exchange, server_first) = begin(&rig, Mechanism::Sha256, "ada");
    let last = prove(Mechanism::Sha256, "ada", PASSWORD, &server_first);
    let (other, _) = begin(&rig, Mechanism::Sha256, "ada");
    assert_eq!(refusal(rig.gate.finish_scram(other, last.as_bytes(), peer(1, 1)).await), Some(Unauthenticated));
    rig.set_user("ada", Some("a new password"), Vec::new());
    assert_eq!(refusal(rig.gate.finish_scram(exchange, last.as_bytes(), peer(1, 1)).await), Some(Unauthenticated));
}

#[test]
fn a_malformed_message_is_refused() {
    let rig = Rig::secured();
    let long = format!("n,,n=ada,r={}", "x".repeat(5000));
    for first in ["", "n,,", "n,,r=a,n=ada", "p=tls-unique,,n=ada,r=a", "n,a=bob,n=ada,r=a", "n,,m=x,n=ada,r=a", &long]
    {
        assert_eq!(refusal(rig.gate.begin_scram(Mechanism::Sha256, first.as_bytes())), Some(Unauthenticated));
    }
    let (exchange, server_first) = begin(&rig, Mechanism::Sha256, "ada");
    let last = prove(Mechanism::Sha256, "ada", PASSWORD, &server_first);
    for length in 0..last.len() {
        assert!(!matches!(exchange.finish(&last.as_bytes()[..length]), Ok(Some(_))), "{length}");
    }
}
