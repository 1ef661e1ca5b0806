//! Registering and fencing brokers (R6).

use std::time::Duration;

use skidway_model::control::Registration;
use skidway_model::metadata::BrokerState;
use skidway_model::{ClusterId, DirectoryId, ErrorCode, NodeId};

use super::script::{Cluster, assert_refused};
use crate::{Decider, Heartbeat};

#[test]
fn r6_every_start_gets_a_new_epoch_and_a_repeat_gets_the_same() {
    let mut cluster = Cluster::new(3);
    let (old, registration) = (cluster.heartbeat_of(1), cluster.registration(1));
    let epoch = cluster.register(&registration).unwrap();
    assert!(epoch > cluster.epoch(3));

    cluster.fail_over();
    let version = cluster.metadata.version;
    assert_eq!(cluster.register(&registration), Ok(epoch));
    assert_refused(cluster.hear(old), ErrorCode::StaleBroker, "registered again");
    let reported = cluster.round(|decider, draft| decider.reports(draft, old.node, old.epoch, &[]));
    assert_refused(reported, ErrorCode::StaleBroker, "registered again");
    assert_eq!(cluster.metadata.version, version);
}

#[test]
fn r6_a_broker_is_fenced_until_it_has_applied_its_registration() {
    let mut cluster = Cluster::with_topic(&[]);
    let (earlier, registration) = (cluster.metadata.version, cluster.clean_registration(1));
    cluster.register(&registration).unwrap();
    cluster.expect("leader 2, isr 2 3");
    for _ in 0..2 {
        cluster.hear(Heartbeat { applied: earlier, ..cluster.heartbeat_of(1) }).unwrap();
        assert!(!cluster.is_active(1));
        cluster.fail_over();
    }
    cluster.beat(1);
    assert!(cluster.is_active(1));
}

#[test]
fn r6_a_delayed_registration_does_not_evict_the_running_process() {
    let mut cluster = Cluster::with_topic(&[]);
    let (never_seen, seen) = (cluster.clean_registration(3), cluster.registration(3));
    cluster.start(&seen);
    cluster.start_unclean(3);
    cluster.propose(&[1, 2, 3]);
    for delayed in [never_seen, seen] {
        assert_refused(cluster.register(&delayed), ErrorCode::Unavailable, "from before");
    }
    cluster.expect("leader 1, isr 1 2 3");
}

#[test]
fn r6_a_delayed_registration_that_looks_new_is_never_trusted_and_is_replaced_at_once() {
    let mut cluster = Cluster::with_topic(&[]);
    let (delayed, running) = (cluster.registration(3), cluster.registration(3));
    cluster.start(&running);
    cluster.propose(&[1, 3]);
    cluster.register(&delayed).unwrap();
    cluster.expect("leader 1, isr 1, candidates 3");
    cluster.start(&running);
    assert!(cluster.is_active(3));
}

#[test]
fn r17_a_node_id_in_use_is_refused_to_another_directory_until_its_session_ends() {
    let mut cluster = Cluster::with_topic(&[]);
    let rival = Registration { directory: DirectoryId::from_u128(99), cluster: None, ..cluster.registration(1) };
    cluster.pass(5000);
    assert_refused(cluster.register(&rival), ErrorCode::Unavailable, "in use by a running broker at broker-1:2");

    cluster.running.remove(&1);
    cluster.pass(3000);
    cluster.start(&rival);
    cluster.expect("leader 2, isr 2 3");
}

#[test]
fn r17_a_directory_of_another_cluster_is_refused() {
    let mut cluster = Cluster::new(0);
    let stranger = Registration { cluster: Some(ClusterId::from_u128(8)), ..cluster.registration(1) };
    assert_refused(cluster.register(&stranger), ErrorCode::WrongIdentity, "belongs to cluster");
    assert!(cluster.metadata.brokers.is_empty());
}

#[test]
fn silence_fences_after_the_session_timeout_and_a_heartbeat_undoes_it() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.running.remove(&1);
    cluster.pass(2900);
    cluster.expect("leader 1, isr 1 2 3");
    cluster.pass(100);
    cluster.expect("leader 2, isr 2 3");
    cluster.beat(1);
    assert!(cluster.is_active(1));
}

#[test]
fn r18_the_controllers_own_stall_is_not_charged_to_brokers() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.now = cluster.now.plus(Duration::from_secs(60));
    cluster.round(Decider::tick);
    cluster.expect("leader 1, isr 1 2 3");
}

#[test]
fn a_new_controller_gives_every_broker_a_whole_session() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.running.remove(&1);
    cluster.pass(2900);
    cluster.fail_over();
    cluster.pass(2900);
    assert!(cluster.is_active(1));
    cluster.pass(100);
    assert!(!cluster.is_active(1));
}

#[test]
fn a_dead_brokers_last_heartbeat_does_not_revive_it_nor_its_death_fence_its_successor() {
    let mut cluster = Cluster::new(1);
    let last = cluster.heartbeat_of(1);
    cluster.kill(&[1]);
    cluster.hear(last).unwrap();
    assert!(!cluster.is_active(1));

    cluster.start_unclean(1);
    cluster.round(|decider, draft| decider.found_dead(draft, &[(last.node, last.epoch)]));
    assert!(cluster.is_active(1));
}

#[test]
fn decisions_that_were_not_committed_are_made_again_or_leave_no_trace() {
    let mut cluster = Cluster::with_topic(&[]);
    let (dead, registration) = ((NodeId(1), cluster.epoch(1)), cluster.registration(2));
    cluster.running.remove(&1);
    cluster.lost_round(|decider, draft| {
        decider.found_dead(draft, &[dead]);
        decider.register(draft, &registration).unwrap();
    });
    cluster.pass(100);
    cluster.expect("leader 2, isr 2 3");

    let returned = cluster.heartbeat_of(1);
    cluster.lost_round(|decider, draft| decider.heartbeat(draft, returned)).unwrap();
    cluster.beat(1);
    assert!(cluster.is_active(1));
}

#[test]
fn a_stopping_broker_hands_over_and_stays_out_until_it_registers_again() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.stop(1);
    cluster.expect("leader 2, isr 2 3");
    cluster.beat(1);
    assert_eq!(cluster.metadata.brokers[&NodeId(1)].state, BrokerState::Stopping);
    cluster.start_clean(1);
    assert!(cluster.is_active(1));
}

#[test]
fn fencing_spreads_a_brokers_leadership_evenly_in_one_change() {
    let mut cluster = Cluster::new(5);
    cluster.create("t", 100, 3, &[]).unwrap();
    let version = cluster.metadata.version;
    cluster.kill(&[1]);
    assert_eq!(cluster.metadata.version, version.next());
    let leaderships = cluster.leaderships();
    assert!(leaderships[0] == 0 && leaderships[1..].iter().all(|count| (24..=26).contains(count)), "{leaderships:?}");
}
