//! Draws a partition's segments by their append times, from the oldest on the left to the present on the right.
//!
//! The picture has a fixed width, so it reads the same with three segments and with three thousand: where several
//! begin in one column, the column says so.

use skidway_client::admin::retention::{RetentionBlock, RetentionPolicy, SegmentFate, SegmentRetention, Tier};

use crate::commands::output::span_ms;

const WIDTH: usize = 64;
const MARGIN: usize = 9;
/// A limit is drawn to scale unless it is this many times older than the oldest record, which it would squeeze away.
const FARTHEST_LIMIT: u64 = 4;

pub const LEGEND: &str = "[== a segment   ### several segments   !!! due by its rule, but blocked";

pub fn draw(segments: &[SegmentRetention], policy: &RetentionPolicy, now: i64) -> String {
    let age = |time: i64| now.saturating_sub(time).max(0) as u64;
    let oldest = segments.iter().map(|segment| age(segment.first_append_time)).max().unwrap_or_default().max(1000);
    let limits = limits(policy);
    let near = limits.iter().map(|(age, _)| *age).filter(|age| *age <= oldest.saturating_mul(FARTHEST_LIMIT));
    let extent = near.fold(oldest, u64::max);
    let column =
        |age: u64| WIDTH - 1 - (u128::from(age.min(extent)) * (WIDTH as u128 - 1) / u128::from(extent)) as usize;

    let lane = |absent: Tier, fate: fn(&SegmentRetention) -> [Option<SegmentFate>; 2]| {
        let mut cells = [' '; WIDTH];
        let mut last_start = None;
        for segment in segments.iter().filter(|segment| segment.tier() != absent) {
            let from = column(age(segment.first_append_time));
            let to = column(age(segment.last_append_time)).max(from);
            let is_blocked = |fate: &SegmentFate| {
                fate.block() != RetentionBlock::Unspecified && fate.due_time.is_some_and(|due| due <= now)
            };
            let is_blocked = fate(segment).iter().flatten().any(is_blocked);
            let is_crowded = segment.count > 1 || last_start == Some(from);
            cells[from..=to].fill(match (is_blocked, segment.count > 1) {
                (true, _) => '!',
                (false, true) => '#',
                (false, false) => '=',
            });
            cells[from] = match (is_crowded, is_blocked) {
                (false, true) if to == from => '!',
                (false, _) => '[',
                (true, true) => '!',
                (true, false) => '#',
            };
            last_start = Some(from);
        }
        String::from_iter(cells)
    };

    let (far, middle) = (format!("{} ago", span_ms(extent)), span_ms(extent / 2));
    let mut rows = vec![("", format!("{far:<half$}{middle:<rest$}now", half = WIDTH / 2, rest = WIDTH / 2 - 3))];
    rows.push(("", format!("|{}|{}|", "-".repeat(WIDTH / 2 - 1), "-".repeat(WIDTH / 2 - 2))));
    if policy.tiered || segments.iter().any(|segment| segment.tier() != Tier::Local) {
        rows.push(("store", lane(Tier::Local, |segment| [segment.fate, None])));
    }
    rows.push(("disk", lane(Tier::Remote, |segment| [segment.fate, segment.local_fate])));
    for (age, name) in limits {
        let mark = if age > extent { '<' } else { '|' };
        let window = format!("{mark}{}", ".".repeat(WIDTH - 1 - column(age)));
        rows.push(("", format!("{window:>WIDTH$}  {name}")));
    }
    let lines = rows.iter().map(|(label, row)| format!("  {label:<width$}{row}", width = MARGIN - 2));
    lines.map(|line| line.trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// The ages at which something changes, oldest first.
fn limits(policy: &RetentionPolicy) -> Vec<(u64, String)> {
    let local = policy.local_retention_ms.filter(|local| Some(*local) != policy.retention_ms);
    let ages = [
        (policy.max_ms.filter(|_| !policy.ceiling_suspended), "retention.max.ms"),
        (policy.retention_ms, "retention.ms"),
        (local, "local.retention.ms"),
        (policy.min_ms, "retention.min.ms"),
    ];
    let named = |(age, name): (Option<u64>, &str)| Some((age?, format!("{name} {}", span_ms(age?))));
    let mut limits: Vec<_> = ages.into_iter().filter_map(named).collect();
    limits.extend(policy.hold.then(|| (u64::MAX, "legal hold".to_owned())));
    limits.sort_by_key(|(age, _)| std::cmp::Reverse(*age));
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn segment(from: i64, to: i64, tier: Tier) -> SegmentRetention {
        let (first_append_time, last_append_time) = (-from * HOUR, -to * HOUR);
        SegmentRetention { first_append_time, last_append_time, tier: tier.into(), count: 1, ..Default::default() }
    }

    #[test]
    fn both_tiers_and_the_window_are_drawn_to_scale() {
        let hours = |hours: i64| Some((hours * HOUR) as u64);
        let policy =
            RetentionPolicy { retention_ms: hours(63), min_ms: hours(9), max_ms: hours(999), ..Default::default() };
        let mut segments = [segment(54, 40, Tier::Remote), segment(30, 20, Tier::Both), segment(10, 0, Tier::Local)];
        let block = RetentionBlock::Upload.into();
        segments[2].local_fate = Some(SegmentFate { block, due_time: Some(0), ..Default::default() });
        let expected = [
            "         2d15h ago                       1d7h                         now",
            "         |-------------------------------|------------------------------|",
            "  store           [==============         [==========",
            "  disk                                    [==========         [!!!!!!!!!!",
            "         <...............................................................  retention.max.ms 41d15h",
            "         |...............................................................  retention.ms 2d15h",
            "                                                               |.........  retention.min.ms 9h",
        ];
        assert_eq!(draw(&segments, &policy, 0), expected.join("\n"));
    }

    #[test]
    fn thousands_of_segments_and_odd_clocks_fit_the_same_width() {
        let mut segments: Vec<_> = (0..3000).rev().map(|hour| segment(hour + 1, hour, Tier::Local)).collect();
        segments.push(SegmentRetention { last_append_time: i64::MIN, ..segment(-5, 0, Tier::Local) });
        let picture = draw(&segments, &RetentionPolicy::default(), 0);
        assert!(picture.ends_with(&"#".repeat(WIDTH - 1)) && picture.lines().count() == 3, "{picture}");
    }
}
