//! Reading, checking and resolving settings.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const NONE: &SettingMap = &SettingMap::new();

fn topic(pairs: &[(&str, &str)]) -> SettingMap {
    check_topic_settings(pairs.iter().copied()).unwrap()
}

fn cluster(pairs: &[(&str, &str)]) -> SettingMap {
    check_cluster_settings(pairs.iter().copied()).unwrap()
}

fn file(text: &str) -> Vec<Entry> {
    parse_properties(text.as_bytes(), "a.properties").unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: crate::Result<T>, cause: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.code, ErrorCode::InvalidSetting);
    assert!(error.message.contains(cause), "{error}");
}

#[test]
fn names_are_unique_and_defaults_are_in_their_stored_form() {
    assert_eq!(names().into_iter().map(env_name).collect::<BTreeSet<_>>().len(), names().len());
    assert_eq!(env_name("log.retention.hours"), "SKIDWAY_LOG_RETENTION_HOURS");
    for definition in DEFINITIONS {
        if let Some(default) = definition.default {
            assert_eq!(definition.kind.normalize(default, 1).as_deref(), Ok(default));
        }
    }
}

#[test]
fn the_defaults_are_the_documented_ones() {
    let topic = TopicSettings::default();
    assert_eq!((topic.retention, topic.retention_bytes), (Some(7 * DAY), None));
    assert_eq!((topic.segment_age, topic.segment_bytes), (7 * DAY / 10, 1 << 30));
    assert_eq!((topic.timestamp_after_max, topic.timestamp_before_max), (Some(DAY / 24), None));
    assert_eq!((topic.max_message_bytes, topic.min_isr(3), topic.min_isr(1)), ((1 << 20) + 61, 2, 1));
    let cluster = ClusterSettings::default();
    assert_eq!((cluster.num_partitions, cluster.broker_session_timeout), (1, Duration::from_secs(3)));
    let node = NodeSettings::default();
    assert_eq!((node.scrub_bytes_per_second, node.metadata_snapshot_entries), (4 << 20, 1000));
    assert_eq!((node.storage_min_free_bytes, node.storage_max_bytes), (None, None));
}

#[test]
fn values_are_stored_plain_under_canonical_names() {
    for (name, text, canonical, value) in [
        ("retention.ms", " 7d ", "retention.ms", "604800000"),
        ("retention.ms", "1h 30m", "retention.ms", "5400000"),
        ("retention.ms", "1.5s", "retention.ms", "1500"),
        ("retention.ms", "9223372036854775807", "retention.ms", "-1"),
        ("log.retention.hours", "2", "retention.ms", "7200000"),
        ("log.retention.hours", "-1", "retention.ms", "-1"),
        ("retention.bytes", "1GiB", "retention.bytes", "1073741824"),
        ("retention.bytes", "1 GB", "retention.bytes", "1000000000"),
        ("write.caching", "TRUE", "write.caching", "true"),
        ("message.timestamp.type", "logappendtime", "message.timestamp.type", "LogAppendTime"),
    ] {
        assert_eq!(topic(&[(name, text)]), SettingMap::from([(canonical.to_owned(), value.to_owned())]));
    }
    assert_eq!(canonical_cluster_name("segment.ms"), Ok("log.roll.ms"));
    assert_eq!(canonical_topic_name("log.roll.hours"), Ok("segment.ms"));
}

#[test]
fn a_wrong_name_or_value_gets_its_cause() {
    let long = "x".repeat(1 << 20);
    for (name, text, cause) in [
        ("retention.msec", "1", "did you mean retention.ms?"),
        ("zzz\x1b", "1", "\"zzz\\u{1b}\"; the settings are"),
        (&long, "1", "xx\"...;"),
        ("num.partitions", "1", "cluster config set"),
        ("storage.max.bytes", "1", "one node"),
        ("retention.ms", "", "missing"),
        ("retention.ms", "-2", "negative"),
        ("retention.ms", "soon", "retention.ms: \"soon\" is not a duration"),
        ("retention.ms", "10M", "minutes or months"),
        ("retention.ms", "1500us", "whole number of milliseconds"),
        ("retention.ms", "99999999999999999999", "too large"),
        ("retention.ms", "18446744073709551615s 1000ms", "too large"),
        ("log.retention.hours", "9223372036854775807", "too large"),
        ("retention.bytes", "99999999EiB", "too large"),
        ("retention.bytes", "7d", "not a size"),
        ("segment.bytes", "1KiB", "use 16KiB to 2GiB"),
        ("segment.bytes", "-1", "negative"),
        ("min.insync.replicas", "1.5", "whole number"),
        ("write.caching", "yes", "true or false"),
        ("cleanup.policy", "compact, drop", "is not a cleanup policy"),
        ("min.cleanable.dirty.ratio", "NaN", "is not a ratio"),
        ("retention.min.ms", "-1", "or forever"),
        ("local.retention.ms", "-3", "is negative"),
    ] {
        assert_refused(check_topic_settings([(name, text)]), cause);
    }
    assert_refused(check_topic_settings([("retention.ms", "1"), ("retention.ms", "2")]), "twice");
    assert_refused(parse_duration(""), "not a duration");
}

#[test]
fn the_finer_unit_wins_within_a_source_and_the_later_source_wins_outright() {
    let from_file = file("log.retention.minutes=2\nlog.retention.ms=1\nlog.retention.hours=3\nstorage.max.bytes=1KB");
    let alone = NodeSettings::resolve(std::slice::from_ref(&from_file)).unwrap();
    assert_eq!(alone.cluster, cluster(&[("log.retention.ms", "1")]));
    assert_eq!(alone.storage_max_bytes, Some(1000));
    let overridden = NodeSettings::resolve(&[from_file, file("log.retention.hours=1")]).unwrap();
    assert_eq!(overridden.cluster, cluster(&[("log.retention.ms", "1h")]));
    assert_refused(NodeSettings::resolve(&[file("\nlog.roll.ms=1\nlog.roll.hours=x")]), "a.properties line 3: log");
}

#[test]
fn segments_follow_the_retention_within_bounds() {
    for (time, size, age, bytes) in [
        ("1h", "100MiB", DAY / 240, 10 << 20),
        ("0", "2MiB", Duration::from_secs(1), 1 << 20),
        ("1y", "1TiB", 7 * DAY, 1 << 30),
        ("-1", "-1", 7 * DAY, 1 << 30),
    ] {
        let settings = TopicSettings::resolve(&topic(&[("retention.ms", time), ("retention.bytes", size)]), NONE, NONE);
        assert_eq!((settings.segment_age, settings.segment_bytes), (age, bytes));
    }
}

#[test]
fn a_description_gives_each_value_and_its_source() {
    let own = topic(&[("retention.ms", "100s")]);
    let overrides = cluster(&[("retention.ms", "1"), ("min.insync.replicas", "3")]);
    let configured = cluster(&[("min.insync.replicas", "1"), ("write.caching", "true")]);
    let described = describe_topic(&own, &overrides, &configured, 2);
    for (name, value, source) in [
        ("retention.ms", "100000", Source::Topic),
        ("min.insync.replicas", "2", Source::Cluster),
        ("write.caching", "true", Source::Configuration),
        ("segment.ms", "10000", Source::Default),
    ] {
        assert!(described.contains(&Described { name: name.into(), value: value.into(), source }), "{name}");
    }
    let described = describe_cluster(NONE, NONE, true);
    assert_eq!(
        described.len(),
        DEFINITIONS.iter().filter_map(|definition| definition.cluster_name()).count() - 1,
        "the store has no default"
    );
    assert!(described.iter().any(|setting| setting.name == "default.replication.factor" && setting.value == "1"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = file("a=1\n\n\nb=2 h\nc=3\nd=45");
    let messy = "\u{feff} a = 1 \r\n\r! b=9\r\tb : 2 h # why\nc 3\r\nd=4\\\r\n  5\r\n#\r\n";
    let little: Vec<u8> = messy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = messy.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let latin = [messy.as_bytes(), b"# caf\xe9"].concat();
    for bytes in [messy.as_bytes(), &little, &big, &latin] {
        assert_eq!(parse_properties(bytes, "a.properties").unwrap(), clean);
    }
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for (text, cause) in [
        ("a=1\r\nwhat is this", "f line 2: this is not a setting"),
        ("=1", "f line 1"),
        ("a=1\na=1\na=2", "f line 3: \"a\" has a different value on line 1"),
        ("a\0=\0x\0", "not text"),
    ] {
        assert_refused(parse_properties(text.as_bytes(), "f"), cause);
    }
}

fn in_force(pairs: &[(&str, &str)]) -> TopicSettings {
    let none = SettingMap::new();
    TopicSettings::resolve(&check_topic_settings(pairs.iter().copied()).unwrap(), &none, &none)
}

#[test]
fn the_policy_decides_which_limits_apply() {
    let compact = in_force(&[("cleanup.policy", "Compact"), ("retention.bytes", "1MiB")]);
    assert_eq!((compact.retention, compact.retention_bytes), (None, None));
    assert_eq!(compact.compaction.map(|it| (it.dirty_ratio, it.tombstone_retention.as_secs())), Some((0.5, 86_400)));
    let both = in_force(&[("cleanup.policy", "[delete, compact]")]);
    assert!(both.retention.is_some() && both.compaction.is_some());
    assert_eq!(in_force(&[]).compaction, None);
}

#[test]
fn the_grace_is_a_tenth_of_the_ceiling_within_a_second_and_an_hour() {
    let grace = |ceiling| in_force(&[("retention.max.ms", ceiling)]).grace.as_secs();
    assert_eq!(["2s", "100s", "30d"].map(grace), [1, 10, 3600]);
}

#[test]
fn a_tiered_topics_segments_follow_its_local_limits_which_default_to_the_total() {
    let tiered = in_force(&[("remote.storage.enable", "true"), ("local.retention.bytes", "100MiB")]);
    assert_eq!((tiered.segment_bytes, tiered.tiering.unwrap().retention), (10 << 20, tiered.retention));
    assert_eq!(in_force(&[("local.retention.bytes", "100MiB")]).segment_bytes, 1 << 30);
}

#[test]
fn the_window_cannot_be_set_for_the_cluster() {
    let error = check_cluster_settings([("retention.min.ms", "1d")]).unwrap_err();
    assert!(error.message.contains("setting of one topic"), "{error}");
}

#[test]
fn a_store_url_is_tidied_and_one_with_a_secret_is_refused_without_being_repeated() {
    let check = |url| check_cluster_settings([("remote.storage.url", url)]).map(|mut map| map.pop_first().unwrap().1);
    assert_eq!(check(" s3://bucket/a/b/ ").unwrap(), "s3://bucket/a/b");
    assert_eq!(check("file:///srv/store").unwrap(), "file:///srv/store");
    for url in
        ["s3://key:hunter2@bucket", "s3://bucket?secret=hunter2", "file://hunter2", "s3://b/../hunter2", "hunter2"]
    {
        assert!(!check(url).unwrap_err().message.contains("hunter2"));
    }
}
