//! R17: who may found a cluster, who may vote, and how a controller earns its vote back.

use std::fs;

use skidway_model::{ErrorCode, NodeId};
use skidway_proto::cluster::raft_entry::Payload;
use skidway_proto::cluster::{RaftAppendRequest, RaftBallot, RaftEntry, RaftEnvelope, RaftPosition, RaftVoteRequest};
use skidway_proto::from_status;
use skidway_quorum::Role;
use skidway_storage::DataDir;

use crate::cluster::{Cluster, eventually, topic};

fn envelope(cluster: &Cluster, from: u32, to: u32) -> RaftEnvelope {
    let sender = cluster.probe(from);
    RaftEnvelope {
        cluster: sender.cluster,
        sender: sender.member,
        recipient: cluster.probe(to).member,
        versions: sender.versions,
        format_level: sender.format_level,
        tallies: sender.tallies,
    }
}

/// Why controller `to` will not even consider a vote that any member would grant.
fn refusal_to_vote(cluster: &Cluster, to: u32, envelope: RaftEnvelope) -> String {
    let request = RaftVoteRequest {
        ballot: Some(RaftBallot { term: 1000, member: envelope.sender.clone(), won: false }),
        envelope: Some(envelope),
        last: Some(RaftPosition { term: 999, index: 999 }),
        pre_vote: false,
        handed_over: true,
    };
    let error = from_status(&cluster.runtime.block_on(cluster.client(to).raft_vote(request)).unwrap_err());
    assert_eq!(error.code, ErrorCode::WrongIdentity);
    error.message
}

#[test]
fn r17_a_cluster_is_founded_only_when_all_controllers_answer() {
    let mut cluster = Cluster::new(3);
    cluster.start(1);
    cluster.start(2);
    cluster.watch(|cluster| assert!(cluster.probe(1).cluster.is_empty()));

    cluster.start(3);
    let metadata = cluster.agreed();
    assert_eq!(metadata.version.0, 1);
    for id in 1..=3 {
        cluster.kill(id);
        let data_dir = DataDir::open(&cluster.path(id), NodeId(id)).unwrap();
        assert_eq!(data_dir.cluster(), Some(metadata.cluster.unwrap()));
        assert_eq!(data_dir.directory(), metadata.controllers[&NodeId(id)].directory);
    }
}

#[test]
fn r17_controllers_with_different_lists_found_nothing() {
    let mut cluster = Cluster::new(5);
    cluster.start(3);
    cluster.controllers.retain(|id, _| id.0 <= 3);
    cluster.start(1);
    cluster.start(2);
    cluster.watch(|cluster| assert!(cluster.probe(1).cluster.is_empty()));
}

#[test]
fn r17_two_found_nothing_and_nor_does_one_that_does_not_list_itself() {
    let mut cluster = Cluster::new(2);
    cluster.bind(0);
    cluster.start_all();
    cluster.watch(|cluster| (0..=2).for_each(|id| assert!(cluster.probe(id).cluster.is_empty())));
}

#[test]
fn r17_a_founder_that_crashes_before_it_joins_resumes_the_same_founding() {
    let mut cluster = Cluster::new(3);
    drop(DataDir::open(&cluster.path(1), NodeId(1)).unwrap());
    let identity = cluster.path(1).join("identity");
    let unjoined = fs::read(&identity).unwrap();
    cluster.start_all();
    let founded = eventually("the founder has written its log", || {
        let joined = fs::read(&identity).unwrap() != unjoined;
        joined.then(|| cluster.probe(1).cluster)
    });
    cluster.kill(1);
    fs::write(&identity, unjoined).unwrap();

    cluster.start(1);
    let metadata = cluster.agreed();
    assert_eq!((&metadata.cluster.unwrap().as_bytes()[..], metadata.version.0), (&founded[..], 1));
}

/// The only other copy of `second` is on the leader. If the returning controller could vote, it would elect the one
/// that never had it.
fn loses_its_vote_and_rejoins(lose_state: impl Fn(&mut Cluster, u32)) {
    let mut cluster = Cluster::new(3).founded();
    let behind = cluster.active().1[0];
    cluster.kill(behind);
    cluster.commit(topic("second"));
    let (leader, others) = cluster.active();
    let victim = others[0];
    let to_old_self = envelope(&cluster, leader, victim);
    cluster.kill(leader);
    lose_state(&mut cluster, victim);

    cluster.start(behind);
    cluster.start(victim);
    assert!(refusal_to_vote(&cluster, victim, to_old_self).contains("is for member"));
    cluster.assert_nobody_is_active(&[behind, victim]);

    cluster.start(leader);
    cluster.await_vote(victim);
    cluster.kill(leader);
    cluster.commit(topic("third"));
    let directory = cluster.probe(victim).member.unwrap().directory;
    let recorded = || cluster.agreed().controllers[&NodeId(victim)].directory.as_bytes()[..] == directory;
    eventually("the metadata names its directory", || recorded().then_some(()));
    assert_eq!(cluster.agreed().topic_ids.keys().collect::<Vec<_>>(), ["first", "second", "third"]);
}

#[test]
fn r17_a_wiped_controller_does_not_vote_twice_and_rejoins() {
    loses_its_vote_and_rejoins(Cluster::wipe);
}

#[test]
fn r17_a_controller_with_a_damaged_log_does_not_vote_twice_and_rejoins() {
    loses_its_vote_and_rejoins(|cluster, id| {
        cluster.kill(id);
        let path = cluster.path(id).join("quorum/raft.log");
        let mut bytes = fs::read(&path).unwrap();
        let last_entry = bytes.windows(6).position(|window| window == b"second").unwrap();
        bytes[last_entry] ^= 1;
        fs::write(path, bytes).unwrap();
    });
}

#[test]
fn r17_two_wiped_of_three_found_nothing() {
    let mut cluster = Cluster::new(3).founded();
    let before = cluster.metadata(3);
    (1..=2).for_each(|id| cluster.wipe(id));
    cluster.kill(3);
    (1..=2).for_each(|id| cluster.start(id));
    let still_empty = |cluster: &Cluster| (1..=2).for_each(|id| assert!(cluster.probe(id).cluster.is_empty()));
    cluster.watch(still_empty);
    cluster.start(3);
    cluster.watch(still_empty);
    assert_eq!((cluster.role(3), cluster.metadata(3)), (Role::Standby { leader: None }, before));
}

#[test]
fn r17_a_controller_of_a_foreign_cluster_is_refused() {
    let (mut ours, mut theirs) = (Cluster::new(3).founded(), Cluster::new(3).founded());
    let foreign = theirs.metadata(3);
    theirs.stop(3);
    ours.wipe(3);
    fs::rename(theirs.path(3), ours.path(3)).unwrap();
    ours.start(3);

    assert!(refusal_to_vote(&ours, 3, envelope(&ours, 1, 3)).contains("belongs to cluster"));
    assert!(refusal_to_vote(&ours, 1, envelope(&ours, 3, 1)).contains("belongs to cluster"));
    let controllers = ours.metadata(1).controllers.clone();
    ours.commit(topic("second"));
    ours.watch(|ours| assert_eq!((&ours.metadata(3), &ours.metadata(1).controllers), (&foreign, &controllers)));
}

#[test]
fn malformed_entries_are_refused_and_the_node_keeps_running() {
    let cluster = Cluster::new(3).founded();
    let envelope = envelope(&cluster, 1, 2);
    let blank =
        |term, index| RaftEntry { position: Some(RaftPosition { term, index }), payload: Some(Payload::Blank(true)) };
    for entries in [vec![blank(1, 7)], vec![blank(2, 0), blank(1, 1)], vec![blank(1001, 0)], vec![RaftEntry::default()]]
    {
        let request = RaftAppendRequest {
            envelope: Some(envelope.clone()),
            ballot: Some(RaftBallot { term: 1000, member: envelope.sender.clone(), won: true }),
            entries,
            ..RaftAppendRequest::default()
        };
        let status = cluster.runtime.block_on(cluster.client(2).raft_append(request)).unwrap_err();
        assert_eq!(status.code(), tonic::Code::InvalidArgument);
    }
    cluster.commit(topic("second"));
    assert_eq!(cluster.agreed().topics.len(), 2);
}
