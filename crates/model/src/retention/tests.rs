//! When each rule takes a segment.

use super::*;
use crate::LeaderEpoch;
use crate::settings::{SettingMap, check_topic_settings};

const MIB: u64 = 1 << 20;
const NOW: Timestamp = Timestamp(100_000);

fn settings(pairs: &[(&str, &str)]) -> TopicSettings {
    let none = SettingMap::new();
    TopicSettings::resolve(&check_topic_settings(pairs.iter().copied()).unwrap(), &none, &none)
}

/// Segments of ten records, from (size, append time, timestamp).
fn spans(segments: &[(u64, i64, i64)]) -> Vec<Span> {
    let span = |(number, &(size_bytes, appended, timestamp)): (u64, _)| Span {
        base_offset: Offset(number * 10),
        end_offset: Offset(number * 10 + 10),
        size_bytes,
        records: 10,
        first_append_time: Timestamp(appended),
        last_append_time: Timestamp(appended),
        retention_time: Timestamp(timestamp),
    };
    (0..).zip(segments).map(span).collect()
}

fn fates(pairs: &[(&str, &str)], high_watermark: u64, segments: &[(u64, i64, i64)]) -> Vec<Fate> {
    let judge = Judge { settings: &settings(pairs), high_watermark: Offset(high_watermark), now: NOW };
    let total = segments.iter().map(|segment| segment.0).sum();
    judge.fates(spans(segments).into_iter(), total).map(|(_, fate)| fate).collect()
}

fn due(fates: &[Fate]) -> Vec<Option<Rule>> {
    fates.iter().map(|fate| fate.due(NOW)).collect()
}

#[test]
fn size_takes_a_segment_only_if_the_limit_remains_without_it() {
    let limit = [("retention.bytes", "2MiB")];
    let young = |size| (size, NOW.0, NOW.0);
    assert_eq!(due(&fates(&limit, 99, &[MIB, MIB, MIB * 7 / 10].map(young))), [None; 3]);
    assert_eq!(due(&fates(&limit, 99, &[MIB, MIB, MIB, MIB / 5].map(young))), [Some(Rule::Size), None, None, None]);
}

#[test]
fn time_takes_a_segment_once_its_newest_timestamp_is_older_and_only_a_prefix() {
    let all = fates(&[("retention.ms", "1000")], 99, &[(1, NOW.0, 98_999), (1, NOW.0, 99_000), (1, NOW.0, 0)]);
    assert_eq!(due(&all), [Some(Rule::Time), None, None]);
    assert_eq!((all[2].block, all[2].goes), (Some(Block::Earlier), Some(Timestamp(100_001))));
}

#[test]
fn nothing_uncommitted_goes_by_any_rule() {
    for rule in ["retention.ms", "retention.bytes", "retention.max.ms"] {
        let all = fates(&[(rule, "1")], 15, &[(1, 0, 0); 3]);
        assert_eq!((all[0].due(NOW).is_some(), all[1].block, all[1].goes), (true, Some(Block::Uncommitted), None));
    }
}

#[test]
fn the_minimum_counts_from_the_append_and_the_ceiling_needs_no_policy() {
    let held = fates(&[("retention.ms", "1"), ("retention.min.ms", "5000")], 99, &[(1, 96_000, 0)]);
    assert_eq!((held[0].block, held[0].goes), (Some(Block::Minimum), Some(Timestamp(101_000))));
    let capped = fates(&[("cleanup.policy", "compact"), ("retention.max.ms", "4000")], 99, &[(1, 96_000, 96_000)]);
    assert_eq!(due(&capped), [Some(Rule::Ceiling)]);
}

#[test]
fn a_local_copy_goes_only_once_it_is_uploaded() {
    let settings = settings(&[("remote.storage.enable", "true"), ("local.retention.ms", "1")]);
    let spans = spans(&[(1, 0, 0); 2]);
    let remote = RemoteLog { revision: 2, manifest: String::new(), span: spans[0], last_epoch: LeaderEpoch(0) };
    let judge = Judge { settings: &settings, high_watermark: Offset(20), now: NOW };
    let all: Vec<_> = judge.local_fates(spans.into_iter(), 2, Some(&remote)).map(|(_, fate)| fate).collect();
    assert_eq!((due(&all), all[1].block), (vec![Some(Rule::LocalTime), None], Some(Block::Upload)));
}
