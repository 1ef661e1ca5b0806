//! The Rust client for Skidway, a replicated commit log.
//!
//! A [`Client`] is the way in to one cluster. It makes a [`Producer`] or a [`Consumer`] for a topic, a
//! [`GroupConsumer`] that shares topics with others and resumes where they stopped, and an [`Admin`] for managing the
//! cluster. All of them need a Tokio runtime, and ride out the loss of a broker by themselves.
//!
//! ```no_run
//! use skidway_client::{Client, Event, Record};
//!
//! # async fn run() -> skidway_client::Result<()> {
//! let client = Client::connect(["127.0.0.1:7400"]).await?;
//!
//! let producer = client.producer("orders").build().await?;
//! let delivery = producer.send(Record::new("two coffees").key("table 4")).await?;
//! println!("stored at offset {}", delivery.await?.offset);
//!
//! let mut consumer = client.consumer("orders").stop_at_end(true).build().await?;
//! while let Some(event) = consumer.next().await? {
//!     if let Event::Record(record) = event {
//!         println!("{}: {:?}", record.offset, record.value);
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # Errors
//!
//! Whatever can pass is retried until the timeout, and the [`Error`] then names the last real cause. Check
//! [`Error::outcome_unknown`] after a failed write or change: when it is false, nothing happened and nothing will.

#![warn(missing_docs)]

pub mod admin;
mod client;
mod consumer;
mod group;
mod offsets;
mod producer;
mod retry;
mod routing;
mod tls;

pub use admin::Admin;
pub use bytes::Bytes;
pub use client::{Client, ClientBuilder};
pub use consumer::{Consumer, ConsumerBuilder, End, Event, Gap, Start, StoredRecord};
pub use group::{
    Commits, GapPolicy, GroupConsumer, GroupConsumerBuilder, GroupEvent, GroupGap, GroupOffset, GroupRewind,
    GroupStart, TopicPartition,
};
pub use offsets::{PartitionOffsets, TimeMatch};
pub use producer::{Ack, Acks, Compression, Delivery, Producer, ProducerBuilder, ProducerStats, Record};
pub use skidway_model::{Error, ErrorCode, Result};
pub use skidway_record::Header;
pub use tls::Tls;
