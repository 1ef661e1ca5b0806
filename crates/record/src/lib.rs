//! Kafka's record batch format, version 2. Internal to Skidway.
//!
//! A batch is a 61-byte header and then its records, compressed as one unit. A producer encodes it once with
//! [`BatchBuilder`]. The leader checks it with [`validate`] and gives it its place with [`stamp`], which leaves the
//! CRC alone. From then on it is bytes, until a consumer reads it with [`records`] or [`decode`], or a trim or
//! compaction looks through it with [`scan`] and filters it with [`retain`].
//!
//! Whatever reads a batch takes it as untrusted: no input panics, and memory is bounded by the limits exported here.
//! Transactions and the older message formats are left out.

mod builder;
mod codec;
mod error;
mod header;
mod limits;
mod parser;
mod partitioner;
mod record;
mod retain;
mod validate;
mod varint;

pub use builder::BatchBuilder;
pub use codec::{Codec, UnknownCodec};
pub use error::BatchError;
pub use header::{
    BatchHeader, ProducerSequence, set_log_append_time, set_max_timestamp, set_producer, stamp, verify_crc,
};
pub use limits::{HEADER_SIZE, MAX_BATCH_SIZE, MAX_HEADER_KEY_SIZE, MAX_HEADERS, MAX_INFLATED_SIZE, inflation_limit};
pub use partitioner::partition_for_key;
pub use record::{Glance, Header, NO_TIMESTAMP, Record, Records, decode, records, scan};
pub use retain::retain;
pub use validate::{Summary, validate};
