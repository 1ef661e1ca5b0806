//! Restarts, with the files as they were left and otherwise.

use std::fs;

use skidway_model::{ErrorCode, NodeId};

use crate::cluster::{Cluster, eventually, topic};

#[test]
fn everything_survives_a_stop_and_a_crash_of_all_nodes() {
    let mut cluster = Cluster::new(3);
    cluster.snapshot_every = 5;
    let mut cluster = cluster.founded();
    for (round, end) in [Cluster::stop, Cluster::kill].into_iter().enumerate() {
        (0..7).for_each(|number| cluster.commit(topic(&format!("topic-{round}-{number}"))));
        let before = cluster.agreed();
        (1..=3).for_each(|id| end(&mut cluster, id));
        cluster.start_all();
        assert_eq!(cluster.agreed(), before);
    }
}

#[test]
fn a_damaged_sled_is_rebuilt_from_the_snapshot_and_the_log() {
    let mut cluster = Cluster::new(1);
    cluster.snapshot_every = 5;
    let mut cluster = cluster.founded();
    (0..7).for_each(|number| cluster.commit(topic(&format!("topic-{number}"))));
    let before = cluster.agreed();
    cluster.stop(1);
    fs::write(cluster.path(1).join("quorum/applied/db"), vec![0xa5; 100_000]).unwrap();
    cluster.start(1);
    assert_eq!(cluster.metadata(1), before);
}

#[test]
fn a_quorum_of_one_moves_to_another_address() {
    let mut cluster = Cluster::new(1).founded();
    cluster.kill(1);
    cluster.give_address(1);
    cluster.start(1);
    cluster.commit(topic("second"));
    let recorded = || cluster.metadata(1).controllers[&NodeId(1)].address == cluster.controllers[&NodeId(1)];
    eventually("the new address is recorded", || recorded().then_some(()));
    assert_eq!(cluster.metadata(1).topics.len(), 2);
}

#[test]
fn a_snapshot_that_cannot_be_written_stops_the_node() {
    let mut cluster = Cluster::new(1);
    cluster.snapshot_every = 10;
    let cluster = cluster.founded();
    fs::create_dir(cluster.path(1).join("quorum/snapshot.tmp")).unwrap();
    eventually("a commit fails", || cluster.try_commit(1, topic("more")).err());
    let error = cluster.runtime.block_on(cluster.quorum(1).failed());
    assert_eq!(error.code, ErrorCode::StorageFailed);
    assert!(error.message.contains("snapshot"), "{error}");
}
