//! Writes and reads of one partition, carried out here if this broker leads it, and otherwise one hop away.
//!
//! They deal in whole batches, and know nothing of the listener that the client came through.

mod lookup;
mod read;
mod relay;
mod route;
mod write;

pub use lookup::{Extent, append_time, extent, offsets};
pub use read::{await_records, read, read_frames};
pub use relay::WriteRelay;
pub use route::{METADATA_PATIENCE, Reach, Target, patiently};
pub use write::{Batch, Pending, submit};
