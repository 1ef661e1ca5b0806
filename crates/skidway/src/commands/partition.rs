//! `skidway partition`: an operator's election, which may lose committed records (R19).

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use skidway_client::admin::Election;

use super::options::Options;
use super::output::{counted, ids};
use super::terminal::Consent;

#[derive(Debug, Subcommand)]
pub enum Command {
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
    let Command::Elect { topic, partition, to, dry_run, consent } = command;
    let name = format!("{topic}/{partition}");
    let admin = options.admin().await?;
    let mut election = admin.dry_run(true).elect_leader(&topic, partition, &to).await?;
    let plan = format!("this makes broker {} the leader of {name}, {}", election.leader, consequences(&election));
    let text = if dry_run {
        format!("{plan}\ndry run: nothing was changed")
    } else {
        consent.obtain(&plan)?;
        // The user agreed to this replica. Were it to stop now, another of `to` could lose more.
        election = admin.elect_leader(&topic, partition, &[election.leader]).await?;
        format!("broker {} leads {name}, {}", election.leader, consequences(&election))
    };
    let json = json!({
        "topic": topic,
        "partition": partition,
        "leader": election.leader,
        "end_offset": election.end_offset,
        "lost_records": election.lost_records,
        "silent_brokers": election.silent_brokers,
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
    text
}
