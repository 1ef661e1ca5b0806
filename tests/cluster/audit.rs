//! The audit log: what it records, for whom, and that it outlives the controller that wrote it.

use serde_json::{Value, json};

use crate::harness::{Fixture, PATIENCE, Process, eventually, skidway};
use crate::retention::evidence::now_ms;

fn entries(fixture: &Fixture, flags: &str) -> Vec<Value> {
    fixture.run(&format!("audit --format json {flags}")).json()["entries"].as_array().unwrap().clone()
}

fn events(entries: &[Value]) -> Vec<&str> {
    entries.iter().map(|entry| entry["event"].as_str().unwrap()).collect()
}

#[test]
fn every_removal_and_change_is_recorded_and_survives_a_controller_failover() {
    let mut fixture = Fixture::with(3, 1, &["default.replication.factor=1"]);
    let began = now_ms();
    fixture.run("topic create other").ok();
    fixture.run("topic create orders --user ada").ok();
    fixture.run_with_input("produce orders -K =", b"a=1\nb=2\nc=3\nd=4\ne=5\n").ok();
    fixture.run("topic trim orders -p 0 --before 2 --yes --user ada").ok();
    fixture.run("erase orders --key e --yes --user ada").ok();
    fixture.run("topic alter orders -c retention.ms=1 --dry-run").ok();
    let mut alter = skidway("topic alter orders -c retention.ms=1 --yes");
    alter.env("SKIDWAY_BROKERS", &fixture.cluster.bootstrap()[0]).env("SKIDWAY_USER", "zoë\n\x1b[2J");
    Process::spawn(&mut alter).finish().ok();
    eventually("the deletion's entry", || entries(&fixture, "--topic orders"), |entries| entries.len() == 5);
    fixture.run("topic delete orders --yes --user ada").ok();

    let recorded = entries(&fixture, "--topic orders");
    assert_eq!(events(&recorded), ["create", "trim", "erase", "alter", "retention", "delete"]);
    let users: Value = recorded.iter().map(|entry| entry["user"].clone()).collect();
    assert_eq!(users, json!(["ada", "ada", "ada", r"zoë\n\u{1b}[2J", null, "ada"]));
    assert!(recorded.iter().all(|entry| (began..=now_ms()).contains(&entry["time_ms"].as_u64().unwrap())));
    let detail = |entry: usize, fields: &[&str]| {
        Value::from_iter(fields.iter().map(|it| recorded[entry]["details"][it].clone()))
    };
    assert_eq!(detail(1, &["start_offset", "end_offset"]), json!([0, 2]));
    assert_eq!(detail(2, &["records", "gone_everywhere"]), json!([1, true]));
    assert_eq!(detail(3, &["changes"]), json!([[{"name": "retention.ms", "from": null, "to": "1"}]]));
    assert_eq!(detail(4, &["rule", "start_offset", "end_offset"]), json!(["time", 2, 5]));
    assert_eq!(events(&entries(&fixture, "--topic orders --no-routine -n 2")), ["alter", "delete"]);
    let table = fixture.run("audit --topic orders").text();
    assert!(table.contains(r"zoë\n\u{1b}[2J@127.0.0.1") && table.lines().count() == 7, "{table}");

    let active = fixture.run("cluster info --format json").json()["active_controller"].as_u64().unwrap();
    fixture.kill(active as u32);
    // The broker answers from its own copy of the log, which it now has to get from the successor.
    fixture.kill(1);
    fixture.node(1).start().unwrap();
    fixture.cluster.wait_ready(PATIENCE, || false).unwrap();
    fixture.run("topic alter other -c retention.ms=30d --timeout 80s").ok();
    assert_eq!(entries(&fixture, "--topic orders"), recorded);
    let newest = entries(&fixture, "-n 1").remove(0);
    assert_eq!(
        (&newest["topic"], newest["number"].as_u64()),
        (&json!("other"), recorded[5]["number"].as_u64().map(|n| n + 1))
    );
}
