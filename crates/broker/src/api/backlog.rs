//! Bounds the memory of `Produce` calls that wait. A stream needs no such bound, as it takes one write at a time.
//!
//! A call keeps its records while it waits for a leader, or for one that is slow to take them. Those that wait for an
//! election get only half of the limit, so that a partition without a leader leaves room for the writes to others.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::v1;

/// Roughly what a call takes besides its records.
const CALL_BYTES: usize = 4 << 10;

pub struct Backlog {
    limit_bytes: usize,
    held_bytes: AtomicUsize,
}

/// One call's part, until it is dropped.
pub struct Place<'a> {
    backlog: &'a Backlog,
    bytes: usize,
    pub may_await_leader: bool,
}

impl Backlog {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, held_bytes: AtomicUsize::new(0) }
    }

    /// A call that is alone always fits.
    pub fn enter(&self, request: &v1::ProduceRequest) -> Result<Place<'_>> {
        let v1::ProduceRequest { topic, topic_id, batch, records, .. } = request;
        let records_bytes = batch.len() + records.iter().map(record_bytes).sum::<usize>();
        let bytes = CALL_BYTES + topic.len() + topic_id.len() + records_bytes;
        let before = self.held_bytes.fetch_add(bytes, Relaxed);
        let fits = |limit_bytes: usize| before == 0 || before + bytes <= limit_bytes;
        let place = Place { backlog: self, bytes, may_await_leader: fits(self.limit_bytes / 2) };
        if fits(self.limit_bytes) {
            return Ok(place);
        }
        let message =
            "the broker is out of memory for writes that wait (queued.max.request.bytes); nothing was written";
        Err(Error::new(ErrorCode::Unavailable, message))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.backlog.held_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// Adds to the error of a call why it was not kept waiting for a leader.
pub fn explain_haste(mut error: Error) -> Error {
    if error.code == ErrorCode::NotLeader {
        error.message.push_str("; too many writes are waiting for this one to wait too (queued.max.request.bytes)");
    }
    error
}

fn record_bytes(record: &v1::Record) -> usize {
    let headers = record.headers.iter().map(|header| size_of_val(header) + header.key.len() + header.value().len());
    size_of_val(record) + record.key().len() + record.value().len() + headers.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_lose_their_patience_at_half_of_the_limit_and_are_refused_at_all_of_it() {
        let backlog = Backlog::new(4 << 20);
        let batch = v1::ProduceRequest { batch: vec![0; (1 << 20) - CALL_BYTES].into(), ..Default::default() };
        let places = [(); 4].map(|()| backlog.enter(&batch).unwrap());
        assert_eq!(places.each_ref().map(|place| place.may_await_leader), [true, true, false, false]);
        let refusal = backlog.enter(&batch).err().unwrap();
        assert!(refusal.is_retriable() && !refusal.outcome_unknown);

        drop(places);
        let empty_records = v1::ProduceRequest { records: vec![v1::Record::default(); 100_000], ..Default::default() };
        let alone = backlog.enter(&empty_records).unwrap();
        assert!(alone.may_await_leader && backlog.enter(&batch).is_err());
    }
}
