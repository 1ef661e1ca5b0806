//! The decision to delete a segment, by time or by size. Whatever explains retention asks the same function.

use skidway_model::settings::TopicSettings;
use skidway_model::{Offset, Timestamp};

use crate::Segment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Its newest timestamp is older than `retention.ms`.
    Time,
    /// `retention.bytes` would remain without it.
    Size,
}

/// What becomes of a segment once those before it are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    Delete(Rule),
    /// A rule is due, but the segment reaches above the high watermark.
    Uncommitted(Rule),
    /// No rule is due. Without further appends, time retention is at `expires`.
    Keep {
        expires: Option<Timestamp>,
    },
}

/// Judges a segment that has `later_bytes` of frames after it.
pub fn judge(
    segment: &Segment,
    later_bytes: u64,
    high_watermark: Offset,
    now: Timestamp,
    settings: &TopicSettings,
) -> Verdict {
    if segment.is_empty() {
        return Verdict::Keep { expires: None };
    }
    let expires = settings.retention.map(|retention| {
        let millis = i64::try_from(retention.as_millis()).unwrap_or(i64::MAX);
        Timestamp(segment.retention_time.0.saturating_add(millis).saturating_add(1))
    });
    let rule = if expires.is_some_and(|expires| now >= expires) {
        Rule::Time
    } else if settings.retention_bytes.is_some_and(|limit| later_bytes >= limit) {
        Rule::Size
    } else {
        return Verdict::Keep { expires };
    };
    if segment.end_offset <= high_watermark { Verdict::Delete(rule) } else { Verdict::Uncommitted(rule) }
}
