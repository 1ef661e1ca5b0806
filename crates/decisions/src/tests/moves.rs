//! Moving replicas between brokers (R20).

use skidway_model::control::ReportKind;
use skidway_model::metadata::{Event, MoveStage, OrderKind, ReplicaEvent};
use skidway_model::{ErrorCode, NodeId, OFFSETS_TOPIC, PartitionId, Result};

use super::script::{Cluster, assert_refused, deletion, setting};
use crate::{Command, Decider, Outcome, PlannedMove, ReplicaCommand};

pub fn nodes(numbers: &[u32]) -> Vec<NodeId> {
    numbers.iter().copied().map(NodeId).collect()
}

impl Cluster {
    /// Five brokers, and `t` on the first three.
    pub fn wide(settings: &[(&str, &str)]) -> Self {
        let mut cluster = Self::with_topic(settings);
        [4, 5].into_iter().for_each(|node| cluster.start_unclean(node));
        cluster
    }

    /// With the tick that ends every round.
    pub fn order(&mut self, command: ReplicaCommand) -> Result<Outcome> {
        let outcome = self.administer(Command::Replicas { command, dry_run: false });
        self.round(Decider::tick);
        outcome
    }

    /// The same target for every partition.
    pub fn plan(&self, to: &[u32]) -> Vec<PlannedMove> {
        let partitions = self.metadata.partitions();
        let planned = partitions.map(|(partition, state)| PlannedMove {
            partition,
            from: state.destination().to_vec(),
            to: nodes(to),
        });
        planned.collect()
    }

    pub fn move_to(&mut self, to: &[u32]) -> Result<Outcome> {
        self.order(ReplicaCommand::Move { moves: self.plan(to) })
    }

    pub fn stages(&self) -> Vec<MoveStage> {
        self.metadata.moves().map(|(_, _, stage)| stage).collect()
    }

    pub fn replica_events(&self) -> Vec<ReplicaEvent> {
        let events = self.metadata.audit.changes.values().filter_map(|entry| match &entry.event {
            Event::Replicas(event) => Some(event.clone()),
            _ => None,
        });
        events.collect()
    }

    /// The broker confirms every order to delete a log.
    pub fn delete_logs(&mut self, node: u32) {
        let orders = self.metadata.orders.values().filter(|order| order.kind.deletes_log());
        for order in orders.map(|order| order.id).collect::<Vec<_>>() {
            self.report(node, ReportKind::OrderDone(order));
        }
        self.round(Decider::tick);
    }

    fn set_replicas(&mut self, to: &[u32]) -> Result<Outcome> {
        self.order(ReplicaCommand::SetReplicas {
            topic: self.id().topic,
            replicas: to.len() as u32,
            moves: self.plan(to),
        })
    }
}

#[test]
fn r20_a_move_grows_waits_hands_over_and_shrinks_under_any_controller() {
    let mut cluster = Cluster::wide(&[]);
    assert!(cluster.move_to(&[4, 2, 3]).unwrap().changed);
    assert!(!cluster.move_to(&[4, 2, 3]).unwrap().changed);
    assert_eq!((cluster.state().replicas, cluster.state().is_whole()), (nodes(&[1, 2, 3, 4]), true));

    cluster.fail_over();
    cluster.propose(&[1, 2, 3, 4]);
    cluster.pass(5000);
    cluster.expect("leader 1, isr 1 2 3 4");
    cluster.fail_over();
    cluster.report(2, ReportKind::Drained);
    cluster.expect("leader 1, isr 1 2 3 4");
    cluster.report(1, ReportKind::Drained);
    cluster.pass(100);
    cluster.expect("leader 4, isr 2 3 4");
    assert_eq!(Vec::from_iter(cluster.metadata.logs_to_drop()), [(cluster.id(), NodeId(1))]);
    assert!(matches!(cluster.replica_events()[..], [ReplicaEvent::MovesOrdered { .. }, ReplicaEvent::MovesEnded]));
}

#[test]
fn r20_a_move_that_cannot_work_is_refused_with_the_reason() {
    let mut cluster = Cluster::wide(&[]);
    cluster.kill(&[5]);
    assert_refused(cluster.move_to(&[1, 2]), ErrorCode::InvalidRequest, "t/0 is to have 3 replicas");
    assert_refused(cluster.move_to(&[1, 2, 2]), ErrorCode::InvalidRequest, "3 different brokers");
    assert_refused(cluster.move_to(&[1, 2, 9]), ErrorCode::InvalidRequest, "broker 9, which is not in the cluster");
    assert_refused(cluster.move_to(&[1, 2, 5]), ErrorCode::NotEnoughBrokers, "broker 5, which is down");
    let stale = cluster.plan(&[1, 2, 4]);
    cluster.move_to(&[2, 1, 3]).unwrap();
    let refused = cluster.order(ReplicaCommand::Move { moves: stale });
    assert_refused(refused, ErrorCode::InvalidRequest, "has changed since the plan was made");
    cluster.kill(&[1, 2, 3]);
    assert_refused(cluster.move_to(&[1, 2, 4]), ErrorCode::NotEnoughReplicas, "no leader to copy");
    assert_eq!(cluster.stages(), []);
}

#[test]
fn r20_each_broker_has_a_bounded_number_of_copies_and_one_to_a_dead_broker_takes_no_turn() {
    let mut cluster = Cluster::new(1);
    cluster.create("t", 5, 1, &[]).unwrap();
    [2, 3].into_iter().for_each(|node| cluster.start_unclean(node));
    cluster.administer(Command::AlterCluster(setting(&[("replica.moves.per.broker", "2")]))).unwrap();
    let mut moves = cluster.plan(&[2]);
    moves[3..].iter_mut().for_each(|planned| planned.to = nodes(&[3]));
    cluster.order(ReplicaCommand::Move { moves }).unwrap();
    let (copying, queued, down) = (MoveStage::Copying, MoveStage::Queued, MoveStage::BrokerDown(NodeId(2)));
    assert_eq!(cluster.stages(), [copying, copying, queued, queued, queued]);

    cluster.propose(&[1, 2]);
    cluster.pass(100);
    assert_eq!(cluster.stages(), [MoveStage::HandingOver, copying, copying, queued, queued]);
    cluster.kill(&[2]);
    cluster.pass(100);
    assert_eq!(cluster.stages(), [down, down, down, copying, copying]);
}

#[test]
fn r20_a_partition_below_its_minimum_does_not_wait_for_a_turn() {
    let mut cluster = Cluster::new(2);
    cluster.create("t", 3, 2, &[]).unwrap();
    cluster.start_unclean(3);
    cluster.administer(Command::AlterCluster(setting(&[("replica.moves.per.broker", "1")]))).unwrap();
    cluster.move_to(&[1, 3]).unwrap();
    assert_eq!(cluster.stages(), [MoveStage::Copying, MoveStage::Queued, MoveStage::Queued]);
    cluster.kill(&[2]);
    cluster.pass(100);
    assert_eq!(cluster.stages(), [MoveStage::Copying; 3]);
}

#[test]
fn r20_a_new_target_drops_what_was_copied_for_the_old_one_and_voids_its_proposal() {
    let mut cluster = Cluster::wide(&[]);
    cluster.move_to(&[1, 2, 4]).unwrap();
    let proposal = cluster.proposal(&[1, 2, 3, 4]);
    cluster.move_to(&[1, 2, 5]).unwrap();
    cluster.deliver(1, proposal);
    cluster.expect("leader 1, isr 1 2 3");
    assert_eq!(cluster.state().replicas, nodes(&[1, 2, 3, 5]));

    cluster.move_to(&[1, 2, 4]).unwrap();
    assert_eq!(cluster.stages(), [MoveStage::Deleting(NodeId(4))]);
    cluster.delete_logs(4);
    assert_eq!(cluster.stages(), [MoveStage::Copying]);
    cluster.order(ReplicaCommand::CancelMoves { partitions: vec![cluster.id()] }).unwrap();
    assert_eq!((cluster.state().replicas, cluster.state().moving), (nodes(&[1, 2, 3]), None));
}

#[test]
fn r20_a_cancel_drops_no_log_while_there_is_no_leader() {
    let mut cluster = Cluster::wide(&[]);
    cluster.move_to(&[1, 2, 4]).unwrap();
    cluster.kill(&[1, 2, 3]);
    cluster.order(ReplicaCommand::CancelMoves { partitions: vec![cluster.id()] }).unwrap();
    assert_eq!((cluster.stages(), cluster.metadata.orders.len()), (vec![MoveStage::NoLeader], 0));
    cluster.start_clean(1);
    cluster.pass(100);
    assert_eq!((cluster.stages(), cluster.metadata.orders.len()), (vec![], 1));
}

#[test]
fn r20_the_replica_count_stays_consistent_with_the_minimum() {
    let mut cluster = Cluster::wide(&[("min.insync.replicas", "3")]);
    assert_refused(cluster.set_replicas(&[1, 2]), ErrorCode::InvalidSetting, "lower that first");
    assert_refused(cluster.set_replicas(&[1, 2, 3, 4, 5, 6]), ErrorCode::NotEnoughBrokers, "has 5 brokers");
    assert_refused(cluster.set_replicas(&[]), ErrorCode::InvalidRequest, "at least 1");
    let unplanned = ReplicaCommand::SetReplicas { topic: cluster.id().topic, replicas: 4, moves: Vec::new() };
    assert_refused(cluster.order(unplanned), ErrorCode::InvalidRequest, "since the plan was made");

    cluster.set_replicas(&[1, 2, 3, 4]).unwrap();
    cluster.alter(&[("min.insync.replicas", "4")]).unwrap();
    assert_eq!(cluster.state().min_isr, 3);
    let cancelled = cluster.order(ReplicaCommand::CancelMoves { partitions: vec![cluster.id()] });
    assert_refused(cancelled, ErrorCode::InvalidRequest, "lower its min.insync.replicas");
    cluster.propose(&[1, 2, 3, 4]);
    cluster.pass(100);
    assert_eq!((cluster.state().min_isr, cluster.stages()), (4, vec![]));
    assert_eq!(cluster.replica_events()[0], ReplicaEvent::CountChanged { from: 3, to: 4 });
}

#[test]
fn r20_the_offsets_topic_moves_like_any_other() {
    let mut cluster = Cluster::new(3);
    let create = Command::CreateTopic(cluster.new_topic(OFFSETS_TOPIC));
    cluster.round(|decider, draft| decider.administer(draft, &create, None)).unwrap();
    let topic = cluster.metadata.topic_ids[OFFSETS_TOPIC];
    cluster.start_unclean(4);
    cluster.move_to(&[1, 2, 4]).unwrap();
    cluster.order(ReplicaCommand::SetReplicas { topic, replicas: 4, moves: cluster.plan(&[1, 2, 3, 4]) }).unwrap();
    assert_eq!((cluster.metadata.topics[&topic].replica_count(), cluster.stages().len()), (4, 12));
}

#[test]
fn r20_leadership_goes_only_to_a_replica_that_is_in_sync_and_staying() {
    let mut cluster = Cluster::wide(&[]);
    let transfer = |cluster: &mut Cluster, to| {
        cluster.order(ReplicaCommand::TransferLeader { partition: cluster.id(), to: NodeId(to) })
    };
    cluster.propose(&[1, 2]);
    assert_refused(transfer(&mut cluster, 3), ErrorCode::InvalidRequest, "not in sync on broker 3");
    assert_refused(transfer(&mut cluster, 4), ErrorCode::InvalidRequest, "no replica on broker 4");
    assert!(!transfer(&mut cluster, 1).unwrap().changed);
    transfer(&mut cluster, 2).unwrap();
    cluster.kill(&[2]);
    assert_eq!((cluster.state().handover, cluster.state().replicas), (None, nodes(&[2, 1, 3])));
    cluster.move_to(&[2, 4, 3]).unwrap();
    assert_refused(transfer(&mut cluster, 1), ErrorCode::InvalidRequest, "is moving off broker 1");
}

#[test]
fn r17_a_topics_deletion_reaches_a_log_that_had_moved_away() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.set_replicas(&[1, 2]).unwrap();
    cluster.administer(deletion("t")).unwrap();
    let orders: Vec<_> = cluster.metadata.orders.values().map(|order| (order.kind, order.pending.len())).collect();
    assert_eq!(orders, [(OrderKind::Delete, 3)]);
}

#[test]
fn r24_a_stray_log_is_ordered_deleted_only_on_evidence() {
    let mut cluster = Cluster::wide(&[]);
    let stray = cluster.report_of(ReportKind::Stray);
    let unknown = PartitionId { topic: cluster.new_topic("u").id, index: 0 };
    cluster.deliver(1, stray.clone());
    cluster.deliver(4, skidway_model::control::Report { partition: unknown, ..stray.clone() });
    cluster.propose(&[1]);
    cluster.deliver(4, stray.clone());
    assert_eq!(cluster.metadata.orders.len(), 0);

    cluster.administer(deletion("t")).unwrap();
    [1, 4, 4].into_iter().for_each(|node| cluster.deliver(node, stray.clone()));
    assert_eq!(Vec::from_iter(cluster.metadata.logs_to_drop()), [(stray.partition, NodeId(4))]);
    assert_eq!(cluster.metadata.orders.len(), 2);
}
