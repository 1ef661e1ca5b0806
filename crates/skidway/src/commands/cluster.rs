//! `skidway cluster`: the nodes, what is wrong with them, and the settings that they share.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::{ArgGroup, Subcommand};
use serde_json::{Value, json};
use skidway_client::admin::{ClusterAlteration, ClusterDescription, Finding, Health, Setting};
use skidway_model::settings::canonical_cluster_name;

use super::loss::{self, Loss};
use super::moves::{self, Pace};
use super::options::{Options, assignment};
use super::output::{Format, counted, span};
use super::terminal::{Consent, escape};
use super::{broker, controller, settings, upgrade};

const HEALTH_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The least time that one check gets, so that the last before the deadline can still say what is wrong.
pub const SHORTEST_CHECK: Duration = Duration::from_secs(2);

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show the controllers and the brokers
    Info,
    /// List what is wrong; exit 0 only if every broker is up and every replica is in sync
    #[command(after_help = "Example:\n  skidway cluster health --wait --timeout 2m && skidway topic create orders")]
    Health {
        /// Wait up to --timeout for the cluster to listen and to become healthy
        #[arg(long)]
        wait: bool,
    },
    /// Plan the moves that even out replicas and leaders over the brokers and racks, and carry them out
    #[command(after_help = "It shows the plan and asks. Brokers that are down or leaving are left out.

Examples:
  skidway cluster rebalance --dry-run
  skidway cluster rebalance --throttle 100MiB --yes")]
    Rebalance {
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show and change the cluster's settings, which include the defaults for topics
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Finalize an upgrade: let the cluster write the newer formats, once every node supports them
    Upgrade(upgrade::Flags),
}

#[derive(Debug, Subcommand)]
pub enum ConfigCommand {
    /// Show the settings in force, and where each comes from
    #[command(after_help = "Example:\n  skidway cluster config get log.retention.ms num.partitions")]
    Get {
        /// The settings to show [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Override settings on the running cluster
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    #[command(
        after_help = "Topics without a value of their own follow at once, so the command asks if that deletes records.

Examples:
  skidway cluster config set log.retention.ms=3d num.partitions=6
  skidway cluster config set --unset num.partitions"
    )]
    Set {
        /// The settings to override
        #[arg(group = "change", value_name = "NAME=VALUE", value_parser = assignment)]
        set: Vec<(String, String)>,
        /// Drop an override, and follow the controllers' configuration again; may be repeated
        #[arg(long, group = "change", value_name = "NAME")]
        unset: Vec<String>,
        /// Show what would change and how many records would be deleted, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    let format = options.format;
    match command {
        Command::Info => show_info(format, &options.admin().await?.describe_cluster().await?),
        Command::Upgrade(flags) => upgrade::run(flags, options).await,
        Command::Health { wait: false } => show_health(format, &options.admin().await?.check_health().await?, ""),
        Command::Health { wait: true } => {
            show_health(format, &await_health(options).await?, &format!(" after {}", span(options.timeout())))
        }
        Command::Rebalance { pace, consent } => moves::rebalance(&consent, &pace, options).await,
        Command::Config(ConfigCommand::Get { names }) => {
            let mut shown = options.admin().await?.cluster_config().await?;
            if !names.is_empty() {
                shown = names.iter().map(|name| find(&shown, name).cloned()).collect::<Result<_>>()?;
            }
            format.show(&settings::Config::of(&shown), settings::settings_table(&shown))
        }
        Command::Config(ConfigCommand::Set { set, unset, dry_run, consent }) => {
            let changes = settings::changes(&set, &unset)?;
            let admin = options.admin().await?;
            let before = admin.cluster_config().await?;
            let mut altered = admin.dry_run(true).alter_cluster_config(changes.clone()).await?;
            if !dry_run {
                loss::confirm(&losses(&before, &altered), &consent)?;
                altered = admin.alter_cluster_config(changes).await?;
            }
            let (mut json, mut text) = settings::differences(&before, &altered.settings, dry_run)?;
            let losses = losses(&before, &altered);
            json["deletes"] = loss::by_topic(&losses);
            if dry_run {
                text += &format!("\n{}", loss::forecast(&losses));
            }
            format.show(&json, text)
        }
    }
}

fn losses<'a>(before: &[Setting], altered: &'a ClusterAlteration) -> Vec<Loss<'a>> {
    let changed = || altered.settings.iter().filter(|&setting| !before.contains(setting)).map(|setting| &setting.name);
    altered.impacts.iter().filter_map(|(topic, impact)| Loss::of(topic, Some(impact), changed())).collect()
}

/// A newer cluster may have settings that this binary does not know, so its own names are tried first.
fn find<'a>(settings: &'a [Setting], name: &str) -> Result<&'a Setting> {
    let named = |name: &str| settings.iter().find(|setting| setting.name == name);
    if let Some(setting) = named(name) {
        return Ok(setting);
    }
    named(canonical_cluster_name(name)?).ok_or_else(|| anyhow!("{name} is not set in this cluster"))
}

fn show_info(format: Format, cluster: &ClusterDescription) -> Result<()> {
    let json = json!({
        "cluster_id": cluster.cluster_id,
        "active_controller": cluster.active_controller,
        "controllers": controller::to_json(cluster),
        "brokers": broker::to_json(&cluster.brokers),
        "topics": cluster.topics,
        "partitions": cluster.partitions,
        "metadata_version": cluster.metadata_version,
        "format_level": cluster.format_level,
        "protocol_version": cluster.protocol_version,
    });
    let text = format!(
        "cluster {}: {}, {}, format level {}\n\n{}\n\n{}",
        cluster.cluster_id,
        counted(cluster.topics, "topic"),
        counted(cluster.partitions, "partition"),
        cluster.format_level,
        controller::to_table(cluster),
        broker::to_table(&cluster.brokers),
    );
    format.show(&json, text)
}

/// The first healthy answer, or else the last answer before the timeout.
async fn await_health(options: &Options) -> Result<Health> {
    let deadline = Instant::now() + options.timeout();
    let client = options.connect_waiting(true).await?;
    loop {
        let patience = deadline.saturating_duration_since(Instant::now()).max(SHORTEST_CHECK);
        let health = client.with_timeout(patience).admin().check_health().await;
        let may_improve = health.as_ref().map_or_else(|error| error.is_retriable(), |health| !health.healthy);
        if !may_improve || Instant::now() >= deadline {
            return Ok(health?);
        }
        tokio::time::sleep(HEALTH_POLL_INTERVAL).await;
    }
}

pub fn finding_json(finding: &Finding) -> Value {
    json!({
        "kind": finding.kind,
        "message": finding.message,
        "topic": Some(&finding.topic).filter(|topic| !topic.is_empty()),
        "partition": finding.partition,
        "nodes": finding.nodes,
    })
}

fn show_health(format: Format, health: &Health, waited: &str) -> Result<()> {
    let json = json!({
        "healthy": health.healthy,
        "problems": Value::from_iter(health.problems.iter().map(finding_json)),
        "warnings": Value::from_iter(health.warnings.iter().map(finding_json)),
    });
    let mut lines = vec![if health.healthy { "healthy" } else { "unhealthy" }.to_owned()];
    for (label, findings) in [("problem", &health.problems), ("warning", &health.warnings)] {
        lines.extend(findings.iter().map(|finding| format!("{label}: {}", escape(finding.message.as_bytes()))));
    }
    format.show(&json, lines.join("\n"))?;
    ensure!(health.healthy, "the cluster has {}{waited}", counted(health.problems.len() as u64, "problem"));
    Ok(())
}
