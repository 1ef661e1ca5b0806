//! `skidway broker`, and how brokers are shown.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use skidway_client::admin::{BrokerDescription, BrokerState};

use super::can_stop;
use super::moves::{self, Pace};
use super::options::Options;
use super::output::{counted, or_dash, table};
use super::terminal::Consent;
use super::upgrade::{versions_cells, versions_json};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the registered brokers, with their state and load
    List,
    /// Exit 0 only if stopping a node would leave every partition its minimum ISR, and the controllers their majority
    #[command(after_help = "The answer reserves nothing, so stop one node at a time.

Example:
  skidway broker can-stop 2 --wait --timeout 10m && ssh b systemctl restart skidway")]
    CanStop {
        /// A broker, a controller, or a node that is both
        id: u32,
        /// Wait up to --timeout until it can
        #[arg(long)]
        wait: bool,
    },
    /// Move everything off a broker, and remove it from the cluster
    #[command(after_help = "For a broker that is down this writes its disk off, so the command asks first.

Examples:
  skidway broker decommission 3 --dry-run
  skidway broker decommission 3 --throttle 100MiB
  skidway broker decommission 3 --cancel")]
    Decommission {
        /// The broker
        id: u32,
        /// Keep the broker after all, and stop the moves off it
        #[arg(long, conflicts_with_all = ["dry_run", "no_wait", "throttle"])]
        cancel: bool,
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    match command {
        Command::List => {
            let brokers = options.admin().await?.describe_cluster().await?.brokers;
            options.format.show(&to_json(&brokers), to_table(&brokers))
        }
        Command::CanStop { id, wait } => can_stop::run(id, wait, options).await,
        Command::Decommission { id, cancel: false, pace, consent } => {
            moves::decommission(id, &consent, &pace, options).await
        }
        Command::Decommission { id, cancel: true, .. } => {
            let cancelled = options.admin().await?.cancel_decommission(id).await?;
            let text = format!("broker {id} stays; cancelled {}", counted(cancelled, "move"));
            options.format.show(&json!({"broker": id, "cancelled_moves": cancelled}), text)
        }
    }
}

pub fn to_json(brokers: &[BrokerDescription]) -> Value {
    let describe = |broker: &BrokerDescription| {
        json!({
            "id": broker.id,
            "address": broker.address,
            "rack": rack(broker),
            "state": state(broker),
            "leaving": broker.leaving,
            "epoch": broker.epoch,
            "replicas": broker.replicas,
            "leaders": broker.leaders,
            "versions": versions_json(broker.versions.as_ref()),
        })
    };
    brokers.iter().map(describe).collect()
}

pub fn to_table(brokers: &[BrokerDescription]) -> String {
    let row = |broker: &BrokerDescription| {
        let (replicas, leaders) = (broker.replicas.to_string(), broker.leaders.to_string());
        let state = format!("{}{}", state(broker), if broker.leaving { ",leaving" } else { "" });
        let [release, protocols, formats] = versions_cells(broker.versions.as_ref());
        let (id, address) = (broker.id.to_string(), broker.address.clone());
        [id, address, state, replicas, leaders, or_dash(rack(broker)), release, protocols, formats]
    };
    table(
        ["BROKER", "ADDRESS", "STATE", "REPLICAS", "LEADERS", "RACK", "RELEASE", "PROTOCOL", "FORMAT"],
        brokers.iter().map(row),
    )
}

fn rack(broker: &BrokerDescription) -> Option<&String> {
    Some(&broker.rack).filter(|rack| !rack.is_empty())
}

fn state(broker: &BrokerDescription) -> &'static str {
    match broker.state() {
        BrokerState::Up => "up",
        BrokerState::Down => "down",
        BrokerState::Stopped => "stopped",
        BrokerState::Unspecified => "unknown",
    }
}
