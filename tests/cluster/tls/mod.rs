//! TLS as an operator meets it: making certificates, serving with them, and renewing them under way.

mod members;
mod methods;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use skidway::local::http_get;
use skidway_client::admin::NewTopic;
use skidway_client::{Client, Record, Tls};
use tempfile::TempDir;

use crate::harness::{Fixture, Process, eventually, fetch_request, lines, produce_request, skidway};

#[test]
fn certificates_have_private_keys_and_are_replaced_only_when_asked() {
    let dir = TempDir::new().unwrap();
    let run = |flags: &str| Process::spawn(skidway(&format!("certificates {flags} --dir")).arg(dir.path())).finish();
    let read = |name: &str| fs::read(dir.path().join(name)).ok();
    run("--node 1@kv1:7400").fails("leave out any port");
    run("--user ../alice").fails_as_misuse("a name in a certificate");
    assert_eq!(read("ca.key"), None);

    let made = run("--node 1@kv1,10.0.0.1 --user alice --format json").json();
    assert_eq!(made.as_array().unwrap().len(), 3);
    for key in ["ca.key", "node-1.key", "user-alice.key"] {
        assert_eq!(fs::metadata(dir.path().join(key)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let (authority, first) = (read("ca.key"), read("node-1.key"));
    run("--node 2 --node 1").fails("nothing was written");
    assert_eq!(read("node-2.key"), None);
    run("--node 2 --node 1 --if-not-exists").ok();
    assert!(read("node-1.key") == first && read("node-2.key").is_some());
    run("--node 1 --replace").ok();
    assert!(read("node-1.key") != first && read("ca.key") == authority);

    let settings = ["certificate.file=node-2.crt", "key.file=node-2.key", "ca.file=ca.crt"];
    let mut serve = skidway("serve --node-id 1 --data-dir data");
    serve.current_dir(dir.path()).args(settings.map(|setting| format!("--set=tls.{setting}")));
    Process::spawn(&mut serve).finish().fails_as_misuse("is that of node 2, and this is node 1");
}

#[test]
fn records_travel_over_tls_and_certificates_are_renewed_without_a_restart() {
    let hasty = ["connections.max.idle.ms=1s", "connections.setup.timeout.ms=5s"];
    let settings = [["tls.listeners=client,cluster", "default.replication.factor=2"], hasty].concat();
    let mut fixture = Fixture::secured(1, 2, &settings);
    let text = lines(0..20_000);
    fixture.run("topic create orders").ok();
    fixture.run_with_input("produce orders", &text).ok();
    fixture.assert_holds("orders", &text);
    let (leader, followers) = fixture.leader_and_followers("orders");
    let relay = fixture.rpc(followers[0]);
    assert_eq!(relay.produce(produce_request("orders", &["forwarded"])), Ok(20_000));

    let address = fixture.node(leader).client_address().unwrap();
    Process::spawn(&mut skidway(&format!("topic list -b {address}"))).finish().fails("this port needs TLS");
    fixture.run("topic list --tls-server-name other").fails("its certificate is not for other, but for localhost");

    let http = fixture.node(leader).http_address();
    let samples = |name: &str| -> Vec<String> {
        let page = http_get(http, "/metrics").unwrap().1;
        page.lines().filter(|line| line.starts_with(name)).map(str::to_owned).collect()
    };
    let expiries = || samples("skidway_certificate_expiry_timestamp_seconds");
    let wait_for_failing = |value: &str| {
        eventually("the reload", || samples("skidway_certificate_reload_failing"), |it| it[0].ends_with(value));
    };
    let before = expiries();
    assert_eq!(before.len(), 2, "{before:?}");

    let (certificate, _) = fixture.certificates().files("node", &leader.to_string());
    fs::write(certificate, "-----BEGIN CERTIFICATE-----\nMII").unwrap();
    wait_for_failing("1");
    assert_eq!(expiries(), before);
    assert_eq!(fixture.rpc(leader).fetch(fetch_request("orders", 20_000)).unwrap().records.len(), 1);
    eventually("the warning", || fixture.node(leader).log_tail(50), |log| log.contains("crt is cut short"));

    fixture.certificates().issue(&format!("--replace --node {leader}@renewed --valid-for 2d"));
    wait_for_failing("0");
    let days_left = |line: &String| {
        let expiry: i64 = line.rsplit(' ').next().unwrap().parse().unwrap();
        (expiry - jiff::Timestamp::now().as_second() + 43_200) / 86_400
    };
    assert_eq!(expiries().iter().map(days_left).collect::<Vec<_>>(), [3650, 2]);
    let by_new_name = || fixture.run(&format!("topic list -b {address} --tls-server-name renewed"));
    assert!(by_new_name().text().contains("orders"));

    // A client whose connections were closed for being idle makes new ones, also for a call that it may not repeat.
    let tls = Tls::new().ca_pem(fs::read(fixture.ca_file()).unwrap());
    let admin = relay.wait(Client::builder([address.to_string()]).tls(tls).connect()).unwrap().admin();
    let open = || samples("skidway_connections{listener=\"client\"}");
    eventually("the idle connections to close", open, |open| open[0].ends_with(" 0"));
    relay.wait(admin.create_topic(NewTopic::new("later"))).unwrap();

    // A follower that connects anew accepts the new certificate, and is accepted.
    fixture.stop(followers[0]);
    fixture.heal();
}

#[test]
fn a_client_with_its_certificate_in_memory_writes_within_its_buffer_and_finds_records_by_time() {
    let mut fixture = Fixture::secured(1, 1, &["default.replication.factor=1"]);
    fixture.run("user create ada --no-password").ok();
    fixture.run("topic create orders").ok();
    fixture.certificates().issue("--user ada --if-not-exists");
    let (certificate, key) = fixture.user_certificate("ada");
    let tls = Tls::new().ca_file(fixture.ca_file());
    let tls = tls.certificate_pem(fs::read(certificate).unwrap(), fs::read(key).unwrap());
    let (rpc, address) = (fixture.rpc(1), fixture.node(1).client_address().unwrap());
    let client = rpc.wait(Client::builder([address.to_string()]).tls(tls).connect()).unwrap();
    assert_eq!(rpc.wait(client.admin().who_am_i()).unwrap().user, "ada");

    let now = jiff::Timestamp::now().as_millisecond();
    let record = |age_ms: i64| Record::new("value").timestamp(now - age_ms);
    let producer = rpc.wait(client.producer("orders").buffer_size(1).build()).unwrap();
    fixture.node(1).freeze().unwrap();
    let taken = rpc.wait(async { [2000, 1000].map(|age_ms| producer.try_send(record(age_ms)).unwrap().is_some()) });
    fixture.node(1).resume().unwrap();
    assert_eq!(taken, [true, false]);
    rpc.wait(producer.send(record(1000))).unwrap();
    rpc.wait(producer.close()).unwrap();

    let find = |time| rpc.wait(client.offsets_for_time("orders", &[], time)).unwrap()[0].time_match;
    assert_eq!(find(now - 1500).map(|found| (found.offset, found.timestamp)), Some((1, now - 1000)));
    assert_eq!(find(now), None);
}
