//! A producer's options, and starting it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use skidway_proto::v1;
use tokio::time::Instant;

use super::accumulator::Accumulator;
use super::driver::{Driver, new_identity};
use super::{Handle, Producer};
use crate::retry::bounded;
use crate::routing::TopicWatch;
use crate::{Client, Compression, Error, ErrorCode, Result};

/// Trouble refreshes the routes at once. This is for new partitions and a changed `max.message.bytes`.
const ROUTE_REFRESH_INTERVAL: Duration = Duration::from_secs(5);

/// When a write is acknowledged. It is written and parsed as in Kafka: `all` (or `-1`), `1` and `0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acks {
    /// When every in-sync replica has stored it. It is refused below `min.insync.replicas`.
    #[default]
    All,
    /// When the leader has stored it. It is lost if the leader fails before it is copied.
    Leader,
    /// As soon as the leader has it in memory.
    None,
}

impl Acks {
    pub(super) fn to_wire(self) -> v1::Acks {
        match self {
            Self::All => v1::Acks::All,
            Self::Leader => v1::Acks::Leader,
            Self::None => v1::Acks::None,
        }
    }
}

impl fmt::Display for Acks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::All => "all",
            Self::Leader => "1",
            Self::None => "0",
        })
    }
}

impl FromStr for Acks {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "all" | "-1" => Ok(Self::All),
            "1" => Ok(Self::Leader),
            "0" => Ok(Self::None),
            _ => Err(Error::new(ErrorCode::InvalidSetting, format!("unknown acks {text:?}; use all, 1 or 0"))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub acks: Acks,
    pub compression: Compression,
    pub idempotent: bool,
    pub linger: Duration,
    pub batch_size_bytes: usize,
    pub buffer_size_bytes: usize,
    pub delivery_timeout: Duration,
    pub not_enough_replicas_timeout: Option<Duration>,
    pub stop_on_failure: bool,
}

impl Options {
    pub fn new(delivery_timeout: Duration) -> Self {
        Self {
            acks: Acks::All,
            compression: Compression::None,
            idempotent: true,
            linger: Duration::ZERO,
            batch_size_bytes: 1_000_000,
            buffer_size_bytes: 32 << 20,
            delivery_timeout,
            not_enough_replicas_timeout: None,
            stop_on_failure: false,
        }
    }
}

/// The options of a [`Producer`], from [`Client::producer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ProducerBuilder {
    client: Client,
    topic: String,
    options: Options,
}

impl ProducerBuilder {
    pub(crate) fn new(client: Client, topic: String) -> Self {
        Self { options: Options::new(client.timeout), client, topic }
    }

    /// When a write is acknowledged. The default is [`Acks::All`].
    pub fn acks(mut self, acks: Acks) -> Self {
        self.options.acks = acks;
        self
    }

    /// How batches are compressed. The default is not at all.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.options.compression = compression;
        self
    }

    /// Whether batches are numbered, so that a retry is never stored twice. The default is true. Without it a retry
    /// may be, and only one batch is in flight for each partition.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.options.idempotent = idempotent;
        self
    }

    /// How long a batch that is not full waits for more records. The default is zero: batches still fill while earlier
    /// ones are in flight.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.options.linger = bounded(linger);
        self
    }

    /// The size at which a batch is full, before compression. The default is 1,000,000 bytes, and the topic's
    /// `max.message.bytes` applies if it is lower. A larger record gets a batch to itself.
    pub fn batch_size(mut self, bytes: usize) -> Self {
        self.options.batch_size_bytes = bytes;
        self
    }

    /// How many bytes of unacknowledged records are held before [`Producer::send`] waits. The default is 32 MiB. The
    /// record that fills the buffer may overshoot it.
    pub fn buffer_size(mut self, bytes: usize) -> Self {
        self.options.buffer_size_bytes = bytes.max(1);
        self
    }

    /// How long a batch is retried, counted from its first record and the linger. The default is the client's timeout.
    /// An answer that is on its way then is awaited for half a second more.
    pub fn delivery_timeout(mut self, timeout: Duration) -> Self {
        self.options.delivery_timeout = bounded(timeout);
        self
    }

    /// Gives up sooner than the delivery timeout on a partition that has been refusing writes for this long because it
    /// is below `min.insync.replicas`. A batch that may already be stored keeps its whole delivery timeout, since only
    /// a retry can settle that.
    pub fn not_enough_replicas_timeout(mut self, timeout: Duration) -> Self {
        self.options.not_enough_replicas_timeout = Some(timeout);
        self
    }

    /// Whether the first failure stops the producer. The default is false: later records carry on past a failed one.
    ///
    /// With `true`, each partition holds a prefix of what was sent to it, with no holes. Once a record has failed or
    /// been refused by `send`, no more are taken, and those waiting behind it in its partition fail too. Records that
    /// other partitions had already taken are still delivered.
    pub fn stop_on_failure(mut self, stop: bool) -> Self {
        self.options.stop_on_failure = stop;
        self
    }

    /// Looks the topic up and starts the producer. It writes to this topic only: if that is deleted it fails, even if
    /// another takes the name.
    pub async fn build(self) -> Result<Producer> {
        let Self { client, topic, options } = self;
        let routes = Arc::new(client.routes(Instant::now() + client.timeout, &topic, true).await?);
        let identity = if options.idempotent { Some(new_identity(&client).await?) } else { None };
        let watch = TopicWatch::start(client.pool.clone(), routes.clone(), ROUTE_REFRESH_INTERVAL);
        let accumulator = Arc::new(Accumulator::new(options, routes));
        tokio::spawn(Driver::new(client.clone(), options, accumulator.clone(), watch, identity).run());
        Ok(Producer(Arc::new(Handle { accumulator, client })))
    }
}
