//! The load: producers and consumers of the Rust client, each with connections of its own, that fill a history.
//!
//! All producers but one have the client's defaults, and their pauses and errors are what a fault is measured by. The
//! last gives up on a write after a second, so that the history has refused and unknown writes to check as well.
//!
//! Two consumers each read everything. Three more are the `member`s of a group, and keep dying and being replaced.

mod member;
mod reader;
mod value;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use skidway_client::{Client, GroupOffset, Producer, Start};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::member::Seat;
use self::reader::Reader;
use self::value::Codec;
use self::writer::Writer;
use super::flags::Flags;
use super::history::{Answer, History};

const PRODUCERS: u32 = 4;
const CONSUMERS: u32 = 2;
const MEMBERS: u64 = 3;
const IMPATIENCE: Duration = Duration::from_secs(1);
/// How long the consumers may take, after the last read, to get as far.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    PerSecond(u32),
    Max,
}

impl Rate {
    pub fn record_bytes(self) -> usize {
        if self == Self::Max { 1024 } else { 100 }
    }
}

/// What the producers with default settings went through.
#[derive(Clone, Debug, Default)]
pub struct Impact {
    pub pause: Duration,
    /// Records that failed.
    pub errors: u64,
    pub first_error: Option<String>,
}

/// Counts so far. Records are those of all producers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub acknowledged: u64,
    pub failed: u64,
    pub consumers_killed: u64,
}

struct Ledger {
    history: History,
    impact: Impact,
    progress: Progress,
    problems: Vec<String>,
}

/// What the workload's tasks write to.
pub struct Shared {
    ledger: Mutex<Ledger>,
    began: Instant,
}

impl Shared {
    pub fn progress(&self) -> Progress {
        self.ledger.lock().progress
    }

    /// The time, as the history keeps it.
    fn now(&self) -> u64 {
        self.began.elapsed().as_micros() as u64
    }

    fn problem(&self, problem: String) {
        self.ledger.lock().problems.push(problem);
    }
}

pub struct Workload {
    pub shared: Arc<Shared>,
    client: Client,
    bootstrap: Vec<String>,
    /// The group has this name too.
    topic: String,
    partitions: u32,
    rate: Rate,
    producers: Vec<Producer>,
    stop_writing: CancellationToken,
    writers: JoinSet<()>,
    readers: JoinSet<()>,
}

impl Workload {
    pub async fn start(bootstrap: Vec<String>, topic: &str, flags: &Flags, seed: u64) -> Result<Self> {
        let &Flags { partitions, rate, acks, .. } = flags;
        let (history, problems) = (History::new(partitions), Vec::new());
        let ledger = Ledger { history, impact: Impact::default(), progress: Progress::default(), problems };
        let mut workload = Self {
            shared: Arc::new(Shared { ledger: Mutex::new(ledger), began: Instant::now() }),
            client: Client::connect(&bootstrap).await?,
            bootstrap,
            topic: topic.to_owned(),
            partitions,
            rate,
            producers: Vec::new(),
            stop_writing: CancellationToken::new(),
            writers: JoinSet::new(),
            readers: JoinSet::new(),
        };
        for id in 0..CONSUMERS {
            let reader = workload.reader(id, false).await?;
            workload.readers.spawn(reader.follow());
        }
        workload.start_group(seed).await?;
        for id in 0..PRODUCERS {
            let is_measured = id + 1 < PRODUCERS;
            let builder = Client::connect(&workload.bootstrap).await?.producer(topic).acks(acks);
            let producer = if is_measured { builder } else { builder.delivery_timeout(IMPATIENCE) }.build().await?;
            workload.producers.push(producer.clone());
            let writer = Writer { id, producer, is_measured, shared: workload.shared.clone() };
            workload.writers.spawn(writer.run(partitions, rate, workload.stop_writing.clone()));
        }
        Ok(workload)
    }

    /// Places the group at offset 0, which also creates the cluster's topic for offsets before the first fault.
    async fn start_group(&mut self, seed: u64) -> Result<()> {
        let starts = (0..self.partitions).map(|partition| GroupOffset::new(self.topic.as_str(), partition, 0));
        self.client.commit_offsets(&self.topic, starts).await.context("cannot create the group")?;
        for id in 0..MEMBERS {
            let (bootstrap, topic, shared) = (self.bootstrap.clone(), self.topic.clone(), self.shared.clone());
            self.readers.spawn(Seat { id, bootstrap, topic, rate: self.rate, shared }.keep_filled(seed));
        }
        Ok(())
    }

    /// Notes the group's offsets in the history.
    async fn look_up_group(&self) -> Result<()> {
        let asked = self.shared.now();
        let offsets = self.client.committed_offsets(&self.topic, &[]).await?;
        let answered = self.shared.now();
        let offsets: HashMap<u32, u64> = offsets.iter().map(|place| (place.partition, place.offset)).collect();
        for (partition, history) in (0..).zip(&mut self.shared.ledger.lock().history.partitions) {
            history.group.lookups.push(Answer {
                offset: offsets.get(&partition).copied().unwrap_or(0),
                asked,
                answered,
            });
        }
        Ok(())
    }

    async fn reader(&self, id: u32, stop_at_end: bool) -> Result<Reader> {
        let client = Client::connect(&self.bootstrap).await?;
        let consumer = client.consumer(&self.topic).start(Start::Offset(0)).stop_at_end(stop_at_end).build().await?;
        Ok(Reader { id, consumer, codec: Codec::new(self.rate.record_bytes()), shared: self.shared.clone() })
    }

    /// Waits until the writes made so far have their outcomes, and looks at the group. The cluster must be whole.
    pub async fn settle(&self) {
        if let Err(error) = self.look_up_group().await {
            self.shared.problem(format!("the group's offsets could not be read: {error}"));
        }
        // A failure is in the history already.
        futures::future::join_all(self.producers.iter().map(Producer::flush)).await;
    }

    /// What the producers went through since the last call.
    pub fn take_impact(&self) -> Impact {
        std::mem::take(&mut self.shared.ledger.lock().impact)
    }

    /// Stops the producers, and waits for their last outcomes.
    pub async fn stop_writing(&mut self) {
        self.stop_writing.cancel();
        std::mem::take(&mut self.writers).join_all().await;
    }

    /// Reads the whole topic afresh, and waits until the other consumers have got as far.
    pub async fn read_back(&self) -> Result<()> {
        let read = async { anyhow::Ok(self.reader(CONSUMERS, true).await?.read_all(self.partitions).await?) };
        let logs = read.await.context("the topic could not be read at the end")?;
        for (history, log) in self.shared.ledger.lock().history.partitions.iter_mut().zip(logs) {
            history.last_read = Some(log);
        }
        let deadline = Instant::now() + CATCH_UP_TIMEOUT;
        loop {
            self.look_up_group().await.context("the group's offsets could not be read at the end")?;
            let Some(laggard) = self.laggard() else { return Ok(()) };
            if Instant::now() > deadline {
                bail!("{laggard}, {} s after the last read", CATCH_UP_TIMEOUT.as_secs());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// A consumer, or the group, that is behind the last read. One that has failed is not waited for.
    fn laggard(&self) -> Option<String> {
        let ledger = self.shared.ledger.lock();
        let mut partitions = ledger.history.partitions.iter().enumerate().filter(|_| ledger.problems.is_empty());
        partitions.find_map(|(partition, history)| {
            let end = history.position(CONSUMERS);
            let committed = history.group.lookups.last().map_or(0, |answer| answer.offset);
            if committed < end {
                return Some(format!("the group is still at offset {committed} of {end} in partition {partition}"));
            }
            let consumer = (0..CONSUMERS).find(|consumer| history.position(*consumer) < end)?;
            let position = history.position(consumer);
            Some(format!("consumer {consumer} is still at offset {position} of {end} in partition {partition}"))
        })
    }

    /// The history, and what went wrong with the producers and consumers themselves.
    pub async fn finish(mut self) -> (History, Vec<String>) {
        self.readers.shutdown().await;
        let mut ledger = self.shared.ledger.lock();
        (std::mem::replace(&mut ledger.history, History::new(0)), std::mem::take(&mut ledger.problems))
    }
}
