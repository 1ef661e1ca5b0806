//! Changing the settings of topics and of the cluster.

use skidway_model::settings::{Described, Source};
use skidway_model::{ErrorCode, NodeId, Result};

use super::script::{Cluster, assert_refused, map, profile, setting};
use crate::{Command, SettingsEdit};

fn configure(cluster: &mut Cluster, controller: u32, settings: &[(&str, &str)]) -> Result<()> {
    cluster.round(|decider, draft| decider.configuration(draft, NodeId(controller), &profile(settings)))
}

#[test]
fn a_topics_settings_change_all_together_or_not_at_all() {
    let mut cluster = Cluster::with_topic(&[("retention.ms", "1h"), ("segment.bytes", "1MiB")]);
    let before = cluster.metadata.clone();
    let alter = |edit| Command::AlterTopic { name: "t".into(), edit };
    let wrong = cluster.alter(&[("retention.bytes", "1GiB"), ("segment.ms", "soon")]);
    assert_refused(wrong, ErrorCode::InvalidSetting, "segment.ms");
    let both = SettingsEdit { unset: vec!["log.retention.hours".into()], ..setting(&[("retention.ms", "1")]) };
    assert_refused(cluster.administer(alter(both)), ErrorCode::InvalidSetting, "both set and unset");

    let edit = SettingsEdit { unset: vec!["segment.bytes".into()], ..setting(&[("retention.ms", "2s")]) };
    let preview = cluster.administer(alter(SettingsEdit { dry_run: true, ..edit.clone() })).unwrap();
    let retention = Described { name: "retention.ms".into(), value: "2000".into(), source: Source::Topic };
    assert!(preview.settings.contains(&retention));
    assert_eq!(cluster.metadata, before);

    assert_eq!(cluster.administer(alter(edit.clone())).unwrap().settings, preview.settings);
    assert_eq!(cluster.metadata.topic_named("t").unwrap().settings, map(&[("retention.ms", "2000")]));
    assert!(!cluster.administer(alter(edit)).unwrap().changed);
}

#[test]
fn r7_the_clusters_minimum_reaches_every_topic_and_is_capped_by_its_replicas() {
    let mut cluster = Cluster::with_topic(&[]);
    cluster.create("pair", 1, 2, &[]).unwrap();
    cluster.create("own", 1, 3, &[("min.insync.replicas", "1")]).unwrap();
    let minimums =
        |cluster: &Cluster| cluster.metadata.partitions().map(|(_, state)| state.min_isr).collect::<Vec<_>>();

    cluster.administer(Command::AlterCluster(setting(&[("min.insync.replicas", "3")]))).unwrap();
    [101, 102].into_iter().for_each(|node| configure(&mut cluster, node, &[("min.insync.replicas", "1")]).unwrap());
    assert_eq!(minimums(&cluster), [3, 2, 1]);
    let unset = SettingsEdit { unset: vec!["min.insync.replicas".into()], ..SettingsEdit::default() };
    cluster.administer(Command::AlterCluster(unset)).unwrap();
    assert_eq!(minimums(&cluster), [1, 1, 1]);
}

#[test]
fn a_configured_value_changes_only_when_a_majority_reports_the_same() {
    let mut cluster = Cluster::new(0);
    for (controller, reported, in_force) in [
        (101, Some("2"), None),
        (102, Some("3"), None),
        (103, Some("2"), Some("2")),
        (103, None, Some("2")),
        (101, Some("3"), Some("3")),
        (102, None, None),
    ] {
        let settings: Vec<_> = reported.map(|value| ("num.partitions", value)).into_iter().collect();
        configure(&mut cluster, controller, &settings).unwrap();
        cluster.fail_over();
        cluster.pass(100);
        assert_eq!(cluster.metadata.configured.get("num.partitions").map(String::as_str), in_force);
    }
    assert_refused(configure(&mut cluster, 1, &[]), ErrorCode::WrongIdentity, "not a controller");
    assert_refused(configure(&mut cluster, 101, &[("num.partitions", "0")]), ErrorCode::InvalidSetting, "range");
}

#[test]
fn the_session_timeout_changes_on_a_running_cluster() {
    let mut cluster = Cluster::new(1);
    cluster.running.clear();
    cluster.pass(2000);
    cluster.administer(Command::AlterCluster(setting(&[("broker.session.timeout.ms", "1s")]))).unwrap();
    cluster.pass(900);
    assert!(cluster.is_active(1), "silence under the old timeout must not count against the new");
    cluster.pass(200);
    assert!(!cluster.is_active(1));
}
