//! Decoding a batch into records.
//!
//! Keys and values are slices of the batch, or of one buffer that a compressed batch is inflated into. A stored batch
//! may have been filtered, so its offsets may have gaps, and it may be compressed better than a producer's may be.

use std::io::Read;
use std::iter::FusedIterator;

use bytes::Bytes;

use crate::parser::{Cursor, Parser, Span};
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

    /// The records not yet read, encoded but not compressed.
    pub(crate) fn remaining(&self) -> &[u8] {
        &self.body[self.cursor.position..]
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
        if raw.offset_delta <= self.previous_delta || raw.offset_delta > header.last_offset_delta {
            return Err(BatchError::MalformedRecord { index, problem: "its offset delta is out of sequence" });
        }
        *cursor = parser.cursor;
        self.previous_delta = raw.offset_delta;
        let own_timestamp = header.base_timestamp.wrapping_add(raw.timestamp_delta);
        Ok(Some(Record {
            offset: header.base_offset + i64::from(raw.offset_delta),
            timestamp: if header.log_append_time { header.max_timestamp } else { own_timestamp },
            key: slice(raw.key),
            value: slice(raw.value),
            headers,
        }))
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
