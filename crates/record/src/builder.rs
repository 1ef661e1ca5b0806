//! Encoding a batch.
//!
//! Records are written straight into the batch's buffer, behind room for the header. Finishing fills the header in
//! and, if there is a codec, compresses the records into a second buffer.

use bytes::Bytes;

use crate::header::{self, at, put};
use crate::{Codec, HEADER_SIZE, Header, NO_TIMESTAMP, ProducerSequence, inflation_limit, varint};

const NO_PRODUCER: ProducerSequence = ProducerSequence { id: -1, epoch: -1, base_sequence: -1 };

/// Builds one batch. It enforces no limits: [`validate`](crate::validate) does.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    buffer: Vec<u8>,
    codec: Codec,
    count: usize,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> Self {
        Self::with_capacity(codec, 0)
    }

    /// A builder with room for a batch of `capacity_bytes` before compression.
    pub fn with_capacity(codec: Codec, capacity_bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(capacity_bytes.max(HEADER_SIZE));
        buffer.resize(HEADER_SIZE, 0);
        Self { buffer, codec, count: 0, base_timestamp: NO_TIMESTAMP, max_timestamp: NO_TIMESTAMP }
    }

    /// Appends a record.
    #[inline]
    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) {
        self.push_within(usize::MAX, timestamp, key, value, headers);
    }

    /// Appends a record unless that would take [`size_bytes`](Self::size_bytes) above `limit_bytes`. Returns whether
    /// it did.
    #[inline]
    pub fn push_within(
        &mut self,
        limit_bytes: usize,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
    ) -> bool {
        let base_timestamp = if self.count == 0 { timestamp } else { self.base_timestamp };
        let timestamp_delta = timestamp.wrapping_sub(base_timestamp);
        let offset_delta = self.count as i64;
        let length = record_length(timestamp_delta, offset_delta, key, value, headers);
        let size = varint::size(length as i64) + length;
        if self.buffer.len() + size > limit_bytes {
            return false;
        }

        let buffer = &mut self.buffer;
        if buffer.capacity() - buffer.len() < size {
            // Doubling, as a `Vec` does, but not past the limit: a full batch then wastes nothing.
            let capacity = (buffer.capacity() * 2).clamp(buffer.len() + size, limit_bytes);
            buffer.reserve_exact(capacity - buffer.len());
        }
        varint::put(buffer, length as i64);
        buffer.push(0); // The record's attributes, of which none is defined.
        varint::put(buffer, timestamp_delta);
        varint::put(buffer, offset_delta);
        put_field(buffer, key);
        put_field(buffer, value);
        varint::put(buffer, headers.len() as i64);
        for header in headers {
            put_field(buffer, Some(header.key.as_bytes()));
            put_field(buffer, header.value.as_deref());
        }

        self.base_timestamp = base_timestamp;
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self.count += 1;
        true
    }

    /// The uncompressed size of a batch that holds just this record.
    pub fn size_of_single(key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) -> usize {
        let length = record_length(0, 0, key, value, headers);
        HEADER_SIZE + varint::size(length as i64) + length
    }

    /// The size of the batch so far, with its header and before compression.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.buffer.len()
    }

    #[inline]
    pub fn record_count(&self) -> usize {
        self.count
    }

    /// The finished batch, with base offset 0 and leader epoch -1.
    pub fn finish(mut self, producer: Option<ProducerSequence>) -> Bytes {
        self.write_header(producer);
        self.codec.pack(self.buffer)
    }

    /// Like [`finish`](Self::finish), but leaves the records uncompressed where compression alone would have the
    /// batch refused: by taking it above `limit_bytes`, or by shrinking it so far that it passes [`inflation_limit`].
    pub fn finish_within(mut self, limit_bytes: usize, producer: Option<ProducerSequence>) -> Bytes {
        self.write_header(producer);
        if self.codec != Codec::None {
            let compressed = self.codec.compress_batch(&self.buffer);
            if compressed.len() <= limit_bytes && self.buffer.len() - HEADER_SIZE <= inflation_limit(compressed.len()) {
                return compressed;
            }
        }
        Codec::None.pack(self.buffer)
    }

    fn write_header(&mut self, producer: Option<ProducerSequence>) {
        let count = i32::try_from(self.count).unwrap_or(i32::MAX);
        let batch = &mut self.buffer;
        header::stamp(batch, 0, -1);
        put(batch, at::MAGIC, header::MAGIC.to_be_bytes());
        put(batch, at::LAST_OFFSET_DELTA, (count - 1).max(0).to_be_bytes());
        put(batch, at::BASE_TIMESTAMP, self.base_timestamp.to_be_bytes());
        put(batch, at::MAX_TIMESTAMP, self.max_timestamp.to_be_bytes());
        header::put_producer(batch, producer.unwrap_or(NO_PRODUCER));
        put(batch, at::RECORD_COUNT, count.to_be_bytes());
    }
}

/// The size of a record, less that of the length in front of it.
#[inline]
fn record_length(
    timestamp_delta: i64,
    offset_delta: i64,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: &[Header],
) -> usize {
    let header_size = |header: &Header| field_size(Some(header.key.as_bytes())) + field_size(header.value.as_deref());
    1 + varint::size(timestamp_delta)
        + varint::size(offset_delta)
        + field_size(key)
        + field_size(value)
        + varint::size(headers.len() as i64)
        + headers.iter().map(header_size).sum::<usize>()
}

#[inline]
fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}

#[inline]
fn put_field(buffer: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::put(buffer, field.map_or(-1, |bytes| bytes.len() as i64));
    buffer.extend_from_slice(field.unwrap_or_default());
}
