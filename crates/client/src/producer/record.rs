//! A record on its way into a batch.

use skidway_record::{MAX_HEADER_KEY_SIZE, MAX_HEADERS, NO_TIMESTAMP};

use crate::{Error, ErrorCode, Header, Result};

/// A record to write. It only borrows its parts, which the producer copies into a batch.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Record<'a> {
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) headers: &'a [Header],
    pub(super) timestamp: Option<i64>,
    pub(super) partition: Option<u32>,
}

impl<'a> Record<'a> {
    /// A record with this value and no key.
    #[inline]
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::from_parts(None, Some(value.as_ref()))
    }

    /// A record whose key or value may be null, which differs from empty. A key with a null value is a tombstone.
    #[inline]
    pub fn from_parts(key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { key, value, headers: &[], timestamp: None, partition: None }
    }

    /// Gives it a key. Records with one key go to one partition, the same that Kafka's Java client would choose.
    #[inline]
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.key = Some(key.as_ref());
        self
    }

    /// Gives it headers.
    #[inline]
    pub fn headers(mut self, headers: &'a [Header]) -> Self {
        self.headers = headers;
        self
    }

    /// Gives it a timestamp, in milliseconds since 1970. The default is the time at which it is sent.
    #[inline]
    pub fn timestamp(mut self, timestamp: impl Into<Option<i64>>) -> Self {
        self.timestamp = timestamp.into();
        self
    }

    /// Chooses its partition, whatever its key.
    #[inline]
    pub fn partition(mut self, partition: impl Into<Option<u32>>) -> Self {
        self.partition = partition.into();
        self
    }

    /// Refuses what the leader would, which would take the rest of the batch down with it.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        if let Some(timestamp @ ..NO_TIMESTAMP) = self.timestamp {
            let message = format!("the timestamp {timestamp} is negative; give milliseconds since 1970");
            return Err(Error::new(ErrorCode::InvalidTimestamp, message));
        }
        if self.headers.len() > MAX_HEADERS {
            let message = format!("the record has {} headers, above the limit of {MAX_HEADERS}", self.headers.len());
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        if let Some(size) = self.headers.iter().map(|header| header.key.len()).find(|&size| size > MAX_HEADER_KEY_SIZE)
        {
            let message = format!("a header's key has {size} bytes, above the limit of {MAX_HEADER_KEY_SIZE}");
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        Ok(())
    }
}
