//! Compaction across replicas. A value `k=v` has the key `k`, and `k=` is its tombstone.

use skidway_model::ErrorCode;

use super::script::Flow::*;
use super::script::*;
use crate::cluster::Death;

pub const PROMPT: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "2000"), ("delete.retention.ms", "3000")];

#[test]
fn an_idle_topic_is_compacted_on_every_replica_by_the_deadline() {
    let mut s = Script::with(&PROMPT);
    s.commit(&["a=1", "b=1", "a=2"]);
    s.pass(2000);
    assert_eq!([A, B, C].map(|node| s.stored(node)), [["b=1", "a=2"]; 3]);
    assert_eq!(s.read_from(A, 0, None).unwrap(), ["b=1", "a=2"]);
}

#[test]
fn a_record_without_a_key_is_refused() {
    let mut s = Script::with(&PROMPT);
    let sent = s.write(A, "keyless");
    assert_eq!((s.failure(sent).code, s.failure(sent).outcome_unknown), (ErrorCode::InvalidBatch, false));
}

#[test]
fn nothing_uncommitted_is_compacted_or_supersedes_anything() {
    let mut s = Script::with(&PROMPT);
    s.commit(&["a=1"]);
    s.hold(&[RepliesTo(C)]);
    s.write(A, "a=2");
    s.pass(5000);
    assert_eq!(s.stored(A), ["a=1", "a=2"]);
    s.release(&[RepliesTo(C)]);
    s.pass(2000);
    s.heal_to(&["a=2"]);
}

#[test]
fn a_tombstone_stays_for_its_retention_and_then_goes_by_itself() {
    let mut s = Script::with(&PROMPT);
    s.commit(&["a=1", "a=", "b=1"]);
    s.pass_until(|s| s.stored(A) == ["a=", "b=1"]);
    s.pass(2800);
    assert_eq!(s.stored(A), ["a=", "b=1"]);
    s.pass(1000);
    assert_eq!([A, B, C].map(|node| s.stored(node)), [["b=1"]; 3]);
}

#[test]
fn r21_a_tombstone_waits_for_a_replica_that_is_away() {
    let mut s = Script::with(&PROMPT);
    s.commit(&["a=1", "b=1"]);
    s.stop(&[C]);
    s.commit(&["a="]);
    s.pass(20_000);
    assert_eq!(s.stored(A), ["b=1", "a="]);
    s.start(C);
    s.pass(5000);
    s.heal_to(&["b=1"]);
}

#[test]
fn r21_a_waiting_tombstone_makes_a_replica_compact_below_its_ratio() {
    let mut s = Script::with(&[("cleanup.policy", "compact"), ("delete.retention.ms", "1000"), ("segment.ms", "200")]);
    s.commit(&["a=1", "b=1", "c=1", "d=1"]);
    s.pass(1000);
    s.stop(&[C]);
    s.set("min.cleanable.dirty.ratio", "0");
    s.commit(&["a="]);
    s.pass(3000);
    s.set("min.cleanable.dirty.ratio", "0.9");
    s.start(C);
    s.pass(5000);
    s.heal_to(&["b=1", "c=1", "d=1"]);
}

#[test]
fn a_rebuilt_replica_of_a_compacted_log_knows_its_producers_and_its_end() {
    let mut s = Script::with(&PROMPT);
    let producer = skidway_record::ProducerSequence { id: 7, epoch: 0, base_sequence: 0 };
    let first = s.batch(&["a=0"], Some(producer));
    s.offset_of(&first);
    s.commit(&["a=1", "a=2", "a=3", "b=1", "b="]);
    s.pass(8000);
    s.cluster.wipe(C);
    s.pass(4000);
    s.heal_to(&["a=3"]);
    s.elect(C);
    assert_eq!((s.offset_of(&first), s.offset_of(&s.batch(&["c=1"], None))), (Some(0), Some(6)));
}

#[test]
fn a_cold_key_expires_beside_a_hot_one() {
    let mut s = Script::with(&[("cleanup.policy", "compact,delete"), ("retention.ms", "10000")]);
    s.commit(&["cold=1"]);
    for round in 0..12 {
        assert_eq!(s.stored(A).contains(&"cold=1".to_owned()), round <= 10, "after {round} s");
        s.commit(&[&format!("hot={round}")]);
        s.pass(1000);
    }
}

#[test]
fn a_hold_stops_compaction() {
    let mut s = Script::with(&[PROMPT[0], PROMPT[1], ("retention.min.ms", "forever")]);
    s.commit(&["a=1", "a=2"]);
    s.pass(10_000);
    s.heal_to(&["a=1", "a=2"]);
}

#[test]
fn a_failed_compaction_is_reported_and_tried_again() {
    let mut s = Script::with(&[PROMPT[0], ("segment.ms", "200"), ("min.cleanable.dirty.ratio", "1")]);
    s.commit(&["a=1", "a=2"]);
    s.pass(6000);
    s.disk(B).set_capacity(Some(0));
    s.set("min.cleanable.dirty.ratio", "0");
    s.pass(1000);
    assert!(s.replica(B).chore_failure().is_some());
    assert_eq!(s.stored(B), ["a=1", "a=2"]);
    s.disk(B).set_capacity(None);
    s.pass_until(|s| s.stored(B) == ["a=2"]);
    assert_eq!(s.replica(B).chore_failure(), None);
}

#[test]
fn a_power_cut_anywhere_in_a_compaction_loses_no_live_record() {
    cut_power_at_each_operation(
        |s| s.commit(&["a=1", "b=1", "a=2", "c=1", "b=2"]),
        |s| {
            s.set("max.compaction.lag.ms", "1000");
            s.set("cleanup.policy", "compact");
            s.pass(1000);
        },
        |s| {
            s.kill(&[A], Death::PowerCut);
            s.start(A);
            assert_eq!(s.replica(A).fault(), None);
            s.pass(2000);
            s.heal_to(&["a=2", "c=1", "b=2"]);
        },
    );
}

#[test]
fn a_slow_clock_does_not_shorten_a_tombstones_stay() {
    let mut s = Script::with(&[PROMPT[0], PROMPT[2], ("segment.ms", "200")]);
    s.cluster.machine(A).skew_ms = 5000;
    s.commit(&["a="]);
    s.pass(1000);
    assert_eq!(s.replica(B).log().cleaned_offset().0, 1);
    s.cluster.machine(B).skew_ms = 5000;
    s.pass(1000);
    assert_eq!(s.stored(B), ["a="]);
}
