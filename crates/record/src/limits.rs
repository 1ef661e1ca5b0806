//! The sizes that bound what a batch can make its reader do.

/// The size of a batch's header, and so of a batch with no records.
pub const HEADER_SIZE: usize = 61;

/// The largest batch that any topic can be set to accept.
pub const MAX_BATCH_SIZE: usize = (64 << 20) + HEADER_SIZE;

/// The most that any batch's records may inflate to.
pub const MAX_INFLATED_SIZE: usize = 128 << 20;

/// The most headers on one record. An empty header takes two bytes on the wire and about thirty times that decoded.
pub const MAX_HEADERS: usize = 65_536;

/// The longest key of a record's header, in bytes.
pub const MAX_HEADER_KEY_SIZE: usize = 65_536;

/// The most that the records of a producer's batch of `batch_size` bytes may inflate to: 64 times its size, within
/// 16 to 128 MiB.
pub fn inflation_limit(batch_size: usize) -> usize {
    batch_size.saturating_mul(64).clamp(16 << 20, MAX_INFLATED_SIZE)
}
