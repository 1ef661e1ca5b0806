//! What `retention explain` and `retention report` say beforehand, against what then happens.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Fixture, eventually, produce_request};
use crate::retention::evidence::now_ms;

fn explain(fixture: &Fixture, topic: &str) -> Value {
    fixture.run(&format!("retention explain {topic} --format json")).json()["partitions"][0].take()
}

#[test]
fn no_segment_goes_before_the_time_that_explain_gives_and_each_goes_by_itself() {
    const LIMIT_MS: u64 = 3000;
    let fixture = Fixture::new();
    let rpc = fixture.any_rpc();
    // Under the first limit nothing can go while the test looks, and the second moves each time by a known amount.
    let cases = [("timed", "retention.ms", "time", 1), ("capped", "retention.max.ms", "ceiling", 0)];
    let mut predictions = Vec::new();
    for (topic, setting, rule, past) in cases {
        fixture.run(&format!("topic create {topic} -c {setting}=1h -c segment.bytes=16KiB")).ok();
        for offset in 0..3 {
            let sent_at = now_ms();
            assert_eq!(rpc.produce(produce_request(topic, &[&"x".repeat(10_000)])), Ok(offset));
            let written = sent_at..=now_ms();
            let fate = explain(&fixture, topic)["segments"][offset as usize]["fate"].take();
            assert_eq!((&fate["rule"], &fate["blocked_by"]), (&json!(rule), &Value::Null));
            let counted_from = fate["goes_at_ms"].as_u64().unwrap() - 3_600_000;
            assert!(written.contains(&(counted_from - past)), "{fate} for a write in {written:?}");
            predictions.push((topic, offset, counted_from + LIMIT_MS));
        }
        let picture = fixture.run(&format!("retention explain {topic}")).text();
        assert!(picture.contains("in 3 segments") && picture.contains(&format!("  {setting} 1h\n")), "{picture}");
        fixture.run(&format!("topic alter {topic} -c {setting}={LIMIT_MS} --yes")).ok();
    }

    let starts = || {
        let start =
            |topic| fixture.partition_when(topic, "its start", |it| it.start_offset.is_some()).start_offset.unwrap();
        let (starts, now) = (cases.map(|(topic, ..)| (topic, start(topic))), now_ms());
        for (topic, offset, at) in &predictions {
            let is_gone = starts.iter().any(|(name, start)| name == topic && start > offset);
            assert!(!is_gone || now >= *at, "offset {offset} of {topic} went {} ms early", at.saturating_sub(now));
        }
        starts
    };
    eventually("both topics to be empty", starts, |starts| starts.iter().all(|(_, start)| *start == 3));
    for (topic, ..) in cases {
        eventually(
            "the files to go",
            || explain(&fixture, topic),
            |partition| partition["gone_everywhere_offset"] == 3,
        );
    }
}

#[test]
fn a_replica_under_load_stays_within_the_worst_case_that_report_gave() {
    let mut fixture = Fixture::new();
    fixture.run("topic create sized -c retention.bytes=2MiB").ok();
    fixture.run("topic create endless -c retention.ms=1h -c segment.ms=2h").ok();
    let report = fixture.run("retention report --format json").json();
    assert_eq!(report["topics"][0]["disk_worst_case"], json!({"bytes": null, "unbounded": "no_size_limit"}));
    let warnings = report["warnings"].as_array().unwrap().iter().filter(|warning| warning["topic"] == "endless");
    let kinds: BTreeSet<_> = warnings.map(|warning| warning["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, BTreeSet::from(["no_size_limit", "segment_longer_than_retention"]));
    let worst_case = report["topics"][1]["replica_worst_case"]["bytes"].as_u64().unwrap();

    // Twice the worst case is written, and the files themselves are measured after every write.
    let logs = [1, 2, 3].map(|broker| fixture.node(broker).data_dir().join("logs"));
    let (rpc, value) = (fixture.any_rpc(), "x".repeat(500_000));
    let mut largest = 0;
    for _ in 0..2 * worst_case / value.len() as u64 {
        rpc.produce(produce_request("sized", &[&value])).unwrap();
        for logs in &logs {
            let files = logs.read_dir().unwrap().flatten().filter_map(|log| log.path().read_dir().ok()).flatten();
            largest = largest.max(files.flatten().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum());
        }
    }
    assert!((2 << 20..=worst_case).contains(&largest), "a replica reached {largest} of {worst_case} bytes");
    let topic = fixture.run("retention report sized --format json").json()["topics"][0].take();
    assert!(topic["winner"] == "size" && topic["write_bytes_per_second"].as_u64() > Some(0), "{topic}");
}
