//! How `retention explain` shows a topic to a person: for each partition a picture, a table, and whatever is amiss.

mod json;

pub use json::to_json;
use skidway_client::admin::retention::{
    Explanation, PartitionRetention, ReplicaRetention, RetentionBlock, RetentionPolicy, RetentionRule, SegmentFate,
    SegmentRetention, Tier,
};

use super::timeline;
use super::words::{offsets, rule_setting};
use crate::commands::output::{counted, or_dash, size, span_ms, table, time};
use crate::commands::terminal::escape;

/// With more segments than this, neighbours that share a fate share a row.
const MOST_SINGLE_ROWS: usize = 12;

pub fn to_text(explanation: &Explanation, all_segments: bool) -> String {
    let (topic, policy) = (&explanation.topic, explanation.policy.unwrap_or_default());
    let mut parts = vec![format!("{topic}: {}", limits(&policy))];
    for partition in &explanation.partitions {
        let mut part = escape(format!("{topic}/{}: {}", partition.partition, summary(partition)).as_bytes());
        if !partition.segments.is_empty() {
            let PartitionRetention { segments, leader_time: now, .. } = partition;
            let header = ["OFFSETS", "SEGMENTS", "WHERE", "SIZE", "NEWEST", "RULE", "BLOCKED BY", "GOES"];
            let rows = table(header, runs(segments, all_segments).into_iter().map(|run| row(run, *now)));
            part += &format!("\n\n{}\n\n  {}", timeline::draw(segments, &policy, *now), rows.replace('\n', "\n  "));
        }
        part.extend(notes(partition).iter().map(|note| format!("\n  {}", escape(note.as_bytes()))));
        parts.push(part);
    }
    if explanation.partitions.iter().any(|partition| !partition.segments.is_empty()) {
        parts.push(timeline::LEGEND.to_owned());
    }
    parts.join("\n\n")
}

fn limits(policy: &RetentionPolicy) -> String {
    let suspended = if policy.ceiling_suspended { ", suspended by the hold" } else { "" };
    let limits = [
        policy.compacted.then(|| "compacted".to_owned()),
        policy.retention_ms.map(|ms| format!("retention.ms {}", span_ms(ms))),
        policy.retention_bytes.map(|bytes| format!("retention.bytes {}", size(bytes))),
        policy.hold.then(|| "legal hold".to_owned()),
        policy.min_ms.map(|ms| format!("retention.min.ms {}", span_ms(ms))),
        policy
            .max_ms
            .map(|ms| format!("retention.max.ms {} (grace {}{suspended})", span_ms(ms), span_ms(policy.grace_ms))),
        policy.tiered.then(|| "tiered".to_owned()),
        policy.local_retention_ms.map(|ms| format!("local.retention.ms {}", span_ms(ms))),
        policy.local_retention_bytes.map(|bytes| format!("local.retention.bytes {}", size(bytes))),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    let limits = if limits.is_empty() { "no limits".to_owned() } else { limits.join(", ") };
    format!("{limits}; a new segment after {} or {}", size(policy.segment_bytes), span_ms(policy.segment_ms))
}

fn summary(partition: &PartitionRetention) -> String {
    let PartitionRetention { start_offset: start, high_watermark: end, segments, error, .. } = partition;
    if !error.is_empty() {
        return format!("unknown: {error}");
    }
    let Some(age) = partition.oldest_record_age_ms else { return format!("empty, at offset {end}") };
    format!(
        "the oldest record is {} old; offsets {}, {} in {}",
        span_ms(age),
        offsets(*start, *end),
        size(segments.iter().map(|segment| segment.size_bytes).sum()),
        counted(segments.iter().map(|segment| u64::from(segment.count)).sum::<u64>(), "segment"),
    )
}

/// The segments of each row. The oldest, which goes next, and the newest always have their own.
fn runs(segments: &[SegmentRetention], all_segments: bool) -> Vec<&[SegmentRetention]> {
    if all_segments || segments.len() <= MOST_SINGLE_ROWS {
        return segments.chunks(1).collect();
    }
    let kind = |segment: &SegmentRetention| {
        let fates =
            [segment.fate, segment.local_fate].map(|it| it.map(|it| (it.rule, it.block, it.removal_time.is_some())));
        (segment.tier, fates)
    };
    let last = segments.len() - 1;
    let middle = segments[1..last].chunk_by(|a, b| kind(a) == kind(b));
    [&segments[..1]].into_iter().chain(middle).chain([&segments[last..]]).collect()
}

fn row(run: &[SegmentRetention], now: i64) -> [String; 8] {
    let (first, last) = (&run[0], &run[run.len() - 1]);
    let count: u64 = run.iter().map(|segment| u64::from(segment.count)).sum();
    let fate = last.fate.unwrap_or_default();
    let mut goes = when(fate, now);
    match fate.removal_time {
        Some(_) if count > 1 => goes = format!("the last {goes}"),
        Some(at) => goes += &format!(", at {}", time(at)),
        None => {}
    }
    if let Some(local) =
        last.local_fate.filter(|it| last.tier() != Tier::Remote && it.rule() != RetentionRule::Unspecified)
    {
        goes += &format!("; leaves the disks {}", when(local, now));
    }
    let place = match last.tier() {
        Tier::Local => "disk",
        Tier::Remote => "store",
        Tier::Both => "both",
        Tier::Unspecified => "-",
    };
    [
        offsets(first.base_offset, last.end_offset),
        count.to_string(),
        place.to_owned(),
        size(run.iter().map(|segment| segment.size_bytes).sum()),
        span_ms(now.saturating_sub(last.last_append_time).max(0) as u64),
        or_dash(rule_setting(fate.rule())),
        or_dash(blocker(fate.block())),
        goes,
    ]
}

fn blocker(block: RetentionBlock) -> Option<&'static str> {
    Some(match block {
        RetentionBlock::Unspecified => return None,
        RetentionBlock::Hold => "legal hold",
        RetentionBlock::Minimum => "retention.min.ms",
        RetentionBlock::EarlierSegment => "earlier segment",
        RetentionBlock::Uncommitted => "high watermark",
        RetentionBlock::Upload => "upload",
    })
}

fn when(fate: SegmentFate, now: i64) -> String {
    match (fate.removal_time, fate.block()) {
        (Some(at), _) => after(at, now),
        (None, RetentionBlock::Hold) => "once the hold is released".to_owned(),
        (None, RetentionBlock::EarlierSegment) => "after the earlier ones".to_owned(),
        (None, RetentionBlock::Uncommitted) => "once it is committed".to_owned(),
        (None, RetentionBlock::Upload) => "once it is uploaded".to_owned(),
        (None, RetentionBlock::Minimum | RetentionBlock::Unspecified) => "not by age".to_owned(),
    }
}

fn after(at: i64, now: i64) -> String {
    if at <= now { "now".to_owned() } else { format!("in {}", span_ms(at.abs_diff(now))) }
}

fn notes(partition: &PartitionRetention) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(state) = &partition.compaction {
        let next = state.due_time.map_or("once more is written".to_owned(), |at| after(at, partition.leader_time));
        let (cleaned, dirty) = (state.cleaned_offset, state.dirty_ratio * 100.0);
        notes.push(format!("compacted below offset {cleaned}, and {dirty:.0}% dirty; next {next}"));
        notes.extend(match state.tombstone_due_time {
            _ if state.tombstones_wait => Some("expired tombstones wait for a replica to compact past them".to_owned()),
            at => at.map(|at| format!("the next tombstone expires {}", after(at, partition.leader_time))),
        });
    }
    if partition.start_offset > 0 {
        let gone = partition.gone_everywhere_offset.map_or("an unknown one".to_owned(), |offset| offset.to_string());
        notes.push(format!("unreadable below offset {}; gone from every file below {gone}", partition.start_offset));
    }
    for (is_overdue, what) in [(partition.ceiling_overdue, "the ceiling"), (partition.erasure_overdue, "an erasure")] {
        notes.extend(is_overdue.then(|| format!("overdue: {what} is held up; see `skidway cluster health`")));
    }
    notes.extend(partition.replicas.iter().filter_map(replica_note));
    notes
}

fn replica_note(replica: &ReplicaRetention) -> Option<String> {
    let faults = [
        (!replica.answered).then(|| "does not answer, and its disk keeps what it had".to_owned()),
        (replica.answered && replica.behind)
            .then(|| format!("is behind, with files from offset {}", replica.stored_from_offset)),
        (replica.pending_orders > 0)
            .then(|| format!("has yet to confirm {}", counted(replica.pending_orders, "order"))),
        replica.ceiling_overdue.then(|| "holds records past the ceiling and its grace".to_owned()),
        replica.erasure_overdue.then(|| "is overdue with an erasure".to_owned()),
        (!replica.failure.is_empty()).then(|| format!("is retrying after a failure: {}", replica.failure)),
    ];
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    (!faults.is_empty()).then(|| format!("broker {} {}", replica.broker, faults.join("; it ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_thousand_segments_take_a_row_for_each_kind_of_fate() {
        let segment = |number: u64| {
            let (rule, at) = (RetentionRule::Time.into(), Some(number as i64 * 1000));
            let block = if number < 2000 { RetentionBlock::Unspecified } else { RetentionBlock::Minimum };
            SegmentRetention {
                base_offset: number * 10,
                end_offset: number * 10 + 10,
                count: 1,
                tier: Tier::Local.into(),
                fate: Some(SegmentFate { rule, due_time: at, block: block.into(), removal_time: at }),
                ..Default::default()
            }
        };
        let segments: Vec<_> = (0..3000).map(segment).collect();
        let rows: Vec<_> = runs(&segments, false).into_iter().map(|run| row(run, 0).join(" ")).collect();
        let expected = [
            "0-9 1 disk 0B 0ms retention.ms - now, at 1970-01-01T00:00:00.000Z",
            "10-19999 1999 disk 0B 0ms retention.ms - the last in 33m19s",
            "20000-29989 999 disk 0B 0ms retention.ms retention.min.ms the last in 49m58s",
            "29990-29999 1 disk 0B 0ms retention.ms retention.min.ms in 49m59s, at 1970-01-01T00:49:59.000Z",
        ];
        assert_eq!(rows, expected);
        assert_eq!(runs(&segments, true).len(), 3000);
    }

    #[test]
    fn a_partition_without_a_leader_is_not_called_empty() {
        let replicas = vec![ReplicaRetention { broker: 2, pending_orders: 1, ..Default::default() }];
        let partitions = vec![PartitionRetention { error: "no leader\x1b".to_owned(), replicas, ..Default::default() }];
        let explanation = Explanation { topic: "t".to_owned(), partitions, ..Default::default() };
        let text = to_text(&explanation, false);
        assert!(text.contains("t/0: unknown: no leader\\x1b\n  broker 2 does not answer"), "{text}");
        assert!(to_json(&explanation)["partitions"][0]["start_offset"].is_null());
    }
}
