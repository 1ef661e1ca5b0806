//! Proposals to change the ISR (R4, R6).

use skidway_model::control::{Report, ReportKind};
use skidway_model::{ErrorCode, NodeId};

use super::script::{Cluster, assert_refused};

const MIN_ISR: &str = "min.insync.replicas";

#[test]
fn r4_only_the_leader_changes_the_isr_and_only_at_the_current_epoch() {
    let mut cluster = Cluster::with_topic(&[]);
    let (before, shrink) = (cluster.state(), cluster.proposal(&[1, 2]));
    cluster.deliver(2, shrink.clone());
    assert_eq!(cluster.state(), before);

    cluster.deliver(1, shrink.clone());
    cluster.expect("leader 1, isr 1 2");
    cluster.propose(&[1, 2, 3]);
    cluster.deliver(1, shrink);
    cluster.expect("leader 1, isr 1 2 3");
}

#[test]
fn r4_a_refusal_raises_the_epoch_so_a_late_copy_is_not_granted() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.kill(&[3]);
    let grow = cluster.proposal(&[1, 2, 3]);
    cluster.deliver(1, grow.clone());
    assert!(cluster.state().partition_epoch > grow.partition_epoch);

    cluster.beat(3);
    cluster.deliver(1, grow);
    cluster.expect("leader 1, isr 1 2");
}

#[test]
fn r4_a_proposal_without_the_leader_or_with_a_stranger_is_refused() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.start_unclean(4);
    for isr in [&[2, 3][..], &[], &[1, 2, 4]] {
        cluster.propose(isr);
        cluster.expect("leader 1, isr 1 2 3");
    }
}

#[test]
fn r6_a_follower_that_has_restarted_or_is_stopping_cannot_join() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.propose(&[1, 2]);
    let seen_before_restart = cluster.proposal(&[1, 2, 3]);
    cluster.start_unclean(3);
    assert_eq!(cluster.state().partition_epoch, seen_before_restart.partition_epoch);
    cluster.deliver(1, seen_before_restart);
    cluster.expect("leader 1, isr 1 2");

    cluster.stop(3);
    cluster.propose(&[1, 2, 3]);
    cluster.expect("leader 1, isr 1 2");
}

#[test]
fn r7_the_minimum_changes_under_the_partition_epoch_and_cannot_exceed_the_replicas() {
    let mut cluster = Cluster::with_topic(&[]);
    let pending = cluster.proposal(&[1, 2]);
    cluster.alter(&[(MIN_ISR, "3")]).unwrap();
    assert_eq!(cluster.state().min_isr, 3);
    cluster.deliver(1, pending);
    cluster.expect("leader 1, isr 1 2 3");

    assert_refused(cluster.alter(&[(MIN_ISR, "4")]), ErrorCode::InvalidSetting, "use at most 3");
    assert_refused(cluster.create("u", 1, 1, &[(MIN_ISR, "2")]), ErrorCode::InvalidSetting, "use at most 1");
}

#[test]
fn r7_lowering_the_minimum_to_the_isr_clears_the_eligible() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.kill_in_turn(&[3, 2]);
    cluster.expect("leader 1, isr 1, eligible 2");
    cluster.alter(&[(MIN_ISR, "1")]).unwrap();
    cluster.expect("leader 1, isr 1");
    assert!(cluster.state().has_min_isr());
}

#[test]
fn r7_lowering_the_minimum_without_a_leader_does_not_let_one_suspect_log_win() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.kill_in_turn(&[3, 2, 1]);
    cluster.alter(&[(MIN_ISR, "1")]).unwrap();
    cluster.start_unclean(2);
    cluster.log_ends(2, 0, 5);
    cluster.expect("eligible 1, candidates 2");

    cluster.start_clean(1);
    cluster.expect("leader 1, isr 1");
    assert_eq!(cluster.state().min_isr, 1);
}

#[test]
fn r7_a_raised_minimum_keeps_the_eligible_until_the_isr_reaches_it() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.propose(&[1, 2]);
    cluster.propose(&[1]);
    cluster.alter(&[(MIN_ISR, "3")]).unwrap();
    cluster.propose(&[1, 3]);
    cluster.expect("leader 1, isr 1 3, eligible 2");
    assert!(!cluster.state().has_min_isr());
}

#[test]
fn r8_only_a_departure_below_the_minimum_makes_a_replica_eligible() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.propose(&[1, 2]);
    cluster.expect("leader 1, isr 1 2");
    cluster.propose(&[1]);
    cluster.expect("leader 1, isr 1, eligible 2");

    // 3 is running too, but may lack what 1 and 2 committed.
    cluster.kill(&[1]);
    cluster.expect("leader 2, isr 2, eligible 1");
    cluster.kill(&[2]);
    cluster.expect("eligible 1 2");
    cluster.beat(1);
    cluster.expect("leader 1, isr 1, eligible 2");
}

#[test]
fn r8_replicas_that_leave_together_are_all_eligible() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.propose(&[1]);
    cluster.expect("leader 1, isr 1, eligible 2 3");
    cluster.propose(&[1, 2, 3]);
    cluster.kill(&[1, 2, 3]);
    cluster.expect("eligible 1 2 3");
}

#[test]
fn r8_the_eligible_are_forgotten_once_the_watermark_can_move() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.propose(&[1]);
    cluster.propose(&[1, 3]);
    cluster.expect("leader 1, isr 1 3");
    cluster.kill(&[1, 3]);
    cluster.expect("eligible 1 3");
}

#[test]
fn r15_a_failed_replica_is_not_relied_on_and_always_learns_that_it_was_heard() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.report(1, ReportKind::Failed);
    cluster.expect("leader 2, isr 2 3");
    cluster.report(3, ReportKind::Failed);
    cluster.expect("leader 2, isr 2, candidates 3");

    let before = cluster.state().partition_epoch;
    cluster.report(1, ReportKind::Failed);
    assert!(cluster.state().partition_epoch > before);
    cluster.kill(&[2]);
    cluster.pass(5000);
    cluster.expect("eligible 2, candidates 3");
}

#[test]
fn r18_a_leader_that_resigns_leaves_the_isr_only_if_another_can_lead() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.report(2, ReportKind::Resign);
    cluster.expect("leader 1, isr 1 2 3");
    cluster.report(1, ReportKind::Resign);
    cluster.expect("leader 2, isr 2 3");
    cluster.report(2, ReportKind::Resign);
    cluster.expect("leader 3, isr 3, eligible 2");

    let before = cluster.state().partition_epoch;
    cluster.report(3, ReportKind::Resign);
    cluster.expect("leader 3, isr 3, eligible 2");
    assert!(cluster.state().partition_epoch > before);
}

#[test]
fn reports_on_partitions_that_the_sender_does_not_hold_change_nothing() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.start_unclean(4);
    let (version, report) = (cluster.metadata.version, cluster.report_of(ReportKind::Failed));
    let mut unknown = report.partition;
    unknown.index = 9;
    cluster.deliver(4, report.clone());
    cluster.deliver(1, Report { partition: unknown, ..report });
    assert_eq!((cluster.metadata.version, cluster.state().leader), (version, Some(NodeId(1))));
}
