//! `skidway controller`, and how controllers are shown.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use skidway_client::admin::controllers::{ControllerChange, ControllerPlan};
use skidway_client::admin::{Admin, ClusterDescription, ControllerDescription};
use skidway_proto::transport::check_address;

use super::options::{Options, Usage};
use super::output::{ids, or_dash, span, table};
use super::settings::{change_json, change_text};
use super::terminal::{Consent, warn};
use super::upgrade::{versions_cells, versions_json};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the controllers, with their state and versions
    List,
    /// Give running controllers a vote, once they have caught up
    #[command(after_help = "First start each with an empty directory, and with --controllers naming the present ones.

Example:
  skidway controller add 102@ctl-b:7401 103@ctl-c:7401")]
    Add {
        /// Each one's node id and cluster listener
        #[arg(required = true, value_name = "ID@HOST:PORT", value_parser = newcomer)]
        controllers: Vec<(u32, String)>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Take controllers out of the quorum; they may be down, or the active one
    #[command(after_help = "Stop them afterwards.\n\nExample:\n  skidway controller remove 104 105")]
    Remove {
        /// Their node ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u32>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Give one controller's vote to a new one
    #[command(after_help = "Example:\n  skidway controller replace 103 104@ctl-d:7401")]
    Replace {
        /// The node id of the one that goes
        old: u32,
        /// The running one that comes. It may have the same id if the old one is down
        #[arg(value_name = "ID@HOST:PORT", value_parser = newcomer)]
        new: (u32, String),
        #[command(flatten)]
        flags: Flags,
    },
    /// Give up the change that is under way
    Cancel,
}

#[derive(Args, Debug)]
pub struct Flags {
    /// Check the change, and do not make it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

fn newcomer(text: &str) -> Result<(u32, String)> {
    let (id, address) = text.trim().split_once('@').context("write ID@HOST:PORT, such as 104@10.0.0.4:7401")?;
    check_address(address)?;
    Ok((id.parse().ok().with_context(|| format!("{id:?} is no node id"))?, address.to_owned()))
}

pub async fn run(command: Command, options: &Options) -> Result<()> {
    let (add, remove, flags) = match command {
        Command::List => {
            let cluster = options.admin().await?.describe_cluster().await?;
            return options.format.show(&to_json(&cluster), to_table(&cluster));
        }
        Command::Cancel => return cancel(options).await,
        Command::Add { controllers, flags } => (controllers, Vec::new(), flags),
        Command::Remove { ids, flags } => (Vec::new(), ids, flags),
        Command::Replace { old, new, flags } => (vec![new], vec![old], flags),
    };
    let mut change = remove.iter().copied().fold(ControllerChange::new(), ControllerChange::leaving);
    for (place, (id, address)) in add.iter().enumerate() {
        ensure!(add[..place].iter().all(|(other, _)| other != id), Usage(format!("node {id} is given twice")));
        change = change.joining(*id, address);
    }

    let admin = options.admin().await?;
    let plan = admin.dry_run(true).change_controllers(change.clone()).await?;
    let (mut begun, mut text) = (false, format!("the controllers would be {}", ids(&plan.controllers)));
    if flags.dry_run {
        text.extend(defaults_forecast(&plan).map(|forecast| format!("\n{forecast}")));
    } else {
        defaults_forecast(&plan).map_or(Ok(()), |forecast| flags.consent.obtain(&forecast))?;
        begun = admin.change_controllers(change).await?.begun;
        let is_in = |cluster: &ClusterDescription, id: &u32| {
            cluster.controllers.iter().any(|controller| controller.id == *id && controller.up == Some(true))
        };
        let voters = settled(&admin, options, |cluster| {
            voters_of(cluster) != plan.controllers || add.iter().all(|(id, _)| is_in(cluster, id))
        });
        let voters = voters.await?;
        ensure!(voters == plan.controllers, "the change was cancelled; the controllers are {}", ids(&voters));
        let verdict = if begun { "the controllers are now" } else { "nothing to change; the controllers are" };
        text = format!("{verdict} {}", ids(&voters));
    }
    if plan.controllers.len().is_multiple_of(2) {
        warn("an even number of controllers outlives no more losses than one fewer would");
    }
    let setting_changes = Value::from_iter(plan.setting_changes.iter().map(change_json));
    let json = json!({
        "controllers": plan.controllers,
        "changed": begun,
        "dry_run": flags.dry_run,
        "setting_changes": setting_changes,
    });
    options.format.show(&json, text)
}

/// Retention is among the defaults, so a newcomer with a forgotten configuration file can cost records.
fn defaults_forecast(plan: &ControllerPlan) -> Option<String> {
    let changes: Vec<_> = plan.setting_changes.iter().map(change_text).collect();
    (!changes.is_empty()).then(|| {
        format!(
            "a majority of those controllers have another configuration, which changes the cluster's defaults and so \
             may delete records:\n  {}",
            changes.join("\n  ")
        )
    })
}

async fn cancel(options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let cancelled = admin.cancel_controller_change().await?;
    let voters = settled(&admin, options, |_| true).await?;
    let verdict = if cancelled { "cancelled" } else { "no change is under way" };
    let json = json!({"cancelled": cancelled, "controllers": voters});
    options.format.show(&json, format!("{verdict}; the controllers are {}", ids(&voters)))
}

/// The voters, once no change is under way and `is_over` holds.
async fn settled(admin: &Admin, options: &Options, is_over: impl Fn(&ClusterDescription) -> bool) -> Result<Vec<u32>> {
    let deadline = Instant::now() + options.timeout();
    loop {
        let cluster = admin.describe_cluster().await?;
        // Without an active controller, the answer is from a broker's copy, which may predate the change.
        if cluster.active_controller.is_some() && !cluster.controllers_changing && is_over(&cluster) {
            return Ok(voters_of(&cluster));
        }
        if Instant::now() >= deadline {
            bail!(
                "the change is not done after {}, and goes on; repeat the command to wait for it, or run `skidway \
                 controller cancel`\n{}",
                span(options.timeout()),
                to_table(&cluster)
            );
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn voters_of(cluster: &ClusterDescription) -> Vec<u32> {
    cluster.controllers.iter().map(|controller| controller.id).collect()
}

/// Each controller with its state, and with what the change under way does to it.
fn described(
    cluster: &ClusterDescription,
) -> impl Iterator<Item = (&ControllerDescription, &'static str, Option<&'static str>)> {
    let voters = cluster.controllers.iter().map(|controller| (controller, controller.leaving.then_some("leaving")));
    let joining = cluster.joining_controllers.iter().map(|controller| (controller, Some("joining")));
    voters.chain(joining).map(|(controller, change)| {
        let state = match controller.up {
            _ if cluster.active_controller == Some(controller.id) => "active",
            _ if controller.catching_up => "catching-up",
            Some(true) => "standby",
            Some(false) => "down",
            None => "unknown",
        };
        (controller, state, change)
    })
}

pub fn to_json(cluster: &ClusterDescription) -> Value {
    let describe = |(controller, state, change): (&ControllerDescription, &str, Option<&str>)| {
        json!({
            "id": controller.id,
            "address": controller.address,
            "state": state,
            "change": change,
            "entries_behind": controller.entries_behind,
            "versions": versions_json(controller.versions.as_ref()),
        })
    };
    described(cluster).map(describe).collect()
}

pub fn to_table(cluster: &ClusterDescription) -> String {
    let rows = described(cluster).map(|(controller, state, change)| {
        let [release, protocols, formats] = versions_cells(controller.versions.as_ref());
        let (id, address) = (controller.id.to_string(), controller.address.clone());
        [
            id,
            address,
            state.to_owned(),
            or_dash(change),
            or_dash(controller.entries_behind),
            release,
            protocols,
            formats,
        ]
    });
    table(["CONTROLLER", "ADDRESS", "STATE", "CHANGE", "BEHIND", "RELEASE", "PROTOCOL", "FORMAT"], rows)
}
