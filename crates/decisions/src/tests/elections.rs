//! Which replica may lead after a restart or a failure (R9, R10).

use skidway_model::control::{LogEnd, Registration, ReportKind};
use skidway_model::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Offset, Result};

use super::script::{Cluster, assert_refused, log_end};
use crate::{Command, Outcome};

/// All three fail together, and the given ones come back without a marker.
fn after_a_power_cut(settings: &[(&str, &str)], back: &[u32]) -> Cluster {
    let mut cluster = Cluster::with_topic(settings);
    cluster.kill(&[1, 2, 3]);
    back.iter().for_each(|node| cluster.start_unclean(*node));
    cluster
}

fn elect(cluster: &mut Cluster, leader: u32, leader_epoch: LeaderEpoch) -> Result<Outcome> {
    cluster.administer(Command::Elect {
        partition: cluster.id(),
        leader: NodeId(leader),
        leader_epoch,
        end_offset: Offset(0),
        missed_erasure: false,
    })
}

#[test]
fn r9_a_clean_restart_stays_eligible_and_leads_in_a_new_epoch() {
    let mut cluster = Cluster::with_topic(&[]);
    [3, 2, 1].into_iter().for_each(|node| cluster.stop(node));
    cluster.start_clean(3);
    cluster.expect("eligible 1 2");
    cluster.start_clean(1);
    cluster.expect("leader 1, isr 1, eligible 2");
    assert_eq!((cluster.state().leader_epoch, cluster.state().unclean_epoch), (LeaderEpoch(2), None));
}

#[test]
fn r9_a_marker_vouches_only_for_its_own_epoch_directory_and_partitions() {
    let flaws: [fn(&mut Registration); 4] = [
        |registration| registration.clean_shutdown = None,
        |registration| registration.clean_shutdown.as_mut().unwrap().epoch.0 -= 1,
        |registration| registration.clean_shutdown.as_mut().unwrap().intact.clear(),
        |registration| registration.directory = DirectoryId::from_u128(99),
    ];
    for flaw in flaws {
        let mut cluster = after_a_power_cut(&[], &[]);
        let mut registration = cluster.clean_registration(2);
        flaw(&mut registration);
        cluster.start(&registration);
        cluster.expect("eligible 1 3, candidates 2");
    }
}

#[test]
fn r9_a_leader_that_restarts_before_it_is_fenced_loses_its_place() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.start_unclean(1);
    cluster.expect("leader 2, isr 2 3");
    cluster.start_unclean(2);
    cluster.expect("leader 3, isr 3, candidates 2");
}

#[test]
fn r10_the_greatest_log_is_elected_once_enough_candidates_have_answered() {
    for (first, second, winner) in [((0, 5), (0, 9), 2), ((1, 5), (0, 9), 1), ((0, 9), (0, 9), 1)] {
        let mut cluster = after_a_power_cut(&[], &[1, 2]);
        cluster.log_ends(2, second.0, second.1);
        cluster.pass(5000);
        cluster.expect("eligible 3, candidates 1 2");
        cluster.log_ends(1, first.0, first.1);
        cluster.expect(&format!("leader {winner}, isr {winner}, eligible 3, candidates {}", 3 - winner));
        assert_eq!(cluster.state().unclean_epoch, None);
    }
}

#[test]
fn r10_a_replica_that_left_the_isr_early_neither_counts_nor_wins() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.kill_in_turn(&[3, 2, 1]);
    cluster.start_unclean(3);
    cluster.start_unclean(1);
    cluster.log_ends(3, 7, 100);
    cluster.report(1, ReportKind::LogEnd { end: LogEnd::default(), watermark: Offset(0) });
    cluster.expect("eligible 2, candidates 1");

    cluster.start_unclean(2);
    cluster.log_ends(3, 7, 100);
    cluster.report(1, ReportKind::LogEnd { end: LogEnd::default(), watermark: Offset(0) });
    cluster.log_ends(2, 0, 9);
    cluster.expect("leader 2, isr 2, candidates 1");
}

#[test]
fn r10_a_log_that_is_known_to_lack_committed_records_waits_for_an_operator() {
    let mut cluster = after_a_power_cut(&[], &[1, 2]);
    let damaged = LogEnd { last_epoch: Some(LeaderEpoch(0)), offset: Offset(3) };
    cluster.report(1, ReportKind::LogEnd { end: damaged, watermark: Offset(9) });
    cluster.log_ends(2, 0, 8);
    cluster.pass(5000);
    cluster.expect("eligible 3, candidates 1 2");

    let leader_epoch = cluster.state().leader_epoch;
    elect(&mut cluster, 2, leader_epoch).unwrap();
    assert_eq!(cluster.state().leader, Some(NodeId(2)));
}

#[test]
fn r10_an_answer_dies_with_its_process_and_with_the_partitions_state() {
    let mut cluster = after_a_power_cut(&[], &[1, 2]);
    cluster.log_ends(1, 0, 9);
    cluster.start_unclean(1);
    cluster.log_ends(2, 0, 5);
    cluster.expect("eligible 3, candidates 1 2");

    let before_the_damage = cluster.report_of(log_end(0, 5));
    cluster.report(2, ReportKind::Failed);
    cluster.deliver(2, before_the_damage);
    cluster.log_ends(1, 0, 4);
    cluster.expect("eligible 3, candidates 1 2");
    cluster.log_ends(2, 0, 3);
    cluster.expect("leader 1, isr 1, eligible 3, candidates 2");
}

#[test]
fn r10_a_raised_minimum_does_not_ask_for_more_answers_than_there_are_candidates() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.kill(&[3]);
    cluster.alter(&[("min.insync.replicas", "3")]).unwrap();
    cluster.start_unclean(1);
    cluster.start_unclean(2);
    cluster.log_ends(1, 0, 9);
    cluster.log_ends(2, 0, 5);
    cluster.expect("leader 1, isr 1, candidates 2");
}

#[test]
fn r10_a_sole_replica_leads_again_once_it_has_answered_and_is_active() {
    let mut cluster = Cluster::new(1);
    cluster.create("t", 1, 1, &[]).unwrap();
    let registration = cluster.registration(1);
    cluster.register(&registration).unwrap();
    cluster.log_ends(1, 0, 9);
    cluster.expect("candidates 1");
    cluster.pass(100);
    cluster.expect("leader 1, isr 1");
}

#[test]
fn r10_under_write_caching_all_must_answer_and_the_election_counts_as_unclean() {
    let mut cluster = after_a_power_cut(&[("write.caching", "true")], &[1, 2]);
    cluster.log_ends(1, 0, 5);
    cluster.log_ends(2, 0, 5);
    cluster.expect("eligible 3, candidates 1 2");

    cluster.start_unclean(3);
    [(1, 5), (2, 5), (3, 9)].into_iter().for_each(|(node, offset)| cluster.log_ends(node, 0, offset));
    cluster.expect("leader 3, isr 3, candidates 1 2");
    assert_eq!(cluster.state().unclean_epoch, Some(cluster.state().leader_epoch));
}

#[test]
fn r19_an_unclean_election_needs_the_setting_and_takes_the_best_log_on_offer() {
    let mut cluster = Cluster::with_topic(&[("min.insync.replicas", "1")]);
    cluster.propose(&[1]);
    cluster.kill(&[1]);
    cluster.log_ends(2, 0, 5);
    cluster.pass(5000);
    cluster.expect("eligible 1");

    cluster.alter(&[("unclean.leader.election.enable", "true")]).unwrap();
    cluster.fail_over();
    cluster.log_ends(2, 0, 5);
    cluster.pass(900);
    cluster.log_ends(3, 0, 7);
    cluster.pass(100);
    cluster.expect("leader 3, isr 3");
    assert_eq!(cluster.state().unclean_epoch, Some(cluster.state().leader_epoch));
}

#[test]
fn r19_an_operators_election_drops_the_replicas_of_the_old_history() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.propose(&[1, 2]);
    cluster.kill(&[1, 2]);
    let epoch = cluster.state().leader_epoch;
    assert_refused(elect(&mut cluster, 4, epoch), ErrorCode::InvalidRequest, "choose from 1, 2, 3");
    assert_refused(elect(&mut cluster, 1, epoch), ErrorCode::NotEnoughBrokers, "is down");
    assert_refused(elect(&mut cluster, 3, LeaderEpoch(0)), ErrorCode::InvalidRequest, "changed its leader");

    elect(&mut cluster, 3, epoch).unwrap();
    cluster.expect("leader 3, isr 3");
    assert_eq!(cluster.state().unclean_epoch, Some(epoch.next()));
    cluster.kill(&[3]);
    cluster.start_clean(1);
    cluster.expect("eligible 3");
}

#[test]
fn r19_an_operators_choice_of_a_complete_replica_keeps_the_others_standing() {
    let mut cluster = Cluster::with_topic(&[]);
    elect(&mut cluster, 2, LeaderEpoch(0)).unwrap();
    cluster.expect("leader 2, isr 1 2 3");
    cluster.propose(&[2]);
    elect(&mut cluster, 3, LeaderEpoch(1)).unwrap();
    cluster.expect("leader 3, isr 3, eligible 1 2");
}

#[test]
fn leadership_returns_to_the_preferred_replica_after_two_unbroken_seconds_in_sync() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.start_unclean(1);
    cluster.pass(5000);
    for isr in [&[1, 2, 3][..], &[2, 3], &[1, 2, 3]] {
        cluster.propose(isr);
        cluster.pass(1900);
        assert_eq!(cluster.state().leader, Some(NodeId(2)));
    }
    cluster.pass(200);
    cluster.expect("leader 1, isr 1 2 3");
}

#[test]
fn leadership_does_not_return_to_a_broker_that_is_falling_silent() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.start_unclean(1);
    cluster.propose(&[1, 2, 3]);
    cluster.running.remove(&1);
    cluster.pass(2900);
    cluster.expect("leader 2, isr 1 2 3");
}
