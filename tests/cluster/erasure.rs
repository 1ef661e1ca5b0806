//! Erasing a key: from every file of every node, also of one that was down, and at last the order's own hash.

use serde_json::{Value, json};
use skidway_model::metadata::KeyDigest;

use crate::harness::{Fixture, eventually};
use crate::retention::evidence::{assert_gone_for_good, contents, holders, wait_for_holders};

const KEY: &str = "customer-1041";
const CONTROLLER: u32 = 101;

/// The digests in a controller's files, where metadata is JSON.
fn stored_digests(fixture: &mut Fixture) -> Vec<KeyDigest> {
    let in_file = |file: &Vec<u8>| {
        let at = |start| serde_json::Deserializer::from_slice(&file[start..]).into_iter().next()?.ok();
        memchr::memmem::find_iter(file, br#"{"salt":"#).filter_map(at).collect::<Vec<KeyDigest>>()
    };
    contents(fixture.node(CONTROLLER)).iter().flat_map(in_file).collect()
}

/// Each receipt as (partition, broker, state, records), in order.
fn receipts(erasure: &Value) -> Vec<(u64, u64, &str, Option<u64>)> {
    let number = |value: &Value| value.as_u64().unwrap();
    let mut receipts: Vec<_> = (erasure["receipts"].as_array().unwrap().iter())
        .map(|it| {
            (number(&it["partition"]), number(&it["broker"]), it["state"].as_str().unwrap(), it["records"].as_u64())
        })
        .collect();
    receipts.sort_unstable();
    receipts
}

#[test]
fn a_key_is_erased_from_every_file_though_one_replica_was_down() {
    let mut fixture = Fixture::new();
    fixture.run("topic create users -p 2 -c segment.bytes=16KiB -c max.message.bytes=4KiB").ok();
    // The key is in old segments and in the open one, inside batches that it shares with others.
    let line = |n: usize| if n % 100 == 99 { format!("{KEY}=private-{n}\n") } else { format!("k{n}={n:080}\n") };
    fixture.run_with_input("produce users -p 0 -K =", (0..600).map(line).collect::<String>().as_bytes()).ok();
    let compressed = format!("{KEY}=compressed\n{KEY}0=neighbour\n");
    fixture.run_with_input("produce users -p 1 -K = -z zstd", compressed.as_bytes()).ok();
    wait_for_holders(&fixture, "private-599", &[1, 2, 3]);
    eventually(
        "the compressed batch everywhere",
        || fixture.run("topic describe users --format json").json(),
        |topic| {
            topic["partitions"][1]["logs"].as_array().unwrap().iter().filter(|log| log["high_watermark"] == 2).count()
                == 3
        },
    );
    fixture.kill(3);
    // The replica that is down has yet to fetch this one.
    fixture.run_with_input("produce users -p 0 -K =", format!("{KEY}=private-late\n").as_bytes()).ok();

    fixture.run(&format!("erase users --key {KEY}")).fails("--yes");
    assert_eq!(holders(&fixture, "private-"), [1, 2, 3]);
    let erasure =
        fixture.run_with_input("erase users --key-file - --yes --format json", format!("{KEY}\r\n").as_bytes()).json();
    assert_eq!(holders(&fixture, "private-"), [3]);
    assert_eq!((&erasure["unreadable"], &erasure["gone_everywhere"]), (&json!(true), &json!(false)));
    let of = |partition, records| {
        [(partition, 1, "done", Some(records)), (partition, 2, "done", Some(records)), (partition, 3, "pending", None)]
    };
    assert_eq!(receipts(&erasure), [of(0, 7), of(1, 1)].concat());

    let digest = stored_digests(&mut fixture).into_iter().find(|digest| digest.matches(KEY.as_bytes()));
    let hash = digest.expect("the search does not find the pending order").hash;
    let hash_in_json = serde_json::to_string(&hash).unwrap();
    let status = format!("erase --status {}", erasure["number"]);
    assert!(fixture.run(&status).text().contains("not yet gone from broker 3"));
    fixture.run(&format!("{status} --wait --timeout 2s")).fails("not yet gone everywhere");

    fixture.heal();
    let erasure = fixture.run(&format!("{status} --wait --timeout 80s --format json")).json();
    assert!(receipts(&erasure).iter().all(|(_, _, state, _)| *state == "done"), "{erasure}");
    assert_eq!(holders(&fixture, "private-"), [0; 0]);
    let kept: String = (0..600).filter(|n| n % 100 != 99).map(|n| format!("{n}:{}", line(n))).collect();
    assert_eq!(fixture.run(r"consume users -p 0 -e -f %o:%k=%s\n").text(), kept);
    assert_eq!(fixture.run(r"consume users -p 1 -e -f %o:%s\n").text(), "1:neighbour\n");

    // The neighbour's key begins with the erased one, so it goes too before the files are searched for that.
    assert!(fixture.run(&format!("erase users --key {KEY}0 -p 1 --yes")).text().contains("1 record gone everywhere"));
    eventually("the hashes to be purged", || stored_digests(&mut fixture), Vec::is_empty);
    let audit = fixture.run("audit --format json").text();
    assert!(audit.contains(r#""erase""#) && !audit.contains(KEY) && !audit.contains("hash"), "{audit}");
    assert_gone_for_good(&mut fixture, &[KEY.as_bytes(), b"private-", &hash, hash_in_json.as_bytes()]);

    // An erasure does not outlive its order: the key can be used again.
    fixture.heal();
    fixture.run_with_input(&format!("produce users -p 1 -k {KEY}"), b"returned\n").ok();
    assert_eq!(fixture.run(r"consume users -p 1 -e -f %o:%s\n").text(), "2:returned\n");
}
