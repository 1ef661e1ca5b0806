//! Releases that differ. A later one is played by a controller that claims higher versions.

use skidway_model::ErrorCode;
use skidway_model::metadata::Record;
use skidway_model::versions::{FormatLevel, Span};

use crate::cluster::{Cluster, topic};

fn start_with_formats(cluster: &mut Cluster, id: u32, max: u32) {
    cluster.versions.formats = Span { min: 1, max };
    cluster.start(id);
}

#[test]
fn a_cluster_is_founded_at_the_highest_level_of_all_and_a_release_without_the_finalized_one_stops() {
    let mut cluster = Cluster::new(3);
    for (id, max) in [(1, 3), (2, 2), (3, 3)] {
        start_with_formats(&mut cluster, id, max);
    }
    assert_eq!(cluster.agreed().format, FormatLevel(2));
    cluster.stop(2);
    cluster.commit(Record::Format(FormatLevel(3)));
    let assert_stops = |cluster: &mut Cluster| {
        start_with_formats(cluster, 2, 2);
        let error = cluster.runtime.block_on(cluster.quorum(2).failed());
        assert!(error.code == ErrorCode::UnsupportedVersion && error.message.contains("format level 3"), "{error}");
        assert!(cluster.metadata(2).format < FormatLevel(3));
        cluster.stop(2);
    };
    assert_stops(&mut cluster);

    start_with_formats(&mut cluster, 2, 3);
    cluster.agreed();
    cluster.stop(2);
    let log = cluster.path(2).join("quorum/raft.log");
    let before = log.metadata().unwrap().modified().unwrap();
    cluster.versions.formats.max = 2;
    assert_eq!(cluster.try_start(2).unwrap_err().code, ErrorCode::UnsupportedVersion);
    assert_eq!(log.metadata().unwrap().modified().unwrap(), before);

    std::fs::remove_dir_all(cluster.path(2)).unwrap();
    assert_stops(&mut cluster);
}

#[test]
fn a_controller_takes_part_only_while_it_shares_a_protocol_version() {
    let mut cluster = Cluster::new(3).founded();
    cluster.stop(3);
    cluster.commit(topic("second"));
    cluster.versions.protocols = Span { min: 2, max: 2 };
    cluster.start(3);
    cluster.watch(|cluster| assert_eq!(cluster.metadata(3).topics.len(), 1));

    cluster.stop(3);
    cluster.versions.protocols.min = 1;
    cluster.start(3);
    assert_eq!(cluster.agreed().topics.len(), 2);
}
