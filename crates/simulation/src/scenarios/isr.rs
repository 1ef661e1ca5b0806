//! Who is in the ISR, and when the watermark moves: R4 to R7, and R18.

use skidway_model::ErrorCode;
use skidway_model::control::ReportKind;
use skidway_replica::Acks;

use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::{Action, Config, Death, Message, settings};

#[test]
fn r4_the_watermark_waits_for_a_proposed_member() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.hold(&[ReportsOf(A)]);
    s.start(C);
    s.hold(&[MetadataTo(A), RepliesTo(C)]);
    s.release(&[ReportsOf(A)]);
    assert_eq!((s.isr(), s.replica(A).assignment().state.isr.len()), (vec![A, B, C], 2));

    let m = s.write(A, "m");
    assert_eq!(s.acked_at(m), None);
    s.release(&[RepliesTo(C)]);
    assert_eq!(s.acked_at(m), Some(0));
}

#[test]
fn r4_the_watermark_waits_for_a_member_until_its_removal_is_committed() {
    let mut s = Script::new();
    s.hold(&[RepliesTo(C), ReportsOf(A)]);
    s.write(A, "m");
    s.pass(12_000);
    assert_eq!(s.watermark(A), 0);
    s.release(&[ReportsOf(A)]);
    assert_eq!((s.isr(), s.watermark(A)), (vec![A, B], 1));
}

#[test]
fn r4_a_late_copy_of_a_refused_proposal_is_not_granted() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.hold(&[ReportsOf(A)]);
    s.start(C);
    let add_c = s.take(ReportsOf(A));
    s.fence(C);
    s.release(&[ReportsOf(A)]);
    s.hold(&[RepliesTo(C)]);
    s.commit(&["m"]);

    s.release(&[HeartbeatsOf(C)]);
    assert!(s.cluster.metadata().is_active(C));
    s.deliver(&add_c);
    assert_eq!(s.isr(), [A, B]);
}

#[test]
fn r4_only_one_proposal_is_in_flight() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.hold(&[ReportsOf(A), RepliesTo(B)]);
    s.start(C);
    s.write(A, "m");
    s.pass(12_000);
    for event in s.take(ReportsOf(A)) {
        let Action::Message(Message::Reports(_, reports)) = event.action else { panic!("not a report") };
        assert!(matches!(&reports[0].kind, ReportKind::ProposeIsr { isr, .. } if isr.len() == 3), "{reports:?}");
    }
    s.release(&[ReportsOf(A)]);
    s.pass_until(|s| s.isr() == [A, C]);
}

#[test]
fn r5_a_follower_must_reach_the_epoch_start_although_the_watermark_is_lower() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit_unknown_to(B, "m");
    s.kill(&[A], Death::Crash);
    s.hold(&[RepliesTo(C)]);
    s.start(C);
    s.pass(1000);
    assert_eq!((s.watermark(B), s.isr()), (0, vec![B]));
    s.release(&[RepliesTo(C)]);
    assert_eq!(s.isr(), [B, C]);
}

#[test]
fn r5_a_follower_must_have_synced_up_to_the_watermark() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit(&["m"]);
    s.hold(&[SyncsOf(C)]);
    s.start(C);
    s.pass(1000);
    assert_eq!((s.stored(C).len(), s.isr()), (1, vec![A, B]));
    s.release(&[SyncsOf(C)]);
    assert_eq!(s.isr(), [A, B, C]);
}

#[test]
fn r5_a_follower_must_have_fetched_in_this_epoch() {
    let mut s = Script::new();
    s.fence(C);
    s.hold(&[FetchesOf(C)]);
    s.elect(B);
    s.release(&[HeartbeatsOf(C)]);
    s.pass(1000);
    assert_eq!(s.isr(), [A, B]);
    s.release(&[FetchesOf(C)]);
    assert_eq!(s.isr(), [A, B, C]);
}

#[test]
fn r5_a_follower_leaves_once_it_has_lagged_for_the_limit() {
    let mut s = Script::new();
    s.pass(5000);
    s.hold(&[RepliesTo(C)]);
    let m = s.write(A, "m");
    s.pass(10_000);
    assert_eq!((s.isr(), s.failure(m).code), (vec![A, B, C], ErrorCode::Timeout));
    s.pass(400);
    assert_eq!((s.isr(), s.watermark(A)), (vec![A, B], 1));
}

#[test]
fn r5_a_follower_that_is_always_one_write_behind_stays() {
    let mut s = Script::new();
    s.hold(&[FetchesOf(C)]);
    s.write(A, "first");
    for _ in 0..30 {
        let progress = s.take(FetchesOf(C));
        s.write(A, "next");
        s.deliver(&progress);
        s.pass(1000);
    }
    assert_eq!(s.count(Counter::IsrShrunk), 0);
}

#[test]
fn r5_on_an_idle_partition_a_live_stream_is_enough() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.hold(&[FetchesOf(B), FetchesOf(C)]);
    s.cluster.perform(crate::cluster::Event { from: C, to: A, pid: 0, action: Action::Disconnect });
    s.pass(30_000);
    assert_eq!(s.isr(), [A, B]);
}

#[test]
fn r6_a_proposed_follower_that_comes_back_empty_is_not_admitted() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit(&["m"]);
    s.hold(&[ReportsOf(A)]);
    s.start(C);
    let epoch = s.cluster.metadata().brokers[&C].epoch;
    s.cluster.wipe(C);
    s.hold(&[RepliesTo(C)]);
    s.start(C);
    s.pass_until(|s| s.cluster.metadata().brokers[&C].epoch > epoch && s.cluster.metadata().is_active(C));

    s.release(&[ReportsOf(A)]);
    assert_eq!(s.isr(), [A, B]);
    s.heal_to(&["m"]);
}

#[test]
fn r6_a_fenced_broker_cannot_join_however_well_it_follows() {
    let mut s = Script::new();
    s.fence(C);
    s.commit(&["m"]);
    s.pass(2000);
    assert_eq!((s.stored(C).len(), s.isr()), (1, vec![A, B]));
    s.release(&[HeartbeatsOf(C)]);
    assert_eq!(s.isr(), [A, B, C]);
}

#[test]
fn r6_a_stopping_broker_cannot_join() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.hold(&[ReportsOf(A)]);
    s.start(C);
    s.stop(&[C]);
    s.release(&[ReportsOf(A)]);
    assert_eq!(s.isr(), [A, B]);
    s.commit(&["m"]);
}

#[test]
fn r7_below_the_minimum_weaker_writes_are_taken_and_stay_unreadable() {
    let mut s = Script::new();
    s.commit(&["safe"]);
    s.stop(&[B, C]);
    let one = s.send(A, &s.batch(&["acks=1"], None), Acks::Leader);
    let zero = s.send(A, &s.batch(&["acks=0"], None), Acks::None);
    assert_eq!((s.acked_at(one), s.acked_at(zero)), (Some(1), Some(2)));
    assert_eq!(s.readable(), ["safe"]);
    s.start(B);
    assert_eq!(s.readable(), ["safe", "acks=1", "acks=0"]);
}

#[test]
fn r7_below_the_minimum_acks_all_is_refused_before_the_append() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit(&["with two"]);
    s.stop(&[B]);
    let refused = s.write(A, "with one");
    let error = s.failure(refused);
    assert_eq!((error.code, error.outcome_unknown), (ErrorCode::NotEnoughReplicas, false));
    assert!(error.message.contains("has 1 in-sync replica and needs 2 (min.insync.replicas)"), "{error}");
    s.heal_to(&["with two"]);
}

#[test]
fn r7_a_write_that_waits_while_the_isr_falls_short_has_an_unknown_outcome() {
    let mut s = Script::new();
    s.hold(&[RepliesTo(B), RepliesTo(C)]);
    let m = s.write(A, "m");
    s.kill(&[B, C], Death::Crash);
    assert_eq!((s.failure(m).code, s.failure(m).outcome_unknown), (ErrorCode::NotEnoughReplicas, true));
    s.heal_to(&["m"]);
}

#[test]
fn r7_the_minimum_changes_under_the_partition_epoch() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.hold(&[ReportsOf(A)]);
    s.start(C);
    let made_under_two = s.take(ReportsOf(A));
    s.set("min.insync.replicas", "3");
    s.deliver(&made_under_two);
    let refused = s.write(A, "refused");
    assert_eq!((s.isr(), s.failure(refused).code), (vec![A, B], ErrorCode::NotEnoughReplicas));
    s.set("min.insync.replicas", "2");
    s.commit(&["m"]);
}

#[test]
fn r18_a_frozen_leader_does_not_evict_its_followers() {
    let cluster = settings(&[("broker.session.timeout.ms", 60_000)]);
    let mut s = Script::build(Config { cluster, ..config(&[]) }, 0);
    s.hold(&[FetchesOf(B), FetchesOf(C)]);
    s.write(A, "m");
    s.frozen.insert(A);
    s.pass(15_000);

    // Its timers run before it gets to the fetches that have been waiting.
    s.frozen.clear();
    s.pass(400);
    s.release(&[FetchesOf(B), FetchesOf(C)]);
    assert_eq!((s.count(Counter::IsrShrunk), s.watermark(A)), (0, 1));
}

#[test]
fn r18_a_leader_whose_disk_stalls_resigns_and_evicts_nobody() {
    let mut s = Script::new();
    s.hold(&[WritesOf(A)]);
    s.write(A, "m");
    s.pass(11_000);
    assert_eq!((s.leader(), s.isr()), (Some(B), vec![B, C]));
    s.heal_to(&["m"]);
}

#[test]
fn r18_a_frozen_controller_fences_nobody() {
    let mut s = Script::new();
    s.cluster.now.0 += 20_000;
    s.cluster.run_round();
    s.settle();
    assert_eq!(s.isr(), [A, B, C]);
}
