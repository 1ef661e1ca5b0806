//! Decommissioning brokers, running or dead (R20).

use skidway_model::control::Registration;
use skidway_model::metadata::ReplicaEvent;
use skidway_model::{DirectoryId, ErrorCode, NodeId, Result};

use super::erasure::{erase, erased, erasure, receipts};
use super::moves::nodes;
use super::script::{Cluster, assert_refused};
use crate::{Outcome, ReplicaCommand};

fn decommission(cluster: &mut Cluster, broker: u32, is_dead: bool, to: &[u32]) -> Result<Outcome> {
    let moves = if to.is_empty() { Vec::new() } else { cluster.plan(to) };
    cluster.order(ReplicaCommand::Decommission { broker: NodeId(broker), is_dead, moves })
}

#[test]
fn r20_a_decommission_that_cannot_work_is_refused_with_the_reason() {
    let mut cluster = Cluster::with_topic(&[]);
    assert_refused(decommission(&mut cluster, 9, false, &[]), ErrorCode::InvalidRequest, "not in the cluster");
    assert_refused(decommission(&mut cluster, 3, false, &[]), ErrorCode::NotEnoughBrokers, "t/0 has 3 replicas");
    cluster.start_unclean(4);
    assert_refused(decommission(&mut cluster, 3, false, &[]), ErrorCode::InvalidRequest, "since the plan was made");
    assert_refused(decommission(&mut cluster, 3, true, &[1, 2, 4]), ErrorCode::InvalidRequest, "is running");
    cluster.kill(&[3]);
    assert_refused(decommission(&mut cluster, 3, false, &[1, 2, 4]), ErrorCode::NotEnoughBrokers, "is down");
    assert!(cluster.metadata.departures.is_empty());

    let mut cluster = Cluster::new(1);
    assert_refused(decommission(&mut cluster, 1, false, &[]), ErrorCode::NotEnoughBrokers, "the last one");
    cluster.create("t", 1, 1, &[]).unwrap();
    cluster.start_unclean(2);
    cluster.kill(&[1]);
    assert_refused(decommission(&mut cluster, 1, true, &[2]), ErrorCode::NotEnoughReplicas, "only on dead brokers");
}

#[test]
fn r20_a_leaving_broker_gets_nothing_new_until_that_is_cancelled() {
    let mut cluster = Cluster::wide(&[]);
    decommission(&mut cluster, 3, false, &[1, 2, 4]).unwrap();
    cluster.start_unclean(3);
    assert_refused(cluster.move_to(&[1, 3, 4]), ErrorCode::InvalidRequest, "being decommissioned");
    let cancelled = cluster.order(ReplicaCommand::CancelMoves { partitions: vec![cluster.id()] });
    assert_refused(cancelled, ErrorCode::InvalidRequest, "cancel that instead");
    assert_refused(cluster.create("u", 1, 5, &[]), ErrorCode::NotEnoughBrokers, "4 brokers besides");
    cluster.create("u", 8, 4, &[]).unwrap();
    assert!(cluster.metadata.partitions().all(|(_, state)| !state.destination().contains(&NodeId(3))));

    cluster.order(ReplicaCommand::CancelDecommission { broker: NodeId(3) }).unwrap();
    assert_eq!((cluster.state().replicas, cluster.metadata.is_leaving(NodeId(3))), (nodes(&[1, 2, 3]), false));
}

#[test]
fn r20_the_receipts_and_the_audit_log_say_that_a_dead_brokers_disk_was_never_confirmed() {
    let mut cluster = Cluster::wide(&[]);
    cluster.kill(&[3]);
    let new = erasure(&cluster, 1);
    let number = erase(&mut cluster, new).unwrap();
    [1, 2].into_iter().for_each(|node| cluster.report(node, erased(1, 7)));
    decommission(&mut cluster, 3, true, &[1, 2, 4]).unwrap();
    assert_eq!(receipts(&cluster, number), "1:7 2:7 3:pending");
    cluster.propose(&[1, 2, 4]);
    cluster.pass(100);
    assert_eq!(receipts(&cluster, number), "1:7 2:7 3:unconfirmed");
    assert_eq!((cluster.metadata.orders.len(), cluster.metadata.spent_digests), (0, 1));
    assert_eq!(cluster.replica_events().pop(), Some(ReplicaEvent::BrokerRemoved { broker: NodeId(3), is_dead: true }));

    let old = cluster.registration(3);
    assert_refused(cluster.register(&old), ErrorCode::WrongIdentity, "start it on an empty one");
    cluster.start(&Registration { directory: DirectoryId::from_u128(99), ..old.clone() });
    assert!(cluster.is_active(3) && !cluster.metadata.is_leaving(NodeId(3)));
    assert_refused(cluster.register(&old), ErrorCode::WrongIdentity, "has been decommissioned");
}

#[test]
fn r20_a_broker_that_was_taken_for_dead_and_returns_must_delete_its_logs() {
    let mut cluster = Cluster::wide(&[]);
    cluster.kill(&[3]);
    decommission(&mut cluster, 3, true, &[1, 2, 4]).unwrap();
    cluster.start_unclean(3);
    cluster.propose(&[1, 2, 4]);
    cluster.pass(1000);
    let heartbeat = cluster.heartbeat_of(3);
    cluster.delete_logs(3);
    assert_eq!(cluster.replica_events().pop(), Some(ReplicaEvent::BrokerRemoved { broker: NodeId(3), is_dead: false }));
    assert_refused(cluster.hear(heartbeat), ErrorCode::WrongIdentity, "has been decommissioned");
}
