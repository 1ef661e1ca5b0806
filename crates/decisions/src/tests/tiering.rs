//! What the controllers record of the object store, and what tiering forbids.

use skidway_model::control::ReportKind;
use skidway_model::{ErrorCode, NodeId};

use super::script::{Cluster, assert_refused, map, profile, setting, upload};
use crate::{Command, SettingsEdit};

const OFF: (&str, &str) = ("remote.storage.enable", "false");
const COMPACT: (&str, &str) = ("cleanup.policy", "compact");

fn tiered() -> Cluster {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.tier(5);
    cluster
}

fn revision(cluster: &Cluster) -> u64 {
    cluster.state().remote.unwrap().revision
}

#[test]
fn only_the_leader_of_the_epoch_adds_the_next_revision_and_the_partition_epoch_stays() {
    let mut cluster = tiered();
    let epoch = cluster.state().partition_epoch;
    for (node, report) in [(2, upload(0, 2, 9)), (1, upload(1, 2, 9)), (1, upload(0, 1, 9)), (1, upload(0, 3, 9))] {
        cluster.report(node, report);
        assert_eq!(revision(&cluster), 1);
    }
    cluster.report(1, upload(0, 2, 9));
    assert_eq!((revision(&cluster), cluster.state().partition_epoch), (2, epoch));

    cluster.kill(&[1]);
    cluster.report(1, upload(0, 3, 9));
    assert_eq!(revision(&cluster), 2);
    cluster.report(cluster.state().leader.unwrap().0, upload(1, 3, 9));
    assert_eq!(revision(&cluster), 3);
}

#[test]
fn a_trim_waits_for_the_store_and_only_the_furthest_does() {
    let mut cluster = tiered();
    let orders = [3, 4].map(|before| {
        let order = cluster.administer(cluster.trim_of(before)).unwrap().orders[0];
        (1..=3).for_each(|node| cluster.report(node, ReportKind::OrderDone(order)));
        order
    });
    assert!(cluster.metadata.orders.keys().eq(&orders[1..]));
    cluster.report(1, ReportKind::RemoteOrderDone { order: orders[1], records: 0 });
    assert!(cluster.metadata.orders.is_empty());
}

#[test]
fn tiering_needs_a_store_which_then_stays_while_anything_is_in_it() {
    let without_store = Cluster::new(1).create("t", 1, 1, &[("remote.storage.enable", "true")]);
    assert_refused(without_store, ErrorCode::InvalidSetting, "set remote.storage.url");

    let mut cluster = tiered();
    let unset = SettingsEdit { unset: vec!["remote.storage.url".into()], ..SettingsEdit::default() };
    let moved = Command::AlterCluster(setting(&[("remote.storage.url", "file:///other")]));
    assert_refused(cluster.administer(Command::AlterCluster(unset)), ErrorCode::InvalidSetting, "while topic t");
    cluster.alter(&[OFF]).unwrap();
    assert_refused(cluster.administer(moved.clone()), ErrorCode::InvalidSetting, "while topic t");
    cluster.report(1, upload(0, 2, 0));
    let unset = SettingsEdit { unset: vec!["remote.storage.url".into()], ..SettingsEdit::default() };
    assert_refused(cluster.administer(Command::AlterCluster(unset)), ErrorCode::InvalidSetting, "has been tiered");
    cluster.administer(moved).unwrap();
    cluster.administer(Command::DeleteTopic { name: "t".into(), id: None, clearance: None }).unwrap();
    let moved_back = Command::AlterCluster(setting(&[("remote.storage.url", "file:///store")]));
    assert_refused(cluster.administer(moved_back), ErrorCode::InvalidSetting, "yet to be carried out");
}

#[test]
fn nothing_compacts_a_topic_that_has_records_in_the_store() {
    let mut cluster = tiered();
    assert_refused(cluster.alter(&[COMPACT]), ErrorCode::InvalidSetting, "cannot include compact");
    assert_refused(cluster.alter(&[COMPACT, OFF]), ErrorCode::InvalidSetting, "cannot include compact");
    let by_default = cluster.administer(Command::AlterCluster(setting(&[COMPACT])));
    assert_refused(by_default, ErrorCode::InvalidSetting, "topic t");
    for controller in [101, 102] {
        let settings = profile(&[COMPACT, ("num.partitions", "2")]);
        cluster.round(|decider, draft| decider.configuration(draft, NodeId(controller), &settings)).unwrap();
    }
    assert_eq!(cluster.metadata.configured, map(&[("num.partitions", "2")]));

    cluster.report(1, upload(0, 2, 0));
    cluster.alter(&[OFF]).unwrap();
    cluster.pass(100);
    assert_eq!(cluster.metadata.configured["log.cleanup.policy"], "compact");
    cluster.report(1, upload(0, 3, 5));
    assert_eq!(revision(&cluster), 2, "an upload that was under way comes too late");
}

#[test]
fn a_local_limit_may_not_pass_a_total_that_somebody_chose() {
    let mut cluster = tiered();
    cluster.alter(&[("local.retention.ms", "30d"), ("local.retention.bytes", "2GiB")]).unwrap();
    for total in [("retention.ms", "7d"), ("retention.bytes", "1GiB")] {
        assert_refused(cluster.alter(&[total]), ErrorCode::InvalidSetting, &format!("above its {}", total.0));
    }
    let unlimited = [("local.retention.ms", "-1"), ("retention.ms", "90d")];
    assert_refused(cluster.alter(&unlimited), ErrorCode::InvalidSetting, "would be unlimited");
}

#[test]
fn turning_tiering_off_deletes_nothing_under_a_minimum() {
    let mut cluster = tiered();
    cluster.alter(&[("retention.min.ms", "1h"), ("remote.log.delete.on.disable", "true")]).unwrap();
    assert_refused(cluster.alter(&[OFF]), ErrorCode::RetentionHold, "remote.log.delete.on.disable");
    cluster.alter(&[OFF, ("remote.log.delete.on.disable", "false")]).unwrap();
}
