//! `skidway broker can-stop`: whether a node can stop now without harm.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use skidway_client::admin::moves::StopCheck;

use super::cluster::{SHORTEST_CHECK, finding_json};
use super::options::Options;
use super::output::span;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const OBSTACLES_SHOWN: usize = 20;

pub async fn run(node: u32, wait: bool, options: &Options) -> Result<()> {
    let deadline = Instant::now() + options.timeout();
    let client = options.connect_waiting(wait).await?;
    let check = loop {
        let patience = deadline.saturating_duration_since(Instant::now()).max(SHORTEST_CHECK);
        let check = client.with_timeout(patience).admin().check_stop(node).await?;
        if check.can_stop || !wait || Instant::now() >= deadline {
            break check;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    };
    let json = json!({
        "node": node,
        "can_stop": check.can_stop,
        "obstacles": Value::from_iter(check.obstacles.iter().map(finding_json)),
        "obstacle_count": check.obstacle_count,
    });
    options.format.show(&json, if check.can_stop { "yes" } else { "no" })?;
    if !check.can_stop {
        let waited = if wait { format!(", after waiting {}", span(options.timeout())) } else { String::new() };
        bail!("node {node} cannot stop{waited}\n{}", reasons(&check));
    }
    Ok(())
}

fn reasons(check: &StopCheck) -> String {
    let mut lines: Vec<_> =
        check.obstacles.iter().take(OBSTACLES_SHOWN).map(|it| format!("  {}", it.message)).collect();
    let more = (check.obstacle_count as usize).saturating_sub(lines.len());
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    lines.join("\n")
}
