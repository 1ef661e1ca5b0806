//! The command line and the Rust client under it, on clusters that require logins.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Fixture, Process, Turn, skidway};
use crate::serve::{LoneNode, node_command};

const PAGE: &str = include_str!("../../docs/security.md");
const PASSWORD: &str = "correct horse";

/// The first example under a heading of the page, for a host whose `/etc/skidway` is `directory`.
fn example(heading: &str, directory: &Path) -> String {
    let section = PAGE.split_once(&format!("\n## {heading}\n")).expect("the page lacks the heading").1;
    let (_language, lines) = section.split("```").nth(1).unwrap().split_once('\n').unwrap();
    lines.replace("/etc/skidway", directory.to_str().unwrap())
}

#[test]
fn a_user_can_follow_the_security_page_and_keep_the_login_in_a_profile() {
    let (_turn, home) = (Turn::take(), TempDir::new().unwrap());
    let file = |name: &str| home.path().join(name);
    fs::write(file("admin.password"), "\u{feff}open sesame\r\n").unwrap();
    fs::write(file("node.properties"), example("Start a cluster with logins", home.path())).unwrap();
    let node = LoneNode::start(node_command(&file("data")).arg("--config").arg(file("node.properties")));
    node.run("topic list", b"").fails("a login is needed");

    let mut shell = Command::new("/bin/sh");
    shell.args(["-euc", &example("Add users and grant permissions", home.path())]).env_clear();
    shell.env("PATH", Path::new(env!("CARGO_BIN_EXE_skidway")).parent().unwrap()).env("HOME", home.path());
    shell.env("SKIDWAY_BROKERS", node.client.to_string()).env("SKIDWAY_NEW_PASSWORD", PASSWORD);
    let shown = Process::spawn(&mut shell).finish().text();
    let is_listed = |row: &str| shown.lines().any(|line| line.split_whitespace().eq(row.split(' ')));
    assert!(is_listed("billing write topic billing.*") && is_listed("prometheus read cluster -"), "{shown}");

    // The default profile, then a variable over it, then a flag over that.
    let profile = file(".config/skidway/profile.properties");
    fs::create_dir_all(profile.parent().unwrap()).unwrap();
    fs::write(&profile, format!("brokers = {}\r\nuser = billing\r\npassword = {PASSWORD}\r\n", node.client)).unwrap();
    fs::set_permissions(&profile, Permissions::from_mode(0o644)).unwrap();
    let at_home = |words: &str, variables: &[(&str, &str)]| {
        let mut command = skidway(words);
        command.env_remove("SKIDWAY_PROFILE").env_remove("XDG_CONFIG_HOME").env("HOME", home.path());
        Process::spawn(command.current_dir(home.path()).envs(variables.iter().copied()))
    };
    let who = |flags: &str, variables: &[(&str, &str)]| {
        at_home(&format!("user whoami --format json {flags}"), variables).finish().json()["user"].take()
    };
    at_home("user whoami", &[]).wait_for("warning: others can read the password");
    let prometheus = [("SKIDWAY_USER", "prometheus"), ("SKIDWAY_PASSWORD", PASSWORD)];
    assert_eq!([who("", &[]), who("", &prometheus)], ["billing", "prometheus"]);
    assert_eq!(who("--user admin --password-file admin.password", &prometheus), "admin");
    at_home("user whoami --user prometheus", &[]).finish().fails("a login is needed");

    let change = at_home("user passwd", &[]);
    change.send(b"a newer secret\n");
    change.finish().ok();
    at_home("topic list --timeout 1h", &[]).finish().fails("the user name or the password is wrong");
    assert_eq!(who("", &[("SKIDWAY_PASSWORD", "a newer secret")]), "billing");
    at_home("topic list --profile absent", &[]).finish().fails_as_misuse("cannot read the profile absent");
}

/// A cluster with TLS and logins, and a profile for each user. A command that retried would outlast the test.
struct Site {
    fixture: Fixture,
    profiles: TempDir,
}

impl Site {
    fn new() -> Self {
        let site = Self {
            fixture: Fixture::secured(1, 3, &["offsets.topic.num.partitions=1"]),
            profiles: TempDir::new().unwrap(),
        };
        fs::write(site.profiles.path().join("password"), PASSWORD).unwrap();
        for user in ["admin", "shop"] {
            site.fixture.run_with_input(&format!("user create {user}"), PASSWORD.as_bytes()).ok();
            site.add_profile(user, &format!("user = {user}\npassword.file = password"));
        }
        site.fixture.run("user create billing --no-password").ok();
        let (certificate, key) = site.fixture.user_certificate("billing");
        site.add_profile("billing", &format!("tls.cert = {}\ntls.key = {}", certificate.display(), key.display()));
        site.fixture.run("acl grant admin admin --cluster").ok();
        site.fixture.run("user logins on").fails("log in as an administrator");
        site.spawn("admin", "user logins on").finish().ok();
        site
    }

    fn add_profile(&self, user: &str, login: &str) {
        let (brokers, authority) = (self.fixture.cluster.bootstrap().join(","), self.fixture.ca_file());
        let text = format!("brokers = {brokers}\ntls.ca = {}\n{login}\n", authority.display());
        fs::write(self.profiles.path().join(user), text).unwrap();
    }

    fn spawn(&self, user: &str, words: &str) -> Process {
        Process::spawn(skidway(words).args(["--timeout", "1h"]).env("SKIDWAY_PROFILE", self.profiles.path().join(user)))
    }

    #[track_caller]
    fn administer(&self, words: &str) -> String {
        self.spawn("admin", words).finish().text()
    }
}

#[test]
fn client_commands_work_over_tls_and_report_a_refusal_at_once() {
    let site = Site::new();
    site.administer("topic create orders -p 3");
    site.spawn("shop", "produce orders").finish().fails("user shop lacks");
    site.spawn("billing", "topic create other").finish().fails("user billing lacks admin");
    site.administer("acl grant shop write --topic orders");
    site.administer("acl grant billing read --topic ord* --group billing");
    let identity = site.spawn("billing", "user whoami --format json").finish().json();
    assert_eq!([&identity["user"], &identity["method"]], ["billing", "certificate"]);
    assert_eq!(
        identity["permissions"][0],
        json!({"right": "read", "resource": "topic", "name": "ord", "prefix": true})
    );
    site.spawn("billing", "topic list --user shop").finish().fails("the client certificate is that of billing");
    site.spawn("shop", "consume orders").finish().fails("user shop lacks read");
    site.spawn("billing", "consume orders -g another").finish().fails("user billing lacks");

    let mut producer = site.spawn("shop", "produce orders --print-offsets");
    let mut readers = ["consume orders", "consume orders -g billing"].map(|words| site.spawn("billing", words));
    producer.send(b"one\ntwo\n");
    producer.wait_for_lines(2);
    readers.iter_mut().for_each(|reader| reader.wait_for_lines(2));

    site.spawn("admin", "acl revoke billing read --topic orders")
        .wait_for("billing still has read on topics that begin");
    site.administer("acl revoke billing read --topic ord*");
    readers.into_iter().for_each(|reader| reader.wait().fails("user billing lacks"));
    site.administer("user passwd shop --no-password");
    producer.send(b"three\n");
    producer.finish().fails("password");

    for words in [
        "topic describe orders",
        "topic export",
        "group list",
        "retention report",
        "erase orders --key k --yes",
        "cluster health --wait",
        "broker list",
        "bench --bytes 1MiB",
        "user delete shop --yes",
    ] {
        site.administer(words);
    }
    assert_eq!(site.administer("consume orders -e").lines().count(), 2);
    assert!(site.administer("audit --topic orders").contains("admin@"));
    let users = site.spawn("admin", "user list --format json").finish().json();
    assert_eq!(
        users["users"][1],
        json!({"name": "billing", "has_password": false, "administrator": false, "permissions": 1})
    );
    site.spawn("admin", "user logins off").finish().fails("--yes");
    site.administer("user logins off --yes");
    site.fixture.run("topic list").ok();
}
