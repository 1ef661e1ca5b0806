//! Damage, and getting over it without an operator: R15, and the indexes of R16.

use skidway_model::{ErrorCode, NodeId};

use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::{Death, Harm};

/// Three segments' worth.
const VALUES: [&str; 8] = ["0", "1", "2", "3", "4", "5", "6", "7"];

/// A cluster that has committed [`VALUES`], and checkpointed that.
fn filled() -> Script {
    let mut s = Script::new();
    s.commit(&VALUES);
    s.pass(6000);
    s
}

fn flip_last_byte(size: u64) -> Harm {
    Harm::FlipBit(size * 8 - 1)
}

#[test]
fn r15_a_fault_above_the_synced_bound_is_a_torn_tail_and_is_cut() {
    let mut s = filled();
    s.commit(&["torn"]);
    s.kill(&[B], Death::Crash);
    s.harm(B, (".log", 2), |size| Harm::Shorten(size - 10));
    s.hold(&[FetchesOf(B), ReopensOf(B)]);
    s.start(B);
    assert_eq!(s.replica(B).fault(), None);
    assert_eq!(s.stored(B), VALUES);
    s.heal_to(&[&VALUES[..], &["torn"]].concat());
}

#[test]
fn r15_a_fault_below_the_synced_bound_is_damage_and_its_files_are_kept_until_there_is_a_leader() {
    let mut s = filled();
    s.kill(&[A, B, C], Death::Crash);
    s.harm(A, (".log", 2), flip_last_byte);
    let files = s.files(A, "");
    s.start(A);
    s.pass(5000);
    assert!(s.replica(A).fault().unwrap().contains("was synced up to 8"));
    assert_eq!((s.leader(), s.files(A, "")), (None, files));
    s.heal_to(&VALUES);
}

#[test]
fn r15_a_leader_that_reads_damage_does_not_serve_it_and_steps_down() {
    let mut s = filled();
    s.harm(A, (".log", 0), flip_last_byte);
    assert_eq!(s.read_from(A, 0, None).unwrap(), ["0", "1"]);
    assert_eq!(s.read_from(A, 2, None).unwrap_err().code, ErrorCode::StorageFailed);
    assert_eq!((s.leader(), s.isr()), (Some(B), vec![B, C]));
    s.heal_to(&VALUES);
}

#[test]
fn r15_damage_is_not_copied_to_a_follower() {
    let mut s = Script::new();
    s.stop(&[C]);
    s.commit(&VALUES);
    s.pass(200);
    s.harm(A, (".log", 1), flip_last_byte);
    s.start(C);
    assert_eq!(s.leader(), Some(B));
    s.heal_to(&VALUES);
}

#[test]
fn r15_the_checksums_cover_the_frame_the_offset_and_the_epoch() {
    // A frame takes 93 bytes here. The batch's own checksum begins after 45 of them.
    for byte in (0..45).step_by(2) {
        let mut s = Script::new();
        s.commit(&["m"]);
        s.pass(200);
        s.harm(A, (".log", 0), |size| Harm::FlipBit((size - 93 + byte + 1) * 8));
        assert_eq!(s.read_from(A, 0, None).map_err(|error| error.code), Err(ErrorCode::StorageFailed), "byte {byte}");
    }
}

#[test]
fn r15_the_scrub_finds_rot_in_a_follower() {
    let mut s = filled();
    s.harm(C, (".log", 1), flip_last_byte);
    s.stop(&[C]);
    s.start(C);
    assert_eq!(s.isr(), [A, B, C]);
    for _ in 0..2 {
        s.cluster.scrub(C, P);
        s.settle();
    }
    assert_eq!(s.isr(), [A, B]);
    s.heal_to(&VALUES);
}

#[test]
fn r16_indexes_are_rebuilt_without_a_peer() {
    let harms: [fn(u64) -> Harm; 3] = [|_| Harm::Remove, |size| Harm::Shorten(size / 2), |_| Harm::FlipBit(100)];
    for harm in harms {
        let mut s = filled();
        s.stop(&[C, B, A]);
        (0..3).rev().for_each(|number| s.harm(A, (".index", number), harm));
        s.start(A);
        assert_eq!((s.leader(), s.files(A, ".index").len()), (Some(A), 3));
        assert_eq!(s.readable(), VALUES);
    }
}

#[test]
fn a_replica_rebuilds_from_any_harm_to_any_of_its_files() {
    let harms: [fn(u64) -> Harm; 5] = [
        |_| Harm::Remove,
        |_| Harm::Shorten(0),
        |size| Harm::Shorten(size - 1),
        |_| Harm::FlipBit(100),
        flip_last_byte,
    ];
    let files = [(".log", 0), (".log", 1), (".log", 2), (".index", 0), ("checkpoint", 0)];
    for (file, harm) in files.into_iter().flat_map(|file| harms.map(|harm| (file, harm))) {
        let mut s = filled();
        s.kill(&[A], Death::Crash);
        s.harm(A, file, harm);
        s.start(A);
        for _ in 0..3 {
            s.cluster.scrub(A, P);
            s.pass(200);
        }
        s.heal_to(&VALUES);
        assert_eq!(s.count(Counter::Repaired), 1, "{file:?}");
    }
}

#[test]
fn an_empty_disk_is_filled_from_the_start_offset_on() {
    let mut s = filled();
    s.trim(4);
    s.cluster.wipe(B);
    s.heal_to(&VALUES[4..]);
    assert_eq!(s.count(Counter::Restarted), 1);
}

fn lose_checkpoint_and_first_segment(s: &mut Script, node: NodeId) {
    s.harm(node, ("checkpoint", 0), |_| Harm::Remove);
    s.harm(node, (".log", 0), |_| Harm::Remove);
}

#[test]
fn r15_segments_that_are_lost_with_the_checkpoint_are_copied_again() {
    let mut s = filled();
    s.stop(&[C]);
    lose_checkpoint_and_first_segment(&mut s, C);
    s.heal_to(&VALUES);
}

#[test]
fn r15_segments_that_are_lost_with_the_checkpoint_do_not_pass_for_retention_in_an_election() {
    let mut s = filled();
    s.kill(&[A, B, C], Death::PowerCut);
    lose_checkpoint_and_first_segment(&mut s, A);
    s.start(A);
    s.start(B);
    assert_eq!(s.leader(), Some(B));
    s.heal_to(&VALUES);
}

#[test]
fn r15_an_elected_replica_that_loses_its_first_segment_before_its_repair_does_not_lead() {
    let mut s = filled();
    s.hold(&[RepliesTo(B), RepliesTo(C)]);
    s.write(A, "8");
    s.pass(6000);
    s.kill(&[A, B, C], Death::PowerCut);
    s.harm(A, (".log", 2), flip_last_byte);
    s.hold(&[ReopensOf(A)]);
    s.start(A);
    s.start(B);
    assert_eq!(s.leader(), Some(A));
    lose_checkpoint_and_first_segment(&mut s, A);
    s.heal_to(&VALUES);
}

#[test]
fn r15_losing_every_checkpoint_loses_no_record() {
    let mut s = filled();
    s.trim(3);
    s.stop(&[C, B, A]);
    for node in [A, B, C] {
        s.harm(node, ("checkpoint", 0), |_| Harm::Remove);
    }
    s.heal_to(&VALUES[3..]);
}

#[test]
fn r15_a_lost_checkpoint_does_not_bring_trimmed_records_back() {
    let mut s = filled();
    s.trim(1);
    s.kill(&[A, B, C], Death::PowerCut);
    s.harm(A, ("checkpoint", 0), |_| Harm::Remove);
    s.heal_to(&VALUES[1..]);
}
