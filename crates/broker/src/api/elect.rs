//! An operator's election (R19): the replicas are asked what they hold, so that the loss can be stated first.

use skidway_model::{Error, ErrorCode, NodeId, Result};
use skidway_proto::cluster::ElectCommand;
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::v1;

use super::admin::administer_for;
use super::describe::{logs_by_partition, survey};
use super::invalid;
use crate::node::Node;

pub async fn elect(node: &Node, request: &v1::ElectLeaderRequest, actor: v1::Actor) -> Result<v1::ElectLeaderResponse> {
    let index = request.partition.ok_or_else(|| invalid("`partition` is required"))?;
    let metadata = node.metadata()?;
    let (id, state) = metadata.topic_named(&request.topic)?.partition(index)?;
    let label = format!("{}/{index}", request.topic);
    if request.brokers.is_empty() {
        return Err(invalid("`brokers` must name a replica to elect"));
    }
    if let Some(stranger) = request.brokers.iter().find(|broker| !state.replicas.contains(&NodeId(**broker))) {
        return Err(invalid(format!("broker {stranger} holds no replica of {label}")));
    }

    let logs = logs_by_partition(survey(node, &metadata, Some(id.topic)).await).remove(&id).unwrap_or_default();
    let offered = logs.iter().filter(|log| request.brokers.contains(&log.broker));
    // An old copy that would bring erased records back comes last (R24).
    let best = offered.max_by_key(|log| (!log.missed_erasure, log.last_epoch, log.end_offset)).ok_or_else(|| {
        Error::new(ErrorCode::NotEnoughBrokers, format!("none of the brokers offered for {label} is running"))
    })?;
    let committed = logs.iter().map(|log| log.high_watermark).max().unwrap_or(0);
    // A replica from an older epoch may differ from the others anywhere above its own watermark.
    let is_current = logs.iter().all(|log| log.last_epoch <= best.last_epoch);
    let kept = if is_current { best.end_offset } else { best.end_offset.min(best.high_watermark) };
    let trusted = state.isr.iter().chain(&state.eligible).chain(&state.candidates).map(|node| node.0);
    let is_complete = state.isr.contains(&NodeId(best.broker)) || state.eligible.contains(&NodeId(best.broker));
    let silent = trusted.filter(|broker| !is_complete && logs.iter().all(|log| log.broker != *broker));
    let response = v1::ElectLeaderResponse {
        leader: best.broker,
        end_offset: best.end_offset,
        lost_records: if is_complete { 0 } else { committed.saturating_sub(kept) },
        silent_brokers: silent.collect(),
        missed_erasure: best.missed_erasure,
    };
    if !request.dry_run {
        let command = ElectCommand {
            partition: Some(id.into()),
            leader: best.broker,
            leader_epoch: state.leader_epoch.0,
            end_offset: best.end_offset,
            missed_erasure: best.missed_erasure,
        };
        administer_for(node, Command::Elect(command), Some(actor)).await?;
    }
    Ok(response)
}
