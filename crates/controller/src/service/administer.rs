//! A user's change, from the wire to a [`Command`] and back.

use std::time::Duration;

use skidway_decisions::{Clearance, Command, Extent, NewErasure, NewTopic, SettingsEdit, TopicDiff};
use skidway_model::metadata::{Actor, Secret, decode};
use skidway_model::versions::FormatLevel;
use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, OFFSETS_TOPIC, Offset, Result, Timestamp, TopicId};
use skidway_proto::cluster::administer_request::Command as Wire;
use skidway_proto::cluster::{AdministerRequest, AdministerResponse, DeleteCommand, EraseCommand, PartitionKey};
use skidway_proto::v1;

use super::{identify, quorum, replicas, undecodable};
use crate::node::Node;

pub(super) async fn serve(node: &Node, request: AdministerRequest) -> Result<AdministerResponse> {
    identify(node, request.sender.as_ref())?;
    let unknown = || Error::new(ErrorCode::InvalidRequest, "the request has no command that this controller knows");
    let command = command(node, request.command.ok_or_else(unknown)?).await?;
    let actor = request.actor.map(Actor::from);
    // Without a majority the user then gets a plain refusal, and neither a stale answer nor an unknown outcome.
    node.quorum.confirm_leadership().await?;
    let (outcome, version) =
        node.inbox.submit(move |decider, draft| decider.administer(draft, &command, actor.as_ref())).await?;
    node.inbox.await_applied(&node.metadata(), version).await;
    Ok(AdministerResponse {
        metadata_version: version.0,
        changed: outcome.changed,
        topic: outcome.topic.map(|topic| v1::TopicSummary {
            internal: topic.name == OFFSETS_TOPIC,
            name: topic.name,
            id: topic.id.to_string(),
            partitions: topic.partitions,
            replicas: topic.replicas,
        }),
        settings: outcome.settings.into_iter().map(Into::into).collect(),
        orders: outcome.orders.into_iter().map(|order| order.0).collect(),
        changes: outcome.changes.into_iter().map(Into::into).collect(),
        diffs: outcome.diffs.into_iter().map(diff).collect(),
        controllers: outcome.controllers.into_iter().map(|id| id.0).collect(),
        upgrade: outcome.upgrade.map(|upgrade| v1::FinalizeUpgradeResponse {
            old_format_level: upgrade.old.0,
            new_format_level: upgrade.new.0,
            outdated_nodes: upgrade.outdated.into_iter().map(|id| id.0).collect(),
        }),
        erasure: outcome.erasure.unwrap_or_default(),
        permissions: outcome.permissions.into_iter().map(Into::into).collect(),
    })
}

fn diff(TopicDiff { topic, old_partitions, old_replicas, changes }: TopicDiff) -> v1::TopicDiff {
    let action = match old_partitions {
        0 => v1::TopicAction::Create,
        old if (old, old_replicas) == (topic.partitions, topic.replicas) && changes.is_empty() => {
            v1::TopicAction::Unchanged
        }
        _ => v1::TopicAction::Update,
    };
    v1::TopicDiff {
        name: topic.name,
        action: action.into(),
        old_partitions,
        old_replicas,
        new_partitions: topic.partitions,
        new_replicas: topic.replicas,
        changes: changes.into_iter().map(Into::into).collect(),
        ..Default::default()
    }
}

async fn command(node: &Node, wire: Wire) -> Result<Command> {
    Ok(match wire {
        Wire::CreateTopic(v1::CreateTopicRequest { name, partitions, replicas, config, if_not_exists, dry_run }) => {
            let id = TopicId::random();
            Command::CreateTopic(NewTopic { id, name, partitions, replicas, settings: config, if_not_exists, dry_run })
        }
        Wire::AlterTopic(v1::AlterTopicRequest { name, set, unset, dry_run, release_hold }) => {
            Command::AlterTopic { name, edit: SettingsEdit { set, unset, release_hold, dry_run } }
        }
        Wire::AddPartitions(v1::AddPartitionsRequest { name, total, dry_run }) => {
            Command::AddPartitions { name, total, dry_run }
        }
        Wire::ApplyTopics(apply) => {
            let v1::ApplyTopicsRequest { topics, dry_run, release_hold } = apply.request.unwrap_or_default();
            let topics = topics.into_iter().map(listed_topic).collect();
            Command::ApplyTopics { topics, moves: replicas::moves(&apply.moves)?, dry_run, release_hold }
        }
        Wire::Replicas(change) => {
            Command::Replicas { command: replicas::command(change.command)?, dry_run: change.dry_run }
        }
        Wire::DeleteTopic(delete) => deletion(delete)?,
        Wire::ChangeControllers(request) => Command::ChangeControllers(quorum::investigate(node, request).await?),
        Wire::CancelControllerChange(_) => Command::CancelControllerChange,
        Wire::FinalizeUpgrade(v1::FinalizeUpgradeRequest { format_level, dry_run }) => {
            Command::FinalizeUpgrade { level: format_level.map(FormatLevel), dry_run }
        }
        Wire::Erase(erase) => Command::Erase(erasure(&erase)?),
        Wire::Access(encoded) => {
            let (edit, login_epoch) = decode(&encoded).map_err(undecodable)?;
            Command::Access(edit, login_epoch, Secret::random())
        }
        Wire::Trim(trim) => Command::Trim {
            partition: PartitionKey::parse(trim.partition.as_ref())?,
            from: Offset(trim.from_offset),
            minimum: Duration::from_millis(trim.minimum_ms),
            before: Offset(trim.before_offset),
            leader_epoch: LeaderEpoch(trim.leader_epoch),
        },
        Wire::Elect(elect) => Command::Elect {
            partition: PartitionKey::parse(elect.partition.as_ref())?,
            leader: NodeId(elect.leader),
            leader_epoch: LeaderEpoch(elect.leader_epoch),
            end_offset: Offset(elect.end_offset),
            missed_erasure: elect.missed_erasure,
        },
        Wire::AlterClusterConfig(v1::AlterClusterConfigRequest { set, unset, dry_run }) => {
            Command::AlterCluster(SettingsEdit { set, unset, dry_run, release_hold: false })
        }
    })
}

fn listed_topic(v1::TopicSpec { name, partitions, replicas, config }: v1::TopicSpec) -> NewTopic {
    NewTopic {
        id: TopicId::random(),
        name,
        partitions,
        replicas,
        settings: config,
        if_not_exists: false,
        dry_run: false,
    }
}

fn deletion(DeleteCommand { request, clearance }: DeleteCommand) -> Result<Command> {
    let v1::DeleteTopicRequest { name, topic_id } = request.unwrap_or_default();
    let clearance = clearance.map(|clearance| Clearance {
        minimum: Duration::from_millis(clearance.minimum_ms),
        leader_epochs: clearance.leader_epochs.into_iter().map(LeaderEpoch).collect(),
        expires: Timestamp(clearance.expiry_time),
    });
    Ok(Command::DeleteTopic { name, id: optional_topic_id(&topic_id)?, clearance })
}

fn erasure(erase: &EraseCommand) -> Result<NewErasure> {
    let malformed = || Error::new(ErrorCode::InvalidRequest, "the erasure's topic id is not 16 bytes long");
    let partitions = erase.partitions.iter().map(|extent| Extent {
        index: extent.index,
        below: extent.below_offset.map(Offset),
        leader_epoch: LeaderEpoch(extent.leader_epoch),
    });
    Ok(NewErasure {
        topic: TopicId::from_slice(&erase.topic_id).ok_or_else(malformed)?,
        key: decode(&erase.key_digest).map_err(undecodable)?,
        minimum: Duration::from_millis(erase.minimum_ms),
        partitions: partitions.collect(),
    })
}

fn optional_topic_id(text: &str) -> Result<Option<TopicId>> {
    let malformed = |_| {
        let message = "the topic id is not a UUID; give the id that the topic's description shows, or none";
        Error::new(ErrorCode::InvalidRequest, message)
    };
    (!text.is_empty()).then(|| text.parse().map_err(malformed)).transpose()
}
