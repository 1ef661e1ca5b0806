//! One received run of batches, decoded a record at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use skidway_record::{BatchError, Record, Records, records, verify_crc};

use super::StoredRecord;
use crate::{Error, ErrorCode, Result};

pub(crate) struct Run {
    topic: Arc<str>,
    pub partition: u32,
    /// The offsets still to be handed out. The first batch may begin before them, and the last end after them.
    pub offsets: Range<u64>,
    batches: std::vec::IntoIter<Bytes>,
    records: Option<Records>,
}

impl Run {
    pub fn new(topic: Arc<str>, partition: u32, offsets: Range<u64>, batches: Vec<Bytes>) -> Self {
        Self { topic, partition, offsets, batches: batches.into_iter(), records: None }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<StoredRecord>> {
        self.decode().map_err(|cause| {
            let Self { topic, partition, offsets, .. } = self;
            let message = format!("{topic}/{partition} cannot be read at offset {}: {cause}", offsets.start);
            Error::new(ErrorCode::InvalidBatch, message)
        })
    }

    #[inline]
    fn decode(&mut self) -> std::result::Result<Option<StoredRecord>, BatchError> {
        while !self.offsets.is_empty() {
            if let Some(records) = &mut self.records
                && let Some(record) = records.next()
            {
                let Record { offset, timestamp, key, value, headers } = record?;
                let offset = offset.cast_unsigned();
                if self.offsets.contains(&offset) {
                    self.offsets.start = offset + 1;
                    return Ok(Some(StoredRecord {
                        topic: self.topic.clone(),
                        partition: self.partition,
                        offset,
                        leader_epoch: records.header().leader_epoch.cast_unsigned(),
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
