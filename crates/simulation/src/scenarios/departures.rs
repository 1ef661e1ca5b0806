//! Decommissioning a broker, running or dead (R20).

use skidway_decisions::ReplicaCommand;
use skidway_model::NodeId;

use super::script::Flow::*;
use super::script::*;
use crate::cluster::Death;

/// Its replica is to go to D.
fn decommission(s: &mut Script, broker: NodeId) {
    let moves = s.cluster.plan(|from| from.iter().map(|node| if *node == broker { D } else { *node }).collect());
    s.order(ReplicaCommand::Decommission { broker, is_dead: !s.cluster.is_running(broker), moves });
    assert!(s.cluster.metadata().is_leaving(broker) || s.cluster.is_retired(broker));
}

#[test]
fn r20_a_running_broker_is_removed_once_its_disk_is_empty() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    s.hold(&[ReportsOf(C)]);
    decommission(&mut s, C);
    s.pass(5000);
    assert_eq!((s.stage(), s.cluster.is_retired(C)), (None, false));
    s.release(&[ReportsOf(C)]);
    s.pass(400);
    assert_eq!((s.cluster.is_retired(C), s.cluster.is_running(C), s.has_files(C)), (true, false, false));
}

#[test]
fn r20_a_dead_broker_is_removed_and_comes_back_only_with_an_empty_directory() {
    let mut s = Script::wide(&[]);
    s.commit(&["a=<1>", "b=2"]);
    s.kill(&[C], Death::Crash);
    s.erase("a");
    decommission(&mut s, C);
    s.pass(2000);
    assert_eq!((s.cluster.is_retired(C), s.awaited(), s.has_files(C)), (true, vec![], true));

    s.start(C);
    s.pass(5000);
    assert!(!s.cluster.metadata().brokers.contains_key(&C));
    s.cluster.wipe(C);
    s.start(C);
    s.finish_move_to(&[C, A, B]);
    s.heal_to(&["b=2"]);
}

#[test]
fn r10_a_broker_that_is_decommissioned_as_dead_counts_as_an_empty_log() {
    let mut s = Script::wide(&[]);
    s.stop(&[C]);
    s.commit(&["1"]);
    s.kill(&[A, B], Death::PowerCut);
    s.start(B);
    s.start(C);
    s.pass(10_000);
    assert_eq!(s.leader(), None);
    decommission(&mut s, A);
    s.pass_until(|s| s.cluster.is_retired(A));
    assert_eq!(s.state().unclean_epoch, None);
    s.heal_to(&["1"]);
}

#[test]
fn r10_a_leaving_broker_that_is_only_down_is_waited_for() {
    let mut s = Script::wide(&[]);
    s.stop(&[C]);
    s.commit(&["1"]);
    s.hold(&[FetchesOf(D)]);
    decommission(&mut s, A);
    s.kill(&[A, B], Death::Crash);
    s.disk(B).wipe();
    s.cluster.give_up_on(B);
    s.start(B);
    s.pass(10_000);
    assert_eq!(s.leader(), None);
    s.heal_to(&["1"]);
}
