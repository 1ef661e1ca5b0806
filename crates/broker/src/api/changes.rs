//! Changes to topics and settings, with what only the brokers can add: the impact, and the check of the object store.
//!
//! A change goes to the controller twice. The dry run checks it and says what would differ, the brokers are asked about
//! that, and then it is made.

use std::collections::{BTreeMap, BTreeSet};

use skidway_access::Principal;
use skidway_model::metadata::{Metadata, Topic};
use skidway_model::settings::{REMOTE_ENABLE, SettingMap, TopicSettings, check_topic_settings};
use skidway_model::sizing::{self, Load};
use skidway_model::{OFFSETS_TOPIC, Result};
use skidway_proto::cluster::ApplyCommand;
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::v1;

use super::admin::administer_for;
use super::describe::numbers;
use super::retention::{Proposal, assess};
use super::{moves, pages};
use crate::node::Node;
use crate::tiering;

const EXPORT_PAGE_SIZE: usize = 1000;
const MAX_IMPACTS: usize = 1000;

pub async fn create(node: &Node, request: v1::CreateTopicRequest, actor: v1::Actor) -> Result<v1::CreateTopicResponse> {
    let own = check_topic_settings(request.config.iter().map(|(name, value)| (&**name, &**value)));
    let is_new = !node.metadata()?.topic_ids.contains_key(&request.name);
    if is_new && !request.dry_run && own.is_ok_and(|own| own.get(REMOTE_ENABLE.name).is_some_and(|on| on == "true")) {
        check_store(node).await?;
    }
    let done = administer_for(node, Command::CreateTopic(request), Some(actor)).await?;
    Ok(v1::CreateTopicResponse { topic: done.topic, created: done.changed })
}

pub async fn alter(node: &Node, request: v1::AlterTopicRequest, actor: v1::Actor) -> Result<v1::AlterTopicResponse> {
    let submit = |dry_run| {
        administer_for(
            node,
            Command::AlterTopic(v1::AlterTopicRequest { dry_run, ..request.clone() }),
            Some(actor.clone()),
        )
    };
    let mut done = submit(true).await?;
    let metadata = node.metadata()?;
    let topic = metadata.topic_named(&request.name)?;
    let proposal = Proposal { topic, own: changed(&topic.settings, &done.changes) };
    let raises_minimum = raises_minimum(&metadata, &proposal);
    let impact = assess(node, &metadata, &[proposal], &metadata.overrides).await.remove(&request.name);
    if !request.dry_run {
        if enables_tiering(&done.changes) {
            check_store(node).await?;
        }
        done = submit(false).await?;
    }
    Ok(v1::AlterTopicResponse {
        settings: done.settings,
        changes: done.changes,
        impact,
        unaware_brokers: if raises_minimum { down_brokers(node, topic) } else { Vec::new() },
    })
}

pub async fn apply(node: &Node, request: v1::ApplyTopicsRequest, actor: v1::Actor) -> Result<v1::ApplyTopicsResponse> {
    let moves = moves::plan_listed(node, &request.topics).await?;
    let submit = |dry_run| {
        let request = Some(v1::ApplyTopicsRequest { dry_run, ..request.clone() });
        let command = Command::ApplyTopics(ApplyCommand { request, moves: moves.clone() });
        administer_for(node, command, Some(actor.clone()))
    };
    let mut diffs = submit(true).await?.diffs;
    let metadata = node.metadata()?;
    let altered = diffs.iter().filter(|diff| !diff.changes.is_empty()).filter_map(|diff| {
        let topic = metadata.topic_named(&diff.name).ok()?;
        Some(Proposal { topic, own: changed(&topic.settings, &diff.changes) })
    });
    let altered: Vec<_> = altered.collect();
    let mut impacts = assess(node, &metadata, &altered, &metadata.overrides).await;
    if !request.dry_run {
        if let Some(entry) = diffs.iter().position(|diff| enables_tiering(&diff.changes)) {
            check_store(node).await.map_err(|mut error| {
                error.entry = Some(entry as u32);
                error
            })?;
        }
        diffs = submit(false).await?.diffs;
    }
    let held = altered.iter().filter(|proposal| raises_minimum(&metadata, proposal));
    let mut unaware: BTreeMap<_, _> = held.map(|held| (&held.topic.name, down_brokers(node, held.topic))).collect();
    for diff in &mut diffs {
        diff.impact = impacts.remove(&diff.name);
        diff.unaware_brokers = unaware.remove(&diff.name).unwrap_or_default();
    }
    Ok(v1::ApplyTopicsResponse { topics: diffs })
}

pub fn export(node: &Node, request: &v1::ExportTopicsRequest, caller: &Principal) -> Result<v1::ExportTopicsResponse> {
    let metadata = node.metadata()?;
    let (topics, next_page_token) =
        pages::topics(&metadata, caller, &request.topics, &request.page_token, EXPORT_PAGE_SIZE)?;
    let specs = topics.into_iter().filter(|topic| topic.name != OFFSETS_TOPIC).map(|topic| v1::TopicSpec {
        name: topic.name.clone(),
        partitions: Some(topic.partitions.len() as u32),
        replicas: Some(topic.replica_count()),
        config: topic.settings.clone(),
    });
    Ok(v1::ExportTopicsResponse { topics: specs.collect(), next_page_token })
}

pub async fn add_partitions(
    node: &Node,
    request: v1::AddPartitionsRequest,
    actor: v1::Actor,
) -> Result<v1::AddPartitionsResponse> {
    let (metadata, name) = (node.metadata()?, request.name.clone());
    let done = administer_for(node, Command::AddPartitions(request), Some(actor)).await?;
    let added_worst_case = metadata.topic_named(&name).ok().zip(done.topic.as_ref()).map(|(before, after)| {
        let replicas = u64::from(after.partitions.saturating_sub(before.partitions.len() as u32) * after.replicas);
        let each = sizing::replica_worst_case(&metadata.topic_settings(before), Load::default());
        v1::WorstCase::from(if replicas == 0 { Ok(0) } else { each.map(|bytes| bytes.saturating_mul(replicas)) })
    });
    Ok(v1::AddPartitionsResponse { topic: done.topic, added_worst_case })
}

pub async fn alter_cluster(
    node: &Node,
    request: v1::AlterClusterConfigRequest,
    actor: v1::Actor,
) -> Result<v1::AlterClusterConfigResponse> {
    let submit = |dry_run| {
        let command = Command::AlterClusterConfig(v1::AlterClusterConfigRequest { dry_run, ..request.clone() });
        administer_for(node, command, Some(actor.clone()))
    };
    let preview = submit(true).await?;
    let metadata = node.metadata()?;
    let all: Vec<_> = metadata.topics.values().map(|topic| Proposal { topic, own: topic.settings.clone() }).collect();
    let impacts = assess(node, &metadata, &all, &changed(&metadata.overrides, &preview.changes)).await;
    let impacts = impacts.into_iter().filter(|(_, impact)| *impact != v1::Impact::default()).take(MAX_IMPACTS);
    let settings = if request.dry_run { preview.settings } else { submit(false).await?.settings };
    Ok(v1::AlterClusterConfigResponse { settings, impacts: impacts.collect() })
}

fn changed(settings: &SettingMap, changes: &[v1::SettingChange]) -> SettingMap {
    let mut settings = settings.clone();
    for change in changes {
        settings.remove(&change.name);
        settings.extend(change.new_value.clone().map(|value| (change.name.clone(), value)));
    }
    settings
}

fn enables_tiering(changes: &[v1::SettingChange]) -> bool {
    changes.iter().any(|change| change.name == REMOTE_ENABLE.name && change.new_value() == "true")
}

/// Without a store there is nothing to check, and the controller refuses.
async fn check_store(node: &Node) -> Result<()> {
    let Some(url) = node.metadata()?.cluster_settings().remote_storage_url else { return Ok(()) };
    tiering::check_store(node, &url).await.map_err(|error| error.with_field(format!("config.{}", REMOTE_ENABLE.name)))
}

fn raises_minimum(metadata: &Metadata, proposal: &Proposal) -> bool {
    let new = TopicSettings::resolve(&proposal.own, &metadata.overrides, &metadata.configured);
    new.minimum > metadata.topic_settings(proposal.topic).minimum
}

fn down_brokers(node: &Node, topic: &Topic) -> Vec<u32> {
    let brokers: BTreeSet<_> = topic.partitions.iter().flat_map(|state| &state.replicas).collect();
    let metadata = node.applied.borrow();
    numbers(brokers.into_iter().filter(|broker| !metadata.is_active(**broker)))
}
