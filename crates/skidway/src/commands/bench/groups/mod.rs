//! `skidway bench groups`: how long a `handover` holds records up, and what a `crowd` of streams costs everybody else.
//!
//! Each stage is announced on stderr as it ends, while its streams are still open, so that a script can look at the
//! brokers then.

mod crowd;
mod handover;

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use futures::StreamExt;
use serde::Serialize;
use skidway_client::admin::NewTopic;
use skidway_client::{Admin, Client, ErrorCode};
use tokio::time::{Instant, sleep};

use super::positive_size;
use crate::commands::options::{Options, positive_duration};
use crate::commands::terminal::{interruption, warn};

const PARTITIONS: u32 = 12;
const DELETIONS_AT_ONCE: usize = 32;
const DELETION_PAUSE: Duration = Duration::from_millis(100);

#[derive(Args, Debug)]
#[command(after_help = "It makes topics and groups of its own, and deletes them afterwards.

Example:
  skidway bench groups --streams 200 --bytes 64MiB")]
pub struct Flags {
    /// How often a third member joins a group of two, and leaves it
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    handovers: u32,

    /// How many streams to hold, each on a connection of its own, in groups of four
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    streams: u32,

    /// The size of the topic that they read
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = positive_size)]
    bytes: u64,

    /// How long they read before they all stall
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    duration: Duration,
}

#[derive(Serialize)]
struct Report {
    handover: handover::Report,
    crowd: crowd::Report,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.handover, self.crowd)
    }
}

pub async fn run(flags: &Flags, options: &Options) -> Result<()> {
    let client = options.connect().await?;
    // Every topic and group of the run begins with this.
    let prefix = format!("bench-{:016x}", rand::random::<u64>());
    let measured = interruption()?.run_until_cancelled(measure(&client, &prefix, flags)).await;
    if let Err(error) = clean_up(&client, &prefix).await {
        warn(format_args!("cannot delete the topics and groups whose names begin with {prefix}: {error}"));
    }
    let report = measured.context("interrupted")??;
    options.format.show(&report, &report)
}

async fn measure(client: &Client, prefix: &str, flags: &Flags) -> Result<Report> {
    let [live, backlog] = ["live", "backlog"].map(|name| format!("{prefix}-{name}"));
    for topic in [&live, &backlog] {
        client.admin().create_topic(NewTopic::new(topic).partitions(PARTITIONS).if_not_exists(true)).await?;
    }
    let handover = handover::measure(client, &live, flags.handovers).await?;
    Ok(Report { handover, crowd: crowd::measure(client, &backlog, flags).await? })
}

async fn clean_up(client: &Client, prefix: &str) -> Result<()> {
    let (admin, deadline) = (client.admin(), Instant::now() + client.timeout());
    let groups = admin.list_groups().await?.into_iter().filter(|group| group.name.starts_with(prefix));
    let deletions = futures::stream::iter(groups).map(|group| delete_group(&admin, group.name, deadline));
    let deleted: Vec<_> = deletions.buffer_unordered(DELETIONS_AT_ONCE).collect().await;
    for topic in admin.list_topics().await?.iter().filter(|topic| topic.name.starts_with(prefix)) {
        admin.delete_topic(&topic.name).await?;
    }
    Ok(deleted.into_iter().collect::<Result<(), _>>()?)
}

/// Its members have just been dropped, which the coordinator may not have noticed yet.
async fn delete_group(admin: &Admin, group: String, deadline: Instant) -> skidway_client::Result<()> {
    loop {
        match admin.delete_group(&group).await {
            Err(error) if error.code == ErrorCode::GroupInUse && Instant::now() < deadline => {
                sleep(DELETION_PAUSE).await
            }
            result => return result,
        }
    }
}
