//! `topic apply`, `topic export` and `retention plan`, and the dry runs that say what a change would delete.

use std::fs;

use serde_json::json;

use crate::harness::{Fixture, Process, skidway};

const FILE: &str = "\
topics:
  - name: orders
    partitions: 2
    config:
      retention.ms: 30d
      retention.min.ms: 1
  - name: null
    config:
      cleanup.policy: compact,delete
      min.cleanable.dirty.ratio: 0.25
  - name: 1e3
";

#[test]
fn a_file_is_applied_whole_or_not_at_all_and_an_export_changes_nothing() {
    let fixture = Fixture::one_broker();
    let apply = |flags: &str, file: &str| fixture.run_with_input(&format!("topic apply -f - {flags}"), file.as_bytes());
    let export = || fixture.run("topic export").text();
    fixture.run("topic create other -c segment.bytes=123456789").ok();
    let before = export();
    assert!(apply("--dry-run", FILE).text().contains("3 to create, 0 to change, 0 unchanged, 1 not in the file"));
    assert_eq!(export(), before);
    let diff = apply("", FILE).text();
    assert!(
        diff.starts_with("+ orders: 2 partitions of 1 replica\n    retention.min.ms: 1\n    retention.ms: 30d\n"),
        "{diff}"
    );
    assert!(apply("", FILE).text().starts_with("0 created, 0 changed, 3 unchanged"));

    let exported = export();
    assert_eq!(apply("", &exported).text(), "0 created, 0 changed, 4 unchanged\n");
    assert_eq!(apply("", &fixture.run("topic export null 1e3 --format json").text()).text().lines().count(), 1);

    // Each file also holds a good change, ahead of a fault that only the cluster can see.
    let file = FILE.replace("topics:\n", "topics:\n  - name: fresh\n");
    for (from, to, fault) in [
        ("partitions: 2", "partitions: 1", "stdin, line 4: "),
        ("name: 1e3", "name: 1e3\n    replicas: 2", "stdin, line 13: "),
        ("name: 1e3", "name: wide\n    replicas: 2", "stdin, line 13: "),
        ("0.25", "0.25\n      min.insync.replicas: 2", "stdin, line 12: "),
        ("retention.min.ms: 1", "retention.min.ms: 0", "stdin, line 7: "),
        ("      retention.min.ms: 1\n", "", "--release-hold"),
    ] {
        apply("--yes", &file.replace(from, to)).fails(fault);
    }
    assert_eq!(export(), exported);

    let file = FILE.replace("partitions: 2", "partitions: 3").replace("      retention.min.ms: 1\n", "");
    let diff = "~ orders\n    partitions: 2 -> 3\n    retention.min.ms: 1 -> (default)\n0 created, 1 changed";
    assert!(apply("--release-hold", &file).text().starts_with(diff));
}

#[test]
fn a_change_that_deletes_records_says_how_many_and_asks() {
    let fixture = Fixture::one_broker();
    fixture.run("topic create old -p 2 -c retention.ms=-1").ok();
    let record = "{\"value\": \"from 2001\", \"timestamp\": 1000000000000}\n";
    fixture.run_with_input("produce old -p 0 --input jsonl", record.repeat(7).as_bytes()).ok();
    fixture.run_with_input("produce old -p 1", b"recent\n").ok();
    let size =
        fixture.run("retention explain old --format json").json()["partitions"][0]["segments"][0]["size_bytes"].clone();

    let file = b"topics: [{name: old, config: {retention.ms: 1d}}]";
    let expected = json!({"records": 7, "bytes": size, "compactable_records": 0, "unanswered_partitions": []});
    assert_eq!(fixture.run("topic alter old -c retention.ms=1d --dry-run --format json").json()["deletes"], expected);
    let applied = fixture.run_with_input("topic apply -f - --dry-run --format json", file).json();
    assert_eq!(applied["topics"][0]["deletes"], expected);
    fixture.run("topic alter old -c cleanup.policy=compact").refuses("each key's latest among");
    fixture.run("topic alter old -c retention.ms=1d").fails("this deletes 7 records");
    fixture.run_with_input("topic apply -f -", file).fails("this deletes 7 records");
    // A limit that deletes nothing needs no consent.
    fixture.run("topic alter old -c retention.bytes=1GiB").ok();
    fixture.wait_for_replicas("old", 0, 7);

    fixture.run_with_input("topic apply -f - --yes", file).ok();
    fixture.wait_for_replicas("old", 7, 7);
    fixture.assert_holds("old", b"recent\n");
}

#[test]
fn a_plan_is_applied_as_it_is_and_the_cluster_reports_its_worst_case() {
    let directory = tempfile::tempdir().unwrap();
    let (input, output) = (directory.path().join("plan.yaml"), directory.path().join("topics.yaml"));
    let topic = "{name: orders, share: 50%, partitions: 12, replicas: 3, write_rate: 5MB/s}";
    fs::write(&input, format!("disk: 2804GB\nsafety_margin: 20%\nbrokers: 3\ntopics: [{topic}]\n")).unwrap();
    let mut command = skidway("retention plan --format json -f");
    let plan = Process::spawn(command.arg(&input).arg("-o").arg(&output).env("SKIDWAY_BROKERS", "")).finish().json();
    let planned = &plan["topics"][0];
    assert_eq!((&plan["usable_bytes"], &planned["winner"]), (&json!(2_243_200_000_000u64), &json!("size")));
    assert_eq!(planned["config"]["retention.bytes"], "92392000000");

    let fixture = Fixture::new();
    fixture.run(&format!("topic apply -f {}", output.display())).ok();
    let report = fixture.run("retention report --format json").json();
    assert_eq!(report["topics"][0]["replica_worst_case"], planned["replica_worst_case"]);
    assert_eq!(report["brokers"][0]["worst_case_bytes"], plan["broker_worst_case"]["bytes"]);

    let added = fixture.run("topic add-partitions orders --total 14 --format json").json();
    assert_eq!(added["added_worst_case"]["bytes"], 2 * 3 * planned["replica_worst_case"]["bytes"].as_u64().unwrap());
}
