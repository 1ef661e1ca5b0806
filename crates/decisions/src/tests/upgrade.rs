//! A later release is played by nodes that claim higher versions.

use skidway_model::control::Registration;
use skidway_model::metadata::Profile;
use skidway_model::versions::{FormatLevel, Span, Versions};
use skidway_model::{ErrorCode, NodeId, Result};

use super::script::{Cluster, assert_refused, profile};
use crate::Command;

fn release(protocols: (u32, u32), formats: (u32, u32)) -> Versions {
    let span = |(min, max)| Span { min, max };
    Versions { release: "9.9".to_owned(), protocols: span(protocols), formats: span(formats) }
}

fn restart(cluster: &mut Cluster, node: u32, versions: &Versions) -> Result<()> {
    let registration = Registration { versions: versions.clone(), ..cluster.registration(node) };
    cluster.register(&registration)?;
    cluster.beat(node);
    Ok(())
}

fn restart_controller(cluster: &mut Cluster, versions: &Versions, settings: &[(&str, &str)]) {
    let profile = Profile { versions: versions.clone(), ..profile(settings) };
    cluster.round(|decider, draft| decider.configuration(draft, NodeId(101), &profile)).unwrap();
}

/// The new level, and who stands in the way of a higher one.
fn finalize(cluster: &mut Cluster, level: Option<u32>, dry_run: bool) -> Result<(u32, Vec<u32>)> {
    let upgrade =
        cluster.administer(Command::FinalizeUpgrade { level: level.map(FormatLevel), dry_run })?.upgrade.unwrap();
    Ok((upgrade.new.0, upgrade.outdated.iter().map(|node| node.0).collect()))
}

#[test]
fn a_release_is_rolled_in_and_back_until_every_node_has_it_and_it_is_finalized() {
    let mut cluster = Cluster::with_controllers(&[101], 2);
    let (old, new) = (Versions::current(), release((1, 2), (1, 2)));
    assert_refused(finalize(&mut cluster, None, false), ErrorCode::UnsupportedVersion, "has not said what it runs");
    restart_controller(&mut cluster, &old, &[]);
    assert_eq!(finalize(&mut cluster, None, false), Ok((1, vec![])));

    restart(&mut cluster, 1, &new).unwrap();
    restart_controller(&mut cluster, &new, &[]);
    cluster.running.remove(&2);
    cluster.pass(4000);
    assert!(!cluster.is_active(2));
    assert_eq!((finalize(&mut cluster, None, false), cluster.metadata.protocol()), (Ok((1, vec![2])), Some(1)));
    assert_refused(finalize(&mut cluster, Some(2), false), ErrorCode::UnsupportedVersion, "node 2 last ran");

    restart(&mut cluster, 2, &new).unwrap();
    assert_eq!((finalize(&mut cluster, None, true), cluster.metadata.protocol()), (Ok((2, vec![])), Some(2)));
    restart(&mut cluster, 2, &old).unwrap();
    restart(&mut cluster, 2, &new).unwrap();
    assert_eq!(cluster.metadata.format, FormatLevel(1));

    finalize(&mut cluster, None, false).unwrap();
    assert_eq!(cluster.metadata.format, FormatLevel(2));
    assert_refused(restart(&mut cluster, 2, &old), ErrorCode::UnsupportedVersion, "run a newer Skidway");
    assert_refused(finalize(&mut cluster, Some(1), false), ErrorCode::UnsupportedVersion, "cannot be lowered");
}

#[test]
fn a_broker_that_is_too_new_is_refused() {
    let mut cluster = Cluster::with_controllers(&[101], 1);
    restart_controller(&mut cluster, &release((1, 2), (1, 2)), &[]);
    let refusal = |cluster: &mut Cluster, versions, cause| {
        assert_refused(restart(cluster, 2, &versions), ErrorCode::UnsupportedVersion, cause);
    };
    refusal(&mut cluster, release((1, 2), (2, 3)), "run an older Skidway");
    refusal(&mut cluster, release((3, 3), (1, 2)), "and node 101");
    refusal(&mut cluster, release((2, 3), (1, 2)), "and node 1 ");
}

#[test]
fn a_setting_from_a_later_release_does_not_keep_a_controller_from_reporting() {
    let mut cluster = Cluster::with_controllers(&[101], 0);
    restart_controller(&mut cluster, &release((1, 2), (1, 2)), &[("not.yet.invented", "1"), ("num.partitions", "4")]);
    assert_eq!((cluster.metadata.cluster_settings().num_partitions, cluster.metadata.protocol()), (4, Some(2)));
}
