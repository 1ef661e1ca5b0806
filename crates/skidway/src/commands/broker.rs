//! `skidway broker`, and how brokers are shown.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use skidway_client::admin::{BrokerDescription, BrokerState};

use super::options::Options;
use super::output::table;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the registered brokers, with their state and load
    List,
}

pub async fn run(Command::List: Command, options: &Options) -> Result<()> {
    let brokers = options.admin().await?.describe_cluster().await?.brokers;
    options.format.show(&to_json(&brokers), to_table(&brokers))
}

pub fn to_json(brokers: &[BrokerDescription]) -> Value {
    let describe = |broker: &BrokerDescription| {
        json!({
            "id": broker.id,
            "address": broker.address,
            "state": state(broker),
            "epoch": broker.epoch,
            "replicas": broker.replicas,
            "leaders": broker.leaders,
        })
    };
    brokers.iter().map(describe).collect()
}

pub fn to_table(brokers: &[BrokerDescription]) -> String {
    let row = |broker: &BrokerDescription| {
        let (replicas, leaders) = (broker.replicas.to_string(), broker.leaders.to_string());
        [broker.id.to_string(), broker.address.clone(), state(broker).to_owned(), replicas, leaders]
    };
    table(["BROKER", "ADDRESS", "STATE", "REPLICAS", "LEADERS"], brokers.iter().map(row))
}

fn state(broker: &BrokerDescription) -> &'static str {
    match broker.state() {
        BrokerState::Up => "up",
        BrokerState::Down => "down",
        BrokerState::Stopped => "stopped",
        BrokerState::Unspecified => "unknown",
    }
}
