//! Commits, elections and catching up.

use std::collections::BTreeMap;

use skidway_model::metadata::{Change, Record};
use skidway_model::{ErrorCode, NodeId};
use skidway_quorum::Role;

use crate::cluster::{Cluster, eventually, topic};

#[test]
fn changes_reach_every_node_in_order_and_a_stale_one_is_skipped() {
    let cluster = Cluster::new(3).founded();
    let (active, others) = cluster.active();
    let base = cluster.metadata(active).version;
    let mut changes = cluster.quorum(others[0]).changes();

    cluster.commit(topic("second"));
    let stale = Change { version: base.next(), records: vec![topic("stale")] };
    assert_eq!(cluster.runtime.block_on(cluster.quorum(cluster.active().0).commit(stale)), Ok(false));
    cluster.commit(topic("third"));

    for version in [base.next(), base.next().next()] {
        assert_eq!(changes.blocking_recv().unwrap().version, version);
        assert!(cluster.metadata(others[0]).version >= version);
    }
    assert_eq!(cluster.agreed().topic_ids.keys().collect::<Vec<_>>(), ["first", "second", "third"]);
}

#[test]
fn a_standby_refuses_and_names_the_active_controller() {
    let cluster = Cluster::new(3).founded();
    let (active, others) = cluster.active();
    let following = Role::Standby { leader: Some(NodeId(active)) };
    eventually("the standby knows the leader", || (cluster.role(others[0]) == following).then_some(()));

    let refusal = cluster.try_commit(others[0], topic("refused")).unwrap_err();
    assert_eq!((refusal.code, refusal.outcome_unknown), (ErrorCode::NoController, false));
    assert!(refusal.message.contains(&format!("controller {active} is")), "{refusal}");
    assert_eq!(cluster.runtime.block_on(cluster.quorum(others[0]).confirm_leadership()), Err(refusal));
    assert_eq!(cluster.runtime.block_on(cluster.quorum(active).confirm_leadership()), Ok(()));
}

#[test]
fn five_controllers_outlive_two_leaders() {
    let mut cluster = Cluster::new(5).founded();
    let mut killed = Vec::new();
    for name in ["second", "third"] {
        killed.push(cluster.active().0);
        cluster.kill(*killed.last().unwrap());
        cluster.commit(topic(name));
    }
    eventually("the status shows who is down", || {
        let status = cluster.quorum(cluster.active().0).status();
        let shown = status.controllers.iter().all(|controller| {
            let up = !killed.contains(&controller.id.0);
            controller.voter && controller.reachable == Some(up) && (controller.entries_behind == Some(0)) == up
        });
        shown.then_some(())
    });
    killed.into_iter().for_each(|id| cluster.start(id));
    assert_eq!(cluster.agreed().topics.len(), 3);
}

#[test]
fn a_leader_without_a_majority_gives_up_and_still_shuts_down() {
    let mut cluster = Cluster::new(3).founded();
    let (active, others) = cluster.active();
    others.iter().for_each(|&id| cluster.kill(id));

    assert!(cluster.try_commit(active, topic("lost")).unwrap_err().is_retriable());
    assert!(cluster.runtime.block_on(cluster.quorum(active).confirm_leadership()).is_err());
    assert_eq!(cluster.role(active), Role::Standby { leader: None });
    assert_eq!(cluster.metadata(active).topics.len(), 1);
    let refusal = cluster.try_commit(active, topic("refused")).unwrap_err();
    assert_eq!((refusal.code, refusal.outcome_unknown), (ErrorCode::NoController, false));
    cluster.stop(active);
}

/// Only a hand-over can raise the term here: a pre-vote needs the leader, which is gone before a timer runs out.
#[test]
fn a_stopping_leader_hands_over() {
    let mut cluster = Cluster::new(3).founded();
    cluster.kill(cluster.active().1[0]);
    cluster.commit(topic("second"));
    let (active, others) = cluster.active();
    let term = cluster.quorum(active).status().term;
    cluster.stop(active);
    eventually("the successor has stood", || (cluster.quorum(others[0]).status().term > term).then_some(()));
}

#[test]
fn pre_vote_keeps_a_returning_node_from_deposing_the_leader() {
    let mut cluster = Cluster::new(3).founded();
    let (active, others) = cluster.active();
    let role = cluster.role(active);
    cluster.deafen(others[0]);
    cluster.watch(|cluster| assert_eq!(Role::Active { term: cluster.quorum(others[0]).status().term }, role));
    eventually("it misses the leader", || (cluster.role(others[0]) == Role::Standby { leader: None }).then_some(()));

    cluster.listen(others[0]);
    cluster.commit(topic("second"));
    cluster.agreed();
    assert_eq!(cluster.role(active), role);
}

#[test]
fn a_lagging_node_catches_up_from_a_snapshot_of_many_pieces() {
    let mut cluster = Cluster::new(3);
    cluster.snapshot_every = 4;
    let mut cluster = cluster.founded();
    let lagging = cluster.active().1[0];
    cluster.kill(lagging);
    cluster.commit(Record::Configured(BTreeMap::from([("ballast".to_owned(), "x".repeat(3 << 20))])));
    // Once the ballast has left the other two logs, only a snapshot can bring it.
    let mut count = 0;
    eventually("the logs are compacted", || {
        count += 1;
        cluster.commit(topic(&format!("topic-{count}")));
        let log_size = |id| cluster.path(id).join("quorum/raft.log").metadata().unwrap().len();
        (1..=3).all(|id| log_size(id) < 1 << 20).then_some(())
    });

    cluster.start(lagging);
    let metadata = cluster.agreed();
    assert_eq!(metadata.configured["ballast"].len(), 3 << 20);
    cluster.kill(lagging);
    cluster.start(lagging);
    assert_eq!(cluster.metadata(lagging).configured, metadata.configured);
}
