//! Fetch: reading many partitions at once, and waiting where there is too little to read.
//!
//! A fetch takes turns at reading (`gather`) and waiting. While it waits it holds no records, and only a commit or a
//! change of leader wakes it. There are no fetch sessions and no transactions, so every request names all of its
//! partitions, and the last stable offset is the high watermark.

mod gather;
mod loads;

use std::collections::HashSet;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::FetchRequest;
use skidway_broker::operations::{Action, Resource};
use skidway_model::{LeaderEpoch, Offset, PartitionId};
use skidway_record::BatchHeader;
use tokio::time::{Instant, timeout_at};

pub(super) use self::loads::Loads;
use super::{Call, milliseconds};
use crate::errors::Failure;
use crate::wire::{Reply, ReplyWriter};

/// Of records in one reply, unless its first batch is larger.
const MAX_BYTES: usize = 8 << 20;

const MAX_WAIT: Duration = Duration::from_secs(60);
/// While requests are short of memory, one that waits should not sit on its own.
const HURRIED_WAIT: Duration = Duration::from_millis(500);

/// One partition of a request, and what has been found of it.
struct Slot {
    /// `None` where there is no such partition, or the client's leader epoch is wrong.
    place: Option<Place>,
    error: Option<Code>,
    start_offset: u64,
    high_watermark: u64,
    batches: Vec<Bytes>,
}

#[derive(Clone, Copy)]
struct Place {
    id: PartitionId,
    epoch: LeaderEpoch,
    offset: Offset,
    max_bytes: usize,
}

impl Slot {
    /// Where its next records will be, unless it has failed or has more to read already.
    fn awaited(&self) -> Option<Place> {
        let place = self.place.filter(|_| self.error.is_none())?;
        let offset = end_of(&self.batches).unwrap_or(place.offset);
        (offset.0 >= self.high_watermark).then_some(Place { offset, ..place })
    }

    /// A client asks again at once after a failure of storage, so that is no reason to answer early.
    fn is_urgent(&self) -> bool {
        match self.error {
            Some(code) => !matches!(code, Code::KafkaStorageError | Code::CorruptMessage),
            None => !self.batches.is_empty() && self.awaited().is_none(),
        }
    }
}

fn size_of(batches: &[Bytes]) -> usize {
    batches.iter().map(Bytes::len).sum()
}

fn end_of(batches: &[Bytes]) -> Option<Offset> {
    BatchHeader::parse(batches.last()?).ok().map(|header| Offset(header.next_offset().unsigned_abs()))
}

fn byte_count(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0).min(MAX_BYTES)
}

pub(super) async fn fetch(call: &Call<'_>, request: &FetchRequest) -> Reply {
    if request.session_epoch > 0 {
        return encode(call, request, Err(Code::FetchSessionIdNotFound));
    }
    let longest = if call.session.shared.pools.requests.is_full() { HURRIED_WAIT } else { MAX_WAIT };
    let deadline = Instant::now() + milliseconds(request.max_wait_ms).min(longest);
    let max_bytes = byte_count(request.max_bytes);
    let min_bytes = byte_count(request.min_bytes).min(max_bytes.max(1));
    let mut slots = slots(call, request);
    loop {
        let held = gather::gather(call, &mut slots, max_bytes).await;
        withhold_unreadable(call, request, &mut slots);
        let bytes: usize = slots.iter().map(|slot| size_of(&slot.batches)).sum();
        if bytes >= min_bytes || slots.iter().any(Slot::is_urgent) || Instant::now() >= deadline {
            gather::read_ahead(call, &slots);
            return encode(call, request, Ok(&slots));
        }
        let awaited: Vec<_> = slots.iter().filter_map(Slot::awaited).collect();
        if held.was_interrupted {
            continue;
        }
        slots.iter_mut().for_each(|slot| slot.batches = Vec::new());
        drop(held);
        if timeout_at(deadline, await_bytes(call, awaited, min_bytes - bytes)).await.is_err()
            && bytes == 0
            && min_bytes == 1
        {
            return encode(call, request, Ok(&slots));
        }
    }
}

fn slots(call: &Call<'_>, request: &FetchRequest) -> Vec<Slot> {
    let mut seen = HashSet::new();
    let mut slots = Vec::new();
    for topic in &request.topics {
        for asked in &topic.partitions {
            let found = call.partition(&topic.topic, asked.partition, asked.current_leader_epoch);
            let place = found.map_err(|failure| failure.code).and_then(|(id, epoch)| {
                let offset = u64::try_from(asked.fetch_offset).map_err(|_| Code::OffsetOutOfRange)?;
                let place =
                    Place { id, epoch, offset: Offset(offset), max_bytes: byte_count(asked.partition_max_bytes) };
                if seen.insert(id) { Ok(place) } else { Err(Code::InvalidRequest) }
            });
            let (place, error) = (place.ok(), place.err());
            slots.push(Slot { place, error, start_offset: 0, high_watermark: 0, batches: Vec::new() });
        }
    }
    slots
}

/// After each pass, since a pass reads nothing at the end of a log, and may pick up what was read before a revocation.
fn withhold_unreadable(call: &Call<'_>, request: &FetchRequest, slots: &mut [Slot]) {
    let mut slots = slots.iter_mut();
    for topic in &request.topics {
        let denial = call.operations.may(Action::Read, Resource::Topic(&topic.topic)).err();
        let code = denial.map(|error| Failure::of_partition(error).code);
        for slot in slots.by_ref().take(topic.partitions.len()).filter(|_| code.is_some()) {
            (slot.error, slot.batches) = (code, Vec::new());
        }
    }
}

/// Returns when this many bytes have been committed from these places on, or something else has become of one.
async fn await_bytes(call: &Call<'_>, places: Vec<Place>, mut missing: usize) {
    let commit = |place: Place| async move {
        call.operations.await_records(place.id, place.epoch, place.offset).await;
        place
    };
    let mut commits: FuturesUnordered<_> = places.into_iter().map(commit).collect();
    while let Some(place) = commits.next().await {
        if missing <= 1 {
            return;
        }
        let Ok(records) = call.operations.read(place.id, place.offset, missing).await else { return };
        let Some(offset) = end_of(&records.batches) else { return };
        missing = missing.saturating_sub(size_of(&records.batches));
        if missing == 0 || offset.0 < records.high_watermark {
            return;
        }
        commits.push(commit(Place { offset, ..place }));
    }
    std::future::pending().await
}

/// Written here and not by `kafka-protocol`, which would copy every batch twice.
fn encode(call: &Call<'_>, request: &FetchRequest, slots: Result<&[Slot], Code>) -> Reply {
    let (version, mut out) = (call.version(), ReplyWriter::new(&call.header));
    let (throttle_time, session_id, aborted_transactions, preferred_replica) = (0, 0, 0, -1);
    out.tail.put_i32(throttle_time);
    if version >= 7 {
        out.tail.put_i16(slots.err().map_or(0, |code| call.code(code)));
        out.tail.put_i32(session_id);
    }
    let topics = if slots.is_ok() { &request.topics[..] } else { &[] };
    let mut slots = slots.unwrap_or_default().iter();
    out.length(topics.len());
    for topic in topics {
        out.text(&topic.topic);
        out.length(topic.partitions.len());
        for (asked, slot) in topic.partitions.iter().zip(&mut slots) {
            let known = |offset: u64| if slot.error.is_none() { offset.cast_signed() } else { -1 };
            out.tail.put_i32(asked.partition);
            out.tail.put_i16(slot.error.map_or(0, |code| call.code(code)));
            let last_stable_offset = slot.high_watermark;
            out.tail.put_i64(known(slot.high_watermark));
            out.tail.put_i64(known(last_stable_offset));
            if version >= 5 {
                out.tail.put_i64(known(slot.start_offset));
            }
            out.length(aborted_transactions);
            if version >= 11 {
                out.tail.put_i32(preferred_replica);
            }
            out.batches(&slot.batches);
            out.end_structure();
        }
        out.end_structure();
    }
    out.end_structure();
    out.finish(&call.session.shared.pools.records)
}
