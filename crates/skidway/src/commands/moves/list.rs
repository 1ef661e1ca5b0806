//! `skidway partition moves`: what is moving, how far it has come, and what holds it up.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use skidway_client::admin::moves::{LeavingBroker, MoveList, MoveStage, RunningMove};

use super::watch::{self, Goal};
use super::{Throttle, plan, throttle};
use crate::commands::cluster::finding_json;
use crate::commands::options::Options;
use crate::commands::output::{counted, ids, size, table};
use crate::commands::terminal::{escape, interruption};

#[derive(Args, Debug)]
pub struct ListFlags {
    /// Only the moves of this topic
    topic: Option<String>,
    /// Show their progress until none is left and, without a topic, no broker is leaving
    #[arg(long)]
    wait: bool,
    /// First change the bytes a second that each broker sends for moves: a size such as 50MiB, or `unlimited`
    #[arg(long, value_name = "RATE", value_parser = throttle)]
    throttle: Option<Throttle>,
}

pub async fn list(ListFlags { topic, wait, throttle }: ListFlags, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let mut list = admin.list_moves(topic.as_deref()).await?;
    if let Some(throttle) = throttle {
        throttle.set(&admin).await?;
        list.throttle_bytes_per_second = throttle.0;
    }
    if wait {
        list = watch::wait(&admin, &Goal::Calm(topic), list.metadata_version, &interruption()?, options).await?;
    }
    options.format.show(&to_json(&list), to_text(&list))
}

fn stage(running: &RunningMove) -> &'static str {
    match running.stage() {
        MoveStage::Stuck => "stuck",
        _ if running.cancelled => "cancelling",
        MoveStage::Queued => "queued",
        MoveStage::Copying => "copying",
        MoveStage::HandingOver => "handing_over",
        MoveStage::Unspecified => "unknown",
    }
}

fn to_text(list: &MoveList) -> String {
    let row = |it: &RunningMove| {
        let (name, from, to) = (format!("{}/{}", it.topic, it.partition), ids(&it.from_replicas), ids(&it.to_replicas));
        [name, from, to, size(it.copied_bytes), size(it.total_bytes), stage(it).to_owned()]
    };
    let mut lines = vec!["no partition is moving".to_owned()];
    if !list.moves.is_empty() {
        let left = watch::left_bytes(&list.moves);
        let work = plan::workload(left, list.bottleneck_bytes, list.throttle_bytes_per_second);
        lines = vec![
            table(["PARTITION", "FROM", "TO", "COPIED", "TOTAL", "STATE"], list.moves.iter().map(row)),
            format!("\n{}, {work}", counted(list.moves.len() as u64, "move")),
        ];
    }
    let leaving = |it: &LeavingBroker| {
        format!("broker {} is leaving, and still holds {}", it.broker, counted(it.replicas, "partition"))
    };
    lines.extend(list.leaving_brokers.iter().map(leaving));
    lines.extend(watch::obstacles(list).into_values().map(|text| format!("stuck: {}", escape(text.as_bytes()))));
    lines.join("\n")
}

fn to_json(list: &MoveList) -> Value {
    let running = |it: &RunningMove| {
        json!({
            "topic": it.topic,
            "partition": it.partition,
            "from": it.from_replicas,
            "to": it.to_replicas,
            "state": stage(it),
            "ordered_at_ms": it.order_time,
            "copied_bytes": it.copied_bytes,
            "total_bytes": it.total_bytes,
            "obstacle": it.obstacle.as_ref().map(finding_json),
        })
    };
    let leaving = |it: &LeavingBroker| json!({"id": it.broker, "replicas": it.replicas, "obstacle": it.obstacle.as_ref().map(finding_json)});
    json!({
        "moves": Value::from_iter(list.moves.iter().map(running)),
        "leaving_brokers": Value::from_iter(list.leaving_brokers.iter().map(leaving)),
        "throttle_bytes_per_second": list.throttle_bytes_per_second,
        "estimate_ms": plan::estimate_json(list.bottleneck_bytes, list.throttle_bytes_per_second),
    })
}
