//! `skidway group`: what the consumer groups have read, and moving and deleting them.

mod describe;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use skidway_client::Start;
use skidway_client::admin::groups::{GroupMove, Seek};

use super::Options;
use super::consume::parse_start;
use super::output::{counted, or_dash, table};
use super::terminal::{Consent, escape, tell};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the groups, and how far behind each is
    List,
    /// Show a group's members, and its offset and lag in each partition
    Describe {
        /// The group
        group: String,
    },
    /// Move the offsets of a group that has no members
    #[command(after_help = "Examples:
  skidway group seek billing --to start
  skidway group seek billing --to @2026-01-31T09:30:00Z --dry-run
  skidway group seek billing --topic orders -p 3 --to 1200")]
    Seek(SeekFlags),
    /// Delete a group that has no members, with its offsets
    Delete {
        /// The group
        group: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args, Debug)]
pub struct SeekFlags {
    /// The group
    group: String,

    /// Where it reads next: start, end, an offset (or the nearest that a partition has), or @TIME (milliseconds since
    /// 1970, RFC 3339, or a date in UTC)
    #[arg(long, value_name = "start|end|N|@TIME", allow_negative_numbers = true, value_parser = parse_seek)]
    to: Seek,

    /// Move it only in these topics, which it need not have read yet [default: all for which it has offsets]
    #[arg(short, long, value_delimiter = ',')]
    topic: Vec<String>,

    /// Move it only in these partitions [default: all]
    #[arg(short, long, value_name = "N[,N...]", value_delimiter = ',')]
    partition: Vec<u32>,

    /// Show where it would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn parse_seek(text: &str) -> Result<Seek, String> {
    match parse_start(text) {
        Ok(Start::Beginning) => Ok(Seek::beginning()),
        Ok(Start::End) => Ok(Seek::end()),
        Ok(Start::Offset(offset)) => Ok(Seek::offset(offset)),
        Ok(Start::Time(time)) => Ok(Seek::time(time)),
        Err(cause) if text.trim_start().starts_with('@') => Err(cause),
        _ => Err("write start, end, an offset or @TIME".to_owned()),
    }
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    match command {
        Command::List => describe::list(options.format, &options.admin().await?.list_groups().await?),
        Command::Describe { group } => {
            describe::show(options.format, &options.admin().await?.describe_group(&group).await?)
        }
        Command::Seek(flags) => seek(flags, options).await,
        Command::Delete { group, consent } => delete(&group, &consent, options).await,
    }
}

async fn seek(flags: SeekFlags, options: &Options) -> Result<()> {
    let SeekFlags { group, to, topic, partition, dry_run } = flags;
    let admin = options.admin().await?.dry_run(dry_run);
    let moves = admin.seek_group(&group, to.topics(topic).partitions(partition)).await?;
    let row = |one: &GroupMove| {
        [one.topic.clone(), one.partition.to_string(), or_dash(one.from_offset), one.to_offset.to_string()]
    };
    let entry = |one: &GroupMove| json!({"topic": one.topic, "partition": one.partition, "from_offset": one.from_offset, "to_offset": one.to_offset});
    let json = json!({"name": group, "dry_run": dry_run, "moves": Value::from_iter(moves.iter().map(entry))});
    options.format.show(&json, table(["TOPIC", "PARTITION", "FROM", "TO"], moves.iter().map(row)))?;
    if dry_run {
        tell("this was a dry run; nothing was changed");
    }
    Ok(())
}

async fn delete(group: &str, consent: &Consent, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let described = admin.describe_group(group).await?;
    let (name, members) = (escape(group.as_bytes()), described.members.len() as u64);
    ensure!(members == 0, "the group {name} has {}; stop its consumers first", counted(members, "member"));
    let offsets = described.partitions.iter().filter(|partition| partition.committed_offset.is_some()).count() as u64;
    consent.obtain(&format!("this deletes the group {name} with its offsets in {}", counted(offsets, "partition")))?;
    admin.delete_group(group).await?;
    options.format.show(&json!({"name": group, "offsets": offsets}), format_args!("deleted {name}"))
}
