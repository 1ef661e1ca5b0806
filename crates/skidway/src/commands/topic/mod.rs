//! `skidway topic`: the flags of every subcommand, and those that destroy nothing.

mod describe;
mod destroy;

use anyhow::Result;
use clap::{ArgGroup, Subcommand};
use serde_json::{Value, json};
use skidway_client::admin::{NewTopic, TopicSummary};

use super::options::{Options, assignment};
use super::output::{counted, table};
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
    List,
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
    #[command(after_help = "Lowering a retention limit deletes the records beyond it at once.

Examples:
  skidway topic alter orders -c retention.ms=30d
  skidway topic alter orders --unset retention.ms --dry-run")]
    Alter {
        /// The topic
        name: String,
        /// A setting to change; may be repeated
        #[arg(short, long, group = "change", value_name = "NAME=VALUE", value_parser = assignment)]
        config: Vec<(String, String)>,
        /// A setting to return to the cluster's default; may be repeated
        #[arg(long, group = "change", value_name = "NAME")]
        unset: Vec<String>,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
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
        Command::List => {
            let topics = options.admin().await?.list_topics().await?;
            let row =
                |topic: &TopicSummary| [topic.name.clone(), topic.partitions.to_string(), topic.replicas.to_string()];
            let text = table(["TOPIC", "PARTITIONS", "REPLICAS"], topics.iter().map(row));
            format.show(&Value::from_iter(topics.iter().map(summary)), text)
        }
        Command::Describe { name } => describe::show(format, &options.admin().await?.describe_topic(&name).await?),
        Command::Alter { name, config, unset, dry_run } => {
            let changes = settings::changes(&config, &unset)?;
            let admin = options.admin().await?;
            let before = admin.describe_topic(&name).await?.settings;
            let after = admin.dry_run(dry_run).alter_topic(&name, changes).await?;
            settings::show_changes(format, &before, &after, dry_run)
        }
        Command::Delete { name, consent } => destroy::delete(&name, &consent, options).await,
        Command::AddPartitions { name, total } => {
            let admin = options.admin().await?;
            let routes = admin.routes(&[&name]).await?;
            let topic = admin.add_partitions(&name, total).await?;
            if routes.topics.iter().any(|before| before.partitions.len() < topic.partitions as usize) {
                warn("keys now map to other partitions, so a key's new records are not ordered after its old ones");
            }
            format.show(&summary(&topic), format_args!("{name} has {}", shape(&topic)))
        }
        Command::Trim { name, partition, before, consent } => {
            destroy::trim(&name, partition, before, &consent, options).await
        }
    }
}

fn summary(topic: &TopicSummary) -> Value {
    json!({"name": topic.name, "id": topic.id, "partitions": topic.partitions, "replicas": topic.replicas})
}

fn shape(topic: &TopicSummary) -> String {
    format!("{} of {}", counted(topic.partitions, "partition"), counted(topic.replicas, "replica"))
}
