//! Applying a list of topics, whole or not at all.

use skidway_model::metadata::KeyDigest;
use skidway_model::{ErrorCode, LeaderEpoch, NodeId, OFFSETS_TOPIC, Offset, PartitionId, Result};

use super::script::{Cluster, assert_refused, deletion, map, setting};
use crate::{Command, NewErasure, NewTopic, Outcome, PlannedMove};

type Spec<'a> = (&'a str, Option<u32>, Option<u32>, &'a [(&'a str, &'a str)]);

fn apply(cluster: &mut Cluster, specs: &[Spec], dry_run: bool) -> Result<Outcome> {
    let topics = specs.iter().map(|&(name, partitions, replicas, settings)| NewTopic {
        partitions,
        replicas,
        settings: map(settings),
        ..cluster.new_topic(name)
    });
    let topics = topics.collect();
    cluster.administer(Command::ApplyTopics { topics, moves: Vec::new(), dry_run, release_hold: false })
}

#[test]
fn a_list_creates_and_changes_topics_once_and_leaves_the_others_alone() {
    let mut cluster = Cluster::with_topic(&[("segment.ms", "1h"), ("retention.ms", "1d")]);
    cluster.create("other", 1, 1, &[]).unwrap();
    let specs: [Spec; 2] = [("t", Some(2), None, &[("log.retention.hours", "1")]), ("u", Some(4), Some(2), &[])];
    let version = cluster.metadata.version;
    let preview = apply(&mut cluster, &specs, true).unwrap();
    assert_eq!((preview.changed, cluster.metadata.version), (false, version));

    for outcome in [preview, apply(&mut cluster, &specs, false).unwrap()] {
        let diffs = outcome.diffs.iter().map(|diff| (diff.old_partitions, diff.topic.partitions, diff.changes.len()));
        assert!(diffs.eq([(1, 2, 2), (0, 4, 0)]));
    }
    assert_eq!(cluster.metadata.topic_named("t").unwrap().settings, map(&[("retention.ms", "3600000")]));
    assert_eq!((cluster.metadata.topics.len(), cluster.metadata.version), (3, version.next()));
    assert!(!apply(&mut cluster, &specs, false).unwrap().changed);
}

#[test]
fn one_bad_entry_changes_nothing_and_is_pointed_at() {
    let mut cluster = Cluster::new(3);
    cluster.create("t", 2, 3, &[]).unwrap();
    cluster.create("held", 1, 3, &[("retention.min.ms", "1h")]).unwrap();
    let before = cluster.metadata.clone();
    let lags =
        [("cleanup.policy", "compact"), ("log.cleaner.min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")];
    let bad: [(Spec, &str); 11] = [
        (("good", None, None, &[]), "name"),
        (("a b", None, None, &[]), "name"),
        ((OFFSETS_TOPIC, None, None, &[]), "name"),
        (("t", Some(1), None, &[]), "partitions"),
        (("u", Some(0), None, &[]), "partitions"),
        (("t", None, Some(2), &[]), "replicas"),
        (("u", None, Some(4), &[]), "replicas"),
        (("t", None, None, &[("retention.ms", "1"), ("segment.bytes", "soon")]), "config.segment.bytes"),
        (("u", None, None, &[("retension.ms", "1")]), "config.retension.ms"),
        (("t", None, None, &lags), "config.log.cleaner.min.compaction.lag.ms"),
        (("held", None, None, &[]), "config.retention.min.ms"),
    ];
    for (spec, field) in bad {
        let error = apply(&mut cluster, &[("good", None, None, &[]), spec], false).unwrap_err();
        assert_eq!((error.entry, error.field.as_deref()), (Some(1), Some(field)), "{error}");
        assert_eq!(cluster.metadata, before);
    }
}

#[test]
fn neither_users_nor_the_defaults_can_make_the_groups_topic_lose_offsets() {
    let mut cluster = Cluster::new(3);
    assert_refused(cluster.create(OFFSETS_TOPIC, 1, 1, &[]), ErrorCode::InvalidRequest, "cannot be created");
    let create = Command::CreateTopic(cluster.new_topic(OFFSETS_TOPIC));
    let topic = cluster.round(|decider, draft| decider.administer(draft, &create, None)).unwrap().topic.unwrap();
    assert_eq!(topic.partitions, 12);

    let (name, minimum) = (OFFSETS_TOPIC.to_owned(), Default::default());
    let partition = PartitionId { topic: topic.id, index: 0 };
    for command in [
        deletion(OFFSETS_TOPIC),
        Command::AddPartitions { name: name.clone(), total: 20, dry_run: false },
        Command::Trim { partition, from: Offset(0), before: Offset(1), leader_epoch: LeaderEpoch(0), minimum },
        Command::Erase(NewErasure { topic: topic.id, key: KeyDigest::new([0; 16], b""), minimum, partitions: vec![] }),
    ] {
        assert_refused(cluster.administer(command), ErrorCode::InvalidRequest, "consumer groups' offsets");
    }
    let alter = |pair| Command::AlterTopic { name: name.clone(), edit: setting(&[pair]) };
    let weak = [("cleanup.policy", "delete"), ("write.caching", "true"), ("unclean.leader.election.enable", "true")];
    for pair in weak.into_iter().chain([("retention.max.ms", "1h"), ("retention.min.ms", "1h")]) {
        assert_refused(cluster.administer(alter(pair)), ErrorCode::InvalidSetting, "cannot be changed");
    }
    cluster.administer(alter(("segment.bytes", "1MiB"))).unwrap();

    let in_force = |cluster: &Cluster| cluster.metadata.topic_settings(&cluster.metadata.topics[&topic.id]);
    let before = in_force(&cluster);
    for pair in weak.into_iter().chain([("retention.ms", "1"), ("max.message.bytes", "100")]) {
        cluster.administer(Command::AlterCluster(setting(&[pair]))).unwrap();
    }
    assert_eq!(in_force(&cluster), before);
}

#[test]
fn a_replica_count_changes_together_with_the_minimum_that_depends_on_it() {
    let mut cluster = Cluster::new(3);
    cluster.create("t", 1, 1, &[]).unwrap();
    let topic = cluster.metadata.topic_named("t").unwrap().id;
    let partition = PartitionId { topic, index: 0 };
    for (old, to) in [(1, vec![NodeId(1), NodeId(2), NodeId(3)]), (3, vec![NodeId(1), NodeId(2)])] {
        let (new, from) = (to.len() as u32, cluster.metadata.partition(partition).unwrap().destination().to_vec());
        let settings = map(&[("min.insync.replicas", &new.to_string())]);
        let topics = vec![NewTopic { replicas: Some(new), partitions: None, settings, ..cluster.new_topic("t") }];
        let moves = vec![PlannedMove { partition, from, to }];
        let outcome = cluster.administer(Command::ApplyTopics { topics, moves, dry_run: false, release_hold: false });
        let diff = &outcome.unwrap().diffs[0];
        assert_eq!((diff.old_replicas, diff.topic.replicas, diff.changes.len()), (old, new, 1));
    }
}
