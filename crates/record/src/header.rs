//! The batch header: reading it, and the few fields that are rewritten in place.
//!
//! All fields are big-endian. The CRC covers everything from the attributes on, so the offset and the leader epoch in
//! front of it can be stamped without reading the records.

use crate::{BatchError, Codec, HEADER_SIZE, MAX_BATCH_SIZE};

/// Where each field starts.
pub(crate) mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const RECORD_COUNT: usize = 57;
}

/// The bits of the attributes field.
pub(crate) mod attribute {
    pub const CODEC: u16 = 0b111;
    pub const LOG_APPEND_TIME: u16 = 1 << 3;
    pub const TRANSACTIONAL: u16 = 1 << 4;
    pub const CONTROL: u16 = 1 << 5;
    pub const DELETE_HORIZON: u16 = 1 << 6;
    pub const UNDEFINED: u16 = u16::MAX << 7;
}

pub(crate) const MAGIC: i8 = 2;

/// The length field counts the bytes that follow it.
const UNCOUNTED_SIZE: usize = at::LEADER_EPOCH;

/// The header of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: i64,
    /// The size of the whole batch, header included.
    pub size: usize,
    pub leader_epoch: i32,
    /// The batch covers the offsets from `base_offset` to `base_offset + last_offset_delta`, whichever records remain.
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    /// -1 unless the producer is idempotent.
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
    pub codec: Codec,
    /// Whether `max_timestamp` is the leader's, and stands for every record's timestamp.
    pub log_append_time: bool,
}

/// An idempotent producer, and the sequence number of a batch's first record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerSequence {
    pub id: i64,
    pub epoch: i16,
    pub base_sequence: i32,
}

impl BatchHeader {
    /// Reads the header at the start of `bytes`, which need not hold the rest of the batch. Does not check the CRC.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        // The older formats have shorter headers, and deserve the error that names them.
        if let Some(&magic) = bytes.get(at::MAGIC)
            && magic.cast_signed() != MAGIC
        {
            return Err(BatchError::UnsupportedVersion(magic.cast_signed()));
        }
        if bytes.len() < HEADER_SIZE {
            return Err(BatchError::Truncated { actual: bytes.len(), needed: HEADER_SIZE });
        }
        let at_least = |minimum: usize, position: usize, field: &'static str| {
            let value = i32::from_be_bytes(get(bytes, position));
            if value < minimum as i32 {
                return Err(BatchError::InvalidHeader { field, value: value.into() });
            }
            Ok(value)
        };
        let size = at_least(HEADER_SIZE - UNCOUNTED_SIZE, at::LENGTH, "length")? as usize + UNCOUNTED_SIZE;
        if size > MAX_BATCH_SIZE {
            return Err(BatchError::TooLarge { size });
        }
        let attributes = attributes(bytes);
        let codec_id = attributes & attribute::CODEC;
        Ok(Self {
            base_offset: i64::from_be_bytes(get(bytes, at::BASE_OFFSET)),
            size,
            leader_epoch: i32::from_be_bytes(get(bytes, at::LEADER_EPOCH)),
            last_offset_delta: at_least(0, at::LAST_OFFSET_DELTA, "last offset delta")?,
            base_timestamp: i64::from_be_bytes(get(bytes, at::BASE_TIMESTAMP)),
            max_timestamp: i64::from_be_bytes(get(bytes, at::MAX_TIMESTAMP)),
            producer_id: i64::from_be_bytes(get(bytes, at::PRODUCER_ID)),
            producer_epoch: i16::from_be_bytes(get(bytes, at::PRODUCER_EPOCH)),
            base_sequence: i32::from_be_bytes(get(bytes, at::BASE_SEQUENCE)),
            record_count: at_least(0, at::RECORD_COUNT, "record count")?,
            codec: Codec::from_id(codec_id)
                .ok_or(BatchError::InvalidHeader { field: "compression codec", value: codec_id.into() })?,
            log_append_time: attributes & attribute::LOG_APPEND_TIME != 0,
        })
    }

    /// Like [`parse`](Self::parse), for `bytes` that must hold at least the whole batch.
    pub(crate) fn parse_complete(bytes: &[u8]) -> Result<Self, BatchError> {
        let header = Self::parse(bytes)?;
        if bytes.len() < header.size {
            return Err(BatchError::Truncated { actual: bytes.len(), needed: header.size });
        }
        Ok(header)
    }

    /// Like [`parse`](Self::parse), for `bytes` that must hold the batch and nothing else.
    pub(crate) fn parse_exact(bytes: &[u8]) -> Result<Self, BatchError> {
        let header = Self::parse_complete(bytes)?;
        match bytes.len() - header.size {
            0 => Ok(header),
            extra => Err(BatchError::TrailingBytes { extra }),
        }
    }

    /// The offset after the last that the batch covers.
    pub fn next_offset(&self) -> i64 {
        self.base_offset.saturating_add(i64::from(self.last_offset_delta) + 1)
    }

    /// `None` unless the producer is idempotent.
    pub fn producer(&self) -> Option<ProducerSequence> {
        (self.producer_id >= 0).then_some(ProducerSequence {
            id: self.producer_id,
            epoch: self.producer_epoch,
            base_sequence: self.base_sequence,
        })
    }
}

/// Checks the CRC of the batch at the start of `bytes`.
pub fn verify_crc(bytes: &[u8]) -> Result<(), BatchError> {
    let header = BatchHeader::parse_complete(bytes)?;
    let stored = u32::from_be_bytes(get(bytes, at::CRC));
    let computed = crc32c::crc32c(&bytes[at::ATTRIBUTES..header.size]);
    if stored != computed {
        return Err(BatchError::CrcMismatch { stored, computed });
    }
    Ok(())
}

/// Gives a batch its place in a log. Touches only the first 16 bytes, which `batch` must have.
pub fn stamp(batch: &mut [u8], base_offset: i64, leader_epoch: i32) {
    put(batch, at::BASE_OFFSET, base_offset.to_be_bytes());
    put(batch, at::LEADER_EPOCH, leader_epoch.to_be_bytes());
}

/// Makes `timestamp` the time of every record, and renews the CRC. `batch` must be exactly one batch.
pub fn set_log_append_time(batch: &mut [u8], timestamp: i64) {
    put(batch, at::ATTRIBUTES, (attributes(batch) | attribute::LOG_APPEND_TIME).to_be_bytes());
    set_max_timestamp(batch, timestamp);
}

/// Replaces the greatest timestamp, and renews the CRC. `batch` must be exactly one batch.
pub fn set_max_timestamp(batch: &mut [u8], timestamp: i64) {
    put(batch, at::MAX_TIMESTAMP, timestamp.to_be_bytes());
    renew_crc(batch);
}

/// Replaces the producer's fields, and renews the CRC. `batch` must be exactly one batch.
pub fn set_producer(batch: &mut [u8], id: i64, epoch: i16, base_sequence: i32) {
    put_producer(batch, ProducerSequence { id, epoch, base_sequence });
    renew_crc(batch);
}

pub(crate) fn put_producer(batch: &mut [u8], producer: ProducerSequence) {
    put(batch, at::PRODUCER_ID, producer.id.to_be_bytes());
    put(batch, at::PRODUCER_EPOCH, producer.epoch.to_be_bytes());
    put(batch, at::BASE_SEQUENCE, producer.base_sequence.to_be_bytes());
}

/// Writes the fields that follow from the encoded records: the codec, the length and the CRC.
pub(crate) fn seal(batch: &mut [u8], codec: Codec) {
    put(batch, at::ATTRIBUTES, (attributes(batch) & !attribute::CODEC | codec.id()).to_be_bytes());
    // A length that does not fit is far above the largest batch, and the greatest that fits says so too.
    let length = i32::try_from(batch.len() - UNCOUNTED_SIZE).unwrap_or(i32::MAX);
    put(batch, at::LENGTH, length.to_be_bytes());
    renew_crc(batch);
}

fn renew_crc(batch: &mut [u8]) {
    put(batch, at::CRC, crc32c::crc32c(&batch[at::ATTRIBUTES..]).to_be_bytes());
}

pub(crate) fn attributes(batch: &[u8]) -> u16 {
    u16::from_be_bytes(get(batch, at::ATTRIBUTES))
}

fn get<const N: usize>(batch: &[u8], position: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&batch[position..position + N]);
    field
}

pub(crate) fn put<const N: usize>(batch: &mut [u8], position: usize, field: [u8; N]) {
    batch[position..position + N].copy_from_slice(&field);
}
