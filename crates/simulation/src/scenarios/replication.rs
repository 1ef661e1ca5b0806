//! Following a leader, and what a new one shows: R1, R2, R3 and R12.

use skidway_model::{ErrorCode, LeaderEpoch, Offset};

use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::Death;
use crate::oracle::frames_from;

#[test]
fn r1_a_restarted_follower_keeps_what_is_above_its_stale_watermark() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit_unknown_to(B, "m");
    s.stop(&[B]);
    s.hold(&[FetchesOf(B)]);
    s.start(B);
    assert_eq!((s.watermark(B), s.stored(B)), (0, vec!["m".to_owned()]));

    s.kill(&[A], Death::Crash);
    assert_eq!(s.leader(), Some(B));
    s.heal_to(&["m"]);
}

#[test]
fn r1_every_copy_of_a_batch_carries_the_epoch_of_its_leader() {
    let mut s = Script::new();
    s.commit(&["by A"]);
    s.stop(&[A]);
    s.commit(&["by B"]);
    s.heal_to(&["by A", "by B"]);
    for node in [A, B, C] {
        let frames = frames_from(s.replica(node).log(), Offset(0)).unwrap();
        assert_eq!(frames.iter().map(|frame| frame.header.leader_epoch).collect::<Vec<_>>(), [0, 1]);
    }
}

#[test]
fn r2_a_log_of_the_same_length_is_still_found_to_diverge() {
    let mut s = Script::new();
    s.commit(&["x"]);
    s.strand_on_a(&s.batch(&["doomed"], None));
    let m = s.write(B, "m");
    s.release(&[FetchesOf(A)]);
    assert_eq!(s.acked_at(m), Some(1));
    s.heal_to(&["x", "m"]);
}

#[test]
fn r2_after_quick_elections_the_follower_asks_until_the_logs_agree() {
    let mut s = Script::new();
    s.commit(&["x"]);
    s.hold(&[FetchesOf(A), RepliesTo(B), RepliesTo(C)]);
    s.write(A, "a0");
    s.elect(B);
    s.write(B, "b1");
    s.write(B, "b1 too");
    s.elect(A);
    s.write(A, "a2");
    s.elect(B);
    s.write(B, "b3");

    // B's epoch 1 ends at offset 3, but A never had that epoch: it cuts to its own end of epoch 0, and asks again.
    s.release(&[FetchesOf(A)]);
    assert_eq!(s.count(Counter::CutDivergent), 2);
    s.heal_to(&["x", "b1", "b1 too", "b3"]);
}

#[test]
fn r3_a_fetch_from_an_earlier_epoch_is_not_a_copy() {
    let mut s = Script::new();
    s.hold(&[RepliesTo(C), FetchesOf(A), FetchesOf(B)]);
    s.write(A, "m");
    let b_has_m = s.take(FetchesOf(B));
    s.release(&[FetchesOf(B)]);
    s.elect(C);
    assert_eq!(s.stored(B), NOTHING);

    s.hold(&[FetchesOf(B)]);
    s.elect(A);
    s.release(&[RepliesTo(C)]);
    s.deliver(&b_has_m);
    assert_eq!(s.watermark(A), 0);
    s.heal_to(&["m"]);
}

#[test]
fn r3_a_diverging_fetch_is_not_a_copy() {
    let mut s = Script::new();
    s.strand_on_a(&s.batch(&["doomed"], None));
    let m = s.write(B, "m");
    s.hold(&[RepliesTo(A)]);
    s.release(&[FetchesOf(A)]);
    assert_eq!((s.acked_at(m), s.watermark(B), s.watermark(A)), (None, 0, 0));
    s.heal_to(&["m"]);
}

#[test]
fn r3_a_late_reply_does_not_cut_committed_records() {
    let mut s = Script::new();
    s.strand_on_a(&s.batch(&["doomed"], None));
    s.hold(&[RepliesTo(A)]);
    s.release(&[FetchesOf(A)]);
    let cut_back = s.take(RepliesTo(A));
    s.deliver(&cut_back);
    s.release(&[RepliesTo(A)]);
    s.commit(&["m"]);

    s.deliver(&cut_back);
    assert_eq!(s.replica(A).fault(), None);
    assert_eq!(s.stored(A), ["m"]);
}

#[test]
fn r3_a_read_that_a_new_epoch_overtakes_is_void() {
    let mut s = Script::new();
    s.commit(&["x"]);
    s.hold(&[RepliesTo(B), RepliesTo(C), ReadsOf(A)]);
    s.write(A, "doomed");
    s.cluster.scrub(A, P);
    s.elect(B);
    assert_eq!(s.stored(A), ["x"]);

    // The read finds the file shorter than it was told. That is no damage.
    s.release(&[ReadsOf(A)]);
    assert_eq!((s.replica(A).fault(), s.isr()), (None, vec![A, B, C]));
}

#[test]
fn r3_replies_that_are_lost_repeated_or_out_of_order_do_no_harm() {
    let mut s = Script::new();
    s.hold(&[RepliesTo(B)]);
    s.write(A, "1");
    let first = s.take(RepliesTo(B));
    s.write(A, "2");
    let second = s.take(RepliesTo(B));
    s.write(A, "3");
    s.take(RepliesTo(B));
    for replies in [&first, &first, &second, &first] {
        s.deliver(replies);
    }
    assert_eq!(s.stored(B), ["1", "2"]);
    s.write(A, "4");
    s.heal_to(&["1", "2", "3", "4"]);
}

#[test]
fn r12_a_new_leader_marks_its_stale_watermark_as_provisional() {
    let mut s = Script::new();
    s.commit_unknown_to(B, "m");
    s.hold(&[FetchesOf(C)]);
    s.kill(&[A], Death::Crash);
    let latest = |s: &Script| s.cluster.bounds(B, P, LeaderEpoch(0)).map(|it| (it.high_watermark.0, it.provisional));
    assert_eq!(latest(&s), Some((0, true)));
    s.release(&[FetchesOf(C)]);
    assert_eq!(latest(&s), Some((1, false)));
}

#[test]
fn r12_a_read_between_the_watermark_and_the_end_is_empty() {
    let mut s = Script::new();
    s.commit_unknown_to(B, "m");
    s.hold(&[FetchesOf(C)]);
    s.kill(&[A], Death::Crash);
    assert_eq!(s.read_from(B, 1, Some(LeaderEpoch(0))).unwrap(), NOTHING);
    // No real consumer can be further on.
    s.is_beyond_promise = true;
    assert_eq!(s.read_from(B, 2, None).unwrap_err().code, ErrorCode::OffsetOutOfRange);
}

#[test]
fn r12_waiting_writes_fail_as_unknown_when_the_epoch_changes() {
    let mut s = Script::new();
    let doomed = s.strand_on_a(&s.batch(&["doomed"], None));
    let failure = s.failure(doomed);
    assert_eq!((failure.code, failure.outcome_unknown), (ErrorCode::NotLeader, true));
}

#[test]
fn r12_a_deposed_leader_refuses_a_client_that_has_seen_its_successor() {
    let mut s = Script::new();
    s.hold(&[MetadataTo(A)]);
    s.fence(A);
    s.commit(&["m"]);
    let seen = s.cluster.bounds(B, P, LeaderEpoch(0)).unwrap();
    assert!(s.replica(A).is_leader());
    assert_eq!(s.replica(A).bounds(seen.leader_epoch).unwrap_err().code, ErrorCode::NotLeader);
}
