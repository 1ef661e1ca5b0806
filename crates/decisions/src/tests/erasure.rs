//! Erasures, from the order to the last receipt.

use std::time::Duration;

use skidway_model::control::{Report, ReportKind};
use skidway_model::metadata::{KeyDigest, encode};
use skidway_model::{ErrorCode, LeaderEpoch, Offset, OrderId, PartitionEpoch, PartitionId, Result};

use super::script::{Cluster, assert_refused, deletion};
use crate::erasure::MAX_OPEN;
use crate::{Command, Extent, NewErasure};

/// An erasure from all partitions of `t`, as they are now.
pub fn erasure(cluster: &Cluster, salt: u128) -> NewErasure {
    let topic = &cluster.metadata.topics[&cluster.id().topic];
    let extents = topic.partitions().map(|(id, state)| Extent {
        index: id.index,
        below: state.leader.map(|_| Offset(10)),
        leader_epoch: state.leader_epoch,
    });
    let key = KeyDigest::new(salt.to_be_bytes(), b"customer");
    NewErasure { topic: topic.id, key, minimum: Duration::ZERO, partitions: extents.collect() }
}

pub fn erase(cluster: &mut Cluster, new: NewErasure) -> Result<u64> {
    Ok(cluster.administer(Command::Erase(new))?.erasure.unwrap())
}

pub fn erased(order: u64, records: u64) -> ReportKind {
    ReportKind::Erased { order: OrderId(order), records }
}

/// The receipts of the first partition, as `1:4 2:deleted store:pending`.
pub fn receipts(cluster: &Cluster, number: u64) -> String {
    let receipts = &cluster.metadata.audit.get(number).unwrap().receipts().unwrap().partitions()[0].receipts;
    let receipts = receipts.iter().map(|receipt| {
        let place = receipt.broker.map_or("store".to_owned(), |broker| broker.to_string());
        match receipt.done {
            None => format!("{place}:pending"),
            Some(done) if done.written_off => format!("{place}:unconfirmed"),
            Some(done) if done.by_deletion => format!("{place}:deleted"),
            Some(done) => format!("{place}:{}", done.records),
        }
    });
    receipts.collect::<Vec<_>>().join(" ")
}

fn holds_a_hash(cluster: &Cluster) -> bool {
    String::from_utf8_lossy(&encode(&*cluster.metadata)).contains("\"hash\"")
}

#[test]
fn r17_an_erasure_stays_until_every_replica_and_the_store_have_confirmed_it() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.tier(5);
    let new = erasure(&cluster, 1);
    let number = erase(&mut cluster, new.clone()).unwrap();
    assert_eq!((erase(&mut cluster, new), cluster.metadata.orders.len()), (Ok(number), 1));

    let from_store = ReportKind::RemoteOrderDone { order: OrderId(1), records: 7 };
    for (node, kind) in [(1, erased(1, 4)), (1, erased(1, 0)), (2, erased(1, 3)), (2, from_store.clone())] {
        cluster.report(node, kind);
    }
    cluster.report(3, ReportKind::OrderDone(OrderId(1)));
    assert_eq!(receipts(&cluster, number), "1:4 2:3 3:pending store:pending");
    cluster.report(3, erased(1, 2));
    assert!(holds_a_hash(&cluster) && cluster.metadata.spent_digests == 0);

    cluster.report(1, from_store);
    assert_eq!(receipts(&cluster, number), "1:4 2:3 3:2 store:7");
    assert!(!holds_a_hash(&cluster) && cluster.metadata.spent_digests == 1);
    assert!(cluster.metadata.audit.open_erasures.is_empty());
}

#[test]
fn a_hash_is_spent_with_the_last_order_of_its_own_erasure() {
    let mut cluster = Cluster::new(1);
    cluster.create("t", 3, 1, &[]).unwrap();
    for salt in [1, 2] {
        let new = erasure(&cluster, salt);
        erase(&mut cluster, new).unwrap();
    }
    let spent = [2, 4, 3, 1, 6, 5].map(|order| {
        cluster.report(1, erased(order, 0));
        cluster.metadata.spent_digests
    });
    assert_eq!(spent, [0, 0, 0, 1, 1, 2]);
}

#[test]
fn an_erasure_is_refused_if_its_extent_is_from_another_leader_epoch() {
    let mut cluster = Cluster::with_topic(&[]);
    let stale = erasure(&cluster, 1);
    cluster.kill(&[1]);
    assert_refused(erase(&mut cluster, stale), ErrorCode::NotLeader, "changed its leader");
    let mut new = erasure(&cluster, 1);
    new.partitions[0].below = None;
    assert_refused(erase(&mut cluster, new.clone()), ErrorCode::NotLeader, "changed its leader");
    new.partitions[0] = Extent { index: 1, below: None, leader_epoch: LeaderEpoch(0) };
    assert_refused(erase(&mut cluster, new), ErrorCode::UnknownPartition, "no partition 1");
    assert!(cluster.metadata.orders.is_empty() && cluster.metadata.audit.open_erasures.is_empty());

    cluster.kill(&[2, 3]);
    let leaderless = erasure(&cluster, 1);
    assert!(erase(&mut cluster, leaderless).is_ok());
}

#[test]
fn a_deletion_stands_in_for_an_erasure_only_where_it_is_confirmed() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.tier(5);
    let (new, partition) = (erasure(&cluster, 1), cluster.id());
    let number = erase(&mut cluster, new).unwrap();
    cluster.report(1, erased(1, 4));
    cluster.administer(deletion("t")).unwrap();
    assert!(!holds_a_hash(&cluster) && cluster.metadata.spent_digests == 1);
    assert_eq!(receipts(&cluster, number), "1:4 2:pending 3:pending store:pending");

    let report = |partition: PartitionId, kind| Report { partition, partition_epoch: PartitionEpoch(0), kind };
    [1, 2].into_iter().for_each(|node| cluster.deliver(node, report(partition, ReportKind::OrderDone(OrderId(2)))));
    cluster.deliver(2, report(partition, ReportKind::RemoteOrderDone { order: OrderId(2), records: 0 }));
    assert_eq!(receipts(&cluster, number), "1:4 2:deleted 3:pending store:deleted");
    cluster.deliver(3, report(partition, ReportKind::OrderDone(OrderId(2))));
    assert!(cluster.metadata.orders.is_empty() && cluster.metadata.audit.open_erasures.is_empty());
}

#[test]
fn open_erasures_are_bounded() {
    let mut cluster = Cluster::with_topic(&[]);
    let first = erasure(&cluster, 0);
    let number = erase(&mut cluster, first).unwrap();
    cluster.copy_audit_entry(number, MAX_OPEN - 1);
    let new = erasure(&cluster, 1);
    assert_refused(erase(&mut cluster, new.clone()), ErrorCode::LimitReached, "10000 erasures");
    (1..=3).for_each(|node| cluster.report(node, erased(1, 0)));
    assert!(erase(&mut cluster, new).is_ok());
}
