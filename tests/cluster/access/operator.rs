//! The first administrator, the way back in, and where passwords must never turn up.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use skidway::local::http_get;
use skidway_model::ErrorCode::{InvalidRequest, Unauthenticated};
use skidway_proto::v1;
use skidway_proto::v1::ResourceType::Topic;
use skidway_proto::v1::Right::Read;
use skidway_proto::v1::audit_entry::Event;
use tempfile::TempDir;

use super::{PASSWORD, await_user, call, on, refusal};
use crate::harness::{Fixture, PATIENCE, Process, eventually, skidway};

const FIRST: &str = "first-of-the-secrets";
const RECOVERED: &str = "second-of-the-secrets";
const MISTAKEN: &str = "typed-as-a-user-name";

fn restart(fixture: &mut Fixture, node: u32, settings: &[&str]) {
    fixture.stop(node);
    fixture.node(node).add_arguments(settings.iter().flat_map(|setting| ["--set", setting]));
    fixture.node(node).start().unwrap();
}

/// Whether any file below the path holds the text.
fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.into_iter().any(|entry| holds(&entry.unwrap().path(), text)),
        Err(_) => memchr::memmem::find(&fs::read(path).unwrap(), text.as_bytes()).is_some(),
    }
}

#[test]
fn an_operator_secures_a_cluster_loses_the_password_and_gets_back_in() {
    let mut fixture = Fixture::with(3, 2, &["metadata.snapshot.entries=3"]);
    let files = TempDir::new().unwrap();
    let (first, recovered) = (files.path().join("first"), files.path().join("recovered"));
    fs::write(&first, format!("\u{feff}{FIRST}\r\n")).unwrap();
    fs::write(&recovered, RECOVERED).unwrap();

    // A broker that is told to need logins is closed before its cluster is.
    restart(&mut fixture, 1, &["logins.required=true"]);
    let readiness = || format!("{:?}", fixture.node(1).readiness());
    eventually("the reason", readiness, |reason| reason.contains("no administrator"));
    let (strict, lax) = (fixture.rpc(1), fixture.rpc(2));
    assert_eq!(
        (refusal(strict.as_nobody().who_am_i()), refusal(lax.as_nobody().who_am_i())),
        (Some(Unauthenticated), None)
    );
    assert!(strict.as_user("boss", FIRST).who_am_i().unwrap_err().is_retriable());

    // One controller is enough, though it comes back as a standby. The other broker follows the cluster.
    let setting = format!("logins.admin.password.file={}", first.display());
    restart(&mut fixture, 101, &[&setting, "logins.admin.user=boss"]);
    let boss = strict.as_user("boss", FIRST);
    await_user(&boss, 1);
    eventually("a closed door", || refusal(lax.as_nobody().who_am_i()), |code| *code == Some(Unauthenticated));
    assert_eq!(refusal(boss.require_logins(false)), Some(InvalidRequest));
    assert_eq!(refusal(strict.as_user(MISTAKEN, FIRST).who_am_i()), Some(Unauthenticated));
    let ada = boss.add_user("ada", &[on(Read, Topic, "t")]);
    boss.set_password("boss", "a password soon to be lost").unwrap();

    // Users outlast a restart of everything, and the file has no say any more.
    fixture.cluster.stop_all().unwrap();
    fixture.node(101).start().unwrap();
    let http = fixture.node(101).http_address();
    let status = || http_get(http, "/metrics").map(|page| page.0).ok();
    assert_ne!(eventually("an answer", status, Option::is_some), Some(200));
    fixture.cluster.start_all().unwrap();
    fixture.cluster.wait_ready(PATIENCE, || false).unwrap();
    await_user(&ada, 1);
    assert_eq!(refusal(boss.who_am_i()), Some(Unauthenticated));

    let recover = |data_dir: &Path| {
        let mut command = skidway("recover-admin boss --new-password-file");
        Process::spawn(command.arg(&recovered).arg("--data-dir").arg(data_dir)).finish()
    };
    recover(fixture.node(1).data_dir()).fails("no controller");
    recover(fixture.node(102).data_dir()).ok();
    let boss = strict.as_user("boss", RECOVERED);
    await_user(&boss, 1);
    let audit = boss.audit("").unwrap();
    let is_recovery =
        |event: &Event| matches!(event, Event::UserChanged(it) if it.action() == v1::UserAction::Recovered);
    assert!(audit[0].actor.is_none() && audit[0].event.as_ref().is_some_and(is_recovery), "{audit:?}");

    let settings = call!(boss, admin.get_cluster_config(v1::GetClusterConfigRequest {})).unwrap();
    assert!(!format!("{settings:?}").contains("logins"));
    fixture.cluster.stop_all().unwrap();
    let everything = fixture.node(1).data_dir().parent().unwrap().to_owned();
    assert!(holds(&everything, "a login failed") && holds(fixture.node(103).data_dir(), "stored_key"));
    let header = BASE64_STANDARD.encode(format!("boss:{FIRST}"));
    for secret in [FIRST, RECOVERED, MISTAKEN, PASSWORD, "soon to be lost", &header] {
        assert!(!holds(&everything, secret) && !format!("{audit:?}").contains(secret), "{secret}");
    }
    assert!(fixture.cluster.nodes().iter().all(|node| !holds(node.log_path(), "stored_key")));
}

#[test]
fn the_first_password_comes_from_the_environment_and_never_from_an_argument() {
    let mut fixture = Fixture::with(1, 1, &[]);
    fixture.stop(101);
    let serve = fixture.node(101).command_line();
    let refused = Process::spawn(skidway(&serve).arg("--set").arg(format!("logins.admin.password={FIRST}")));
    refused.finish().fails_as_misuse("others can see a process's arguments");
    Process::spawn(skidway(&serve).env("SKIDWAY_LOGINS_ADMIN_PASSWORD", "short")).finish().fails_as_misuse("shorter");

    let controller =
        Process::spawn(skidway(&serve).env("SKIDWAY_LOGINS_ADMIN_PASSWORD", FIRST).env("SKIDWAY_LOG", "debug"));
    await_user(&fixture.rpc(1).as_user("admin", FIRST), 1);
    assert!(controller.stderr().contains("logins are on") && !controller.stderr().contains(FIRST));
}
