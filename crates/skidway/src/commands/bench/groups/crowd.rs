//! Many streams that read a backlog and then all stall, and the speed of one more consumer beside them.
//!
//! The streams are bare gRPC, and a stalled one reads nothing from its socket. Its HTTP/2 window is the protocol's
//! smallest default, so that what it does not take stays with the broker.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::channel::mpsc::unbounded;
use serde::Serialize;
use skidway_client::{Client, GroupEvent, Record};
use skidway_proto::from_status;
use skidway_proto::v1::subscribe_request::Request;
use skidway_proto::v1::subscribe_response::Event;
use skidway_proto::v1::{Join, Progress, RecordFormat, SubscribeRequest};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{Flags, PARTITIONS};
use crate::commands::terminal::tell;

const RECORD_BYTES: usize = 1024;
const MEMBERS_PER_GROUP: u32 = 4;
const WINDOW_BYTES: u32 = 65_535;
/// No stream loses its partitions during the run.
const STALL_TIMEOUT_MS: u32 = 3_600_000;
/// For the brokers to fill the stalled streams.
const FILLING: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Serialize)]
pub struct Report {
    streams: u32,
    /// How many of them had been sent records when they stalled.
    streams_served: u32,
    /// Of all streams together.
    crowd_bytes_per_second: f64,
    /// Of one more consumer, which reads the whole backlog.
    alone_bytes_per_second: f64,
    beside_stalled_bytes_per_second: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { streams, streams_served, .. } = self;
        let [crowd, alone, beside] =
            [self.crowd_bytes_per_second, self.alone_bytes_per_second, self.beside_stalled_bytes_per_second]
                .map(|rate| rate / 1e6);
        writeln!(f, "streams   {streams} subscribed, {streams_served} sent records, {crowd:.1} MB/s together")?;
        write!(f, "one more  {alone:.1} MB/s alone, {beside:.1} MB/s while they are all stalled")
    }
}

#[derive(Default)]
struct Crowd {
    joined: AtomicU32,
    served: AtomicU32,
    bytes: AtomicU64,
    stall: CancellationToken,
}

pub async fn measure(client: &Client, topic: &str, flags: &Flags) -> Result<Report> {
    let records = fill(client, topic, flags.bytes).await?;
    let alone = read_all(client, topic, "alone", records).await?;
    tell("no streams");

    let brokers = client.admin().routes(&[]).await?.brokers;
    let addresses = brokers.iter().filter(|broker| broker.up).map(|broker| &broker.address).cycle();
    let crowd = Arc::new(Crowd::default());
    let mut streams = JoinSet::new();
    for (index, address) in (0..flags.streams).zip(addresses) {
        let join = Join {
            group: format!("{topic}-{}", index / MEMBERS_PER_GROUP),
            topics: vec![topic.to_owned()],
            format: RecordFormat::Batches.into(),
            stall_timeout_ms: STALL_TIMEOUT_MS,
            ..Default::default()
        };
        streams.spawn(subscribe(client.clone(), address.clone(), join, crowd.clone()));
    }

    let stages = async {
        let deadline = Instant::now() + client.timeout();
        while crowd.joined.load(Ordering::Relaxed) < flags.streams {
            ensure!(Instant::now() < deadline, "only {:?} streams have joined; raise --timeout", crowd.joined);
            sleep(POLL_INTERVAL).await;
        }
        let (began, before) = (Instant::now(), crowd.bytes.load(Ordering::Relaxed));
        sleep(flags.duration).await;
        let rate = (crowd.bytes.load(Ordering::Relaxed) - before) as f64 / began.elapsed().as_secs_f64();
        tell(format_args!("{} streams reading", flags.streams));
        crowd.stall.cancel();
        sleep(FILLING).await;
        tell(format_args!("{} streams stalled", flags.streams));
        Ok(Report {
            streams: flags.streams,
            streams_served: crowd.served.load(Ordering::Relaxed),
            crowd_bytes_per_second: rate,
            alone_bytes_per_second: alone,
            beside_stalled_bytes_per_second: read_all(client, topic, "beside", records).await?,
        })
    };
    tokio::select! {
        report = stages => report,
        Some(ended) = streams.join_next() => {
            ended?.context("a stream failed")?;
            bail!("a broker ended a stream")
        }
    }
}

/// Writes the backlog, and gives the number of its records.
async fn fill(client: &Client, topic: &str, bytes: u64) -> Result<u64> {
    let producer = client.producer(topic).build().await?;
    let (value, records) = ([b'x'; RECORD_BYTES], bytes.div_ceil(RECORD_BYTES as u64));
    for (_, partition) in (0..records).zip((0..PARTITIONS).cycle()) {
        drop(producer.send(Record::new(&value).partition(partition)).await?);
    }
    producer.close().await?;
    Ok(records)
}

/// The speed of a new group of one, with the time that it takes to join.
async fn read_all(client: &Client, topic: &str, group: &str, records: u64) -> Result<f64> {
    let began = Instant::now();
    let mut consumer = client.group_consumer(format!("{topic}-{group}"), [topic]).stop_at_end(true).build().await?;
    let mut read = 0;
    while let Some(event) = consumer.next().await? {
        read += u64::from(matches!(event, GroupEvent::Record(_)));
    }
    let elapsed = began.elapsed();
    consumer.close().await?;
    ensure!(read == records, "a consumer read {read} records of {records}");
    Ok((read * RECORD_BYTES as u64) as f64 / elapsed.as_secs_f64())
}

/// Reads until the crowd stalls, and then holds the stream open for ever.
async fn subscribe(client: Client, address: String, join: Join, crowd: Arc<Crowd>) -> Result<()> {
    let (requests, outgoing) = unbounded();
    // If the stream has ended, its responses say why.
    let send = |request| drop(requests.unbounded_send(SubscribeRequest { request: Some(request) }));
    send(Request::Join(join));
    let opened = client.subscribe_bare(&address, WINDOW_BYTES, outgoing).await;
    let mut responses = opened.context("cannot open it; each stream takes a file, so see `ulimit -n`")?;
    let mut is_served = false;
    while let Some(response) = crowd.stall.run_until_cancelled(responses.message()).await {
        let Some(response) = response.map_err(|status| from_status(&status))? else { return Ok(()) };
        match response.event {
            Some(Event::Joined(_)) => {
                crowd.joined.fetch_add(1, Ordering::Relaxed);
            }
            Some(Event::Records(records)) => {
                let bytes: usize =
                    records.record_set.iter().flat_map(|set| &set.batches).map(|batch| batch.len()).sum();
                crowd.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
                if bytes > 0 && !std::mem::replace(&mut is_served, true) {
                    crowd.served.fetch_add(1, Ordering::Relaxed);
                }
            }
            _ => {}
        }
        send(Request::Progress(Progress { sequence: response.sequence, commit: true }));
    }
    std::future::pending().await
}
