//! Controllers that join and leave.

use skidway_model::NodeId;
use skidway_model::metadata::{ControllerChange, Record};
use skidway_quorum::Role;

use crate::cluster::{Cluster, PATIENCE, eventually, topic};

#[test]
fn one_grows_to_five_and_shrinks_to_a_newcomer_that_restarts_with_the_first_list() {
    let mut cluster = Cluster::new(1);
    cluster.snapshot_every = 4;
    let mut cluster = cluster.founded();
    for id in 2..=5 {
        cluster.bind(id);
        cluster.start(id);
    }
    assert_eq!(cluster.change(&[2, 3], &[]), [1, 2, 3]);
    assert_eq!(cluster.change(&[4, 5], &[]), [1, 2, 3, 4, 5]);
    cluster.kill(2);
    assert_eq!(cluster.change(&[], &[1, 2]), [3, 4, 5]);

    // The one that was down still takes itself for a voter.
    cluster.start(2);
    for removed in [1, 2] {
        let reason = eventually("it knows that it is out", || cluster.quorum(removed).exclusion());
        assert!(reason.contains("the controllers are 3, 4, 5"), "{reason}");
    }
    let active = cluster.active().0;
    let role = cluster.role(active);
    cluster.watch(|cluster| assert_eq!(Role::Active { term: cluster.quorum(active).status().term }, role));
    [1, 2].into_iter().for_each(|id| cluster.kill(id));

    let last = cluster.active().1[0];
    let others: Vec<_> = (3..=5).filter(|id| *id != last).collect();
    assert_eq!(cluster.change(&[], &others), [last]);
    (3..=5).for_each(|id| cluster.kill(id));
    cluster.start(last);
    cluster.commit(topic("second"));
    assert_eq!(cluster.agreed().topics.len(), 2);
}

#[test]
fn a_newcomer_votes_only_once_it_has_caught_up_and_a_successor_finishes_the_change() {
    let mut cluster = Cluster::new(3).founded();
    let (active, others) = cluster.active();
    cluster.bind(4);
    cluster.wish(&[4], &[others[0]]);
    cluster.commit(topic("second"));
    assert_eq!(cluster.voters(), [1, 2, 3]);

    cluster.kill(active);
    cluster.start(4);
    let mut expected = vec![active, others[1], 4];
    expected.sort();
    assert_eq!(cluster.settled(), expected);
    cluster.kill(others[0]);
    cluster.commit(topic("third"));
    assert_eq!(cluster.agreed().topics.len(), 3);
}

#[test]
fn a_cancelled_change_drops_its_learner_which_can_be_added_later() {
    let mut cluster = Cluster::new(1).founded();
    (2..=3).for_each(|id| cluster.bind(id));
    cluster.start(2);
    let wish = cluster.wish(&[2, 3], &[1]);
    eventually("the learner has the log", || cluster.metadata(2).controller_change.clone());
    assert!(cluster.quorum(1).status().controllers.iter().all(|it| it.voter == (it.id == NodeId(1))));

    cluster.commit(Record::ControllerChange(Some(ControllerChange { cancelled: true, ..wish })));
    eventually("the change is dropped", || cluster.metadata(1).controller_change.is_none().then_some(()));
    eventually("the learner knows that it is out", || cluster.quorum(2).exclusion());
    assert_eq!(cluster.change(&[2], &[1]), [2]);
    assert_eq!(cluster.active().0, 2);
}

#[test]
fn r17_a_wiped_controller_that_lists_only_itself_rejoins_the_cluster_that_it_founded() {
    let mut cluster = Cluster::new(1).founded();
    for id in 2..=3 {
        cluster.bind(id);
        cluster.start(id);
    }
    cluster.change(&[2, 3], &[]);
    let founded = cluster.agreed().cluster;
    cluster.wipe(1);
    // Long enough for a call to arrive on a loaded machine.
    cluster.listen_first = PATIENCE / 2;
    cluster.start(1);
    cluster.await_vote(1);
    assert_eq!(cluster.agreed().cluster, founded);
}

#[test]
fn r17_a_controller_that_has_been_called_on_founds_nothing_even_without_a_majority() {
    let mut cluster = Cluster::new(1).founded();
    cluster.bind(2);
    cluster.start(2);
    cluster.change(&[2], &[]);
    cluster.wipe(1);
    cluster.listen_first = std::time::Duration::from_secs(1);
    let call = cluster.probe(2);
    cluster.start(1);
    cluster.probe_as(1, Some(call));
    cluster.watch(|cluster| assert_eq!(cluster.quorum(1).cluster(), None));
}

#[test]
fn r17_a_controller_that_has_founded_a_second_cluster_stops_when_the_first_calls_and_can_rejoin_it() {
    let mut cluster = Cluster::new(1).founded();
    for id in 2..=3 {
        cluster.bind(id);
        cluster.start(id);
    }
    cluster.change(&[2, 3], &[]);
    let first = cluster.agreed();
    (2..=3).for_each(|id| cluster.kill(id));
    cluster.wipe(1);
    cluster.start(1);
    cluster.commit(topic("astray"));

    // A stray node of the first cluster neither follows it nor stops it.
    cluster.start(2);
    cluster.assert_nobody_is_active(&[2]);
    cluster.commit(topic("further astray"));

    cluster.start(3);
    let failure = cluster.runtime.block_on(async { tokio::time::timeout(PATIENCE, cluster.quorum(1).failed()).await });
    assert!(failure.unwrap().message.contains(&format!("cluster {} has its controller 1", first.cluster.unwrap())));
    cluster.wipe(1);
    cluster.controllers.insert(NodeId(2), cluster.address(2));
    cluster.start(1);
    cluster.await_vote(1);
    assert_eq!((cluster.agreed().cluster, &cluster.agreed().topics), (first.cluster, &first.topics));
}
