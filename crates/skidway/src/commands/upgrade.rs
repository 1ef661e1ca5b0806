//! `skidway cluster upgrade`, and how a node's versions are shown.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use skidway_client::admin::controllers::{NodeVersions, VersionRange};
use skidway_model::versions::Versions;

use super::options::Options;
use super::output::{ids, or_dash};
use super::terminal::Consent;

#[derive(Args, Debug)]
#[command(after_help = "Until then, any node can go back to the release before. Afterwards, none can.

Examples:
  skidway cluster upgrade --dry-run
  skidway cluster upgrade --to 2 --yes")]
pub struct Flags {
    /// The format level [default: the highest that every node supports]
    #[arg(long, value_name = "LEVEL")]
    to: Option<u32>,
    /// Say what the level would be, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(Flags { to, dry_run, consent }: Flags, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let plan = admin.dry_run(true).finalize_upgrade(to).await?;
    let (old, new) = (plan.old_format_level, plan.new_format_level);
    let mut text = if new == old {
        format!("the cluster stays at format level {old}")
    } else if dry_run {
        format!("the cluster would go from format level {old} to {new}")
    } else {
        consent.obtain(&format!("this cannot be undone: no release without format level {new} can join again"))?;
        admin.finalize_upgrade(Some(new)).await?;
        format!("the cluster has gone from format level {old} to {new}")
    };
    if !plan.outdated_nodes.is_empty() {
        text += &format!("\nthese nodes support nothing higher, though others do: {}", ids(&plan.outdated_nodes));
    }
    let json = json!({
        "old_format_level": old,
        "new_format_level": new,
        "outdated_nodes": plan.outdated_nodes,
        "dry_run": dry_run,
    });
    options.format.show(&json, text)
}

pub fn versions_json(versions: Option<&NodeVersions>) -> Value {
    let range = |range: Option<VersionRange>| range.map(|range| json!({"min": range.min, "max": range.max}));
    versions.map_or(Value::Null, |versions| {
        json!({"release": versions.release, "protocols": range(versions.protocols), "formats": range(versions.formats)})
    })
}

/// The release, the protocol versions and the format levels.
pub fn versions_cells(versions: Option<&NodeVersions>) -> [String; 3] {
    let versions = versions.cloned().map(Versions::from);
    let known = versions.as_ref();
    [or_dash(known.map(|it| &it.release)), or_dash(known.map(|it| it.protocols)), or_dash(known.map(|it| it.formats))]
}
