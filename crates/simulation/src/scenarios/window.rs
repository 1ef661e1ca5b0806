//! The guaranteed window, and erasure.

use skidway_model::retention::{Block, Rule};
use skidway_model::{ErrorCode, NodeId, Timestamp};
use skidway_replica::Acks;

use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::{Config, Death, Harm, batch};

fn has_bytes(s: &Script, value: &str) -> [bool; 3] {
    [A, B, C].map(|node| s.cluster.holds_bytes(node, value.as_bytes()))
}

fn pending(s: &Script) -> Vec<NodeId> {
    s.cluster.metadata().orders.values().flat_map(|order| order.pending.iter().copied()).collect()
}

#[test]
fn the_minimum_holds_against_size_and_time() {
    let mut s = Script::with(&[("retention.min.ms", "5000"), ("retention.ms", "1000"), ("retention.bytes", "0")]);
    s.commit(&["m"]);
    s.pass(4800);
    assert_eq!([A, B, C].map(|node| s.stored(node)), [["m"]; 3]);
    s.pass(200);
    assert_eq!([A, B, C].map(|node| s.stored(node).len()), [0; 3]);
}

#[test]
fn age_counts_from_the_append_through_a_blackout_and_a_rebuild() {
    let mut s = Script::with(&[("retention.min.ms", "20000"), ("retention.ms", "1000")]);
    let appended = s.cluster.clock(A).wall;
    s.offset_of(&batch(&["m"], Timestamp(appended.0 - 600_000), None));
    s.kill(&[A, B, C], Death::PowerCut);
    s.heal_to(&["m"]);
    s.cluster.wipe(C);
    s.pass(4000);
    s.heal_to(&["m"]);
    s.elect(C);
    s.pass_until(|s| s.stored(C).is_empty());
    assert_eq!(s.cluster.clock(A).wall.since(appended).as_millis(), 20_000);
}

#[test]
fn a_hold_suspends_the_ceiling_and_every_other_rule() {
    let mut s =
        Script::with(&[("retention.min.ms", "forever"), ("retention.max.ms", "1000"), ("retention.ms", "1000")]);
    s.commit(&["m"]);
    s.pass(30_000);
    assert_eq!(s.readable(), ["m"]);
    let (leader, now) = (s.replica(A), s.cluster.clock(A));
    let fate = leader.fates(now, &leader.assignment().settings, &[])[0].fate;
    assert_eq!((fate.block, fate.goes), (Some(Block::Hold), None));
}

#[test]
fn a_replica_that_missed_a_hold_copies_back_what_it_deleted() {
    let mut s = Script::with(&[("retention.max.ms", "8000")]);
    s.commit(&["m"]);
    s.hold(&[MetadataTo(C), FetchesOf(C), RepliesTo(C)]);
    s.fence(C);
    s.set("retention.min.ms", "forever");
    s.pass(8000);
    assert_eq!(s.stored(C), NOTHING);
    s.cluster.kill(C, Death::Crash);
    s.heal_to(&["m"]);
}

#[test]
fn the_ceiling_is_exact_for_readers_whatever_the_timestamp() {
    let mut s = Script::with(&[("retention.max.ms", "10000"), ("retention.ms", "-1")]);
    s.offset_of(&batch(&["old"], Timestamp(s.cluster.clock(A).wall.0 + 600_000), None));
    s.cluster.now.0 += 1;
    s.commit(&["young"]);
    s.cluster.now.0 += 9998;
    assert_eq!(s.readable(), ["old", "young"]);
    s.cluster.now.0 += 1;
    assert_eq!(s.read_from(A, 0, None).unwrap(), ["young"]);
    let error = s.read_from(A, 0, None).unwrap_err();
    assert_eq!((error.code, error.offset), (ErrorCode::OffsetDeleted, Some(1)));
}

#[test]
fn under_a_trickle_a_segment_is_split_once_and_bytes_go_within_the_grace() {
    let topic = [("retention.max.ms", "10000"), ("retention.grace.ms", "2000"), ("retention.ms", "-1")];
    let mut s = Script::build(Config { segment_bytes: 1 << 20, ..config(&topic) }, 0);
    let value = |number: u64| format!("<record {number}>");
    for number in 0..95_u64 {
        s.commit(&[&value(number)]);
        if let Some(young) = number.checked_sub(49) {
            assert_eq!(s.readable()[0], value(young));
        }
        if let Some(gone) = number.checked_sub(60) {
            assert_eq!(has_bytes(&s, &value(gone)), [false; 3], "record {gone}");
        }
        s.pass(200);
    }
    assert_eq!((s.count(Counter::Split), has_bytes(&s, &value(50))), (3, [true; 3]));
}

#[test]
fn a_replica_that_is_cut_off_applies_the_ceiling_by_itself() {
    let mut s = Script::with(&[("retention.max.ms", "5000")]);
    s.commit(&["<old>"]);
    s.hold(&[RepliesTo(C), MetadataTo(C)]);
    s.pass(6000);
    assert_eq!(has_bytes(&s, "<old>"), [false; 3]);
}

#[test]
fn a_ceiling_that_waits_for_the_minimum_isr_is_overdue() {
    let mut s = Script::with(&[("retention.max.ms", "2000")]);
    s.stop(&[B, C]);
    s.send(A, &s.batch(&["<m>"], None), Acks::Leader);
    s.pass(2800);
    assert!(!s.replica(A).overdue(s.cluster.clock(A)).ceiling);
    s.pass(400);
    assert!(s.replica(A).overdue(s.cluster.clock(A)).ceiling);
    s.heal_to(&[]);
    assert_eq!(has_bytes(&s, "<m>"), [false; 3]);
}

#[test]
fn every_segment_goes_at_the_time_that_is_explained() {
    let topic = [("retention.ms", "6000"), ("retention.min.ms", "3000"), ("retention.max.ms", "8000")];
    let mut s = Script::with(&topic);
    for timestamp_shift in [-5000, 0, -9000, 0] {
        s.offset_of(&batch(&["m"], Timestamp(s.cluster.clock(A).wall.0 + timestamp_shift), None));
        s.pass(1000);
        if timestamp_shift == -5000 {
            let (leader, now) = (s.replica(A), s.cluster.clock(A));
            let fate = leader.fates(now, &leader.assignment().settings, &[])[0].fate;
            assert_eq!((fate.rule.unwrap().0, fate.block), (Rule::Time, Some(Block::Minimum)));
        }
    }
    let explained = s.replica(A).fates(s.cluster.clock(A), &s.replica(A).assignment().settings, &[]);
    assert_eq!((explained.len(), explained[1].fate.block), (3, Some(Block::Earlier)));
    for segment in explained {
        s.pass_until(|s| s.replica(A).start_offset() >= segment.span.end_offset);
        assert!((0..200).contains(&(s.cluster.clock(A).wall.0 - segment.fate.goes.unwrap().0)), "{segment:?}");
    }
}

#[test]
fn an_erasure_takes_one_key_up_to_the_committed_end_on_any_topic() {
    let mut s = Script::new();
    s.offset_of(&s.batch(&["a=<1>", "b=<2>", "keyless"], None));
    s.erase("a");
    s.commit(&["a=<3>"]);
    s.pass(1000);
    s.heal_to(&["b=<2>", "keyless", "a=<3>"]);
    assert_eq!((has_bytes(&s, "<1>"), has_bytes(&s, "<2>")), ([false; 3], [true; 3]));
}

#[test]
fn an_erased_record_is_unreadable_before_it_is_gone() {
    let mut s = Script::new();
    s.commit(&["a=<1>", "b=<2>"]);
    s.erase("a");
    assert_eq!((s.readable(), has_bytes(&s, "<1>")), (vec!["b=<2>".to_owned()], [true; 3]));
}

#[test]
fn a_replica_that_was_away_is_pending_and_serves_nothing_erased() {
    let mut s = Script::new();
    s.commit(&["a=<1>", "b=<2>"]);
    s.stop(&[C]);
    s.erase("a");
    s.pass(2000);
    assert_eq!((pending(&s), has_bytes(&s, "<1>")), (vec![C], [false, false, true]));
    s.frozen.insert(C);
    s.start(C);
    s.elect(C);
    assert_eq!(s.readable(), ["b=<2>"]);
    s.frozen.clear();
    s.heal_to(&["b=<2>"]);
    assert_eq!(has_bytes(&s, "<1>"), [false; 3]);
}

#[test]
fn r22_a_lagging_follower_never_stores_what_its_leader_has_yet_to_erase() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit(&["a=<1>", "b=<2>"]);
    s.hold(&[ChoresOf(A)]);
    s.erase("a");
    s.start(C);
    s.pass(1000);
    assert_eq!((pending(&s), s.stored(C)), (vec![A], vec!["b=<2>".to_owned()]));
    assert_eq!(has_bytes(&s, "<1>"), [true, false, false]);
    s.heal_to(&["b=<2>"]);
}

#[test]
fn r22_a_reply_from_before_an_erasure_is_dropped_after_it() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit(&["a=<1>", "b=<2>"]);
    s.hold(&[RepliesTo(C)]);
    s.start(C);
    s.erase("a");
    s.pass_until(|s| s.cluster.metadata().orders.is_empty());
    s.heal_to(&["b=<2>"]);
    assert_eq!(has_bytes(&s, "<1>"), [false; 3]);
}

#[test]
fn an_erasure_that_waits_for_the_minimum_isr_is_overdue() {
    let mut s = Script::new();
    s.commit(&["a=<1>"]);
    s.stop(&[B, C]);
    s.send(A, &s.batch(&["b=<2>"], None), Acks::Leader);
    s.erase("a");
    s.pass(2000);
    assert!(s.replica(A).overdue(s.cluster.clock(A)).erasure);
    s.heal_to(&["b=<2>"]);
}

#[test]
fn a_log_whose_discarding_failed_half_way_does_not_escape_an_erasure() {
    for operations in 0..60 {
        let mut s = Script::new();
        s.commit(&["a=<1>", "b=<2>"]);
        s.stop(&[C]);
        s.harm(C, ("checkpoint", 0), |_| Harm::Remove);
        s.hold(&[ReopensOf(C)]);
        s.start(C);
        s.disk(C).fail_after(operations);
        s.release(&[ReopensOf(C)]);
        s.erase("a");
        s.heal_to(&["b=<2>"]);
        assert_eq!(has_bytes(&s, "<1>"), [false; 3], "after {operations} operations");
    }
}

#[test]
fn a_replica_that_missed_a_hold_copies_back_while_the_isr_is_short_too() {
    let mut s = Script::with(&[("retention.max.ms", "8000")]);
    s.commit(&["m"]);
    s.hold(&[MetadataTo(C)]);
    s.fence(C);
    s.set("retention.min.ms", "forever");
    s.stop(&[B]);
    s.pass(8000);
    assert_eq!(s.stored(C), NOTHING);
    s.release(&[MetadataTo(C), HeartbeatsOf(C)]);
    s.pass_until(|s| s.isr() == [A, C]);
    assert_eq!(s.stored(C), ["m"]);
}
