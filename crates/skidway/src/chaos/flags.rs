//! The options of `skidway chaos`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::value_parser;
use skidway_client::Acks;
use skidway_model::settings::parse_duration;

use super::faults::Kind;
use super::workload::Rate;
use crate::commands::output::Format;

/// The history is held in memory.
const MAX_DURATION: Duration = Duration::from_secs(6 * 3600);
const MAX_RATE: u32 = 10_000_000;
/// What the topic may take on each broker, before the segments being written.
const DISK_BUDGET_BYTES: u64 = 512 << 20;
const MIN_SEGMENT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "It starts a cluster of its own, and exits 0 only if nothing was lost, repeated or reordered.

Examples:
  skidway chaos
  skidway chaos --faults kill-leader,freeze-leader --duration 5m
  skidway chaos --acks 1")]
pub struct Flags {
    /// Decides the order, aim and length of the faults [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// For how long new faults are begun
    #[arg(long, default_value = "1m", value_parser = duration)]
    pub duration: Duration,
    /// When the producers' writes are acknowledged
    #[arg(long, value_name = "all|1|0", default_value = "all", allow_negative_numbers = true)]
    pub acks: Acks,
    /// The topic's min.insync.replicas, of its three replicas
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(1..=3))]
    pub min_insync_replicas: u32,
    /// The topic's partitions
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = value_parser!(u32).range(1..=4000))]
    pub partitions: u32,
    /// Records a second in all, or `max` for as many as the cluster takes
    #[arg(long, value_name = "N|max", default_value = "1000", value_parser = rate)]
    pub rate: Rate,
    /// The kinds of fault, with commas between them [default: all that apply]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    faults: Vec<Kind>,
    /// Attack the cluster of this compose file instead of starting processes; it is brought up if it is not running
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "docker-compose.yml")]
    pub compose: Option<PathBuf>,
    /// How to print the verdict
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Keep the history and the nodes' data and logs, even if nothing is wrong
    #[arg(long)]
    pub keep: bool,
}

impl Flags {
    /// The kinds of fault to use. It fails on one that this cluster cannot be given.
    pub fn kinds(&self) -> Result<Vec<Kind>> {
        let in_containers = self.compose.is_some();
        if self.faults.is_empty() {
            return Ok(Kind::defaults(in_containers, self.min_insync_replicas));
        }
        for kind in &self.faults {
            ensure!(in_containers || !kind.cuts(), "{kind} cuts the network, which needs --compose");
            ensure!(!in_containers || !kind.wipes(), "{kind} empties a disk, which is never done with --compose");
        }
        Ok(self.faults.clone())
    }

    /// The topic's `retention.bytes`.
    pub fn retention_bytes(&self) -> u64 {
        (DISK_BUDGET_BYTES / u64::from(self.partitions)).max(MIN_SEGMENT_BYTES)
    }

    /// The topic's `segment.bytes`.
    pub fn segment_bytes(&self) -> u64 {
        (self.retention_bytes() / 10).max(MIN_SEGMENT_BYTES)
    }
}

fn duration(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    let is_sensible = (Duration::from_secs(1)..=MAX_DURATION).contains(&duration);
    ensure!(is_sensible, "it must be from 1s to 6h; a plain number means milliseconds");
    Ok(duration)
}

fn rate(text: &str) -> Result<Rate> {
    match text.trim().parse() {
        Ok(records @ 1..=MAX_RATE) => Ok(Rate::PerSecond(records)),
        _ if text.trim() == "max" => Ok(Rate::Max),
        _ => bail!("give the records a second, from 1 to {MAX_RATE}, or `max`"),
    }
}
