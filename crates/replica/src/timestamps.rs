//! Which producer timestamps a topic accepts.

use std::ops::Range;

use skidway_model::settings::TopicSettings;
use skidway_model::{Error, ErrorCode, Result, Timestamp};
use skidway_record::Summary;

/// The years 2001 to 2286 in seconds; in milliseconds, a few months of 1970.
const LOOKS_LIKE_SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;

pub(crate) fn check(batch: &Summary, settings: &TopicSettings, now: Timestamp) -> Result<()> {
    // A negative timestamp means that the record has none.
    if settings.log_append_time || batch.max_timestamp < 0 {
        return Ok(());
    }
    let (oldest, newest) = (Timestamp(batch.min_timestamp), Timestamp(batch.max_timestamp));
    let refuse = |timestamp: Timestamp, cause: String| {
        let message = format!("the timestamp {} {cause}; nothing was written", timestamp.0);
        Err(Error::new(ErrorCode::InvalidTimestamp, message))
    };
    if let Some(limit) = settings.timestamp_after_max.filter(|limit| newest.since(now) > *limit) {
        let limit = limit.as_millis();
        return refuse(newest, format!("is over {limit} ms ahead of the broker (message.timestamp.after.max.ms)"));
    }
    for timestamp in [oldest, newest] {
        let expired = settings.retention.is_some_and(|retention| now.since(timestamp) > retention);
        if expired && LOOKS_LIKE_SECONDS.contains(&timestamp.0) {
            let cause =
                "looks like seconds, but must be milliseconds: as it is, retention.ms would delete the record at once";
            return refuse(timestamp, cause.to_owned());
        }
    }
    if let Some(limit) = settings.timestamp_before_max.filter(|limit| now.since(oldest) > *limit) {
        let limit = limit.as_millis();
        return refuse(oldest, format!("is over {limit} ms behind the broker (message.timestamp.before.max.ms)"));
    }
    Ok(())
}
