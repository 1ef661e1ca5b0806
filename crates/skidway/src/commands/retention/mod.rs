//! `skidway retention`: why records stay, how much room they can take, and which settings fit a disk.
//!
//! Nothing here judges a segment: `explain` and `report` print what the brokers' own rules say, and `plan` computes
//! with the functions that `report` does.

mod explain;
mod plan;
mod report;
mod timeline;
pub mod words;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use skidway_client::admin::retention::ExplainQuery;

use super::options::Options;
use super::output::Format;

/// The most that a broker lists for a partition.
const ALL_SEGMENTS: u32 = 10_000;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show a topic's segments on a timeline, with the rule that keeps each and when it will go
    #[command(after_help = "The times hold if nothing more is appended.

Examples:
  skidway retention explain orders
  skidway retention explain orders -p 0 --all-segments")]
    Explain {
        /// The topic
        topic: String,
        /// Only these partitions [default: all]
        #[arg(short, long, value_name = "N[,N...]", value_delimiter = ',')]
        partition: Vec<u32>,
        /// Give each segment a row of its own, where there are many
        #[arg(long)]
        all_segments: bool,
    },
    /// Show each topic's real window and worst case on disk, and each broker's room
    Report {
        /// The topics [default: all]
        #[arg(value_name = "TOPIC")]
        topics: Vec<String>,
    },
    /// Compute the settings that make topics fit a disk; needs no cluster
    #[command(after_help = "It prints a file for `topic apply`, with the figures in comments. The input is like this:

  disk: 2804GB          # of each broker, as df shows it available
  safety_margin: 20%
  brokers: 3
  topics:
    - name: orders
      share: 50%
      partitions: 12
      replicas: 3
      write_rate: 5MB/s
      retention: 7d     # optional, as are `tiered: true` and `config:`

Example:
  skidway retention plan -f plan.yaml -o topics.yaml && skidway topic apply -f topics.yaml")]
    Plan {
        /// The input, or - for stdin
        #[arg(short, long)]
        file: PathBuf,
        /// Write the file for `topic apply` here, and print only the figures
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    let format = options.format;
    match command {
        Command::Explain { topic, partition, all_segments } => {
            let mut query = ExplainQuery::new(topic).partitions(partition);
            if all_segments || format == Format::Json {
                query = query.max_segments(ALL_SEGMENTS);
            }
            let explanation = options.admin().await?.explain_retention(query).await?;
            format.show(&explain::to_json(&explanation), explain::to_text(&explanation, all_segments))
        }
        Command::Report { topics } => {
            let topics: Vec<_> = topics.iter().map(String::as_str).collect();
            let report = options.admin().await?.report_retention(&topics).await?;
            format.show(&report::to_json(&report), report::to_text(&report))
        }
        Command::Plan { file, output } => plan::run(&file, output.as_deref(), format),
    }
}
