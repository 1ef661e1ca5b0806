//! The offsets topic: creating it, and finding the partition and the broker that coordinate a group.

use std::sync::Arc;
use std::time::Duration;

use skidway_group::check_group_name;
use skidway_model::metadata::{Broker, Metadata, Topic};
use skidway_model::{Error, ErrorCode, LeaderEpoch, OFFSETS_TOPIC, PartitionId, Result};
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::{cluster, v1};
use tokio::time::{Instant, timeout};

use crate::api::admin::administer;
use crate::node::Node;

/// How long the first use waits for brokers that are still starting.
const CREATION_PATIENCE: Duration = Duration::from_secs(5);

/// All that matters is set here, so that no change to the cluster's defaults can weaken it.
const SETTINGS: [(&str, &str); 9] = [
    ("cleanup.policy", "compact"),
    // A new coordinator reads all that compaction has not reached.
    ("segment.bytes", "4MiB"),
    ("min.cleanable.dirty.ratio", "0.5"),
    ("min.compaction.lag.ms", "0"),
    ("delete.retention.ms", "24h"),
    ("max.message.bytes", "16MiB"),
    ("message.timestamp.type", "LogAppendTime"),
    ("write.caching", "false"),
    ("unclean.leader.election.enable", "false"),
];

/// Who leads one partition of the offsets topic.
pub struct Seat {
    pub id: PartitionId,
    pub epoch: LeaderEpoch,
    pub broker: Broker,
    pub route: cluster::CoordinatorRoute,
}

impl Seat {
    pub fn find(node: &Node, id: PartitionId) -> Result<Self> {
        let metadata = node.metadata()?;
        let led = metadata.partition(id).and_then(|state| Some((state, metadata.brokers.get(&state.leader?)?)));
        let (state, broker) = led.ok_or_else(|| {
            let message = format!(
                "{OFFSETS_TOPIC}/{} has no leader, so its groups have no coordinator; see `skidway cluster health`",
                id.index
            );
            Error::new(ErrorCode::NotLeader, message)
        })?;
        let route = cluster::CoordinatorRoute { partition: Some(id.into()), metadata_version: metadata.version.0 };
        Ok(Self { id, epoch: state.leader_epoch, broker: broker.clone(), route })
    }
}

/// Returns when the partition's leader epoch is no longer this one.
pub async fn deposed(node: &Node, id: PartitionId, epoch: LeaderEpoch) {
    let is_over = |metadata: &Arc<Metadata>| metadata.partition(id).is_none_or(|state| state.leader_epoch != epoch);
    // The node owns the sender, so the wait cannot fail.
    node.applied.subscribe().wait_for(is_over).await.ok();
}

pub fn offsets_topic(metadata: &Metadata) -> Option<Arc<Topic>> {
    metadata.topic_ids.get(OFFSETS_TOPIC).and_then(|id| metadata.topics.get(id)).cloned()
}

/// The hash is part of the stored format.
pub fn partition_of(topic: &Topic, group: &str) -> PartitionId {
    let index = skidway_record::partition_for_key(group.as_bytes(), topic.partitions.len() as u32);
    PartitionId { topic: topic.id, index }
}

/// The offsets topic, unless no group has ever been used.
pub async fn existing(node: &Node) -> Result<Option<Arc<Topic>>> {
    if offsets_topic(&*node.metadata()?).is_none() {
        // Another broker may just have created it. A dry run brings this one's metadata up to date, if that can be done.
        administer(node, creation(&*node.metadata()?, true)).await.ok();
    }
    Ok(offsets_topic(&*node.metadata()?))
}

/// A group's partition of the offsets topic, which is created if need be.
pub async fn home(node: &Node, group: &str) -> Result<PartitionId> {
    check_group_name(group)?;
    let deadline = Instant::now() + CREATION_PATIENCE;
    let mut applied = node.applied.subscribe();
    let mut cause = Error::new(ErrorCode::Unavailable, "the controller has not answered");
    loop {
        if let Some(topic) = offsets_topic(&*node.metadata()?) {
            return Ok(partition_of(&topic, group));
        }
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            let message = format!(
                "groups keep their offsets in {OFFSETS_TOPIC}, which cannot be created with default.replication.factor \
                 replicas: {cause}"
            );
            return Err(Error::new(cause.code, message));
        }
        if let Err(error) = create(node).await {
            cause = error;
            timeout(left.min(CREATION_PATIENCE / 10), applied.changed()).await.ok();
        }
    }
}

async fn create(node: &Node) -> Result<()> {
    let _turn = timeout(CREATION_PATIENCE, node.groups.creating.lock())
        .await
        .map_err(|_| Error::new(ErrorCode::NoController, "the controller has not answered"))?;
    let metadata = node.metadata()?;
    if offsets_topic(&metadata).is_none() {
        administer(node, creation(&metadata, false)).await?;
    }
    Ok(())
}

/// The replicas are left to the controller, which refuses if there are too few brokers for the default.
fn creation(metadata: &Metadata, dry_run: bool) -> Command {
    Command::CreateTopic(v1::CreateTopicRequest {
        name: OFFSETS_TOPIC.to_owned(),
        partitions: Some(metadata.cluster_settings().offsets_partitions),
        replicas: None,
        config: SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        if_not_exists: true,
        dry_run,
    })
}
