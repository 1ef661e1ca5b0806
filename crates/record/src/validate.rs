//! The leader's check of a producer's batch.
//!
//! Whatever passes here is stored and served as it is, so everything that a reader relies on is checked. Compressed
//! records are checked as they stream out of the decompressor, and are never held whole.

use std::io::{self, BufRead, BufReader};

use crate::header::{attribute, attributes};
use crate::parser::{Cursor, Parser};
use crate::{BatchError, BatchHeader, Codec, HEADER_SIZE, NO_TIMESTAMP, inflation_limit, verify_crc};

const STREAM_BUFFER_BYTES: usize = 32 << 10;

const FORBIDDEN_ATTRIBUTES: [(u16, &str); 5] = [
    (attribute::TRANSACTIONAL, "belongs to a transaction"),
    (attribute::CONTROL, "is marked as a control batch"),
    (attribute::DELETE_HORIZON, "has a delete horizon"),
    (attribute::LOG_APPEND_TIME, "is marked as having LogAppendTime"),
    (attribute::UNDEFINED, "sets undefined attribute bits"),
];

/// What [`validate`] learned about a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    pub header: BatchHeader,
    /// The least timestamp among the records that have one; [`NO_TIMESTAMP`] if none has.
    pub min_timestamp: i64,
    /// The greatest timestamp; [`NO_TIMESTAMP`] if no record has one.
    pub max_timestamp: i64,
    /// Whether any record has a null key, which a compacted topic refuses.
    pub has_null_key: bool,
}

/// Checks that `batch` is exactly one well-formed batch such as a producer may send.
pub fn validate(batch: &[u8]) -> Result<Summary, BatchError> {
    let header = BatchHeader::parse_exact(batch)?;
    verify_crc(batch)?;
    check_header(&header, attributes(batch))?;

    let body = &batch[HEADER_SIZE..];
    if header.codec == Codec::None {
        return check_records(header, body);
    }
    let inflater = header.codec.inflater(body, inflation_limit(batch.len()))?;
    let mut stream = BufReader::with_capacity(STREAM_BUFFER_BYTES, inflater);
    check_records(header, &mut stream).map_err(|error| {
        if !matches!(error, BatchError::MalformedRecord { .. } | BatchError::UncountedRecords { .. }) {
            return error;
        }
        // Bad records are only the symptom if the stream itself is damaged or endless. Reading on is bounded.
        io::copy(&mut stream, &mut io::sink()).map_or_else(|cause| header.codec.read_error(cause), |_| error)
    })
}

fn check_header(header: &BatchHeader, attributes: u16) -> Result<(), BatchError> {
    let invalid = |field, value: i64| Err(BatchError::InvalidHeader { field, value });
    if let Some((_, what)) = FORBIDDEN_ATTRIBUTES.iter().find(|(bits, _)| attributes & bits != 0) {
        return Err(BatchError::ForbiddenAttribute(what));
    }
    if header.record_count == 0 {
        return Err(BatchError::Empty);
    }
    if header.last_offset_delta != header.record_count - 1 {
        return invalid("last offset delta for its record count", header.last_offset_delta.into());
    }
    // Without an id the epoch and the sequence mean nothing, and clients differ in what they put there.
    match header.producer_id {
        -1 => Ok(()),
        id @ ..-1 => invalid("producer id", id),
        _ if header.producer_epoch < 0 => invalid("producer epoch", header.producer_epoch.into()),
        _ if header.base_sequence < 0 => invalid("base sequence", header.base_sequence.into()),
        _ => Ok(()),
    }
}

fn check_records(header: BatchHeader, input: impl BufRead) -> Result<Summary, BatchError> {
    let mut parser = Parser::new(input, header.codec, Cursor::default());
    // As an unsigned number, "no timestamp" is above every real one, so the minimum passes over it.
    let mut min_timestamp = NO_TIMESTAMP.cast_unsigned();
    let mut max_timestamp = NO_TIMESTAMP;
    let mut has_null_key = false;
    for index in 0..header.record_count {
        let record = parser.record(|_, _| ())?;
        if record.offset_delta != index {
            return Err(BatchError::MalformedRecord { index, problem: "its offset delta is out of sequence" });
        }
        let timestamp = header.base_timestamp.wrapping_add(record.timestamp_delta);
        if timestamp < NO_TIMESTAMP {
            return Err(BatchError::MalformedRecord { index, problem: "its timestamp is negative" });
        }
        min_timestamp = min_timestamp.min(timestamp.cast_unsigned());
        max_timestamp = max_timestamp.max(timestamp);
        has_null_key |= record.key.is_none();
    }
    parser.expect_end()?;
    if max_timestamp != header.max_timestamp {
        return Err(BatchError::WrongMaxTimestamp { stated: header.max_timestamp, actual: max_timestamp });
    }
    Ok(Summary { header, min_timestamp: min_timestamp.cast_signed(), max_timestamp, has_null_key })
}
