//! Compaction on every replica: the latest record of each key stays, and a deleted key's bytes go and stay away.

use std::fs;

use crate::harness::{Fixture, eventually};
use crate::retention::evidence::{assert_gone_for_good, holders, now_ms, wait_for_holders};

fn read(fixture: &Fixture, topic: &str) -> String {
    fixture.run(&format!(r"consume {topic} -e -f %o:%k=%S\n --timeout 60s")).text()
}

fn delete_key(fixture: &Fixture, topic: &str, key: &str) {
    let tombstone = format!(r#"{{"key": "{key}", "value": null}}"#);
    fixture.run_with_input(&format!("produce {topic} --input jsonl"), tombstone.as_bytes()).ok();
}

#[test]
fn a_tombstone_on_an_idle_topic_takes_the_value_and_then_itself_from_every_file() {
    const TOMBSTONE_MS: u64 = 2000;
    let mut fixture = Fixture::new();
    // With this ratio, only the deadline can make the log due.
    let settings = "-c cleanup.policy=compact -c min.cleanable.dirty.ratio=1 -c max.compaction.lag.ms=1s";
    fixture.run(&format!("topic create users {settings} -c delete.retention.ms={TOMBSTONE_MS}")).ok();
    fixture.run_with_input("produce users", b"keyless\n").fails("key");
    fixture.run_with_input("produce users -K =", b"alice-key=alice-secret\nbob=kept\nempty=\n").ok();
    wait_for_holders(&fixture, "alice-secret", &[1, 2, 3]);

    let sent_at = now_ms();
    delete_key(&fixture, "users", "alice-key");
    wait_for_holders(&fixture, "alice-secret", &[]);
    eventually("the tombstone to go", || read(&fixture, "users"), |records| !records.contains("alice-key"));
    assert!(now_ms() >= sent_at + TOMBSTONE_MS, "the tombstone went early");
    wait_for_holders(&fixture, "alice-key", &[]);

    // An empty value is no tombstone, and the end offset outlives the record that held it.
    assert_eq!(read(&fixture, "users"), "1:bob=4\n2:empty=0\n");
    assert_eq!(fixture.run_with_input("produce users -k carol --print-offsets", b"new\n").text(), "0 4\n");
    assert_gone_for_good(&mut fixture, &["alice-secret", "alice-key"]);
}

#[test]
fn neither_a_returning_nor_a_rebuilt_replica_brings_a_key_back() {
    const KEYS: usize = 300;
    let mut fixture = Fixture::new();
    let settings = "-c cleanup.policy=compact -c max.compaction.lag.ms=500 -c delete.retention.ms=0";
    fixture.run(&format!("topic create users {settings} -c segment.bytes=16KiB -c max.message.bytes=4KiB")).ok();
    let round = |round: usize| (0..KEYS).map(move |key| format!("k{key}=round-{round}-{key:040}\n"));
    let input = "alice-key=alice-secret\n".to_owned() + &(0..3).flat_map(round).collect::<String>();
    fixture.run_with_input("produce users -K = --timeout 80s", input.as_bytes()).ok();
    wait_for_holders(&fixture, "alice-secret", &[1, 2, 3]);

    // The first replica leads again once it is back in sync, so it is its copy that is read after each return.
    let away = fixture.partition_when("users", "its replicas", |_| true).replicas[0];
    fixture.kill(away);
    delete_key(&fixture, "users", "alice-key");
    wait_for_holders(&fixture, "alice-secret", &[away]);

    // A later pass, which would drop the expired tombstone if it did not wait for the replica that is away.
    fixture.run_with_input("produce users -K =", b"probe=first-probe\n").ok();
    fixture.run_with_input("produce users -K =", b"probe=last\n").ok();
    wait_for_holders(&fixture, "first-probe", &[]);
    assert!(read(&fixture, "users").contains(":alice-key=-1\n"), "the tombstone did not wait for broker {away}");

    let latest: String = (0..KEYS).map(|key| format!("{}:k{key}=48\n", 1 + 2 * KEYS + key)).collect();
    let latest = format!("{latest}{}:probe=4\n", 3 * KEYS + 3);
    for wipe in [false, true] {
        if wipe {
            fixture.stop(away);
            fs::remove_dir_all(fixture.node(away).data_dir()).unwrap();
        }
        fixture.heal();
        fixture.partition_when("users", "the first replica to lead", |partition| partition.leader == Some(away));
        eventually("only the latest records", || read(&fixture, "users"), |records| *records == latest);
        wait_for_holders(&fixture, "alice-key", &[]);
    }
    assert_eq!(holders(&fixture, "round-2-"), [1, 2, 3]);
    assert_gone_for_good(&mut fixture, &["alice-secret", "alice-key", "round-0-", "round-1-"]);
}
