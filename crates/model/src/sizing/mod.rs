//! How much room a topic can take, and how long a window that buys. `retention report` and `retention plan` both
//! compute with these functions.
//!
//! The oldest segment goes only once `retention.bytes` would remain without it, so a replica holds that much and one
//! segment. On top come the batch that tips it over, what arrives before the files are unlinked, and the indexes and
//! headers, which `retention.bytes` does not count.

#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::Timestamp;
use crate::retention::{Rule, Span};
use crate::settings::{Minimum, SettingMap, TopicSettings};

/// A second of writes counts as at least what a broker lets wait for its disk, so that a worst case which was worked out
/// on an idle topic still holds under load.
const LEAST_SECOND_BYTES: u64 = 16 << 20;
const FRAME_HEADER_BYTES: u64 = 24;
/// An index has 36 bytes or so for each 32 KiB. This rounds up.
const BYTES_PER_INDEX_BYTE: u64 = 800;
/// For a segment's header and the head of its index, and likewise for a log's checkpoint and waypoint.
const HEADER_BYTES: u64 = 8 << 10;
/// How many segments that were rolled by age are allowed for, where no time limit says.
const AGED_SEGMENTS: u64 = 256;
/// The least that a segment holds: one frame with one empty record.
const SMALLEST_SEGMENT_BYTES: u64 = 92;
/// A write rate is taken from the segments of this long, or from the newest if that is older.
const RATE_SPAN: Duration = Duration::from_secs(60 * 60);

/// Why there is no worst case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unbounded {
    NoSizeLimit,
    /// The size follows the number of keys.
    CompactOnly,
    /// `retention.min.ms` keeps records whatever their size.
    Minimum,
}

/// A size in bytes that is never passed.
pub type WorstCase = Result<u64, Unbounded>;

/// What is known of a partition besides its settings. The default is one that is empty and idle.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub bytes_per_second: f64,
    /// Above `segment.bytes` after that was lowered.
    pub largest_segment_bytes: u64,
    /// What its indexes and headers take now. Many producers make the headers large.
    pub overhead_bytes: u64,
}

/// One replica on a broker's disk. On a tiered topic this holds while uploads keep up.
pub fn replica_worst_case(settings: &TopicSettings, load: Load) -> WorstCase {
    let Some(local) = settings.tiering else { return whole_worst_case(settings, load) };
    let total = size_limit(settings);
    let limit = local.retention_bytes.map_or(total, |local| Ok(total.map_or(local, |total| total.min(local))))?;
    Ok(above(limit, local.retention, settings, load))
}

/// One copy of all of a partition: what the object store holds, or a replica while nothing is uploaded.
pub fn whole_worst_case(settings: &TopicSettings, load: Load) -> WorstCase {
    Ok(above(size_limit(settings)?, settings.retention, settings, load))
}

/// The room that rewriting one of the partition's segments takes. An erasure can do that on any topic.
pub fn rewrite_bytes(settings: &TopicSettings, load: Load) -> u64 {
    // A merge ends with the segment that takes it past `segment.bytes`.
    let segment = largest_segment(settings, load).saturating_mul(if settings.compaction.is_some() { 2 } else { 1 });
    segment.saturating_add(segment / BYTES_PER_INDEX_BYTE + HEADER_BYTES)
}

/// A broker, from each replica's worst case and [`rewrite_bytes`]. Beside its `cleaner_threads` compactions, it can
/// be at an erasure and at a split for the ceiling.
pub fn broker_worst_case(replicas: impl IntoIterator<Item = (WorstCase, u64)>, cleaner_threads: usize) -> WorstCase {
    let (mut total, mut rewrites) = (0u64, Vec::new());
    for (worst_case, rewrite) in replicas {
        total = total.saturating_add(worst_case?);
        rewrites.push(rewrite);
    }
    rewrites.sort_unstable();
    Ok(rewrites.into_iter().rev().take(cleaner_threads + 2).fold(total, u64::saturating_add))
}

/// The `retention.bytes` that, with one segment, fills a replica's share of a disk. `None` if not even a segment fits.
/// The rest of the worst case is left to the safety margin. Without `segment_bytes`, the default follows the result.
pub fn retention_bytes_within(share_bytes: u64, segment_bytes: Option<u64>) -> Option<u64> {
    let default_segment = || {
        let limit = SettingMap::from([("retention.bytes".to_owned(), (share_bytes - share_bytes / 11).to_string())]);
        TopicSettings::resolve(&limit, &SettingMap::new(), &SettingMap::new()).segment_bytes
    };
    share_bytes.checked_sub(segment_bytes.unwrap_or_else(default_segment))
}

/// How long a partition that is written at that rate takes to fill `bytes`. `None` if it never does.
fn time_to_fill(bytes: u64, bytes_per_second: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(bytes as f64 / bytes_per_second).ok()
}

/// The rule that removes a partition's records first at that rate, and their age by then. `None` if nothing does.
pub fn window(settings: &TopicSettings, bytes_per_second: f64) -> Option<(Rule, Duration)> {
    let floor = match settings.minimum {
        Minimum::Off => Duration::ZERO,
        Minimum::For(age) => age,
        Minimum::Forever => return None,
    };
    let by_size = settings.retention_bytes.and_then(|bytes| time_to_fill(bytes, bytes_per_second));
    let rules = [(Rule::Time, settings.retention), (Rule::Size, by_size), (Rule::Ceiling, settings.ceiling())];
    rules.into_iter().filter_map(|(rule, age)| Some((rule, age?.max(floor)))).min_by_key(|(_, age)| *age)
}

/// The most that a replica comes to hold if the rate stays as it is. `None` if it grows without end, or with its keys.
pub fn settled_bytes(settings: &TopicSettings, load: Load) -> Option<u64> {
    let written = |age: Duration| (load.bytes_per_second * age.as_secs_f64()) as u64;
    let local_age = settings.tiering.and_then(|local| local.retention);
    let age = window(settings, load.bytes_per_second).map(|(_, age)| age).into_iter().chain(local_age).min();
    let local_bytes = settings.tiering.and_then(|local| local.retention_bytes);
    let kept = age.map(written).into_iter().chain(local_bytes).min()?;
    Some(kept.saturating_add(written(settings.segment_age).min(largest_segment(settings, load))))
}

/// How a replica will grow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub bytes_per_second: f64,
    /// How much is still to come before retention holds it. `None` if nothing does.
    pub more_bytes: Option<u64>,
}

/// How long those replicas take to fill `room_bytes` between them. `None` if retention holds them first.
pub fn time_until_full(room_bytes: u64, replicas: Vec<Growth>) -> Option<Duration> {
    let settles_after =
        |growth: &Growth| growth.more_bytes.map_or(f64::INFINITY, |more| more as f64 / growth.bytes_per_second);
    let mut growing: Vec<_> = replicas.into_iter().filter(|growth| growth.bytes_per_second > 0.0).collect();
    growing.sort_by(|a, b| settles_after(a).total_cmp(&settles_after(b)));
    let mut rate: f64 = growing.iter().map(|growth| growth.bytes_per_second).sum();
    let mut room = room_bytes;
    for growth in &growing {
        if room as f64 / rate <= settles_after(growth) {
            return time_to_fill(room, rate);
        }
        room = room.saturating_sub(growth.more_bytes?);
        rate -= growth.bytes_per_second;
    }
    (room_bytes == 0).then_some(Duration::ZERO)
}

/// The rate at which a partition has lately been written, from its segments, newest first.
pub fn write_rate(newest_first: impl IntoIterator<Item = Span>, now: Timestamp) -> f64 {
    let (mut bytes, mut since) = (0u64, now);
    for span in newest_first {
        if bytes > 0 && now.since(span.last_append_time) > RATE_SPAN {
            break;
        }
        // Compaction has removed some of what was written, and the offsets say how much.
        let offsets = span.end_offset.0.saturating_sub(span.base_offset.0);
        let written = u128::from(span.size_bytes) * u128::from(offsets) / u128::from(span.records.max(1));
        bytes = bytes.saturating_add(u64::try_from(written).unwrap_or(u64::MAX));
        since = span.first_append_time;
    }
    bytes as f64 / now.since(since).as_secs_f64().max(1.0)
}

fn size_limit(settings: &TopicSettings) -> WorstCase {
    match settings.retention_bytes {
        _ if settings.minimum != Minimum::Off => Err(Unbounded::Minimum),
        Some(limit) => Ok(limit),
        None if settings.compaction.is_some() && settings.retention.is_none() => Err(Unbounded::CompactOnly),
        None => Err(Unbounded::NoSizeLimit),
    }
}

/// A batch that is larger than `segment.bytes` gets a segment to itself.
fn largest_segment(settings: &TopicSettings, load: Load) -> u64 {
    settings.segment_bytes.max(load.largest_segment_bytes).max(largest_frame(settings))
}

fn largest_frame(settings: &TopicSettings) -> u64 {
    settings.max_message_bytes as u64 + FRAME_HEADER_BYTES
}

fn above(limit: u64, age: Option<Duration>, settings: &TopicSettings, load: Load) -> u64 {
    let second = (load.bytes_per_second as u64).max(LEAST_SECOND_BYTES);
    let frames = [largest_segment(settings, load), largest_frame(settings), second];
    let frames = frames.into_iter().fold(limit, u64::saturating_add);
    // Any two neighbours that were rolled by size hold more than `segment.bytes` between them.
    let by_size = 2 * (frames / settings.segment_bytes + 1);
    let by_age = age.map_or(AGED_SEGMENTS, |age| age.div_duration_f64(settings.segment_age) as u64 + 1);
    let segments = by_size.saturating_add(by_age).min(frames / SMALLEST_SEGMENT_BYTES);
    let overhead = (segments + 2).saturating_mul(HEADER_BYTES).saturating_add(frames / BYTES_PER_INDEX_BYTE);
    frames.saturating_add(overhead.max(load.overhead_bytes))
}
