//! What is left of an erasure in the controllers' files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use skidway_model::metadata::{Erasure, KeyDigest, Order, OrderKind, Record, encode};
use skidway_model::{LeaderEpoch, NodeId, OrderId, PartitionId, TopicId};

use crate::cluster::{Cluster, eventually, topic};

fn digest(number: u64) -> KeyDigest {
    KeyDigest::new([number as u8; 16], b"customer")
}

fn order(number: u64) -> Record {
    Record::Order(Order {
        id: OrderId(number),
        partition: PartitionId { topic: TopicId::from_u128(1), index: 0 },
        kind: OrderKind::Erase(Erasure { number, key: digest(number), below: None, leader_epoch: LeaderEpoch(0) }),
        pending: BTreeSet::from([NodeId(1)]),
        remote_pending: false,
    })
}

fn done(number: u64) -> Record {
    Record::OrderDone { order: OrderId(number), node: NodeId(1) }
}

/// The names of the files under `dir` that hold the erasure's hash.
fn traces(dir: &Path, number: u64) -> BTreeSet<String> {
    let needle = &encode(&digest(number).hash)[1..];
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        found.extend(traces(&entry.path(), number));
        if fs::read(entry.path()).is_ok_and(|bytes| bytes.windows(needle.len()).any(|window| window == needle)) {
            found.insert(entry.file_name().to_string_lossy().into_owned());
        }
    }
    found
}

fn await_purge(cluster: &Cluster, id: u32, number: u64) {
    eventually("the hash is in no file", || traces(&cluster.path(id), number).is_empty().then_some(()));
}

#[test]
fn every_controller_purges_a_spent_hash_and_one_that_was_down_does_at_its_return() {
    let mut cluster = Cluster::new(3);
    cluster.snapshot_every = 20;
    let mut cluster = cluster.founded();
    [order(1), order(2)].into_iter().for_each(|record| cluster.commit(record));
    eventually("a snapshot has the hash", || {
        cluster.commit(Record::Overrides(Default::default()));
        (1..=3).all(|id| traces(&cluster.path(id), 1).contains("snapshot")).then_some(())
    });
    cluster.commit(order(1));
    cluster.agreed();
    let (active, others) = cluster.active();
    cluster.stop(others[0]);
    let quorum_dir = cluster.path(others[0]).join("quorum");
    fs::copy(quorum_dir.join("raft.log"), quorum_dir.join("raft.log.damaged")).unwrap();
    assert!(traces(&quorum_dir, 1).iter().eq(["db", "raft.log", "raft.log.damaged", "snapshot"]));

    cluster.commit(done(1));
    [active, others[1]].into_iter().for_each(|id| await_purge(&cluster, id, 1));
    cluster.start(others[0]);
    await_purge(&cluster, others[0], 1);

    // What sled writes only as it closes counts too, and the erasure that is still open must survive.
    cluster.commit(topic("after"));
    let before = cluster.agreed();
    (1..=3).for_each(|id| cluster.stop(id));
    assert!((1..=3).all(|id| traces(&cluster.path(id), 1).is_empty() && !traces(&cluster.path(id), 2).is_empty()));
    cluster.start_all();
    assert_eq!(cluster.agreed(), before);
}

#[test]
fn a_purge_that_a_crash_interrupts_is_finished_at_the_next_start() {
    let mut cluster = Cluster::new(1).founded();
    cluster.commit(order(1));
    let quorum_dir = cluster.path(1).join("quorum");
    // The purge gets as far as this file, and cannot remove it while it is a directory.
    let obstacle = quorum_dir.join("raft.log.damaged");
    fs::create_dir(&obstacle).unwrap();
    let log = fs::read(quorum_dir.join("raft.log")).unwrap();
    cluster.commit(done(1));
    await_purge(&cluster, 1, 1);
    cluster.kill(1);
    fs::remove_dir(&obstacle).unwrap();
    fs::write(&obstacle, log).unwrap();
    assert!(!traces(&quorum_dir, 1).is_empty());

    cluster.start(1);
    await_purge(&cluster, 1, 1);
    assert_eq!(cluster.metadata(1).topics.len(), 1);
}
