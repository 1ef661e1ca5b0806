//! Deleting a log that has moved away, and the trims, erasures and tombstones that a move meets (R17, R20 to R22).

use skidway_model::metadata::MoveStage;

use super::compaction::PROMPT;
use super::script::Flow::*;
use super::script::*;

#[test]
fn r20_a_broker_that_was_down_deletes_its_log_on_the_order_and_not_before() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.stop(&[C]);
    s.finish_move_to(&[A, B, D]);
    s.hold(&[MetadataTo(C)]);
    s.start(C);
    s.pass(1000);
    assert_eq!((s.has_files(C), s.awaited()), (true, vec![C]));
    s.release(&[MetadataTo(C)]);
    assert_eq!((s.has_files(C), s.awaited()), (false, vec![]));
}

#[test]
fn r20_an_old_order_never_deletes_a_replica_that_has_moved_back() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.hold(&[ReportsOf(C)]);
    s.finish_move_to(&[A, B, D]);
    s.move_to(&[A, B, C]);
    s.pass(2000);
    assert_eq!((s.stage(), s.has_files(C)), (Some(MoveStage::Deleting(C)), false));

    let confirmations = s.take(ReportsOf(C));
    s.heal_to(&["1"]);
    s.deliver(&confirmations);
    s.stop(&[C]);
    s.heal_to(&["1"]);
    assert_eq!(s.state().replicas, [A, B, C]);
}

#[test]
fn r22_a_new_replica_never_stores_what_a_standing_erasure_covers() {
    let mut s = Script::wide(&[]);
    s.commit(&["a=<gone>", "b=1"]);
    s.hold(&[ChoresOf(A)]);
    s.erase("a");
    s.finish_move_to(&[A, B, D]);
    assert_eq!([A, D].map(|node| s.cluster.holds_bytes(node, b"<gone>")), [true, false]);
    s.heal_to(&["b=1"]);

    // It has confirmed nothing, and is not taken for an old copy.
    s.stop(&[D]);
    s.start(D);
    assert_eq!(s.replica(D).fault(), None);
    assert_eq!(s.count(crate::Counter::MissedErasure), 0);
}

#[test]
fn r20_an_erasure_waits_for_a_log_that_has_moved_away_until_it_is_deleted() {
    let mut s = Script::wide(&[]);
    s.commit(&["a=<1>", "b=<2>", "c=3"]);
    s.stop(&[C]);
    s.erase("a");
    s.finish_move_to(&[A, B, D]);
    s.erase("b");
    s.pass(2000);
    assert_eq!((s.awaited(), s.cluster.metadata().audit.open_erasures.len()), (vec![C], 2));
    s.heal_to(&["c=3"]);
    assert_eq!((s.cluster.metadata().audit.open_erasures.len(), s.has_files(C)), (0, false));
}

#[test]
fn r20_a_trim_holds_on_a_replica_that_joins_after_it_and_ends_with_one_that_leaves() {
    let mut s = Script::wide(&[]);
    s.commit(&["1", "2", "3"]);
    s.stop(&[C]);
    s.trim(2);
    s.finish_move_to(&[D, A, B]);
    assert_eq!((s.leader(), s.readable(), s.awaited()), (Some(D), vec!["3".to_owned()], vec![C]));
    s.heal_to(&["3"]);
}

#[test]
fn r21_a_tombstone_waits_for_a_replica_that_is_joining_and_not_for_one_that_has_left() {
    let mut s = Script::wide(&PROMPT);
    s.commit(&["a=1", "b=1"]);
    s.hold(&[FetchesOf(E)]);
    s.move_to(&[A, D, E]);
    s.pass_until(|s| s.isr().contains(&D));
    s.stop(&[D]);
    s.commit(&["a="]);
    s.pass(20_000);
    assert_eq!(s.stored(A), ["b=1", "a="]);
    s.cancel_move();
    s.pass(5000);
    assert_eq!((s.stored(A), s.awaited()), (vec!["b=1".to_owned()], vec![D]));
    s.heal_to(&["b=1"]);
}
