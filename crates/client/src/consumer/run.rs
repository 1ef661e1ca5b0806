//! One received run of batches, decoded a record at a time.

use std::ops::Range;

use bytes::Bytes;
use skidway_record::{BatchError, Record, Records, records, verify_crc};

use super::StoredRecord;
use crate::{Error, ErrorCode, Result};

pub(super) struct Run {
    pub partition: u32,
    /// The offsets still to be handed out. The first batch may begin before them, and the last end after them.
    pub offsets: Range<u64>,
    batches: std::vec::IntoIter<Bytes>,
    records: Option<Records>,
}

impl Run {
    pub fn new(partition: u32, offsets: Range<u64>, batches: Vec<Bytes>) -> Self {
        Self { partition, offsets, batches: batches.into_iter(), records: None }
    }

    #[inline]
    pub fn next(&mut self, topic: &str) -> Result<Option<StoredRecord>> {
        self.decode().map_err(|cause| {
            let message =
                format!("{topic}/{} cannot be read at offset {}: {cause}", self.partition, self.offsets.start);
            Error::new(ErrorCode::InvalidBatch, message)
        })
    }

    #[inline]
    fn decode(&mut self) -> std::result::Result<Option<StoredRecord>, BatchError> {
        while !self.offsets.is_empty() {
            if let Some(record) = self.records.as_mut().and_then(Iterator::next) {
                let Record { offset, timestamp, key, value, headers } = record?;
                let offset = offset.cast_unsigned();
                if self.offsets.contains(&offset) {
                    self.offsets.start = offset + 1;
                    return Ok(Some(StoredRecord {
                        partition: self.partition,
                        offset,
                        timestamp,
                        key,
                        value,
                        headers,
                    }));
                }
            } else if let Some(batch) = self.batches.next() {
                verify_crc(&batch)?;
                self.records = Some(records(&batch)?);
            } else {
                break;
            }
        }
        Ok(None)
    }
}
