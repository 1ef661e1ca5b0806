//! `skidway topic`: the flags of every subcommand, and those that destroy nothing.

mod change;
mod describe;
mod destroy;
mod diff;
pub mod file;

use std::path::PathBuf;

use anyhow::Result;
use change::Caution;
use clap::{ArgGroup, Subcommand};
use serde_json::{Value, json};
use skidway_client::admin::{NewTopic, TopicSummary};

use super::moves::{self, Pace};
use super::options::{Options, assignment};
use super::output::{counted, size, table};
use super::retention::words::{why_unbounded, worst_case_json};
use super::settings;
use super::terminal::{Consent, warn};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create a topic
    #[command(after_help = "Examples:
  skidway topic create orders
  skidway topic create clicks -p 12 -r 3 -c retention.ms=3d -c retention.bytes=50GiB")]
    Create {
        /// 1 to 249 of A-Z a-z 0-9 . _ -
        name: String,
        /// How many partitions [default: the cluster's num.partitions]
        #[arg(short, long)]
        partitions: Option<u32>,
        /// Copies of each partition [default: the cluster's default.replication.factor]
        #[arg(short, long, alias = "replication-factor")]
        replicas: Option<u32>,
        /// A setting of the topic; may be repeated
        #[arg(short, long, value_name = "NAME=VALUE", value_parser = assignment)]
        config: Vec<(String, String)>,
        /// Succeed, and change nothing, if the topic exists
        #[arg(long)]
        if_not_exists: bool,
    },
    /// List the topics
    List {
        /// Include the topic in which consumer groups keep their offsets
        #[arg(long)]
        all: bool,
    },
    /// Show a topic's partitions, replicas and settings
    #[command(after_help = "Examples:
  skidway topic describe orders
  skidway topic describe orders --format json | jq '.partitions[0].leader'")]
    Describe {
        /// The topic
        name: String,
    },
    /// Change a live topic's settings
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    #[command(
        after_help = "Lowering a retention limit deletes the records beyond it at once, so the command asks first.

Examples:
  skidway topic alter orders -c retention.ms=30d
  skidway topic alter orders --unset retention.ms --dry-run"
    )]
    Alter {
        /// The topic
        name: String,
        /// A setting to change; may be repeated
        #[arg(short, long, group = "change", value_name = "NAME=VALUE", value_parser = assignment)]
        config: Vec<(String, String)>,
        /// A setting to return to the cluster's default; may be repeated
        #[arg(long, group = "change", value_name = "NAME")]
        unset: Vec<String>,
        #[command(flatten)]
        caution: Caution,
    },
    /// Create and change topics until they match a YAML file; no topic is deleted
    #[command(
        after_help = "A setting that a topic has and the file lacks returns to its default. The file is like this:

  topics:
    - name: orders
      partitions: 12
      replicas: 3
      config:
        retention.ms: 7d

Examples:
  skidway topic apply -f topics.yaml --dry-run
  skidway topic export -b old:7400 | skidway topic apply -b new:7400 -f -"
    )]
    Apply {
        /// The file, or - for stdin
        #[arg(short, long)]
        file: PathBuf,
        #[command(flatten)]
        caution: Caution,
    },
    /// Print topics as a file for `topic apply`
    #[command(after_help = "Example:\n  skidway topic export > topics.yaml")]
    Export {
        /// The topics [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Delete a topic and all its records
    Delete {
        /// The topic
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Add partitions to a topic; keys then map to other partitions than before
    #[command(after_help = "Example:\n  skidway topic add-partitions orders --total 12")]
    AddPartitions {
        /// The topic
        name: String,
        /// How many partitions it is to have in all
        #[arg(long, value_name = "N")]
        total: u32,
    },
    /// Change how many replicas each of a topic's partitions has, while it is in use
    #[command(after_help = "Going down deletes replicas, so the command asks first.

Example:
  skidway topic set-replicas orders -r 3")]
    SetReplicas {
        /// The topic
        name: String,
        /// Copies of each partition
        #[arg(short, long, alias = "replication-factor")]
        replicas: u32,
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a partition's records before an offset
    #[command(after_help = "Example:\n  skidway topic trim orders -p 0 --before 1000")]
    Trim {
        /// The topic
        name: String,
        /// The partition
        #[arg(short, long)]
        partition: u32,
        /// The first offset to keep; at most the high watermark
        #[arg(long, value_name = "OFFSET")]
        before: u64,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    let format = options.format;
    match command {
        Command::Create { name, partitions, replicas, config, if_not_exists } => {
            let topic = NewTopic::new(&name).partitions(partitions).replicas(replicas).if_not_exists(if_not_exists);
            let topic = settings::configure(topic, &config)?;
            let creation = options.admin().await?.create_topic(topic).await?;
            let topic = creation.topic.unwrap_or_default();
            let mut json = summary(&topic);
            json["created"] = creation.created.into();
            let event = if creation.created { format!("created {name}") } else { format!("{name} already exists") };
            format.show(&json, format_args!("{event}: {}", shape(&topic)))
        }
        Command::List { all } => {
            let mut topics = options.admin().await?.list_topics().await?;
            topics.retain(|topic| all || !topic.internal);
            let row =
                |topic: &TopicSummary| [topic.name.clone(), topic.partitions.to_string(), topic.replicas.to_string()];
            let text = table(["TOPIC", "PARTITIONS", "REPLICAS"], topics.iter().map(row));
            format.show(&Value::from_iter(topics.iter().map(summary)), text)
        }
        Command::Describe { name } => describe::show(format, &options.admin().await?.describe_topic(&name).await?),
        Command::Alter { name, config, unset, caution } => {
            change::alter(&name, settings::changes(&config, &unset)?, &caution, options).await
        }
        Command::Apply { file, caution } => change::apply(&file, &caution, options).await,
        Command::Export { names } => {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let topics = options.admin().await?.export_topics(&names).await?;
            let topics: Vec<_> = topics.into_iter().map(file::Wanted::from).collect();
            format.show(&file::to_json(&topics), file::to_yaml(&topics))
        }
        Command::Delete { name, consent } => destroy::delete(&name, &consent, options).await,
        Command::AddPartitions { name, total } => add_partitions(&name, total, options).await,
        Command::SetReplicas { name, replicas, pace, consent } => {
            moves::set_replicas(&name, replicas, &consent, &pace, options).await
        }
        Command::Trim { name, partition, before, consent } => {
            destroy::trim(&name, partition, before, &consent, options).await
        }
    }
}

async fn add_partitions(name: &str, total: u32, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let routes = admin.routes(&[name]).await?;
    let added = admin.add_partitions(name, total).await?;
    let (topic, worst_case) = (added.topic.unwrap_or_default(), added.added_worst_case.unwrap_or_default());
    let mut text = format!("{name} has {}", shape(&topic));
    if routes.topics.iter().any(|before| before.partitions.len() < topic.partitions as usize) {
        warn(diff::KEYS_MOVE);
        text += &match worst_case.bytes {
            Some(bytes) => format!("; that adds {} to its worst case on disk, over all replicas", size(bytes)),
            None => format!("; it has no worst case on disk: {}", why_unbounded(worst_case.unbounded())),
        };
    }
    let mut json = summary(&topic);
    json["added_worst_case"] = worst_case_json(Some(&worst_case));
    options.format.show(&json, text)
}

fn summary(topic: &TopicSummary) -> Value {
    let TopicSummary { name, id, partitions, replicas, internal, .. } = topic;
    json!({"name": name, "id": id, "partitions": partitions, "replicas": replicas, "internal": internal})
}

fn shape(topic: &TopicSummary) -> String {
    format!("{} of {}", counted(topic.partitions, "partition"), counted(topic.replicas, "replica"))
}
