//! Deleting on every replica alike: retention, trims, and R14.

use skidway_model::{ErrorCode, LeaderEpoch, NodeId, Offset, Timestamp};

use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::{Death, batch};

const SEVEN: [&str; 7] = ["0", "1", "2", "3", "4", "5", "6"];

fn segment_bases(s: &Script, node: NodeId) -> Vec<u64> {
    let base = |(path, _): (std::path::PathBuf, _)| path.file_stem()?.to_str()?.parse().ok();
    s.files(node, ".log").into_iter().filter_map(base).collect()
}

#[test]
fn r14_a_follower_behind_the_start_restarts_there_with_producers_and_epochs() {
    let mut s = Script::new();
    s.stop(&[C]);
    let first = s.numbered(0);
    s.offset_of(&first);
    s.commit(&SEVEN[1..]);
    s.trim(7);
    s.heal_to(&[]);
    assert_eq!((s.count(Counter::Restarted), s.replica(C).log().end().last_epoch), (1, Some(LeaderEpoch(0))));

    s.elect(C);
    assert_eq!((s.offset_of(&first), s.offset_of(&s.numbered(1))), (Some(0), Some(7)));
}

#[test]
fn r14_a_restart_is_atomic() {
    cut_power_at_each_operation(
        |s| {
            s.commit(&SEVEN[..2]);
            s.stop(&[A]);
            s.commit(&SEVEN[2..]);
            s.trim(7);
            s.hold(&[FetchesOf(A)]);
            s.start(A);
        },
        |s| s.release(&[FetchesOf(A)]),
        |s| {
            s.hold(&[FetchesOf(A), ReopensOf(A)]);
            s.start(A);
            let log = s.replica(A).log();
            assert!([(0, 2), (7, 7)].contains(&(log.start_offset().0, log.end_offset().0)), "{:?}", log.end());
            assert_eq!(s.replica(A).fault(), None);
            s.heal_to(&[]);
        },
    );
}

#[test]
fn r14_retention_does_not_pass_the_watermark() {
    let mut s = Script::with(&[("retention.ms", "1000")]);
    s.commit(&["committed"]);
    s.pass(1400);
    s.hold(&[RepliesTo(C)]);
    s.write(A, "uncommitted");
    s.pass(5000);
    assert_eq!(s.stored(A), ["uncommitted"]);
    s.release(&[RepliesTo(C)]);
    s.pass(200);
    s.heal_to(&[]);
}

#[test]
fn followers_copy_a_timed_roll_and_the_expiry_of_an_idle_topic() {
    let mut s = Script::with(&[("retention.ms", "10000"), ("segment.ms", "1000")]);
    s.commit(&["old"]);
    s.pass(5000);
    assert_eq!([A, B, C].map(|node| segment_bases(&s, node)), [[0, 1]; 3]);
    s.commit(&["young"]);
    s.pass(5000);
    assert_eq!(s.readable(), ["old", "young"]);
    s.pass(200);
    assert_eq!([A, B, C].map(|node| segment_bases(&s, node)), [[1, 2]; 3]);
    s.pass(5000);
    assert_eq!([A, B, C].map(|node| segment_bases(&s, node)), [[2]; 3]);
    assert_eq!(s.offset_of(&s.numbered(0)), Some(2));
}

#[test]
fn followers_copy_retention_by_size_which_keeps_at_least_the_limit() {
    // A batch takes 93 bytes, and a segment three batches.
    let mut s = Script::with(&[("retention.bytes", "400")]);
    s.commit(&SEVEN);
    assert_eq!([A, B, C].map(|node| segment_bases(&s, node)), [[0, 3, 6]; 3]);
    s.commit(&["7"]);
    assert_eq!([A, B, C].map(|node| segment_bases(&s, node)), [[3, 6]; 3]);
}

#[test]
fn a_timestamp_in_the_future_does_not_pin_the_log() {
    let mut s = Script::with(&[("retention.ms", "1000")]);
    let future = Timestamp(s.cluster.clock(A).wall.0 + 600_000);
    s.offset_of(&batch(&["m"], future, None));
    s.pass(1200);
    assert_eq!([A, B, C].map(|node| s.stored(node).len()), [0; 3]);
}

#[test]
fn a_trim_inside_a_batch_holds_through_a_blackout() {
    let mut s = Script::new();
    s.offset_of(&s.batch(&["a", "b", "c"], None));
    s.trim(2);
    assert!(s.cluster.metadata().orders.is_empty());
    s.kill(&[A, B, C], Death::PowerCut);
    s.heal_to(&["c"]);
    let error = s.read_from(s.leader().unwrap(), 1, None).unwrap_err();
    assert_eq!((error.code, error.offset), (ErrorCode::OffsetDeleted, Some(2)));
}

#[test]
fn a_trim_is_confirmed_only_once_it_is_durable() {
    let mut s = Script::new();
    s.commit(&["a", "b"]);
    s.hold(&[SyncsOf(C)]);
    s.trim(1);
    s.pass(1000);
    assert!(s.cluster.metadata().orders.values().flat_map(|order| &order.pending).eq(&[C]));
    s.heal_to(&["b"]);
}

#[test]
fn a_replica_that_was_away_applies_a_trim_before_it_leads() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit_unknown_to(B, "trimmed");
    s.stop(&[B]);
    s.trim(1);
    s.stop(&[A]);
    s.start(B);
    assert_eq!((s.leader(), s.replica(B).log().start_offset()), (Some(B), Offset(1)));
    s.heal_to(&[]);
}

#[test]
fn an_uncleanly_elected_leader_goes_on_from_a_trim_that_is_past_its_end() {
    let mut s = Script::unclean(&[]);
    s.commit(&SEVEN[..1]);
    s.stop(&[C]);
    s.commit(&SEVEN[1..]);
    s.trim(4);
    s.stop(&[B, A]);
    s.start(C);
    s.elect(C);
    s.heal_to(&[]);
    assert_eq!(s.offset_of(&s.numbered(0)), Some(4));
    s.heal_to(&["0"]);
}
