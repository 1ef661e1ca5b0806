//! Changes of the controllers.

use skidway_model::metadata::{Controller, Record};
use skidway_model::{Error, ErrorCode, NodeId, Result};

use super::script::{Cluster, assert_refused, profile};
use crate::{Command, ControllerRequest, Outcome};

/// The newcomers answer, and have no settings.
fn request(add: &[u32], remove: &[u32], running: &[u32]) -> ControllerRequest {
    ControllerRequest {
        add: add.iter().map(|&id| (NodeId(id), format!("new-{id}:1"))).collect(),
        remove: remove.iter().copied().map(NodeId).collect(),
        running: running.iter().copied().map(NodeId).collect(),
        newcomers: add.iter().map(|&id| (NodeId(id), Ok(profile(&[])))).collect(),
        dry_run: false,
    }
}

fn change(cluster: &mut Cluster, request: ControllerRequest) -> Result<Outcome> {
    cluster.administer(Command::ChangeControllers(request))
}

#[test]
fn a_change_that_cannot_work_is_refused_with_its_reason() {
    let mut cluster = Cluster::new(0);
    let all = [101, 102, 103];
    let mut silent = request(&[104], &[], &all);
    silent.newcomers.insert(NodeId(104), Err(Error::new(ErrorCode::InvalidRequest, "it does not answer")));
    for (request, cause) in [
        (request(&[], &[102], &[101, 102]), "1 of 2 controllers running"),
        (request(&[], &[101, 102], &[101, 102]), "0 of 1 controllers running"),
        (request(&[], &all, &all), "no controller"),
        (request(&[104, 105, 106], &[], &all), "the limit is 5"),
        (request(&[104], &[9], &all), "node 9 is not a controller"),
        (request(&[103], &[], &all), "is a controller already"),
        (request(&[103], &[103], &all), "stop it first"),
        (request(&[103, 104], &[103], &[101, 102]), "does nothing else"),
        (silent, "does not answer"),
    ] {
        assert_refused(change(&mut cluster, request), ErrorCode::InvalidRequest, cause);
    }
    assert_eq!(cluster.metadata.controller_change, None);
}

#[test]
fn one_change_runs_at_a_time_and_asking_again_changes_nothing() {
    let mut cluster = Cluster::new(0);
    let replacement = request(&[104], &[103], &[101, 102]);
    let begun = change(&mut cluster, replacement.clone()).unwrap();
    assert_eq!((begun.changed, begun.controllers), (true, [101, 102, 104].map(NodeId).into()));
    cluster.fail_over();
    assert!(!change(&mut cluster, replacement).unwrap().changed);
    assert_refused(change(&mut cluster, request(&[105], &[], &[101, 102])), ErrorCode::InvalidRequest, "under way");

    for is_first in [true, false] {
        assert_eq!(cluster.administer(Command::CancelControllerChange).unwrap().changed, is_first);
    }
    assert!(cluster.metadata.controller_change.as_ref().unwrap().cancelled);
}

#[test]
fn a_controller_that_is_down_can_keep_its_id_at_another_address() {
    let mut cluster = Cluster::new(0);
    for is_first in [true, false] {
        assert_eq!(change(&mut cluster, request(&[103], &[103], &[101, 102])).unwrap().changed, is_first);
    }
    assert_eq!(cluster.metadata.controllers[&NodeId(103)].address, "new-103:1");
    assert_eq!(cluster.metadata.controller_change, None);
}

#[test]
fn the_defaults_follow_the_membership_and_a_newcomer_abstains_until_it_has_reported() {
    let mut cluster = Cluster::with_controllers(&[101], 0);
    let configure = |cluster: &mut Cluster, id, settings: &[(&str, &str)]| {
        cluster.round(|decider, draft| decider.configuration(draft, NodeId(id), &profile(settings))).unwrap();
        cluster.metadata.cluster_settings().num_partitions
    };
    assert_eq!(configure(&mut cluster, 101, &[("num.partitions", "4")]), 4);
    let forecast = change(&mut cluster, request(&[102, 103], &[], &[101])).unwrap().changes;
    assert_eq!((forecast.len(), &*forecast[0].name, &forecast[0].new), (1, "num.partitions", &None));

    let first = cluster.metadata.controllers[&NodeId(101)].clone();
    for id in [102, 103].map(NodeId) {
        cluster.round(|_, draft| draft.record(Record::Controller(Controller { id, profile: None, ..first.clone() })));
    }
    cluster.pass(100);
    assert_eq!(configure(&mut cluster, 102, &[]), 4);
    assert_eq!(configure(&mut cluster, 103, &[]), 1);
}
