//! Filtering a batch, for trims, erasures and compaction.
//!
//! The records that stay are copied as they were encoded. The base offset and base timestamp stay too, so their
//! deltas still hold.

use bytes::Bytes;

use crate::header::{at, put};
use crate::{BatchError, BatchHeader, Codec, Glance, HEADER_SIZE, MAX_BATCH_SIZE, scan};

/// `batch` with only the records that `keep` accepts.
///
/// The offset range, leader epoch and producer fields are kept even if no record is. The greatest timestamp becomes
/// that of the remaining records, if there are any. The result has a fresh CRC, so check the old one first.
pub fn retain(batch: &Bytes, mut keep: impl FnMut(&Glance<'_>) -> bool) -> Result<Bytes, BatchError> {
    let header = BatchHeader::parse_exact(batch)?;
    let mut kept = batch[..HEADER_SIZE].to_vec();
    let mut count: i32 = 0;
    let mut max_timestamp = None;
    scan(batch, |record| {
        if keep(record) {
            kept.extend_from_slice(record.encoded);
            count += 1;
            max_timestamp = max_timestamp.max(Some(record.timestamp));
        }
    })?;
    if count == header.record_count {
        return Ok(batch.clone());
    }

    put(&mut kept, at::RECORD_COUNT, count.to_be_bytes());
    put(&mut kept, at::MAX_TIMESTAMP, max_timestamp.unwrap_or(header.max_timestamp).to_be_bytes());
    let codec = if count == 0 { Codec::None } else { header.codec };
    let filtered = codec.pack(kept);
    if filtered.len() > MAX_BATCH_SIZE {
        return Err(BatchError::TooLarge { size: filtered.len() });
    }
    Ok(filtered)
}
