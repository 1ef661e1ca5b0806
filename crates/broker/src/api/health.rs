//! What is wrong with the cluster, and for whom it waits.

use std::collections::BTreeSet;

use skidway_model::metadata::{BrokerState, Metadata, Order, PartitionState};
use skidway_model::settings::SettingMap;
use skidway_model::{NodeId, PartitionId, Result};
use skidway_proto::cluster::{DescribeQuorumResponse, TroublesQuestion};
use skidway_proto::v1::{CheckHealthResponse, Finding};

use super::describe::{self, Survey, numbers};
use super::inspection::{self, Question};
use super::moves;
use crate::node::Node;
use crate::{clock, tiering};

/// Keeps the reply small when a broker with thousands of partitions is down. The gravest come first.
pub(super) const MAX_FINDINGS: usize = 1000;

pub async fn check(node: &Node) -> Result<CheckHealthResponse> {
    let quorum = describe::quorum(node).await;
    let metadata = node.metadata()?;
    let (mut problems, mut warnings) = (Vec::new(), Vec::new());
    match quorum {
        Ok(quorum) => warnings.extend(absent_controllers(&quorum)),
        Err(_) => {
            let message = format!("no controller is active, so nothing can fail over: {}", node.controller.trouble());
            problems.push(finding("no_controller", message, metadata.controllers.keys()));
        }
    }
    problems.extend(absent_brokers(&metadata));
    let (all, question) = (metadata.brokers.keys().copied().collect(), Question::Troubles(TroublesQuestion {}));
    let troubles = inspection::ask(node, &metadata, all, describe::PATIENCE, question);
    let (survey, troubles) = tokio::join!(describe::survey(node, &metadata, None), troubles);
    problems.extend(complaints(&metadata, survey));
    let mut partitions: Vec<_> = metadata.partitions().filter(|(_, state)| !state.is_whole()).collect();
    partitions.sort_by_key(|(_, state)| (state.leader.is_some(), state.has_min_isr()));
    problems.extend(partitions.into_iter().take(MAX_FINDINGS).map(|(id, state)| unwhole(&metadata, id, state)));
    problems.extend(troubles.into_values().flatten().flat_map(|answer| answer.troubles));
    warnings.extend(super::quorum::warnings(&metadata));
    warnings.extend(differing_settings(&metadata));
    warnings.extend(waiting_orders(&metadata));
    warnings.extend(moves::warnings(&metadata));
    problems.truncate(MAX_FINDINGS);
    warnings.truncate(MAX_FINDINGS);
    Ok(CheckHealthResponse { healthy: problems.is_empty(), problems, warnings })
}

/// What is overdue or failing on this broker.
pub fn own_troubles(node: &Node, metadata: &Metadata) -> Vec<Finding> {
    let (broker, now, mut findings) = (node.id, clock::now(), tiering::findings(node));
    for partition in node.all_partitions() {
        let standing = partition.view(|replica| (replica.overdue(now), replica.chore_failure().map(str::to_owned)));
        let Some((overdue, failure)) = standing.filter(|_| findings.len() < MAX_FINDINGS) else { continue };
        let mut add = |kind, message| findings.push(about(metadata, partition.id, finding(kind, message, [&broker])));
        if overdue.ceiling {
            add(
                "ceiling_overdue",
                format!("has records on broker {broker} that are past retention.max.ms and its grace"),
            );
        }
        if overdue.erasure {
            add("erasure_overdue", format!("has an erasure that is held up on broker {broker}"));
        }
        if let Some(cause) = failure {
            add("rewrite_failed", format!("could not be rewritten on broker {broker}, which will try again: {cause}"));
        }
    }
    findings
}

pub(super) fn finding<'a>(kind: &str, message: String, nodes: impl IntoIterator<Item = &'a NodeId>) -> Finding {
    Finding { kind: kind.to_owned(), message, nodes: numbers(nodes), ..Default::default() }
}

/// Puts the partition's name before a finding's message.
pub(super) fn about(metadata: &Metadata, id: PartitionId, finding: Finding) -> Finding {
    let topic = metadata.topics.get(&id.topic).map_or_else(|| id.topic.to_string(), |topic| topic.name.clone());
    Finding {
        message: format!("{topic}/{} {}", id.index, finding.message),
        topic,
        partition: Some(id.index),
        ..finding
    }
}

/// "broker 2", or "brokers 2, 3".
pub(super) fn brokers(nodes: &[NodeId]) -> String {
    let listed = nodes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    format!("broker{} {listed}", if nodes.len() == 1 { "" } else { "s" })
}

fn absent_controllers(quorum: &DescribeQuorumResponse) -> impl Iterator<Item = Finding> {
    quorum.controllers.iter().filter(|controller| controller.up == Some(false)).map(|controller| {
        let message =
            format!("controller {} at {} is down, or is still being rebuilt", controller.id, controller.address);
        finding("controller_down", message, &[NodeId(controller.id)])
    })
}

fn absent_brokers(metadata: &Metadata) -> impl Iterator<Item = Finding> {
    metadata.brokers.values().filter(|broker| broker.state != BrokerState::Active).map(|broker| {
        let condition = if broker.state == BrokerState::Stopping { "has been stopped" } else { "is down" };
        finding("broker_down", format!("broker {} at {} {condition}", broker.id, broker.client_address), &[broker.id])
    })
}

fn complaints(metadata: &Metadata, survey: Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (broker, answer) in &survey {
        match answer {
            Err(error) => findings.push(finding("broker_unreachable", error.message.clone(), [broker])),
            Ok(answer) if !answer.storage_full.is_empty() => {
                let message = format!("broker {broker} takes no records: {}", answer.storage_full);
                findings.push(finding("storage_full", message, [broker]));
            }
            Ok(_) => {}
        }
    }
    for (id, logs) in describe::logs_by_partition(survey) {
        findings.extend(logs.into_iter().map(|log| {
            let message = format!("is out of service on broker {}: {}", log.broker, log.fault);
            about(metadata, id, finding("replica_fault", message, &[NodeId(log.broker)]))
        }));
    }
    findings
}

fn unwhole(metadata: &Metadata, id: PartitionId, state: &PartitionState) -> Finding {
    let missing: Vec<_> = state.lagging().collect();
    let finding = if state.leader.is_none() {
        leaderless(metadata, state)
    } else if state.has_min_isr() {
        finding("under_replicated", format!("is not in sync on {}", brokers(&missing)), &missing)
    } else {
        let (have, need) = (state.isr.len(), state.min_isr);
        let message = format!(
            "refuses acks=all: it has {have} of the {need} in-sync replicas that min.insync.replicas needs, and waits for {}",
            brokers(&missing)
        );
        finding("under_min_isr", message, &missing)
    };
    about(metadata, id, finding)
}

fn leaderless(metadata: &Metadata, state: &PartitionState) -> Finding {
    let trusted = || state.eligible.iter().chain(&state.candidates).copied();
    let mut awaited: Vec<_> =
        trusted().filter(|node| !metadata.is_active(*node) && !metadata.is_written_off(*node)).collect();
    let cause = if awaited.is_empty() {
        awaited.extend(trusted());
        format!("no log of {} is known to hold every committed record", brokers(&awaited))
    } else {
        format!("it waits for {}, which may hold committed records that the others lack", brokers(&awaited))
    };
    let message = format!("has no leader: {cause}. `skidway partition elect` says what going on would lose");
    finding("no_leader", message, &awaited)
}

/// A node whose own configuration says something else than what the controllers have agreed on.
fn differing_settings(metadata: &Metadata) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut compare = |node: &NodeId, own: &SettingMap, names: BTreeSet<&String>| {
        for name in names.into_iter().filter(|name| own.get(*name) != metadata.configured.get(*name)) {
            let [own, agreed] = [own, &metadata.configured].map(|map| map.get(name).map_or("unset", String::as_str));
            let message = format!("node {node} has {name} {own}, but a majority of the controllers have it {agreed}");
            findings.push(finding("setting_differs", message, [node]));
        }
    };
    for (id, profile) in metadata.controllers.iter().filter_map(|(id, it)| Some((id, it.profile.as_ref()?))) {
        let names = profile.settings.keys().chain(metadata.configured.keys()).collect();
        compare(id, &profile.settings, names);
    }
    for broker in metadata.brokers.values().filter(|broker| !metadata.controllers.contains_key(&broker.id)) {
        compare(&broker.id, &broker.settings, broker.settings.keys().collect());
    }
    findings
}

fn waiting_orders(metadata: &Metadata) -> Vec<Finding> {
    let mut findings = Vec::new();
    for broker in metadata.brokers.keys().filter(|broker| !metadata.is_active(**broker)) {
        let orders = || metadata.orders.values().filter(|order| order.pending.contains(broker));
        let count = orders().filter(|order| order.erasure_number().is_none()).count();
        if count > 0 {
            let message = format!("broker {broker} still holds trimmed or deleted records of {count} partitions");
            findings.push(finding("deletion_pending", message, [broker]));
        }
        let erasures: BTreeSet<_> = orders().filter_map(Order::erasure_number).collect();
        if let Some(oldest) = erasures.first() {
            let message = format!(
                "broker {broker} still holds erased records, until it runs again (open erasures: {}, from number {oldest})",
                erasures.len()
            );
            findings.push(finding("erasure_pending", message, [broker]));
        }
    }
    findings
}
