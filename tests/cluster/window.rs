//! The guaranteed window: records stay until `retention.min.ms`, and their bytes go after `retention.max.ms`.
//!
//! A busy machine can make anything late, but nothing early. So these tests hold the early side to the millisecond, and
//! of the late side prove that nothing needs a further nudge. `benchmarks/retention.sh` measures the lateness.

use serde_json::json;
use skidway_proto::v1;

use crate::harness::{Fixture, eventually, fetch_request, produce_request};
use crate::retention::evidence::{assert_gone_for_good, holders, now_ms, wait_for_holders};

const CEILING_MS: u64 = 4000;

#[test]
fn the_ceiling_takes_bytes_from_under_a_trickle_and_from_behind_a_future_timestamp() {
    let mut fixture = Fixture::new();
    // Nothing but the ceiling would ever close these segments.
    for topic in ["trickle", "future"] {
        fixture.run(&format!("topic create {topic} -c retention.ms=-1 -c segment.ms=7d")).ok();
    }
    fixture.run("topic create timed").ok();
    let rpc = fixture.any_rpc();
    for topic in ["future", "timed"] {
        let lines =
            [json!({"value": "ahead", "timestamp": now_ms() + 3_000_000}), json!({"value": format!("{topic}-secret")})];
        let input = format!("{}\n{}\n", lines[0], lines[1]);
        fixture.run_with_input(&format!("produce {topic} --input jsonl"), input.as_bytes()).ok();
    }
    let mut sent_at = vec![now_ms()];
    assert_eq!(rpc.produce(produce_request("trickle", &["trickle-secret"])), Ok(0));
    let acknowledged_at = now_ms();

    // The limits come afterwards, so that the search is sure to find the records first.
    let secrets = ["trickle-secret", "future-secret", "timed-secret"];
    secrets.iter().for_each(|secret| wait_for_holders(&fixture, secret, &[1, 2, 3]));
    fixture.run(&format!("topic alter trickle -c retention.max.ms={CEILING_MS} --yes")).ok();
    fixture.run(&format!("topic alter future -c retention.max.ms={CEILING_MS} --yes")).ok();
    fixture.run(&format!("topic alter timed -c retention.ms={CEILING_MS} --yes")).ok();

    let trickle = || {
        sent_at.push(now_ms());
        rpc.produce(produce_request("trickle", &["drop"])).unwrap();
        let asked_at = now_ms();
        let read = rpc.fetch(v1::FetchRequest { offset: None, ..fetch_request("trickle", 0) }).unwrap();
        let first = read.records.first().map_or(read.next_offset, |record| record.offset()) as usize;
        match first.checked_sub(1) {
            None => assert!(asked_at < acknowledged_at + CEILING_MS, "a record was served past the ceiling"),
            Some(gone) => assert!(now_ms() >= sent_at[gone] + CEILING_MS, "offset {gone} went early"),
        }
        holders(&fixture, "trickle-secret")
    };
    eventually("the first record's bytes to go", trickle, Vec::is_empty);
    secrets.iter().for_each(|secret| wait_for_holders(&fixture, secret, &[]));
    fixture.assert_holds("future", b"");
    assert_gone_for_good(&mut fixture, &secrets);
}

#[test]
fn a_hold_refuses_every_removal_until_it_is_released() {
    let mut fixture = Fixture::new();
    let limits = "-c retention.ms=1s -c retention.max.ms=1s -c retention.bytes=1 -c segment.ms=100";
    fixture.run(&format!("topic create held {limits} -c retention.min.ms=forever")).ok();
    fixture.run(&format!("topic create free {limits}")).ok();
    fixture.run("topic create odd -c retention.min.ms=2d -c retention.max.ms=1d").fails("retention.min.ms");
    fixture.run_with_input("produce held -k alice", b"evidence-1\nevidence-2\n").ok();

    for round in 1..=2 {
        // Once a later record has gone from the twin, the same limits have had their chance at the held ones.
        fixture.run_with_input("produce free", b"later\n").ok();
        fixture.wait_for_replicas("free", round, round);
        for command in ["topic trim held -p 0 --before 1", "erase held --key alice", "topic delete held"] {
            fixture.run(&format!("{command} --yes")).fails("retention.min.ms");
        }
        fixture.run("topic alter held -c retention.min.ms=1h --unset retention.max.ms --yes").fails("--release-hold");
        fixture.run("topic alter held --unset retention.min.ms --yes").fails("--release-hold");
        fixture.assert_holds("held", b"evidence-1\nevidence-2\n");
        if round == 1 {
            fixture.cluster.nodes_mut().iter_mut().for_each(|node| node.kill().unwrap());
            fixture.heal();
        }
    }
    let explained = fixture.run("retention explain held --format json").json();
    let fate = &explained["partitions"][0]["segments"][0]["fate"];
    assert_eq!((&fate["blocked_by"], &fate["goes_at_ms"]), (&json!("hold"), &json!(null)));

    wait_for_holders(&fixture, "evidence-1", &[1, 2, 3]);
    fixture.run("topic alter held --unset retention.min.ms --release-hold").fails("deletes 2 records");
    fixture.run("topic alter held --unset retention.min.ms --release-hold --yes").ok();
    wait_for_holders(&fixture, "evidence-1", &[]);
    let audit = fixture.run("audit --topic held --no-routine").text();
    assert!(audit.lines().any(|line| line.contains("retention.min.ms") && line.contains("released")), "{audit}");
}
