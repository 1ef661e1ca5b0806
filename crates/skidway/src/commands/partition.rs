//! `skidway partition`: moves, changes of leader, and an operator's election, which may lose committed records (R19).

use anyhow::Result;
use clap::{ArgGroup, Subcommand};
use serde_json::json;
use skidway_client::admin::Election;
use skidway_client::admin::moves::MoveSelection;

use super::moves::{self, ListFlags, Pace};
use super::options::Options;
use super::output::{counted, ids};
use super::terminal::Consent;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Move a partition to other brokers, while it is in use
    #[command(after_help = "The new replicas are added, and the old ones are dropped once those are in sync.

Examples:
  skidway partition move orders -p 0 --to 4,2,3
  skidway partition move orders -p 0 --to 4,5,6 --throttle 20MiB --no-wait")]
    Move {
        /// The topic
        topic: String,
        /// The partition
        #[arg(short, long)]
        partition: u32,
        /// All the brokers that are to hold it; the first is the preferred leader
        #[arg(long, required = true, value_name = "ID[,ID...]", value_delimiter = ',')]
        to: Vec<u32>,
        #[command(flatten)]
        pace: Pace,
    },
    /// List the running moves and the leaving brokers, with their progress and what holds them up
    #[command(after_help = "Examples:
  skidway partition moves
  skidway partition moves --throttle 200MiB --wait")]
    Moves(ListFlags),
    /// Stop moves; their partitions keep the replicas that they had
    #[command(group = ArgGroup::new("which").required(true))]
    #[command(after_help = "Examples:
  skidway partition cancel-move orders -p 0
  skidway partition cancel-move --all")]
    CancelMove {
        /// The topic
        #[arg(group = "which")]
        topic: Option<String>,
        /// The partition [default: all of the topic's]
        #[arg(short, long, conflicts_with = "all")]
        partition: Option<u32>,
        /// Every move in the cluster
        #[arg(long, group = "which")]
        all: bool,
    },
    /// Make an in-sync replica the leader, and the preferred one; no record is lost
    #[command(after_help = "Example:\n  skidway partition transfer-leader orders -p 0 --to 2")]
    TransferLeader {
        /// The topic
        topic: String,
        /// The partition
        #[arg(short, long)]
        partition: u32,
        /// The replicas to choose from; the first that is in sync is taken
        #[arg(long, required = true, value_name = "ID[,ID...]", value_delimiter = ',')]
        to: Vec<u32>,
    },
    /// Make a replica the leader even if it lacks committed records, which are then lost
    #[command(after_help = "This is the last resort for a partition that waits for a replica that will not return.

Examples:
  skidway partition elect orders -p 0 --to 2,3 --dry-run
  skidway partition elect orders -p 0 --to 2")]
    Elect {
        /// The topic
        topic: String,
        /// The partition
        #[arg(short, long)]
        partition: u32,
        /// The running replicas to choose from; the one with the best log is elected
        #[arg(long, required = true, value_name = "ID[,ID...]", value_delimiter = ',')]
        to: Vec<u32>,
        /// Say what would be lost, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    match command {
        Command::Move { topic, partition, to, pace } => moves::relocate(&topic, partition, to, &pace, options).await,
        Command::Moves(flags) => moves::list(flags, options).await,
        Command::CancelMove { topic, partition, .. } => {
            let selection = match (topic, partition) {
                (Some(topic), Some(partition)) => MoveSelection::partition(topic, partition),
                (Some(topic), None) => MoveSelection::topic(topic),
                (None, _) => MoveSelection::all(),
            };
            let cancelled = options.admin().await?.cancel_moves(selection).await?;
            let text = format!("cancelled {}", counted(cancelled, "move"));
            options.format.show(&json!({"cancelled_moves": cancelled}), text)
        }
        Command::TransferLeader { topic, partition, to } => {
            let leader = options.admin().await?.transfer_leader(&topic, partition, &to).await?;
            let json = json!({"topic": topic, "partition": partition, "leader": leader});
            options.format.show(&json, format_args!("broker {leader} leads {topic}/{partition}"))
        }
        Command::Elect { topic, partition, to, dry_run, consent } => {
            elect(&topic, partition, &to, dry_run, &consent, options).await
        }
    }
}

async fn elect(
    topic: &str,
    partition: u32,
    to: &[u32],
    dry_run: bool,
    consent: &Consent,
    options: &Options,
) -> Result<()> {
    let name = format!("{topic}/{partition}");
    let admin = options.admin().await?;
    let mut election = admin.dry_run(true).elect_leader(topic, partition, to).await?;
    let plan = format!("this makes broker {} the leader of {name}, {}", election.leader, consequences(&election));
    let text = if dry_run {
        format!("{plan}\ndry run: nothing was changed")
    } else {
        consent.obtain(&plan)?;
        // The user agreed to this replica. Were it to stop now, another of `to` could lose more.
        election = admin.elect_leader(topic, partition, &[election.leader]).await?;
        format!("broker {} leads {name}, {}", election.leader, consequences(&election))
    };
    let json = json!({
        "topic": topic,
        "partition": partition,
        "leader": election.leader,
        "end_offset": election.end_offset,
        "lost_records": election.lost_records,
        "silent_brokers": election.silent_brokers,
        "missed_erasure": election.missed_erasure,
        "dry_run": dry_run,
    });
    options.format.show(&json, text)
}

fn consequences(election: &Election) -> String {
    let mut text = format!(
        "with a log that ends at offset {}\n  known to be lost: {}",
        election.end_offset,
        counted(election.lost_records, "committed record")
    );
    if !election.silent_brokers.is_empty() {
        let silent = ids(&election.silent_brokers);
        text += &format!("\n  also lost: anything beyond that offset on the brokers that did not answer ({silent})");
    }
    if election.missed_erasure {
        text += "\n  erased records come back: this log is an old copy, so repeat the erasures made since (`skidway audit`)";
    }
    text
}
