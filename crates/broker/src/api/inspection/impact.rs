//! What the partitions that are led here would lose at once under other settings.

use std::sync::Arc;

use skidway_model::metadata::Metadata;
use skidway_model::retention::Span;
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, Now, Offset, Result};
use skidway_proto::cluster::{ImpactQuestion, PartitionImpact};
use skidway_replica::Explained;

use super::{held, parse_id, young};
use crate::node::Node;
use crate::partition::Partition;
use crate::{clock, tiering};

/// A partition that cannot be assessed is left out, and so counts as unanswered.
pub async fn answer(node: &Node, metadata: &Metadata, question: &ImpactQuestion) -> Result<Vec<PartitionImpact>> {
    let mut impacts = Vec::new();
    for proposed in &question.topics {
        let Some(topic) = metadata.topics.get(&parse_id(&proposed.topic_id)?) else { continue };
        let old = metadata.topic_settings(topic);
        let new = TopicSettings::resolve(&proposed.settings, &question.overrides, &metadata.configured);
        for partition in held(node, topic.id, 0..topic.partitions.len() as u32) {
            impacts.extend(assess(node, &partition, &old, &new).await.ok());
        }
    }
    Ok(impacts)
}

async fn assess(
    node: &Node,
    partition: &Arc<Partition>,
    old: &TopicSettings,
    new: &TopicSettings,
) -> Result<PartitionImpact> {
    partition.request(|replica, _| replica.bounds(LeaderEpoch(0)))?;
    let remote = tiering::spans(node, partition).await?;
    let now = clock::now();
    let (from, _) = start_under(node, partition, old, &remote, now).await?;
    let (to, segments) = start_under(node, partition, new, &remote, now).await?;
    let share = |amount: fn(&Span) -> u64| {
        segments.iter().map(|segment| segment.span.share_within(amount(&segment.span), from, to)).sum()
    };
    let begins_compacting = new.compaction.is_some() && old.compaction.is_none();
    let held = partition.view(|replica| replica.log().spans().map(|span| span.records).sum());
    Ok(PartitionImpact {
        compactable_records: held.filter(|_| begins_compacting).unwrap_or(0),
        partition: Some(partition.id.into()),
        records: share(|span| span.records),
        bytes: share(|span| span.size_bytes),
    })
}

/// Where the partition would start once all that is due under `settings` has gone, and its segments until then.
async fn start_under(
    node: &Node,
    partition: &Arc<Partition>,
    settings: &TopicSettings,
    remote: &[Span],
    now: Now,
) -> Result<(Offset, Vec<Explained>)> {
    let (bounds, local_start, segments) = partition.request(|replica, _| {
        Ok((replica.bounds(LeaderEpoch(0))?, replica.log().start_offset(), replica.fates(now, settings, remote)))
    })?;
    let due = segments.iter().take_while(|segment| segment.fate.due(now.wall).is_some());
    let mut start = due.map(|segment| segment.span.end_offset).fold(bounds.start, Ord::max);
    // The ceiling does not wait for the end of a segment.
    if let Some(expired) = settings.expired_through(now.wall) {
        let first_kept = young::first_after(node, partition, expired).await?;
        start = start.max(first_kept.map_or(bounds.high_watermark, |(offset, _)| offset));
    }
    Ok((if settings.drops_remote { start.max(local_start) } else { start }, segments))
}
