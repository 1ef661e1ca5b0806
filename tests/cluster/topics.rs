//! Managing topics and the cluster from the command line.

use serde_json::json;

use crate::harness::{Fixture, Process, eventually, skidway};

#[test]
fn a_topic_is_created_described_altered_and_grown() {
    let fixture = Fixture::new();
    fixture.run("topic create orders -p 3 -c retention.ms=1d").ok();
    fixture.run("topic create orders").fails("exists");
    fixture.run("topic create orders --if-not-exists").ok();
    fixture.run_with_input("produce orders -p 0", b"a\nb\n").ok();
    fixture.wait_for_replicas("orders", 0, 2);

    let describe = || fixture.run("topic describe orders --format json").json();
    let topic = describe();
    assert_eq!((&topic["name"], &topic["config"]["retention.ms"]), (&json!("orders"), &json!("86400000")));
    let partitions = topic["partitions"].as_array().unwrap();
    let mut leaders: Vec<_> = partitions.iter().map(|partition| partition["leader"].as_u64().unwrap()).collect();
    leaders.sort_unstable();
    assert_eq!(leaders, [1, 2, 3]);
    assert_eq!((&partitions[0]["start_offset"], &partitions[0]["high_watermark"]), (&json!(0), &json!(2)));
    assert!(partitions[0]["size_bytes"].is_u64() && partitions[0]["oldest_record_age_ms"].is_u64());

    fixture.run("topic alter orders -c retention.ms=2d --dry-run").ok();
    assert_eq!(describe()["config"]["retention.ms"], "86400000");
    fixture.run("topic alter orders --unset retention.ms").ok();
    assert_eq!(describe()["config"]["retention.ms"], "604800000");
    fixture.run("cluster config set log.retention.hours=720").ok();
    assert_eq!(describe()["config"]["retention.ms"], "2592000000");

    fixture.run("topic add-partitions orders --total 4").ok();
    assert_eq!(fixture.run_with_input("produce orders -p 3 --print-offsets", b"c\n").text(), "3 0\n");
}

#[test]
fn a_deleted_topics_records_do_not_return_under_its_name() {
    let mut fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    fixture.run_with_input("produce orders", b"old\nolder\n").ok();
    let old_id = fixture.run("topic describe orders --format json").json()["id"].as_str().unwrap().to_owned();
    fixture.kill(3);

    fixture.run("topic delete orders").refuses("--yes");
    fixture.run("topic delete orders --yes").ok();
    fixture.run("consume orders -e").fails("orders");
    fixture.run("topic create orders").ok();
    assert_eq!(fixture.run_with_input("produce orders --print-offsets", b"new\n").text(), "0 0\n");

    fixture.heal();
    fixture.wait_for_replicas("orders", 0, 1);
    fixture.assert_holds("orders", b"new\n");
    for broker in 1..=3 {
        let logs = fixture.node(broker).data_dir().join("logs");
        let names = || logs.read_dir().unwrap().flatten().map(|entry| entry.file_name()).collect::<Vec<_>>();
        eventually("the old files to go", names, |names| names.iter().all(|n| !n.to_string_lossy().contains(&old_id)));
    }
}

#[test]
fn client_options_go_before_between_or_after_the_subcommands() {
    let fixture = Fixture::with(1, 1, &[]);
    fixture.run("topic create orders -r 1").ok();
    let options = format!("-b {} --timeout 1m --format json", fixture.cluster.bootstrap()[0]);
    for words in [
        format!("{options} topic describe orders"),
        format!("topic {options} describe orders"),
        format!("topic describe orders {options}"),
    ] {
        // The flag also beats the variable, which here is no address at all.
        let topic = Process::spawn(skidway(&words).env("SKIDWAY_BROKERS", "nowhere")).finish().json();
        assert_eq!(topic["name"], "orders");
    }
    Process::spawn(&mut skidway("--timeout 1s serve")).finish().fails_as_misuse("--timeout");
}
