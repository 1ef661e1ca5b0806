//! What can be wrong with a batch.

use crate::{Codec, MAX_BATCH_SIZE, MAX_HEADER_KEY_SIZE, MAX_HEADERS};

/// Why a batch cannot be read or accepted. Records are counted from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    #[error("the batch is cut short: it has {actual} bytes and needs {needed}")]
    Truncated { actual: usize, needed: usize },
    #[error("{extra} bytes follow the batch; send exactly one batch")]
    TrailingBytes { extra: usize },
    #[error("the batch has format version (magic) {0}; only version 2 is supported")]
    UnsupportedVersion(i8),
    #[error("the batch claims {size} bytes, above the limit of {MAX_BATCH_SIZE}")]
    TooLarge { size: usize },
    #[error("the batch's header has an invalid {field}: {value}")]
    InvalidHeader { field: &'static str, value: i64 },
    #[error("the batch is corrupt: its CRC is {stored:#010x}, but its bytes give {computed:#010x}")]
    CrcMismatch { stored: u32, computed: u32 },
    #[error("the batch holds no records")]
    Empty,
    #[error("the batch {0}, which a producer's batch may not")]
    ForbiddenAttribute(&'static str),
    #[error("the batch's header gives {stated} as the greatest timestamp, but its records give {actual}")]
    WrongMaxTimestamp { stated: i64, actual: i64 },
    #[error("the batch holds more than the {count} records that its header counts")]
    UncountedRecords { count: i32 },
    #[error("record {index} of the batch is malformed: {problem}")]
    MalformedRecord { index: i32, problem: &'static str },
    #[error("record {index} of the batch has {count} headers, above the limit of {MAX_HEADERS}")]
    TooManyHeaders { index: i32, count: usize },
    #[error("record {index} of the batch has a header key of {size} bytes, above the limit of {MAX_HEADER_KEY_SIZE}")]
    HeaderKeyTooLong { index: i32, size: usize },
    #[error("the batch's {codec} data cannot be decompressed: {cause}")]
    Decompression { codec: Codec, cause: String },
    #[error("the batch inflates to more than {limit} bytes, the limit for its size; send smaller batches")]
    InflatesTooFar { limit: usize },
}

impl BatchError {
    /// Whether the batch is past a size limit, rather than malformed.
    pub fn is_too_large(&self) -> bool {
        matches!(
            self,
            Self::TooLarge { .. }
                | Self::InflatesTooFar { .. }
                | Self::TooManyHeaders { .. }
                | Self::HeaderKeyTooLong { .. }
        )
    }
}
