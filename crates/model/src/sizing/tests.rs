//! Worst cases on disk, and the windows that a size leaves.

use super::*;
use crate::Offset;
use crate::settings::check_topic_settings;

const DAY: f64 = 86_400.0;

fn topic(pairs: &[(&str, &str)]) -> TopicSettings {
    let own = check_topic_settings(pairs.iter().copied()).unwrap();
    TopicSettings::resolve(&own, &SettingMap::new(), &SettingMap::new())
}

fn idle(pairs: &[(&str, &str)]) -> WorstCase {
    replica_worst_case(&topic(pairs), Load::default())
}

#[test]
fn half_of_a_three_terabyte_disk_holds_under_three_days_at_five_megabytes_a_second() {
    let share = 2_804_000_000_000 / 10 * 8 / 2 / 12;
    let limit = retention_bytes_within(share, None).unwrap();
    assert_eq!((limit as f64 / 1e8).round(), 924.0);
    let settings = topic(&[("retention.bytes", &limit.to_string())]);
    let (rule, age) = window(&settings, 5e6 / 12.0).unwrap();
    assert_eq!((rule, (age.as_secs_f64() / DAY * 10.0).round()), (Rule::Size, 26.0));
    assert_eq!(window(&settings, 0.5e6 / 12.0), Some((Rule::Time, Duration::from_secs(7 * 86_400))));
    let slow = Load { bytes_per_second: 0.5e6 / 12.0, ..Load::default() };
    assert!((0.70..0.75).contains(&(1.0 - settled_bytes(&settings, slow).unwrap() as f64 / share as f64)));
    assert!((share..share + share / 500).contains(&replica_worst_case(&settings, slow).unwrap()));
}

#[test]
fn a_small_share_leaves_room_for_the_segment_that_follows_from_it() {
    assert_eq!(retention_bytes_within(1100 << 20, None), Some(1000 << 20));
    assert_eq!(retention_bytes_within(1000, None), None);
}

#[test]
fn says_why_there_is_no_worst_case() {
    let limit = ("retention.bytes", "1GiB");
    assert_eq!(idle(&[]), Err(Unbounded::NoSizeLimit));
    assert_eq!(idle(&[limit, ("cleanup.policy", "compact")]), Err(Unbounded::CompactOnly));
    assert_eq!(idle(&[limit, ("retention.min.ms", "1h")]), Err(Unbounded::Minimum));
    assert!(idle(&[limit, ("cleanup.policy", "compact,delete")]).is_ok());
}

#[test]
fn a_local_limit_bounds_the_disk_of_a_tiered_topic_even_under_a_hold() {
    let held = [("remote.storage.enable", "true"), ("local.retention.bytes", "1GiB"), ("retention.min.ms", "forever")];
    assert!(idle(&held).unwrap() < 1200 << 20);
    assert_eq!(whole_worst_case(&topic(&held), Load::default()), Err(Unbounded::Minimum));
}

#[test]
fn an_old_large_segment_and_a_high_rate_raise_the_worst_case() {
    let settings = topic(&[("retention.bytes", "10MiB")]);
    let load = Load { bytes_per_second: 1e9, largest_segment_bytes: 1 << 30, overhead_bytes: 0 };
    assert!(replica_worst_case(&settings, load).unwrap() > (10 << 20) + (1 << 30) + 1_000_000_000);
    assert!(idle(&[("retention.bytes", &(i64::MAX - 1).to_string()), ("segment.ms", "1")]).unwrap() > i64::MAX as u64);
}

#[test]
fn a_broker_adds_its_largest_rewrites() {
    let replicas = [(Ok(100), 1), (Ok(200), 30), (Ok(400), 20), (Ok(0), 10)];
    assert_eq!([1, 2].map(|threads| broker_worst_case(replicas, threads)), [Ok(760), Ok(761)]);
    assert_eq!(broker_worst_case([(Ok(1), 1), (Err(Unbounded::Minimum), 1)], 1), Err(Unbounded::Minimum));
}

#[test]
fn a_replica_counts_towards_a_full_disk_only_until_retention_holds_it() {
    let growth = |bytes_per_second, more_bytes| Growth { bytes_per_second, more_bytes };
    let seconds = |room, replicas: &[Growth]| time_until_full(room, replicas.to_vec()).map(|time| time.as_secs());
    let (endless, held, idle) = (growth(1.0, None), growth(9.0, Some(90)), growth(0.0, None));
    assert_eq!([50, 200].map(|room| seconds(room, &[endless, held, idle])), [Some(5), Some(110)]);
    assert_eq!([0, 200].map(|room| seconds(room, &[held, idle])), [Some(0), None]);
}

#[test]
fn the_rate_comes_from_recent_segments_and_counts_what_compaction_removed() {
    let span = |from: i64, to: i64, records| Span {
        base_offset: Offset(0),
        end_offset: Offset(10),
        size_bytes: 1000,
        records,
        first_append_time: Timestamp(from),
        last_append_time: Timestamp(to),
        retention_time: Timestamp(to),
    };
    let spans = [span(-5000, 0, 10), span(-10_000, -5000, 5), span(-9_000_000, -8_000_000, 10)];
    assert_eq!(write_rate(spans, Timestamp(0)), 300.0);
    assert_eq!(write_rate([], Timestamp(0)), 0.0);
}
