//! Commands on topics, and their limits.

use skidway_model::control::ReportKind;
use skidway_model::metadata::OrderKind;
use skidway_model::{ErrorCode, LeaderEpoch, NodeId, Offset, OrderId, Result, TopicId};

use super::script::{Cluster, assert_refused};
use crate::{Command, NewTopic, Outcome};

fn trim(cluster: &mut Cluster, before: u64) -> Result<Outcome> {
    cluster.administer(cluster.trim_of(before))
}

fn pending(cluster: &Cluster) -> Vec<(OrderKind, Vec<u32>)> {
    let orders = cluster.metadata.orders.values();
    orders.map(|order| (order.kind, order.pending.iter().map(|node| node.0).collect())).collect()
}

#[test]
fn a_topic_has_three_replicas_by_default_except_in_a_cluster_of_one() {
    let create = |mut cluster: Cluster| {
        let topic = cluster.new_topic("t");
        cluster.administer(Command::CreateTopic(topic))?;
        Ok((cluster.state().replicas.len(), cluster.state().min_isr))
    };
    assert_eq!(create(Cluster::with_controllers(&[1], 1)), Ok((1, 1)));
    assert_eq!(create(Cluster::with_controllers(&[1], 3)), Ok((3, 2)));
    assert_refused(create(Cluster::with_controllers(&[9], 1)), ErrorCode::NotEnoughBrokers, "has 1 broker;");
}

#[test]
fn a_refused_repeated_or_dry_command_changes_nothing() {
    let mut cluster = Cluster::with_topic(&[]);
    let version = cluster.metadata.version;
    for (name, partitions, replicas, code, cause) in [
        ("t", 1, 1, ErrorCode::TopicExists, "exists already"),
        ("a b", 1, 1, ErrorCode::InvalidRequest, "contains ' '"),
        ("u", 0, 1, ErrorCode::InvalidRequest, "at least 1 partition"),
        ("u", 1, 0, ErrorCode::InvalidRequest, "at least 1 replica"),
        ("u", 10_001, 1, ErrorCode::LimitReached, "the limit is 10000"),
        ("u", u32::MAX, 3, ErrorCode::LimitReached, "the limit is 10000"),
        ("u", 1, u32::MAX, ErrorCode::NotEnoughBrokers, "has 3 brokers"),
    ] {
        assert_refused(cluster.create(name, partitions, replicas, &[]), code, cause);
    }
    let grow = |total, dry_run| Command::AddPartitions { name: "t".into(), total, dry_run };
    assert_refused(cluster.administer(grow(0, false)), ErrorCode::InvalidRequest, "cannot go down");

    let repeated = Command::CreateTopic(NewTopic { if_not_exists: true, ..cluster.new_topic("t") });
    let dry = Command::CreateTopic(NewTopic { dry_run: true, partitions: Some(4), ..cluster.new_topic("u") });
    for (command, partitions) in [(repeated, 1), (dry, 4), (grow(1, false), 1), (grow(5, true), 5)] {
        let outcome = cluster.administer(command).unwrap();
        assert_eq!((outcome.changed, outcome.topic.unwrap().partitions), (false, partitions));
    }
    assert_eq!(cluster.metadata.version, version);
}

#[test]
fn the_cluster_holds_a_bounded_number_of_replicas() {
    let mut cluster = Cluster::new(10);
    cluster.create("t", 10_000, 10, &[]).unwrap();
    assert_refused(cluster.create("u", 1, 1, &[]), ErrorCode::LimitReached, "the limit is 100000");
}

#[test]
fn commands_in_one_draft_see_each_other() {
    let mut cluster = Cluster::new(3);
    let commands = ["t", "t", "u"].map(|name| Command::CreateTopic(cluster.new_topic(name)));
    let version = cluster.metadata.version;
    let created =
        cluster.round(|decider, draft| commands.map(|command| decider.administer(draft, &command, None).is_ok()));
    assert_eq!((created, cluster.metadata.version), ([true, false, true], version.next()));
    assert_eq!(cluster.leaderships(), [1, 1, 0]);
}

#[test]
fn r17_a_deletion_is_an_order_that_stays_until_every_replica_confirms_it() {
    let mut cluster = Cluster::with_topic(&[]);
    trim(&mut cluster, 5).unwrap();
    let delete = |id| Command::DeleteTopic { name: "t".into(), id, clearance: None };
    assert_refused(cluster.administer(delete(Some(TopicId::from_u128(1)))), ErrorCode::UnknownTopic, "with id");

    let done = cluster.report_of(ReportKind::OrderDone(OrderId(2)));
    assert_eq!(cluster.administer(delete(Some(cluster.id().topic))).unwrap().orders, [OrderId(2)]);
    cluster.create("t", 1, 3, &[]).unwrap();
    [1, 1, 2].into_iter().for_each(|node| cluster.deliver(node, done.clone()));
    cluster.start_unclean(3);
    assert_eq!(pending(&cluster), [(OrderKind::Delete, vec![3])]);
    cluster.deliver(3, done);
    assert_eq!(pending(&cluster), []);
}

#[test]
fn trims_do_not_pile_up_for_a_broker_that_is_away() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.kill(&[3]);
    for before in [5, 9] {
        let order = trim(&mut cluster, before).unwrap().orders[0];
        assert_eq!(trim(&mut cluster, before - 1).unwrap().orders, [order]);
        [1, 2].into_iter().for_each(|node| cluster.report(node, ReportKind::OrderDone(order)));
    }
    assert_eq!(pending(&cluster), [(OrderKind::Trim { before: Offset(9) }, vec![3])]);
}

#[test]
fn r19_a_trim_worked_out_before_an_unclean_election_is_refused() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.propose(&[1, 2]);
    let elect = Command::Elect {
        partition: cluster.id(),
        leader: NodeId(3),
        leader_epoch: LeaderEpoch(0),
        end_offset: Offset(0),
        missed_erasure: false,
    };
    cluster.administer(elect).unwrap();
    assert_refused(trim(&mut cluster, 5), ErrorCode::InvalidRequest, "unclean election");
}
