//! Decoding a batch into records.
//!
//! Keys and values are slices of the batch, or of one buffer that a compressed batch is inflated into. A stored batch
//! may have been filtered, so its offsets may have gaps, and it may be compressed better than a producer's may be.

use std::io::Read;
use std::iter::FusedIterator;

use bytes::Bytes;

use crate::parser::{Cursor, Parser, RawRecord, Span};
use crate::{BatchError, BatchHeader, Codec, HEADER_SIZE, MAX_INFLATED_SIZE};

/// The timestamp of a record that has none.
pub const NO_TIMESTAMP: i64 = -1;

/// One record of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: i64,
    /// Milliseconds since 1970, or [`NO_TIMESTAMP`].
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

/// A name and a value that travel with a record. Names may repeat, and their order is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// The header's name.
    pub key: String,
    /// Its value. A null value differs from an empty one.
    pub value: Option<Bytes>,
}

impl Header {
    /// A header whose value is not null.
    pub fn new(key: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }
}

/// All the records of `batch`, which must be exactly one batch. Does not check the CRC.
///
/// A decoded record takes over a hundred bytes however small it was, so prefer [`records`] for batches from outside.
pub fn decode(batch: &Bytes) -> Result<Vec<Record>, BatchError> {
    records(batch)?.collect()
}

/// The records of `batch`, which must be exactly one batch, decoded one at a time. Does not check the CRC.
pub fn records(batch: &Bytes) -> Result<Records, BatchError> {
    let header = BatchHeader::parse_exact(batch)?;
    if header.base_offset.checked_add(header.last_offset_delta.into()).is_none() {
        return Err(BatchError::InvalidHeader { field: "base offset", value: header.base_offset });
    }
    let mut body = batch.slice(HEADER_SIZE..);
    if header.codec != Codec::None && !body.is_empty() {
        let mut inflated = Vec::with_capacity(body.len() * 2);
        let read = header.codec.inflater(&body, MAX_INFLATED_SIZE)?.read_to_end(&mut inflated);
        read.map_err(|error| header.codec.read_error(error))?;
        body = inflated.into();
    }
    Ok(Records { header, body, cursor: Cursor::default(), previous_delta: -1, finished: false })
}

/// What [`scan`] shows of a record.
#[derive(Clone, Copy, Debug)]
pub struct Glance<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    /// It has a key and a null value. An empty value does not make one.
    pub is_tombstone: bool,
    /// The whole record, not compressed.
    pub(crate) encoded: &'a [u8],
}

/// Shows `visit` each record of `batch`, which must be exactly one batch, allocating nothing for any of them. Does not
/// check the CRC.
pub fn scan(batch: &Bytes, mut visit: impl FnMut(&Glance<'_>)) -> Result<(), BatchError> {
    let Records { header, body, cursor, mut previous_delta, .. } = records(batch)?;
    let body = &body[..];
    let mut parser = Parser::new(body, header.codec, cursor);
    for index in 0..header.record_count {
        let start = parser.cursor.position;
        let raw = parser.record(|_, _| ())?;
        let (offset, timestamp) = locate(&header, &raw, index, &mut previous_delta)?;
        let is_tombstone = raw.key.is_some() && raw.value.is_none();
        let (key, encoded) = (raw.key.map(|range| &body[range]), &body[start..parser.cursor.position]);
        visit(&Glance { offset, timestamp, key, is_tombstone, encoded });
    }
    parser.expect_end()
}

/// The offset and the timestamp of the record that follows the one at `previous_delta`.
#[inline]
fn locate(
    header: &BatchHeader,
    raw: &RawRecord,
    index: i32,
    previous_delta: &mut i32,
) -> Result<(i64, i64), BatchError> {
    if raw.offset_delta <= *previous_delta || raw.offset_delta > header.last_offset_delta {
        return Err(BatchError::MalformedRecord { index, problem: "its offset delta is out of sequence" });
    }
    *previous_delta = raw.offset_delta;
    let own_timestamp = header.base_timestamp.wrapping_add(raw.timestamp_delta);
    let timestamp = if header.log_append_time { header.max_timestamp } else { own_timestamp };
    Ok((header.base_offset + i64::from(raw.offset_delta), timestamp))
}

/// The iterator that [`records`] returns. It ends after its first error.
#[derive(Clone, Debug)]
pub struct Records {
    header: BatchHeader,
    body: Bytes,
    cursor: Cursor,
    previous_delta: i32,
    finished: bool,
}

impl Records {
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    #[inline]
    fn read(&mut self) -> Result<Option<Record>, BatchError> {
        let Self { header, body, cursor, .. } = self;
        let index = cursor.index;
        let mut parser = Parser::new(&body[cursor.position..], header.codec, *cursor);
        if index == header.record_count {
            return parser.expect_end().map(|()| None);
        }
        let slice = |span: Span| span.map(|range| body.slice(range));
        let mut headers = Vec::new();
        let raw = parser.record(|key, value| {
            headers.push(Header { key: String::from_utf8_lossy(&body[key]).into_owned(), value: slice(value) });
        })?;
        let (offset, timestamp) = locate(header, &raw, index, &mut self.previous_delta)?;
        *cursor = parser.cursor;
        Ok(Some(Record { offset, timestamp, key: slice(raw.key), value: slice(raw.value), headers }))
    }
}

impl Iterator for Records {
    type Item = Result<Record, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let item = self.read().transpose();
        self.finished = !matches!(item, Some(Ok(_)));
        item
    }
}

impl FusedIterator for Records {}
