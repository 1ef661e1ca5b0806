//! Who may lead: R8, R9, R10, R17 and R19.

use std::path::Path;
use std::sync::Arc;

use skidway_model::{DirectoryId, ErrorCode, LeaderEpoch, Offset, PartitionId, TopicId};
use skidway_replica::{Replica, StoredLogs};
use skidway_storage::{Disk, log_dir};

use super::script::Flow::*;
use super::script::*;
use crate::Counter;
use crate::cluster::{Config, Death, Harm};

const FIRST_SEGMENT: (&str, usize) = (".log", 0);

fn lose_last_batch(size: u64) -> Harm {
    Harm::Shorten(size - 1)
}

#[test]
fn r8_the_last_replica_standing_is_not_trusted_after_it_loses_its_tail() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.stop(&[C, B]);
    s.kill(&[A], Death::PowerCut);
    assert_eq!((s.isr(), s.eligible()), (vec![], vec![A, B]));
    s.harm(A, FIRST_SEGMENT, lose_last_batch);
    s.start(A);
    s.pass(5000);
    assert_eq!(s.leader(), None);
    s.start(B);
    assert_eq!(s.leader(), Some(B));
    s.heal_to(&["m"]);
}

#[test]
fn r8_a_replica_is_no_longer_eligible_once_the_isr_is_at_the_minimum() {
    let mut s = Script::new();
    s.stop(&[C, B]);
    assert_eq!(s.eligible(), [B]);
    s.start(C);
    s.commit(&["m"]);
    s.stop(&[C, A]);
    s.start(B);
    s.pass(5000);
    assert_eq!((s.leader(), s.eligible()), (None, vec![A, C]));
    s.heal_to(&["m"]);
}

#[test]
fn r8_a_replica_stays_eligible_while_the_isr_grows_short_of_the_minimum() {
    let mut s = Script::with(&[("min.insync.replicas", "3")]);
    s.commit(&["m"]);
    s.stop(&[C, B]);
    s.start(B);
    assert_eq!((s.isr(), s.eligible()), (vec![A, B], vec![C]));
    s.kill(&[A, B], Death::Crash);
    s.start(C);
    assert_eq!(s.leader(), Some(C));
}

#[test]
fn r9_a_cleanly_stopped_replica_leads_again_in_a_new_epoch() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.stop(&[C, B, A]);
    s.start(A);
    assert_eq!((s.leader(), s.state().leader_epoch), (Some(A), LeaderEpoch(2)));
    assert_eq!(s.readable(), ["m"]);
}

#[test]
fn r9_a_leader_that_restarts_before_anyone_notices_has_lost_its_epoch() {
    let mut s = Script::build(Config { replicas: 1, ..config(&[]) }, 0);
    s.commit(&["m"]);
    s.cluster.kill(A, Death::Crash);
    s.start(A);
    assert_eq!((s.leader(), s.state().leader_epoch), (Some(A), LeaderEpoch(2)));
    assert_eq!(s.readable(), ["m"]);
}

#[test]
fn r9_a_replica_that_restarts_without_a_marker_is_only_a_candidate() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.stop(&[C, B]);
    s.cluster.kill(A, Death::Crash);
    s.start(A);
    assert_eq!((s.leader(), s.eligible(), s.candidates()), (None, vec![B], vec![A]));
}

#[test]
fn r9_a_marker_does_not_vouch_for_a_log_that_differs_from_it() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.stop(&[C, B, A]);
    let (checkpoint, _) = s.files(A, "checkpoint").remove(0);
    s.cluster.harm(A, P, checkpoint.parent().unwrap(), Harm::Remove);
    s.start(A);
    assert_eq!((s.leader(), s.candidates()), (None, vec![A]));
    s.heal_to(&["m"]);
}

#[test]
fn r9_a_marker_vouches_for_one_start_only() {
    for seed in 0..8 {
        let mut s = Script::build(config(&[]), seed);
        s.commit(&["m"]);
        s.stop(&[C, B, A]);
        s.hold(&[HeartbeatsOf(A)]);
        s.start(A);
        s.take(HeartbeatsOf(A));
        s.kill(&[A], Death::PowerCut);
        s.release(&[HeartbeatsOf(A)]);
        s.start(A);
        assert_eq!((s.leader(), s.candidates()), (None, vec![A]));
    }
}

#[test]
fn r9_a_follower_refuses_to_cut_below_its_watermark() {
    let mut s = Script::with(&[("min.insync.replicas", "1")]);
    s.is_beyond_promise = true;
    s.commit(&["m"]);
    s.stop(&[C, B, A]);
    // It keeps its identity, so nothing shows that it has lost its log.
    s.disk(A).wipe();
    s.start(A);
    s.start(B);
    assert_eq!((s.leader(), s.stored(B)), (Some(A), vec!["m".to_owned()]));
    assert!(s.replica(B).fault().unwrap().contains("skidway partition elect"));

    s.elect(B);
    s.start(C);
    s.pass_until(|s| s.state().is_whole());
    assert_eq!(s.stored(A), ["m"]);
}

#[test]
fn r10_after_a_blackout_the_greatest_of_enough_logs_is_elected() {
    let mut s = Script::new();
    s.commit(&["1", "2"]);
    s.kill(&[A, B, C], Death::PowerCut);
    s.harm(A, FIRST_SEGMENT, lose_last_batch);
    s.start(A);
    s.pass(5000);
    assert_eq!((s.leader(), s.stored(A)), (None, vec!["1".to_owned()]));
    s.start(C);
    assert_eq!((s.leader(), s.state().unclean_epoch), (Some(C), None));
    s.heal_to(&["1", "2"]);
}

#[test]
fn r10_an_emptied_directory_answers_with_an_empty_log() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.kill(&[A, B, C], Death::PowerCut);
    s.cluster.wipe(A);
    s.start(A);
    s.start(B);
    assert_eq!(s.leader(), Some(B));
    s.heal_to(&["m"]);
}

#[test]
fn r10_an_emptied_last_leader_waits_for_an_operator_though_no_watermark_tells_on_it() {
    let mut s = Script::unclean(&[("min.insync.replicas", "1")]);
    s.commit_unknown_to(B, "m");
    s.kill(&[B, C], Death::Crash);
    s.kill(&[A], Death::Crash);
    s.cluster.wipe(A);
    s.start(A);
    s.start(B);
    s.pass(10_000);
    assert_eq!((s.leader(), s.watermark(B), s.stored(B)), (None, 0, vec!["m".to_owned()]));
    s.elect(B);
    s.heal_to(&["m"]);
}

#[test]
fn r10_a_directory_that_was_only_missing_leads_when_it_is_back() {
    let mut s = Script::with(&[("min.insync.replicas", "1")]);
    s.commit(&["m"]);
    s.stop(&[C, B, A]);
    let unmounted = s.cluster.back_up(A).unwrap();
    s.cluster.wipe(A);
    s.start(A);
    s.stop(&[A]);
    s.cluster.restore(A, &unmounted);
    s.start(A);
    assert_eq!(s.leader(), Some(A));
    s.heal_to(&["m"]);
}

#[test]
fn r10_under_write_caching_every_candidate_is_heard() {
    let mut s = Script::with(&[("write.caching", "true")]);
    s.commit(&["m"]);
    s.kill(&[A, B, C], Death::Crash);
    for node in [A, B] {
        s.harm(node, FIRST_SEGMENT, |_| Harm::Remove);
        s.start(node);
    }
    s.pass(5000);
    assert_eq!(s.leader(), None);
    s.start(C);
    assert_eq!(s.leader(), Some(C));
    s.heal_to(&["m"]);
}

#[test]
fn r10_a_log_that_ends_below_a_known_watermark_is_not_elected() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.pass(6000);
    s.kill(&[A, B, C], Death::Crash);
    for node in [A, B] {
        s.harm(node, FIRST_SEGMENT, lose_last_batch);
        s.start(node);
    }
    s.pass(5000);
    assert_eq!(s.leader(), None);
    s.heal_to(&["m"]);
}

#[test]
fn r17_a_wiped_leader_does_not_empty_the_topic() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.cluster.wipe(A);
    s.start(A);
    s.pass(1000);
    assert!(s.cluster.replica(A, P).is_none(), "its id is taken until the old session has ended");
    s.heal_to(&["m"]);
}

#[test]
fn r17_a_marker_counts_only_in_the_directory_that_it_was_written_in() {
    let mut s = Script::new();
    s.commit(&["m"]);
    s.stop(&[C, B, A]);
    s.cluster.machine(A).directory = DirectoryId::from_u128(u128::MAX);
    s.start(A);
    assert_eq!((s.leader(), s.candidates()), (None, vec![A]));
}

#[test]
fn r17_a_log_is_neither_adopted_nor_deleted_by_a_topic_of_the_same_name() {
    let mut s = Script::new();
    s.commit(&["m"]);
    let assignment = s.replica(A).assignment().clone();
    s.stop(&[A]);
    let (disk, logs_dir): (Arc<dyn Disk>, _) = (Arc::new(s.disk(A)), Path::new("/data/logs"));
    let mut logs = StoredLogs::recover(&disk, Path::new("/data"), logs_dir).unwrap();
    let namesake = PartitionId { topic: TopicId::from_u128(2), index: 0 };
    let stored = logs.take(namesake, log_dir(logs_dir, "orders", namesake));
    assert_eq!(Replica::new(A, stored, assignment, s.cluster.clock(A)).log().end_offset(), Offset(0));

    s.hold(&[FetchesOf(A)]);
    s.start(A);
    assert_eq!(s.stored(A), ["m"]);
}

/// Leaves C with one record, B with two, and A with three and down. Only A is known to hold all that is committed.
fn lose_the_only_complete_replica(s: &mut Script) {
    s.commit(&["1"]);
    s.stop(&[C]);
    s.commit(&["2"]);
    s.stop(&[B]);
    s.commit(&["3"]);
    s.stop(&[A]);
    s.start(C);
    s.start(B);
}

#[test]
fn r19_without_the_setting_only_an_operator_elects_an_incomplete_replica() {
    let mut s = Script::unclean(&[("min.insync.replicas", "1")]);
    lose_the_only_complete_replica(&mut s);
    s.pass(30_000);
    assert_eq!(s.leader(), None);
    s.elect(C);
    s.heal_to(&["1"]);
}

#[test]
fn r19_an_unclean_election_takes_the_best_log_on_offer() {
    let mut s = Script::unclean(&[("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")]);
    lose_the_only_complete_replica(&mut s);
    s.pass_until(|s| s.leader().is_some());
    assert_eq!(s.leader(), Some(B));
    s.heal_to(&["1", "2"]);
    assert_eq!(s.count(Counter::CutCommitted), 1);
}

#[test]
fn r19_a_consumer_is_told_that_what_it_read_was_replaced() {
    let mut s = Script::unclean(&[("min.insync.replicas", "1")]);
    lose_the_only_complete_replica(&mut s);
    s.elect(B);
    s.commit(&["another 3", "4"]);
    let error = s.read_from(B, 3, Some(LeaderEpoch(0))).unwrap_err();
    assert_eq!((error.code, error.offset), (ErrorCode::LogTruncated, Some(2)));
    assert_eq!(s.read_from(B, 2, Some(LeaderEpoch(0))).unwrap()[0], "another 3");
}

#[test]
fn r19_an_election_is_still_unclean_while_too_few_hold_the_new_history() {
    let mut s = Script::unclean(&[]);
    s.commit(&["m"]);
    s.stop(&[C, B, A]);
    s.start(C);
    s.elect(C);
    assert_eq!(s.readable(), ["m"]);
    s.stop(&[C]);
    s.disk(C).wipe();
    s.cluster.give_up_on(C);
    s.start(C);
    assert_eq!((s.leader(), s.state().unclean_epoch), (Some(C), Some(s.state().leader_epoch)));
}

#[test]
fn r19_an_uncleanly_elected_leader_shows_nothing_that_it_has_not_synced() {
    let mut s = Script::unclean(&[]);
    s.stop(&[C]);
    s.commit(&["m"]);
    s.hold(&[SyncsOf(C)]);
    s.start(C);
    s.elect(C);
    assert_eq!(s.read_from(C, 0, None).unwrap_err().code, ErrorCode::NotLeader);
    s.release(&[SyncsOf(C)]);
    assert_eq!(s.readable(), ["m"]);
}
