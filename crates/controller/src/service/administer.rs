//! A user's change, from the wire to a [`Command`] and back.

use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, Result, TopicId};
use skidway_proto::cluster::administer_request::Command as Wire;
use skidway_proto::cluster::{AdministerRequest, AdministerResponse, PartitionKey};
use skidway_proto::v1;

use super::identify;
use crate::node::Node;
use skidway_decisions::{Command, NewTopic, SettingsEdit};

pub(super) async fn serve(node: &Node, request: AdministerRequest) -> Result<AdministerResponse> {
    identify(node, request.sender.as_ref())?;
    let unknown = || Error::new(ErrorCode::InvalidRequest, "the request has no command that this controller knows");
    let command = command(request.command.ok_or_else(unknown)?)?;
    // Without a majority the user then gets a plain refusal, and neither a stale answer nor an unknown outcome.
    node.quorum.confirm_leadership().await?;
    let (outcome, version) = node.inbox.submit(move |decider, draft| decider.administer(draft, &command)).await?;
    node.inbox.await_applied(&node.metadata(), version).await;
    Ok(AdministerResponse {
        metadata_version: version.0,
        changed: outcome.changed,
        topic: outcome.topic.map(|topic| v1::TopicSummary {
            internal: topic.name == skidway_model::OFFSETS_TOPIC,
            name: topic.name,
            id: topic.id.to_string(),
            partitions: topic.partitions,
            replicas: topic.replicas,
        }),
        settings: outcome.settings.into_iter().map(Into::into).collect(),
        orders: outcome.orders.into_iter().map(|order| order.0).collect(),
    })
}

fn command(wire: Wire) -> Result<Command> {
    Ok(match wire {
        Wire::CreateTopic(v1::CreateTopicRequest { name, partitions, replicas, config, if_not_exists, dry_run }) => {
            let id = TopicId::random();
            Command::CreateTopic(NewTopic { id, name, partitions, replicas, settings: config, if_not_exists, dry_run })
        }
        Wire::AlterTopic(v1::AlterTopicRequest { name, set, unset, dry_run, .. }) => {
            Command::AlterTopic { name, edit: SettingsEdit { set, unset, dry_run } }
        }
        Wire::AddPartitions(v1::AddPartitionsRequest { name, total, dry_run }) => {
            Command::AddPartitions { name, total, dry_run }
        }
        Wire::DeleteTopic(v1::DeleteTopicRequest { name, topic_id }) => {
            Command::DeleteTopic { name, id: optional_topic_id(&topic_id)? }
        }
        Wire::Trim(trim) => Command::Trim {
            partition: PartitionKey::parse(trim.partition.as_ref())?,
            before: Offset(trim.before_offset),
            leader_epoch: LeaderEpoch(trim.leader_epoch),
        },
        Wire::Elect(elect) => Command::Elect {
            partition: PartitionKey::parse(elect.partition.as_ref())?,
            leader: NodeId(elect.leader),
            leader_epoch: LeaderEpoch(elect.leader_epoch),
        },
        Wire::AlterClusterConfig(v1::AlterClusterConfigRequest { set, unset, dry_run }) => {
            Command::AlterCluster(SettingsEdit { set, unset, dry_run })
        }
    })
}

fn optional_topic_id(text: &str) -> Result<Option<TopicId>> {
    let malformed = |_| {
        let message = "the topic id is not a UUID; give the id that the topic's description shows, or none";
        Error::new(ErrorCode::InvalidRequest, message)
    };
    (!text.is_empty()).then(|| text.parse().map_err(malformed)).transpose()
}
