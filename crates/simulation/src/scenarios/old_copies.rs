//! A broker that is restored from an old copy of its directory (R24).

use skidway_model::NodeId;

use super::compaction::PROMPT;
use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::{Backup, Config, Death};

/// One copy with a clean-shutdown marker, and one of the running broker.
fn backups(s: &mut Script, node: NodeId) -> [Backup; 2] {
    s.stop(&[node]);
    let cold = s.cluster.back_up(node).unwrap();
    s.start(node);
    s.pass(3000);
    [cold, s.cluster.back_up(node).unwrap()]
}

fn restore(s: &mut Script, node: NodeId, backup: &Backup) {
    s.kill(&[node], Death::Crash);
    s.cluster.restore(node, backup);
    s.start(node);
}

#[test]
fn r24_an_old_copy_of_the_leader_loses_nothing_and_catches_up() {
    let mut s = Script::new();
    s.commit(&["1"]);
    let backups = backups(&mut s, A);
    s.commit(&["2"]);
    for backup in &backups {
        s.pass_until(|s| s.leader() == Some(A));
        s.stop(&[C, B]);
        restore(&mut s, A, backup);
        s.pass(5000);
        assert_eq!(s.leader(), None);
        s.heal_to(&["1", "2"]);
    }
}

#[test]
fn r24_an_old_copy_that_has_missed_an_erasure_is_copied_afresh() {
    let mut s = Script::new();
    s.commit(&["a=<gone>", "b=1"]);
    let backups = backups(&mut s, C);
    s.erase("a");
    s.heal_to(&["b=1"]);
    for backup in &backups {
        restore(&mut s, C, backup);
        s.heal_to(&["b=1"]);
        assert!(!s.cluster.holds_bytes(C, b"<gone>"));
    }
    assert_eq!(s.count(Counter::MissedErasure), 2);
}

#[test]
fn r24_so_is_one_that_had_confirmed_an_erasure_which_still_stands() {
    let mut s = Script::new();
    s.commit(&["a=<gone>", "b=1"]);
    let backup = s.cluster.back_up(C).unwrap();
    s.hold(&[ChoresOf(B)]);
    s.erase("a");
    s.pass_until(|s| s.awaited() == [B]);
    restore(&mut s, C, &backup);
    s.heal_to(&["b=1"]);
}

#[test]
fn r24_an_outdated_log_is_elected_only_by_an_operator_and_then_keeps_what_it_has() {
    let mut s = Script::build(Config { replicas: 1, ..config(&[("unclean.leader.election.enable", "true")]) }, 0);
    s.commit(&["a=<gone>", "b=1"]);
    let backup = s.cluster.back_up(A).unwrap();
    s.erase("a");
    s.heal_to(&["b=1"]);
    restore(&mut s, A, &backup);
    s.pass(10_000);
    assert_eq!(s.leader(), None);
    s.elect(A);
    s.heal_to(&["a=<gone>", "b=1"]);
    s.stop(&[A]);
    s.heal_to(&["a=<gone>", "b=1"]);
}

#[test]
fn r24_an_old_copy_that_leads_before_it_has_heard_its_leader_serves_nothing_trimmed() {
    let mut s = Script::new();
    s.commit(&["1", "2", "3"]);
    let backup = s.cluster.back_up(C).unwrap();
    s.trim(2);
    assert_eq!(s.awaited(), []);
    s.hold(&[RepliesTo(C)]);
    restore(&mut s, C, &backup);
    s.elect(C);
    s.release(&[RepliesTo(C)]);
    assert_eq!(s.readable(), ["3"]);
}

#[test]
fn r24_an_old_copy_does_not_revive_a_key_whose_tombstone_is_gone() {
    let mut s = Script::with(&PROMPT);
    s.commit(&["a=1", "b=1"]);
    let backups = backups(&mut s, C);
    s.commit(&["a="]);
    s.pass_until(|s| [A, B, C].map(|node| s.stored(node)) == [["b=1"]; 3]);
    for backup in &backups {
        restore(&mut s, C, backup);
        s.heal_to(&["b=1"]);
    }
    assert!(s.count(Counter::MissedTombstones) > 0);
}

#[test]
fn r24_what_a_replica_had_compacted_before_it_was_restored_releases_no_tombstone() {
    let mut s = Script::with(&PROMPT);
    s.commit(&["a=1", "b=1"]);
    let backup = s.cluster.back_up(C).unwrap();
    s.commit(&["a="]);
    s.hold(&[ReportsOf(A)]);
    s.pass(10_000);
    s.hold(&[FetchesOf(C)]);
    restore(&mut s, C, &backup);
    s.release(&[ReportsOf(A)]);
    s.pass(5000);
    assert_eq!(s.stored(A), ["b=1", "a="]);
    s.release(&[FetchesOf(C)]);
    s.pass(5000);
    s.heal_to(&["b=1"]);
}

#[test]
fn r24_a_log_that_had_moved_away_is_deleted_again() {
    let mut s = Script::wide(&[]);
    s.commit(&["1"]);
    let backup = s.cluster.back_up(C).unwrap();
    s.finish_move_to(&[A, B, D]);
    s.heal_to(&["1"]);
    restore(&mut s, C, &backup);
    assert!(s.has_files(C));
    s.heal_to(&["1"]);
    assert!(!s.has_files(C) && s.count(Counter::Stray) > 0);
}

#[test]
fn r24_a_cold_copy_of_every_broker_that_is_as_new_as_the_metadata_keeps_everything() {
    let mut s = Script::with(&PROMPT);
    s.commit(&["a=1", "b=<gone>", "c=1", "d=1", "c="]);
    s.trim(1);
    s.erase("b");
    s.pass(10_000);
    s.stop(&[A, B, C]);
    for node in [A, B, C] {
        let backup = s.cluster.back_up(node).unwrap();
        s.cluster.restore(node, &backup);
    }
    s.heal_to(&["d=1"]);
    assert_eq!((s.count(Counter::MissedErasure), s.count(Counter::MissedTombstones)), (0, 0));
}
