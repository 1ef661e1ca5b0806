//! What the audit log records, and what its bounds push out.

use skidway_model::control::ReportKind;
use skidway_model::metadata::{AuditList, Event, SettingChange};
use skidway_model::retention::{Removal, Rule};
use skidway_model::{LeaderEpoch, Moment, NodeId, Offset, OrderId, Timestamp};

use super::erasure::{erase, erasure};
use super::script::{Cluster, deletion, map, setting, user};
use crate::Command;
use crate::audit::{MAX_CHANGES, MAX_REMOVALS};

fn removed(rule: Rule, from: u64, to: u64) -> ReportKind {
    ReportKind::Removed(Removal { rule, from: Offset(from), to: Offset(to), records: to - from, bytes: 100 })
}

fn removals(cluster: &Cluster) -> Vec<(Rule, u64, u64, u64)> {
    let entries = cluster.metadata.audit.removals.values();
    let removals = entries.map(|entry| match entry.event {
        Event::Removed { removal, .. } => (removal.rule, removal.from.0, removal.to.0, removal.bytes),
        _ => panic!("{entry:?} is no removal"),
    });
    removals.collect()
}

fn first(list: &AuditList) -> u64 {
    *list.keys().next().unwrap()
}

#[test]
fn each_change_is_recorded_with_its_time_and_actor() {
    let mut cluster = Cluster::with_topic(&[("retention.ms", "1s")]);
    cluster.pass(500);
    let (partition, leader) = (cluster.id(), NodeId(2));
    for command in [
        Command::AlterTopic { name: "t".into(), edit: setting(&[("retention.ms", "2s")]) },
        Command::AlterTopic { name: "t".into(), edit: setting(&[("retention.ms", "2s")]) },
        Command::AddPartitions { name: "t".into(), total: 5, dry_run: true },
        Command::AddPartitions { name: "t".into(), total: 2, dry_run: false },
        cluster.trim_of(5),
        Command::Elect { partition, leader, leader_epoch: LeaderEpoch(0), end_offset: Offset(9), missed_erasure: true },
        deletion("t"),
        Command::AlterCluster(setting(&[("num.partitions", "4")])),
    ] {
        cluster.administer(command).unwrap();
    }
    let changed = |name: &str, old: Option<&str>, new: &str| Event::SettingsChanged {
        changes: vec![SettingChange { name: name.into(), old: old.map(Into::into), new: Some(new.into()) }],
        hold_released: false,
        by_configuration: false,
    };
    let expected = [
        Event::TopicCreated { partitions: 1, replicas: 3, settings: map(&[("retention.ms", "1000")]) },
        changed("retention.ms", Some("1000"), "2000"),
        Event::PartitionsAdded { from: 1, to: 2 },
        Event::Trimmed { partition: 0, from: Offset(0), before: Offset(5) },
        Event::LeaderForced { partition: 0, leader, end_offset: Offset(9), missed_erasure: true },
        Event::TopicDeleted { partitions: 2 },
        changed("num.partitions", None, "4"),
    ];
    let entries = &cluster.metadata.audit.changes;
    assert_eq!(entries.values().map(|entry| entry.event.clone()).collect::<Vec<_>>(), expected);
    assert!(entries.keys().copied().eq(1..=7));
    assert!(entries.values().skip(1).all(|entry| (entry.time, &entry.actor) == (Timestamp(500), &Some(user()))));
}

#[test]
fn a_removal_extends_the_last_one_that_it_continues_and_a_repeat_adds_nothing() {
    let mut cluster = Cluster::with_topic(&[]);
    let (time, size, compaction) = (Rule::Time, Rule::Size, Rule::Compaction);
    for (rule, from, to) in [(time, 0, 5), (time, 5, 9), (time, 0, 5), (size, 9, 12), (time, 12, 15), (time, 5, 9)] {
        cluster.report(1, removed(rule, from, to));
    }
    assert_eq!(removals(&cluster), [(time, 0, 9, 200), (size, 9, 12, 100), (time, 12, 15, 100)]);

    cluster.now = Moment(2 * 60 * 60 * 1000);
    for (rule, from, to) in [(time, 15, 20), (compaction, 20, 40), (compaction, 20, 40), (compaction, 20, 30)] {
        cluster.report(1, removed(rule, from, to));
    }
    assert_eq!(removals(&cluster)[3..], [(time, 15, 20, 100), (compaction, 20, 40, 100), (compaction, 20, 30, 100)]);
}

#[test]
fn removals_push_out_only_removals_and_nothing_pushes_out_an_open_erasure() {
    let mut cluster = Cluster::with_topic(&[]);
    let new = erasure(&cluster, 1);
    let open = erase(&mut cluster, new).unwrap();
    cluster.report(1, removed(Rule::Time, 0, 1));
    cluster.copy_audit_entry(3, MAX_REMOVALS - 1);
    cluster.report(1, removed(Rule::Time, 5, 6));
    let audit = cluster.metadata.audit.clone();
    assert_eq!((audit.removals.len(), first(&audit.removals), first(&audit.changes)), (MAX_REMOVALS, 4, 1));

    cluster.copy_audit_entry(1, MAX_CHANGES);
    cluster.alter(&[("retention.ms", "1s")]).unwrap();
    let audit = &cluster.metadata.audit;
    assert_eq!((audit.changes.len(), audit.dropped_changes, audit.dropped_removals), (MAX_CHANGES, 2, 1));
    assert!(audit.get(1).is_none() && audit.get(open).is_some());
}

#[test]
fn large_entries_are_bounded_by_their_size() {
    let mut cluster = Cluster::new(1);
    cluster.create("t", 1000, 1, &[]).unwrap();
    let new = erasure(&cluster, 1);
    let number = erase(&mut cluster, new).unwrap();
    let receipt = |order| cluster.report_of(ReportKind::Erased { order: OrderId(order), records: 0 });
    let (reports, epoch): (Vec<_>, _) = ((1..=1000).map(receipt).collect(), cluster.epoch(1));
    cluster.round(|decider, draft| decider.reports(draft, NodeId(1), epoch, &reports)).unwrap();
    cluster.copy_audit_entry(number, 100);
    cluster.alter(&[("retention.ms", "1s")]).unwrap();
    assert!((10..50).contains(&cluster.metadata.audit.changes.len()));
}
