//! `skidway bench`: writes a load, reads it back, and compares the speed with the disk's own.
//!
//! A record's value follows from its number (`payload`), and each acknowledgement says where a run of numbers was
//! stored (`load`). So the `check` knows what must be at every offset without having kept any data.

mod check;
mod disk;
mod echo;
mod groups;
mod load;
mod payload;
mod report;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use load::{Extent, Plan};
use payload::Payload;
use report::Report;
use skidway_client::admin::{NewTopic, TopicSummary};
use skidway_client::{Acks, Client, Compression, ProducerBuilder};
use skidway_model::settings::parse_size;
use tokio_util::sync::CancellationToken;

use super::options::{Options, assignment, positive_duration};
use super::settings;
use super::terminal::{interruption, progress, warn};

const DEFAULT_BYTES: u64 = 512 << 20;
const DEFAULT_PACED_DURATION: Duration = Duration::from_secs(10);
const MAX_RECORD_BYTES: u64 = 64 << 20;

#[derive(Args, Debug)]
#[command(after_help = "Without --rate the producer runs flat out, so latency is mostly time spent in its queue.

Examples:
  skidway bench --bytes 2GiB --disk-dir /var/lib
  skidway bench --rate 10000 --duration 30s
  skidway bench -p 6 --record-size 100 -z lz4 -c write.caching=true --format json")]
#[command(args_conflicts_with_subcommands = true)]
pub struct Flags {
    #[command(subcommand)]
    mode: Option<Mode>,

    /// Add the records to this existing topic [default: a new one, deleted afterwards]
    #[arg(long, conflicts_with_all = ["partitions", "replicas", "config"])]
    topic: Option<String>,

    /// Partitions of the new topic [default: the cluster's num.partitions]
    #[arg(short, long)]
    partitions: Option<u32>,

    /// Replicas of the new topic [default: the cluster's default.replication.factor]
    #[arg(short, long)]
    replicas: Option<u32>,

    /// A setting of the new topic; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = assignment)]
    config: Vec<(String, String)>,

    /// The size of each record's value
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = record_size)]
    record_size: usize,

    /// How much to write [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = positive_size, conflicts_with = "duration")]
    bytes: Option<u64>,

    /// How long to write instead [default with --rate or --one-by-one: 10s]
    #[arg(long, value_parser = positive_duration)]
    duration: Option<Duration>,

    /// Send this many records a second, and count latency from when each was due
    #[arg(long, value_name = "RECORDS", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,

    /// Send each record only when a waiting consumer has the last, and count latency up to the consumer
    #[arg(long, conflicts_with = "rate")]
    one_by_one: bool,

    /// The size at which a batch is full [default: 1MB]
    #[arg(long, value_name = "SIZE", value_parser = record_size)]
    batch_size: Option<usize>,

    /// Wait for all in-sync replicas, for the leader's disk (1) or for its memory (0)
    #[arg(long, value_name = "all|1|0", default_value = "all", allow_negative_numbers = true)]
    acks: Acks,

    /// How to compress batches; the values are random, so this shows only the cost
    #[arg(short = 'z', long, value_name = "none|lz4|zstd|gzip|snappy", default_value = "none")]
    compression: Compression,

    /// Also measure the limit of the disk that holds DIR, with a plain writer for each replica
    #[arg(long, value_name = "DIR")]
    disk_dir: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
enum Mode {
    /// Measure consumer groups instead: hand-overs, and many streams that read and then stall
    Groups(groups::Flags),
}

fn positive_size(text: &str) -> Result<u64> {
    Some(parse_size(text)?).filter(|&size| size > 0).context("the size must be above 0")
}

fn record_size(text: &str) -> Result<usize> {
    let size = positive_size(text)?;
    ensure!(size <= MAX_RECORD_BYTES, "no topic takes more than 64MiB at once");
    Ok(size as usize)
}

impl Flags {
    fn plan(&self) -> Plan {
        let extent = match (self.bytes, self.duration, self.rate.is_some() || self.one_by_one) {
            (_, Some(duration), _) => Extent::Time(duration),
            (None, None, true) => Extent::Time(DEFAULT_PACED_DURATION),
            (bytes, None, _) => Extent::Records(bytes.unwrap_or(DEFAULT_BYTES).div_ceil(self.record_size as u64)),
        };
        Plan { extent, rate: self.rate }
    }
}

pub async fn run(flags: Flags, options: &Options) -> Result<()> {
    if let Some(Mode::Groups(flags)) = &flags.mode {
        return groups::run(flags, options).await;
    }
    let scratch_name = format!("bench-{:016x}", rand::random::<u64>());
    let scratch = NewTopic::new(&scratch_name).partitions(flags.partitions).replicas(flags.replicas);
    // The name is ours alone, so a topic that has it comes from an attempt whose answer was lost.
    let scratch = settings::configure(scratch.if_not_exists(true), &flags.config)?;
    if let Some(directory) = &flags.disk_dir {
        // A wrong directory should not cost a whole run.
        disk::Writers::open(directory, 1)?;
    }
    let client = options.connect().await?;
    let admin = client.admin();
    let interrupted = interruption()?;
    let topic = match &flags.topic {
        Some(name) => (admin.list_topics().await?.into_iter().find(|topic| topic.name == *name))
            .with_context(|| format!("there is no topic {name}; create it, or leave --topic out"))?,
        None => admin.create_topic(scratch).await?.topic.unwrap_or_default(),
    };

    let measured = interrupted.run_until_cancelled(measure(&client, &topic, &flags, &interrupted)).await;
    if flags.topic.is_none()
        && let Err(error) = admin.delete_topic(&scratch_name).await
    {
        warn(format_args!("cannot delete the topic {scratch_name}; use `skidway topic delete`: {error}"));
    }
    let mut report = measured.context("interrupted")??;

    // After the deletion, so that the two never need the space at once.
    if let Some(directory) = &flags.disk_dir {
        let bar = progress("measuring the disk", Some(report.bytes * u64::from(topic.replicas)));
        let writers = disk::Writers::open(directory, topic.replicas)?;
        report.add_disk(topic.replicas, writers.measure(report.bytes, &bar, &interrupted)?);
    }
    ensure!(!interrupted.is_cancelled(), "interrupted");
    options.format.show(&report, &report)?;
    ensure!(report.verified, "what was read back is not what was acknowledged");
    Ok(())
}

async fn measure(client: &Client, topic: &TopicSummary, flags: &Flags, stop: &CancellationToken) -> Result<Report> {
    let payload = Arc::new(Payload::new(flags.record_size));
    let producer = client.producer(&topic.name).acks(flags.acks).compression(flags.compression).stop_on_failure(true);
    let producer = flags.batch_size.into_iter().fold(producer, ProducerBuilder::batch_size).build().await?;
    let written = if flags.one_by_one {
        echo::write(client, &topic.name, producer, flags.plan(), &payload).await?
    } else {
        load::write(producer, flags.plan(), payload.clone(), stop.clone()).await?
    };
    let read = check::read_back(client, &topic.name, &written.runs, &payload).await?;
    Ok(Report::new(topic, flags, &written, &read))
}
