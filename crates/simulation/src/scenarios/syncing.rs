//! What counts as stored, and disks that fail or fill up: R11 and R16.

use skidway_model::{ErrorCode, LeaderEpoch};
use skidway_replica::Acks;

use super::script::Flow::*;
use super::script::*;
use crate::cluster::Death;

#[test]
fn r11_a_write_waits_for_the_sync_of_every_replica() {
    for slow in [A, B] {
        let mut s = Script::new();
        s.hold(&[SyncsOf(slow)]);
        let m = s.write(A, "m");
        // A change of state makes the followers say again where they stand.
        s.set("min.insync.replicas", "3");
        assert_eq!((s.acked_at(m), s.watermark(A)), (None, 0));
        s.release(&[SyncsOf(slow)]);
        assert_eq!(s.acked_at(m), Some(0));
    }
}

#[test]
fn r11_acks_1_waits_for_the_sync_of_the_leader_alone() {
    let mut s = Script::new();
    s.hold(&[SyncsOf(A), SyncsOf(B), SyncsOf(C)]);
    let m = s.send(A, &s.batch(&["m"], None), Acks::Leader);
    assert_eq!(s.acked_at(m), None);
    s.release(&[SyncsOf(A)]);
    assert_eq!(s.acked_at(m), Some(0));
}

#[test]
fn r11_write_caching_acknowledges_without_a_sync() {
    let mut s = Script::with(&[("write.caching", "true")]);
    s.commit(&["makes the files"]);
    for node in [A, B, C] {
        s.disk(node).fail_syncs(true);
    }
    s.commit(&["m"]);
}

#[test]
fn r11_a_recovered_tail_is_synced_before_it_is_advertised() {
    for seed in 0..8 {
        let mut s = Script::build(config(&[]), seed);
        s.commit(&["x"]);
        s.hold(&[SyncsOf(B)]);
        s.write(A, "m");
        s.kill(&[B], Death::Crash);
        s.start(B);
        assert_eq!(s.isr(), [A, B, C]);

        s.kill(&[B], Death::PowerCut);
        s.hold(&[FetchesOf(B)]);
        s.start(B);
        assert_eq!(s.stored(B), ["x", "m"]);
    }
}

#[test]
fn r11_a_late_sync_does_not_vouch_for_new_bytes() {
    let mut s = Script::new();
    s.commit(&["x"]);
    s.hold(&[CompletionsOf(A)]);
    s.strand_on_a(&s.batch(&["doomed"], None));
    let m = s.write(B, "m");
    s.release(&[FetchesOf(A)]);

    // The sync of the doomed record returns now, when A has been told to cut it. Nothing is appended before the cut.
    s.hold(&[WritesOf(A)]);
    s.release(&[CompletionsOf(A)]);
    assert_eq!((s.acked_at(m), s.replica(A).log().durable_offset().0, s.replica(A).log().end_offset().0), (None, 1, 1));
    s.heal_to(&["x", "m"]);
}

#[test]
fn r11_a_power_cut_during_a_truncation_is_not_taken_for_damage() {
    cut_power_at_each_operation(
        |s| {
            s.commit(&["x"]);
            s.hold(&[RepliesTo(B), RepliesTo(C), FetchesOf(A)]);
            for doomed in ["a", "b", "c", "d"] {
                s.write(A, doomed);
            }
            s.pass(6000);
            s.elect(B);
            s.write(B, "m");
        },
        |s| s.release(&[FetchesOf(A)]),
        |s| {
            s.hold(&[ReopensOf(A)]);
            s.start(A);
            assert_eq!(s.replica(A).fault(), None);
            s.heal_to(&["x", "m"]);
        },
    );
}

#[test]
fn r11_a_leader_that_cannot_store_what_it_has_served_gives_up_its_epoch() {
    let mut s = Script::new();
    s.commit(&["x"]);
    s.hold(&[ReportsOf(A)]);
    s.disk(A).fail_writes(true);
    let served = s.write(A, "served");
    s.disk(A).fail_writes(false);
    assert!(s.failure(served).outcome_unknown);
    assert_eq!(s.stored(B), ["x", "served"]);

    // However long the controller takes to hear of it, A does not issue offset 1 again.
    s.pass(2000);
    let other = s.write(A, "other");
    assert_eq!(s.failure(other).code, ErrorCode::NotLeader);
    s.release(&[ReportsOf(A)]);
    assert_eq!((s.leader(), s.state().leader_epoch), (Some(B), LeaderEpoch(1)));
    s.heal_to(&["x", "served"]);
}

#[test]
fn r16_a_failed_sync_is_not_retried() {
    let mut s = Script::new();
    s.commit(&["x"]);
    s.disk(B).keep_cache_after_failed_sync(true);
    s.disk(B).fail_syncs(true);
    let m = s.write(A, "m");
    s.disk(B).fail_syncs(false);
    assert_eq!((s.isr(), s.acked_at(m)), (vec![A, C], Some(1)));
    s.heal_to(&["x", "m"]);

    // A second sync would have succeeded without writing anything, and only a power cut would show it.
    s.kill(&[B], Death::PowerCut);
    s.hold(&[FetchesOf(B)]);
    s.start(B);
    assert_eq!(s.stored(B), ["x", "m"]);
}

#[test]
fn r16_new_logs_and_segments_survive_a_blackout() {
    let values = ["1", "2", "3", "4"];
    for (seed, count) in (0..12).zip([1, 4].into_iter().cycle()) {
        let mut s = Script::build(config(&[]), seed);
        s.commit(&values[..count]);
        s.kill(&[A, B, C], Death::PowerCut);
        s.hold(&[FetchesOf(A), FetchesOf(B), FetchesOf(C)]);
        for node in [A, B, C] {
            s.start(node);
            assert_eq!(s.stored(node), values[..count]);
        }
    }
}

#[test]
fn a_full_leader_refuses_writes_serves_reads_and_resumes_by_itself() {
    let mut s = Script::new();
    s.commit(&["1"]);
    s.cluster.machine(A).full = true;
    s.pass(200);
    let refused = s.write(A, "refused");
    let error = s.failure(refused);
    assert_eq!((error.code, error.is_retriable(), error.outcome_unknown), (ErrorCode::StorageFull, true, false));
    assert_eq!(s.readable(), ["1"]);
    s.cluster.machine(A).full = false;
    s.pass(200);
    s.commit(&["2"]);
    s.heal_to(&["1", "2"]);
}

#[test]
fn a_full_follower_leaves_the_isr_at_once_and_still_deletes() {
    let mut s = Script::new();
    s.commit(&["1", "2", "3", "4"]);
    s.cluster.machine(C).full = true;
    s.pass(200);
    let last = s.write(A, "5");
    assert_eq!((s.isr(), s.acked_at(last)), (vec![A, B], Some(4)));
    s.trim(3);
    assert_eq!((s.stored(C), s.files(C, ".log").len()), (vec!["4".to_owned()], 1));
    s.cluster.machine(C).full = false;
    s.heal_to(&["4", "5"]);
}

#[test]
fn a_disk_that_fills_in_the_middle_of_a_write_loses_nothing() {
    let mut s = Script::new();
    s.commit(&["1"]);
    let used: u64 = s.disk(A).files().iter().map(|(_, size)| size).sum();
    s.disk(A).set_capacity(Some(used + 20));
    s.write(A, "2");
    s.pass(3000);
    s.commit(&["3"]);
    s.disk(A).set_capacity(None);
    s.heal_to(&["1", "2", "3"]);
}
