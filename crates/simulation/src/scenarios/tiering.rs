//! Tiering, with a store that fails.

use skidway_model::ErrorCode;

use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::{Config, Weather, settings};
use crate::oracle::Promise;

const TEN: [&str; 10] = ["a=<0>", "1", "2", "3", "4", "5", "6", "7", "8", "9"];

/// Only the active segment stays on the brokers.
fn tiered(topic: &[(&str, &str)], promise: Promise) -> Script {
    let topic = [&[("remote.storage.enable", "true"), ("local.retention.bytes", "1")], topic].concat();
    Script::build(
        Config { brokers: 4, cluster: settings(&[("remote.storage.url", "file:///store")]), promise, ..config(&topic) },
        0,
    )
}

fn uploaded(topic: &[(&str, &str)]) -> Script {
    let mut s = tiered(topic, Promise::default());
    s.commit(&TEN);
    s.pass(1000);
    s.heal_to(&["9"]);
    s
}

fn store_holds(s: &Script, value: &str) -> bool {
    let holds = |object: &bytes::Bytes| object.windows(value.len()).any(|window| window == value.as_bytes());
    s.cluster.store.objects.objects().values().any(holds)
}

#[test]
fn reads_cover_both_tiers_and_a_rebuilt_replica_copies_only_the_local_part() {
    let mut s = uploaded(&[]);
    assert_eq!(s.readable(), TEN);
    s.cluster.wipe(C);
    s.pass(4000);
    s.heal_to(&["9"]);
    s.elect(C);
    assert_eq!((s.readable(), s.count(Counter::Restarted)), (TEN.map(str::to_owned).to_vec(), 1));
}

#[test]
fn r20_a_new_replica_copies_only_the_local_part_and_leaves_the_store_alone() {
    let mut s = uploaded(&[]);
    s.finish_move_to(&[D, B, C]);
    s.heal_to(&["9"]);
    assert_eq!((s.leader(), s.has_files(A), s.readable()), (Some(D), false, TEN.map(str::to_owned).to_vec()));
}

#[test]
fn r23_a_local_segment_stays_until_its_upload_is_recorded() {
    let mut s = tiered(&[], Promise::default());
    s.pass(400);
    s.hold(&[ReportsOf(A)]);
    s.commit(&TEN);
    s.pass(2000);
    assert!(store_holds(&s, "<0>"));
    assert_eq!([A, B, C].map(|node| s.stored(node)), [TEN; 3]);
    s.heal_to(&["9"]);
}

#[test]
fn while_the_store_is_down_writes_go_on_and_cold_reads_can_be_retried() {
    let mut s = uploaded(&[]);
    s.cluster.store.weather.set(Weather::Late);
    s.commit(&TEN[1..]);
    s.pass(3000);
    s.cluster.store.weather.set(Weather::Down);
    let error = s.read_from(A, 0, None).unwrap_err();
    assert_eq!((error.code, error.is_retriable(), s.stored(A).len()), (ErrorCode::RemoteUnavailable, true, 10));
    assert!(s.cluster.store.recover() > 0);
    s.heal_to(&["9"]);
    assert_eq!(s.readable(), [&TEN[..], &TEN[1..]].concat());
}

#[test]
fn total_retention_takes_local_segments_that_the_store_never_got() {
    let mut s = uploaded(&[("retention.ms", "20000"), ("segment.ms", "600000")]);
    s.cluster.store.weather.set(Weather::Down);
    s.commit(&TEN[1..]);
    s.pass(20_400);
    assert_eq!((s.readable().len(), s.stored(C).len()), (0, 0));
    s.cluster.store.recover();
    s.heal_to(&[]);
    assert!(!store_holds(&s, "<0>"));
}

#[test]
fn r23_a_deposed_leader_neither_records_its_upload_nor_harms_its_successors() {
    let mut s = tiered(&[], Promise::default());
    s.pass(400);
    s.hold(&[StoreCallsOf(A)]);
    s.commit(&TEN);
    s.pass(400);
    s.hold(&[MetadataTo(A)]);
    s.elect(B);
    s.pass(1000);
    let recorded = s.state().remote.clone();
    assert!(recorded.as_ref().is_some_and(|log| !log.is_empty()));
    s.release(&[StoreCallsOf(A)]);
    s.pass(6000);
    assert_eq!(s.state().remote, recorded);
    s.heal_to(&["9"]);
    assert_eq!(s.readable(), TEN);
}

#[test]
fn an_erasure_and_a_trim_hold_at_once_and_wait_for_the_store() {
    let mut s = uploaded(&[]);
    s.hold(&[ReportsOf(A)]);
    s.erase("a");
    assert_eq!(s.readable(), TEN[1..]);
    s.trim(4);
    assert_eq!(s.readable(), TEN[4..]);
    s.cluster.store.weather.set(Weather::Down);
    s.release(&[ReportsOf(A)]);
    s.pass(3000);
    assert!(store_holds(&s, "<0>") && s.cluster.metadata().orders.values().any(|order| order.remote_pending));
    s.cluster.store.recover();
    s.heal_to(&["9"]);
    assert!(!store_holds(&s, "<0>"));
    assert_eq!(s.readable(), TEN[4..]);
}

#[test]
fn the_ceiling_covers_the_store() {
    let mut s = uploaded(&[("retention.max.ms", "20000"), ("retention.grace.ms", "1000")]);
    assert!(store_holds(&s, "<0>"));
    s.pass(20_000);
    assert_eq!((s.readable().len(), store_holds(&s, "<0>")), (0, false));
}

#[test]
fn an_uncleanly_elected_leader_goes_on_from_the_end_of_the_store() {
    let mut s = tiered(&[], Promise { unclean: true });
    s.commit(&TEN[..1]);
    s.stop(&[C]);
    s.commit(&TEN[1..]);
    s.pass(1000);
    s.stop(&[B, A]);
    s.start(C);
    s.elect(C);
    s.heal_to(&[]);
    assert_eq!(s.readable(), TEN[..9]);
}

#[test]
fn a_partly_uploaded_segment_does_not_count_twice_against_the_size_limit() {
    let topic = [("remote.storage.enable", "true"), ("retention.bytes", "5000"), ("segment.ms", "1000")];
    let cluster = settings(&[("remote.storage.url", "file:///store")]);
    let mut s = Script::build(Config { cluster, segment_bytes: 1 << 20, ..config(&topic) }, 0);
    s.commit(&["m"; 60]);
    s.pass(3000);
    assert!(s.count(Counter::Uploaded) > 1, "the segment must take several uploads");
    assert_eq!(s.readable().len(), 60);
}
