//! A run of one partition's records, from its leader, wherever that is.
//!
//! A scan ends at a full page, at the end of the partition, or when it has taken too much reading or time. The reply
//! says where, so that the next can go on from there.

use std::ops::Range;
use std::time::Duration;

use memchr::memmem;
use serde_json::{Value, json};
use skidway_access::{Action, Resource};
use skidway_broker::operations::Operations;
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::v1::{self, list_offsets_result};
use tokio::time::Instant;

use super::{Call, each, exact, unavailable};
use crate::Console;

const RECORDS: usize = 50;
/// Enough for a page of ordinary records.
const PAGE_FETCH_BYTES: u32 = 128 << 10;
const SCAN_FETCH_BYTES: u32 = 1 << 20;
const FETCHES: usize = 32;
const SCAN_TIME: Duration = Duration::from_secs(2);

const SHOWN_VALUE_BYTES: usize = 16 << 10;
const SHOWN_KEY_BYTES: usize = 1 << 10;
const SHOWN_HEADER_BYTES: usize = 256;
const SHOWN_HEADERS: usize = 20;

/// While logins are on, permissions alone decide.
pub fn check_allowed(console: &Console, operations: &Operations) -> Result<()> {
    if operations.logins_required() || console.0.config.records_without_login {
        return Ok(());
    }
    let message = "this console shows no records while logins are off; turn logins on, or start the broker with \
                   console.records.without.login=true";
    Err(Error::new(ErrorCode::PermissionDenied, message))
}

/// It begins at `offset`, else at `time`, else a page before the end. With `key`, only records whose key contains that
/// are given. With `before`, it begins earlier if that is needed to find a record below that offset.
pub async fn answer(call: Call) -> Result<Value> {
    let Call { console, operations, query } = &call;
    let (topic, partition) = (query.required("topic")?, query.number::<u32>("partition")?.unwrap_or(0));
    let (offset, time, key) = (query.number::<u64>("offset")?, query.number::<i64>("time")?, query.text("key"));
    let before = query.number::<u64>("before")?;
    check_allowed(console, operations)?;
    operations.may(Action::Read, Resource::Topic(topic))?;
    let (topic_id, partitions) =
        operations.metadata()?.topic_named(topic).map(|it| (it.id.to_string(), it.partitions.len()))?;

    let held = offsets(operations, topic, partition, time.filter(|_| offset.is_none())).await?;
    let (start, mut end) = (held.start_offset, held.high_watermark);
    let wanted = match (offset, time) {
        (Some(offset), _) => offset,
        (None, Some(_)) => held.time_match.map_or(end, |found| found.offset),
        (None, None) => end.saturating_sub(RECORDS as u64),
    };
    // R12: a tail that has seen more than this must not be sent back.
    if held.provisional && wanted > end {
        return Err(unavailable("the partition's new leader does not yet know its end"));
    }
    let fetch = |offset: u64, max_bytes: u32| {
        let (topic, topic_id, offset) = (topic.to_owned(), topic_id.clone(), Some(offset));
        operations.fetch(v1::FetchRequest { topic, topic_id, partition, offset, max_bytes, ..Default::default() })
    };
    let mut from = wanted.min(end).max(start);
    if let Some(before) = before.map(|before| before.min(end)).filter(|before| from < *before) {
        from = step_back(&fetch, start..before, from).await?;
    }

    let (deadline, mut next, mut records) = (Instant::now() + SCAN_TIME, from, Vec::new());
    let is_wanted = |record: &&v1::StoredRecord| {
        key.is_none_or(|key| record.key.as_ref().is_some_and(|own| memmem::find(own, key.as_bytes()).is_some()))
    };
    for _ in 0..FETCHES {
        if next >= end || records.len() == RECORDS || Instant::now() > deadline {
            break;
        }
        let set = match fetch(next, if key.is_some() { SCAN_FETCH_BYTES } else { PAGE_FETCH_BYTES }).await {
            Ok(response) => response.record_set.unwrap_or_default(),
            // Retention has overtaken the scan.
            Err(error) if error.code == ErrorCode::OffsetDeleted => {
                next = error.offset.ok_or(error)?;
                continue;
            }
            Err(error) => return Err(error),
        };
        (next, end) = (set.next_offset, set.high_watermark);
        for found in set.records.iter().filter(is_wanted) {
            if records.len() == RECORDS {
                next = found.offset.unwrap_or(next);
                break;
            }
            records.push(record(found));
        }
    }
    Ok(json!({
        "topic_id": topic_id,
        "partitions": partitions,
        "start_offset": exact(start),
        "end_offset": exact(end),
        "from": exact(from),
        "next": exact(next),
        "records": records,
    }))
}

/// `from`, if a record lies between it and the end of `range`, and else a page before the last record in `range`.
/// Compaction leaves gaps of any length, so that one is found by bisection.
async fn step_back<F>(fetch: &impl Fn(u64, u32) -> F, range: Range<u64>, from: u64) -> Result<u64>
where
    F: Future<Output = Result<v1::FetchResponse>>,
{
    // No record lies between `high` and the end of the range.
    let (mut low, mut high, mut probe) = (range.start, range.end, from);
    let mut next = probe;
    while low < high {
        let set = fetch(next, 1).await?.record_set.unwrap_or_default();
        match set.records.first().and_then(|record| record.offset) {
            Some(found) if found < from => low = found + 1,
            Some(found) if found < range.end => return Ok(from),
            None if next < set.next_offset && set.next_offset < high => {
                next = set.next_offset;
                continue;
            }
            _ => high = probe,
        }
        probe = low.midpoint(high);
        next = probe;
    }
    Ok(low.saturating_sub(RECORDS as u64).max(range.start))
}

async fn offsets(
    operations: &Operations,
    topic: &str,
    partition: u32,
    time: Option<i64>,
) -> Result<v1::PartitionOffsets> {
    let (topic, partitions) = (topic.to_owned(), vec![partition]);
    let request = v1::ListOffsetsRequest { topic, partitions, timestamp: time, ..Default::default() };
    // The call fails as a whole if its only partition does.
    match operations.list_offsets(request).await?.results.pop().and_then(|it| it.result) {
        Some(list_offsets_result::Result::Offsets(offsets)) => Ok(offsets),
        _ => Err(unavailable("the partition's leader has not said where its records are; try again")),
    }
}

fn record(it: &v1::StoredRecord) -> Value {
    let headers = each(it.headers.iter().take(SHOWN_HEADERS), |header| {
        let value = header.value.as_deref().map(|value| content(value, SHOWN_HEADER_BYTES));
        json!({"key": content(header.key.as_bytes(), SHOWN_HEADER_BYTES), "value": value})
    });
    json!({
        "offset": exact(it.offset),
        "timestamp": it.timestamp.to_string(),
        "key": it.key.as_deref().map(|key| content(key, SHOWN_KEY_BYTES)),
        "value": it.value.as_deref().map(|value| content(value, SHOWN_VALUE_BYTES)),
        "headers": headers,
        "header_count": it.headers.len(),
    })
}

/// At most `most` bytes, as text if all of them together are UTF-8 and else in hex.
fn content(bytes: &[u8], most: usize) -> Value {
    let (is_hex, shown, text) = match str::from_utf8(bytes) {
        Ok(text) => {
            let shown = text.floor_char_boundary(most);
            (false, shown, text[..shown].to_owned())
        }
        Err(_) => {
            let pairs: Vec<_> = bytes.iter().take(most / 4).map(|byte| format!("{byte:02x}")).collect();
            (true, pairs.len(), pairs.join(" "))
        }
    };
    json!({"text": text, "hex": is_hex, "shown_bytes": shown, "size_bytes": bytes.len()})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_clipped_between_characters_and_other_bytes_become_hex() {
        let shown = |text: &str, is_hex: bool, shown: usize, size: usize| json!({"text": text, "hex": is_hex, "shown_bytes": shown, "size_bytes": size});
        assert_eq!(content("aéé".as_bytes(), 4), shown("aé", false, 3, 5));
        assert_eq!(content(b"", 4), shown("", false, 0, 0));
        assert_eq!(content(b"a\x00\xff", 8), shown("61 00", true, 2, 3));
    }

    #[test]
    fn a_record_keeps_its_64_bits_and_tells_null_from_empty() {
        let (offset, key) = (Some((1 << 53) + 1), Some(Default::default()));
        let headers = vec![v1::Header::default(); 1000];
        let shown = record(&v1::StoredRecord { offset, timestamp: i64::MAX, key, headers, ..Default::default() });
        assert!(shown["offset"] == "9007199254740993" && shown["timestamp"] == "9223372036854775807", "{shown}");
        assert!(shown["value"].is_null() && shown["key"]["text"] == "");
        assert!(shown["headers"].as_array().unwrap().len() == SHOWN_HEADERS && shown["header_count"] == 1000);
    }
}
