//! A clean history, and one for each anomaly. Each must give exactly what is wrong with it.

use std::ops::Range;

use super::AnomalyKind::*;
use super::*;
use crate::chaos::history::{Answer, Tenure};

const LAST_READER: u32 = 9;

fn run(producer: u32, sequences: Range<u64>, offset: u64) -> Run {
    Run { producer, sequence: sequences.start, offset, count: (sequences.end - sequences.start) as u32 }
}

/// Two producers take turns, up to offset 30.
fn log() -> Vec<Run> {
    vec![run(0, 0..10, 0), run(1, 0..10, 10), run(0, 10..20, 20)]
}

fn with(mut runs: Vec<Run>, more: &[Run]) -> Vec<Run> {
    runs.extend(more);
    runs
}

fn history(acknowledged: Vec<Run>, last_read: Vec<Run>) -> PartitionHistory {
    let mut history = PartitionHistory { acknowledged, ..Default::default() };
    consume(&mut history, LAST_READER, &last_read);
    history.last_read = Some(last_read);
    history
}

fn consume(history: &mut PartitionHistory, consumer: u32, runs: &[Run]) {
    runs.iter().for_each(|run| history.read(consumer, *run));
}

/// A replica with a piece for each ten offsets.
fn replica(broker: u32, offsets: Range<u64>) -> Replica {
    let pieces = offsets.step_by(10).map(|start| Piece { offsets: start..start + 10, digest: start });
    Replica { broker, pieces: pieces.collect(), ..Default::default() }
}

/// The history of [`log`] after retention has removed offsets 0 to 19.
fn expired() -> PartitionHistory {
    let mut history = PartitionHistory { acknowledged: log(), retained_from: 20, ..Default::default() };
    history.gap(LAST_READER, 0..20);
    history.read(LAST_READER, log()[2]);
    history.last_read = Some(vec![log()[2]]);
    history
}

#[track_caller]
fn expect(partition: PartitionHistory, anomalies: &[(AnomalyKind, u64)]) -> Findings {
    let mut history = History::new(2);
    history.partitions[1] = partition;
    let findings = check(&history);
    let found: Vec<_> = findings.anomalies.iter().map(|anomaly| (anomaly.kind, anomaly.count)).collect();
    assert_eq!(found, anomalies, "{:#?}", findings.anomalies);
    assert!(findings.anomalies.iter().all(|anomaly| anomaly.partition == 1));
    findings
}

#[test]
fn a_clean_history_may_have_refused_writes_and_unknown_ones_that_were_stored_or_not() {
    let mut history =
        history(with(log(), &[run(1, 19..21, 33)]), with(log(), &[run(1, 14..17, 30), run(1, 19..21, 33)]));
    history.refused.push(Values { producer: 1, sequences: 10..14 });
    history.unknown.push(Values { producer: 1, sequences: 14..19 });
    consume(&mut history, 0, &[run(0, 0..3, 0), run(0, 3..10, 3), run(1, 0..4, 10)]);
    history.replicas = (1..=3).map(|broker| replica(broker, 0..40)).collect();
    let findings = expect(history, &[]);
    assert_eq!((findings.acknowledged, findings.refused, findings.unknown, findings.unchecked), (32, 4, 5, 0));
}

#[test]
fn an_acknowledged_write_that_is_never_read_is_lost() {
    let findings = expect(history(with(log(), &[run(1, 10..13, 30)]), log()), &[(Lost, 3)]);
    assert_eq!(findings.anomalies[0].message, "writes 10-12 of producer 1, acknowledged at offsets 30-32, are lost");
}

#[test]
fn an_acknowledged_write_whose_offset_went_to_another_is_lost() {
    expect(history(with(log(), &[run(1, 10..14, 20)]), log()), &[(Lost, 4)]);
}

#[test]
fn a_write_that_was_read_once_and_is_gone_at_the_end_is_lost() {
    let mut history = history(log(), log()[..2].to_vec());
    consume(&mut history, 0, &log());
    expect(history, &[(Lost, 10)]);
}

#[test]
fn one_value_at_two_offsets_is_duplicated() {
    expect(history(log(), with(log(), &[run(1, 8..10, 30)])), &[(Duplicated, 2)]);
}

#[test]
fn a_value_read_elsewhere_than_it_was_acknowledged_has_two_offsets() {
    expect(history(with(log(), &[run(1, 10..11, 31)]), with(log(), &[run(1, 10..11, 30)])), &[(Duplicated, 1)]);
}

#[test]
fn two_values_at_one_offset_are_a_change() {
    let mut history = history(log(), log());
    history.unknown.push(Values { producer: 1, sequences: 10..12 });
    consume(&mut history, 0, &[log()[0], run(1, 0..12, 10)]);
    expect(history, &[(Changed, 2)]);
}

#[test]
fn a_log_that_began_again_is_lost_and_changed_but_not_reordered() {
    let (old, new) = ([run(1, 0..5, 0), run(0, 0..5, 5)], [run(0, 5..15, 0)]);
    let mut history = history(with(old.to_vec(), &new), new.to_vec());
    consume(&mut history, 0, &old);
    expect(history, &[(Changed, 10), (Lost, 5), (Lost, 5)]);
}

#[test]
fn a_refused_write_must_not_be_read() {
    let mut history = history(log(), with(log(), &[run(1, 11..12, 30)]));
    history.refused.push(Values { producer: 1, sequences: 10..15 });
    expect(history, &[(RefusedButRead, 1)]);
}

#[test]
fn a_record_that_nobody_wrote_is_invented() {
    let read = with(log(), &[run(1, 10..12, 30), run(Run::STRANGER, 32..33, 32)]);
    expect(history(log(), read), &[(Invented, 2), (Invented, 1)]);
}

#[test]
fn one_producers_writes_out_of_order_are_reordered() {
    let log = with(log(), &[run(1, 13..15, 30), run(1, 10..13, 32)]);
    expect(history(log.clone(), log), &[(Reordered, 3)]);
}

#[test]
fn a_consumer_must_not_skip() {
    let mut history = history(log(), log());
    consume(&mut history, 0, &[log()[0], log()[2]]);
    consume(&mut history, 1, &[run(0, 1..10, 1)]);
    expect(history, &[(ConsumerSkipped, 10), (ConsumerSkipped, 1)]);
}

#[test]
fn a_consumer_must_not_go_back() {
    let mut history = history(log(), log());
    consume(&mut history, 0, &[log()[0], run(0, 6..10, 6), log()[1]]);
    expect(history, &[(ConsumerWentBack, 4)]);
}

#[test]
fn replicas_must_hold_the_same_bytes() {
    let mut history = history(log(), log());
    history.replicas = (1..=3).map(|broker| replica(broker, 0..30)).collect();
    history.replicas[2].pieces[1].digest += 1;
    let message = expect(history, &[(ReplicasDiffer, 1)]).anomalies.remove(0).message;
    assert!(message.contains("log of broker 3") && message.contains("after offset 10"), "{message}");
}

#[test]
fn a_replica_must_not_be_shorter_longer_empty_or_damaged() {
    let damaged = Replica { damage: Some("a bad checksum".to_owned()), ..replica(1, 0..30) };
    for odd in [replica(1, 0..20), replica(1, 10..30), replica(1, 0..40), replica(1, 0..0), damaged] {
        let mut history = history(log(), log());
        history.replicas = vec![odd, replica(2, 0..30), replica(3, 0..30)];
        expect(history, &[(ReplicasDiffer, 1)]);
    }
}

#[test]
fn replicas_that_agree_must_still_hold_what_was_read() {
    let mut history = history(log(), log());
    history.replicas = (1..=3).map(|broker| replica(broker, 0..20)).collect();
    expect(history, &[(ReplicasDiffer, 1); 3]);
}

#[test]
fn what_retention_removed_before_anybody_read_it_is_unchecked() {
    let mut history = expired();
    history.read(0, run(0, 0..6, 0));
    history.gap(0, 6..20);
    history.replicas = vec![replica(1, 10..30), replica(2, 20..30), replica(3, 20..30)];
    assert_eq!(expect(history, &[]).unchecked, 14);
}

#[test]
fn retention_does_not_excuse_a_write_whose_offset_held_another() {
    let mut history = expired();
    history.acknowledged.push(run(2, 0..2, 4));
    consume(&mut history, 0, &log());
    expect(history, &[(Lost, 2)]);
}

#[test]
fn a_deletion_that_retention_was_not_entitled_to_is_a_loss() {
    expect(PartitionHistory { retained_from: 10, ..expired() }, &[(Lost, 10), (ConsumerSkipped, 10)]);
}

#[test]
fn without_a_last_read_only_what_consumers_reached_is_judged() {
    let mut history = PartitionHistory { acknowledged: with(log(), &[run(2, 0..1, 3)]), ..Default::default() };
    history.read(0, log()[0]);
    assert_eq!(expect(history, &[(Lost, 1)]).unchecked, 20);
}

/// An offset that was asked about at `time`, and answered just after.
fn answer(offset: u64, time: u64) -> Answer {
    Answer { offset, asked: time, answered: time + 1 }
}

fn tenure(joined: u64, read: Range<u64>, commits: &[Answer]) -> Tenure {
    Tenure { joined, start: read.start, path: vec![Stride::Read(read)], commits: commits.to_vec() }
}

/// The history of [`log`], in which a member has read up to offset 15, and had 10 acknowledged at time 101.
fn grouped(others: impl IntoIterator<Item = Tenure>, lookups: &[Answer]) -> PartitionHistory {
    let mut history = history(log(), log());
    history.group.tenures = [tenure(0, 0..15, &[answer(10, 100)])].into_iter().chain(others).collect();
    history.group.lookups = lookups.to_vec();
    history
}

#[test]
fn a_group_may_repeat_what_was_not_committed() {
    let lookups = [answer(0, 100), answer(10, 150), answer(30, 400)];
    let findings = expect(grouped([tenure(0, 10..30, &[answer(30, 300)])], &lookups), &[]);
    assert_eq!((findings.commits, findings.redelivered), (2, 5));
    // A commit whose answer was lost can have taken effect.
    expect(grouped([tenure(200, 15..30, &[])], &[answer(15, 150)]), &[]);
    // So can an assignment that was overtaken on its way.
    expect(grouped([tenure(50, 0..5, &[])], &[]), &[]);
}

#[test]
fn a_record_that_no_member_was_handed_is_skipped() {
    expect(grouped([tenure(0, 18..30, &[])], &[]), &[(GroupSkipped, 3)]);
    expect(grouped([], &[answer(30, 400)]), &[(GroupSkipped, 15)]);
}

#[test]
fn a_gap_excuses_the_group_only_where_retention_was_at_work() {
    let with_gap = |retained_from| {
        let mut history = PartitionHistory { retained_from, ..grouped([tenure(0, 10..10, &[])], &[]) };
        history.group.tenures[1].path = vec![Stride::Gap(10..20), Stride::Read(20..30)];
        history
    };
    expect(with_gap(20), &[]);
    expect(with_gap(17), &[(GroupReordered, 3), (GroupSkipped, 3)]);
}

#[test]
fn a_member_that_is_handed_records_out_of_order_is_reordered() {
    let mut history = grouped([tenure(0, 10..20, &[])], &[]);
    history.group.tenures[1].path.extend([Stride::Read(25..30), Stride::Read(20..25)]);
    expect(history, &[(GroupReordered, 10)]);
}

#[test]
fn a_later_owner_that_begins_before_a_commit_repeats_committed_records() {
    expect(grouped([tenure(200, 4..30, &[])], &[]), &[(CommittedButRepeated, 6)]);
    expect(grouped([tenure(0, 4..30, &[answer(30, 300)])], &[]), &[(CommittedButRepeated, 6)]);
}

#[test]
fn an_offset_below_one_that_was_acknowledged_or_shown_is_a_lost_commit() {
    expect(grouped([], &[answer(7, 200)]), &[(CommitLost, 3)]);
    expect(grouped([], &[answer(15, 200), answer(10, 300)]), &[(CommitLost, 5)]);
}

#[test]
fn a_deposed_member_whose_commit_is_taken_sets_the_group_back() {
    let mut history = grouped([tenure(0, 10..30, &[answer(30, 300)])], &[]);
    history.group.tenures[0].commits.push(answer(15, 400));
    expect(history, &[(CommitLost, 15)]);
}
