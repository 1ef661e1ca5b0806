//! Moving replicas (R20). D and E hold nothing at first.

use skidway_decisions::ReplicaCommand;
use skidway_model::ErrorCode;
use skidway_model::metadata::MoveStage;

use super::script::Flow::*;
use super::script::*;
use crate::cluster::{Config, Death, settings};

#[test]
fn r20_the_old_replicas_stay_until_the_new_ones_are_in_sync() {
    for target in [[A, B, D], [D, E, C]] {
        let mut s = Script::wide(&[]);
        s.commit(&["1"]);
        s.hold(&[SyncsOf(D)]);
        s.move_to(&target);
        s.pass(30_000);
        assert_eq!((s.stage(), s.state().original()), (Some(MoveStage::Copying), vec![A, B, C]));
        assert!([A, B, C].into_iter().all(|node| s.isr().contains(&node) && s.has_files(node)));

        s.heal_to(&["1"]);
        assert_eq!((s.state().replicas.as_slice(), s.leader()), (&target[..], Some(target[0])));
        assert!([A, B, C, D, E].into_iter().all(|node| s.has_files(node) == target.contains(&node)));
    }
}

#[test]
fn r20_a_copy_holds_up_no_write_and_is_not_missed() {
    let mut s = Script::build(Config { replicas: 1, ..config(&[]) }, 0);
    s.commit(&["1"]);
    s.hold(&[SyncsOf(B), SyncsOf(C)]);
    s.move_to(&[A, B, C]);
    s.pass(30_000);
    s.commit(&["2"]);
    assert_eq!((s.state().min_isr, s.state().is_whole(), s.isr()), (1, true, vec![A]));
    s.heal_to(&["1", "2"]);
    assert_eq!(s.state().min_isr, 2);

    s.finish_move_to(&[C]);
    s.commit(&["3"]);
    s.heal_to(&["1", "2", "3"]);
    assert_eq!(s.state().min_isr, 1);
}

#[test]
fn r20_a_move_does_not_take_the_isr_below_the_minimum() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.stop(&[B, C]);
    s.move_to(&[B, C, D]);
    s.pass(5000);
    assert_eq!((s.stage(), s.isr()), (Some(MoveStage::TooFewInSync), vec![A, D]));
    s.commit(&["2"]);
    s.heal_to(&["1", "2"]);
}

#[test]
fn r20_a_cancel_keeps_a_new_replica_while_it_is_counted_on() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.hold(&[FetchesOf(E)]);
    s.move_to(&[A, D, E]);
    s.pass(1000);
    s.stop(&[B, C]);
    s.commit(&["2"]);
    s.cancel_move();
    assert_eq!((s.state().replicas.clone(), s.state().is_cancelling()), (vec![A, B, C, D], true));

    // Now it is out of the ISR too, and the only one besides A that has everything.
    s.stop(&[D]);
    s.pass(5000);
    assert_eq!(s.eligible(), [D]);
    s.cluster.wipe(A);
    s.heal_to(&["1", "2"]);
    assert_eq!((s.state().replicas.clone(), s.has_files(D)), (vec![A, B, C], false));
}

#[test]
fn r20_a_cancel_keeps_a_new_replica_that_is_a_candidate() {
    let mut s = Script::wide(&[]);
    s.hold(&[FetchesOf(E)]);
    s.move_to(&[A, D, E]);
    s.pass_until(|s| s.isr().contains(&D));
    s.stop(&[B, C]);
    s.commit(&["1"]);
    s.kill(&[D], Death::Crash);
    s.hold(&[FetchesOf(D)]);
    s.start(D);
    s.cancel_move();
    s.pass(1000);
    assert_eq!((s.candidates(), s.has_files(D)), (vec![D], true));
    s.cluster.wipe(A);
    s.heal_to(&["1"]);
}

#[test]
fn r20_a_move_goes_on_through_a_failover_and_the_death_of_its_leader() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.hold(&[SyncsOf(D)]);
    s.move_to(&[D, B, C]);
    s.pass(1000);
    s.cluster.fail_over();
    s.kill(&[A], Death::PowerCut);
    s.release(&[SyncsOf(D)]);
    s.pass_until(|s| s.stage().is_none());
    s.heal_to(&["1"]);
    assert_eq!(s.leader(), Some(D));
}

#[test]
fn r20_a_fetch_that_is_ahead_of_its_leaders_metadata_is_kept() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.hold(&[MetadataTo(A)]);
    s.move_to(&[A, B, D]);
    s.heal_to(&["1"]);
}

#[test]
fn r20_a_leader_that_missed_a_replicas_leaving_serves_its_successor_afresh() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.hold(&[ReportsOf(A)]);
    s.move_to(&[A, B, D]);
    s.pass(1000);
    assert_eq!(s.stored(D), ["1"]);
    s.hold(&[MetadataTo(A)]);
    s.cancel_move();
    s.move_to(&[A, B, D]);
    s.take(MetadataTo(A));
    assert_eq!(s.count(crate::Counter::LogDropped), 1);
    s.heal_to(&["1"]);
}

#[test]
fn r20_a_leader_that_leaves_lets_its_writes_settle_first() {
    let mut s = Script::wide(&[]);
    s.hold(&[ReportsOf(A)]);
    s.move_to(&[B, C, D]);
    s.hold(&[SyncsOf(C)]);
    let in_flight = s.write(A, "1");
    s.release(&[ReportsOf(A)]);
    assert_eq!((s.stage(), s.leader(), s.acked_at(in_flight)), (Some(MoveStage::HandingOver), Some(A), None));
    let late = s.write(A, "2");
    assert_eq!((s.failure(late).code, s.failure(late).outcome_unknown), (ErrorCode::NotLeader, false));

    s.release(&[SyncsOf(C)]);
    assert_eq!((s.stage(), s.leader(), s.acked_at(in_flight)), (None, Some(B), Some(0)));
    s.heal_to(&["1"]);
}

#[test]
fn r20_a_transfer_sticks_and_without_a_controller_does_not_stop_writes_for_long() {
    let mut s = Script::new();
    s.hold(&[ReportsOf(A)]);
    s.order(ReplicaCommand::TransferLeader { partition: P, to: C });
    s.pass(2000);
    s.commit(&["1"]);
    assert_eq!(s.leader(), Some(A));
    s.release(&[ReportsOf(A)]);
    s.pass(10_000);
    assert_eq!(s.leader(), Some(C));
}

#[test]
fn r20_the_throttle_paces_only_the_copy_and_producers_cannot_outrun_it() {
    let cluster = settings(&[("replica.move.bytes.per.second", 1024)]);
    let mut s = Script::build(Config { brokers: 4, cluster, ..config(&[]) }, 0);
    let value = "x".repeat(400);
    s.stop(&[B]);
    s.commit(&[value.as_str(); 20]);
    let backlog = s.replica(A).log().size_bytes();
    s.move_to(&[A, B, D]);
    s.start(B);
    assert_eq!(s.stored(B).len(), 20);

    // The writes are nearly five times as fast as the throttle.
    let began = s.cluster.now;
    while s.stage().is_some() {
        let left = s.replica(A).copies().next().unwrap().left_bytes as i64;
        let expected = backlog as i64 - s.cluster.now.since(began).as_millis() as i64 * 1024 / 1000;
        assert!((left - expected).abs() < 600, "{left} bytes are left, and not about {expected}");
        s.commit(&[value.as_str(); 2]);
        s.pass(200);
    }
    assert!(s.cluster.now.since(began).as_secs() >= 8);
}
