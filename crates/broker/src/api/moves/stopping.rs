//! Whether a node can stop: what the partitions and the quorum would be left with.
//!
//! A controller or a member of an ISR counts only if it answers now, since one that has just gone is still listed for
//! some seconds.

use std::collections::BTreeSet;

use skidway_model::metadata::{Metadata, PartitionState};
use skidway_model::{NodeId, Result};
use skidway_proto::v1::{CheckStopRequest, CheckStopResponse, ControllerDescription, Finding};

use crate::api::health::{MAX_FINDINGS, about, brokers, finding};
use crate::api::{describe, invalid};
use crate::node::Node;

pub async fn check_stop(node: &Node, request: CheckStopRequest) -> Result<CheckStopResponse> {
    let id = NodeId(request.node.ok_or_else(|| invalid("`node` is required"))?);
    let quorum = describe::quorum(node).await;
    let metadata = node.metadata()?;
    if !metadata.brokers.contains_key(&id) && !metadata.controllers.contains_key(&id) {
        return Err(invalid(format!("the cluster has no node {id}; see `skidway cluster info`")));
    }
    let mut obstacles = Vec::from_iter(match quorum {
        Ok(quorum) => majority_lost(&quorum.controllers, id),
        Err(_) => {
            let message = format!("no controller is active, so nothing can fail over: {}", node.controller.trouble());
            Some(finding("no_controller", message, metadata.controllers.keys()))
        }
    });
    if metadata.is_active(id) {
        let survey = describe::survey(node, &metadata, None).await;
        let answering = survey.into_iter().filter(|(_, answer)| answer.is_ok()).map(|(broker, _)| broker).collect();
        obstacles.extend(harmed_partitions(&metadata, &answering, id));
    }
    let obstacle_count = obstacles.len() as u32;
    obstacles.truncate(MAX_FINDINGS);
    Ok(CheckStopResponse { can_stop: obstacle_count == 0, obstacles, obstacle_count })
}

fn majority_lost(controllers: &[ControllerDescription], id: NodeId) -> Option<Finding> {
    let (up, down): (Vec<_>, Vec<_>) = controllers.iter().partition(|controller| controller.up == Some(true));
    let (left, needed) = (up.iter().filter(|controller| controller.id != id.0).count(), controllers.len() / 2 + 1);
    if left >= needed || left == up.len() {
        return None;
    }
    let message = format!(
        "the quorum would be lost: {left} of {} controllers would be up, and it needs {needed}",
        controllers.len()
    );
    Some(finding("quorum", message, &down.iter().map(|controller| NodeId(controller.id)).collect::<Vec<_>>()))
}

fn harmed_partitions(metadata: &Metadata, answering: &BTreeSet<NodeId>, id: NodeId) -> Vec<Finding> {
    let harmed = metadata.partitions().filter_map(|(at, state)| Some(about(metadata, at, harm(state, answering, id)?)));
    let mut findings: Vec<_> = harmed.collect();
    findings.sort_by(|a, b| (&a.kind, &a.topic, a.partition).cmp(&(&b.kind, &b.topic, b.partition)));
    findings
}

fn harm(state: &PartitionState, answering: &BTreeSet<NodeId>, id: NodeId) -> Option<Finding> {
    if state.leader.is_none() && (state.eligible.contains(&id) || state.candidates.contains(&id)) {
        return Some(finding("no_leader", format!("has no leader, and needs broker {id} to get one"), [&id]));
    }
    let stays = |broker: &NodeId| *broker != id && state.isr.contains(broker) && answering.contains(broker);
    let (left, needed) = (state.replicas.iter().filter(|broker| stays(broker)).count(), state.min_isr);
    if !state.isr.contains(&id) || left >= needed as usize {
        return None;
    }
    let missing: Vec<_> = state.replicas.iter().copied().filter(|broker| *broker != id && !stays(broker)).collect();
    let cause = match missing.as_slice() {
        [] => "it has no replica to spare".to_owned(),
        missing => format!("it waits for {}", brokers(missing)),
    };
    Some(match left {
        0 => finding("no_leader", format!("would go offline: {cause}"), &missing),
        _ => {
            let message =
                format!("would keep {left} of the {needed} in-sync replicas that min.insync.replicas needs: {cause}");
            finding("under_min_isr", message, &missing)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_can_stop_if_it_is_down_or_a_majority_stays() {
        let blocks = |up: &[bool], id| {
            let describe = |(id, up): (u32, &bool)| ControllerDescription { id, up: Some(*up), ..Default::default() };
            majority_lost(&(1..).zip(up).map(describe).collect::<Vec<_>>(), NodeId(id)).is_some()
        };
        assert!(blocks(&[true], 1) && blocks(&[true, true, false], 1));
        assert!(!blocks(&[true; 3], 1) && !blocks(&[true, true, false], 3) && !blocks(&[true], 9));
    }

    #[test]
    fn a_member_of_the_isr_that_does_not_answer_does_not_count() {
        let all = [1, 2, 3].map(NodeId);
        let state = PartitionState {
            replicas: all.into(),
            isr: all.into(),
            leader: Some(all[0]),
            min_isr: 2,
            ..Default::default()
        };
        let kind =
            |answering: &[NodeId], id| harm(&state, &answering.iter().copied().collect(), NodeId(id)).map(|it| it.kind);
        assert_eq!([kind(&all, 1), kind(&all[..2], 3), kind(&all[..1], 4)], [None, None, None]);
        assert_eq!([kind(&all[..2], 1).unwrap(), kind(&all[..1], 1).unwrap()], ["under_min_isr", "no_leader"]);
    }
}
