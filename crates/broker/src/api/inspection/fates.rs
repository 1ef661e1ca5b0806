//! Each replica's part in an explanation. The leader adds the segments, judged by the code that deletes them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use skidway_model::retention::{Block, Fate, Span};
use skidway_model::{Now, Result};
use skidway_proto::cluster::{FatesQuestion, ReplicaFates};
use skidway_proto::v1;
use skidway_replica::{Explained, Replica};
use tokio::time::timeout;

use super::{held, parse_id};
use crate::node::Node;
use crate::partition::Partition;
use crate::{clock, tiering};

/// After this, what is in the object store is shown as one segment, from the metadata.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

pub async fn answer(node: &Node, question: &FatesQuestion) -> Result<Vec<ReplicaFates>> {
    let partitions = held(node, parse_id(&question.topic_id)?, question.partitions.iter().copied());
    let most = question.max_segments as usize;
    let explained: Vec<_> = partitions.iter().map(|partition| explain(node, partition, most)).collect();
    Ok(join_all(explained).await.into_iter().flatten().collect())
}

async fn explain(node: &Node, partition: &Arc<Partition>, most: usize) -> Option<ReplicaFates> {
    let mut listed = None;
    if partition.view(Replica::is_leader)? {
        listed = timeout(STORE_PATIENCE, tiering::spans(node, partition)).await.ok().and_then(Result::ok);
    }
    partition.view(|replica| {
        let now = clock::now();
        let overdue = replica.overdue(now);
        let standing = v1::ReplicaRetention {
            broker: node.id.0,
            answered: true,
            stored_from_offset: replica.log().base_offset().0,
            disk_bytes: replica.log().disk_bytes(),
            ceiling_overdue: overdue.ceiling,
            erasure_overdue: overdue.erasure,
            failure: replica.chore_failure().unwrap_or_default().to_owned(),
            ..Default::default()
        };
        ReplicaFates {
            partition: partition.id.index,
            replica: Some(standing),
            start_offset: replica.start_offset().0,
            led: replica.is_leader().then(|| leaders_view(replica, listed, most, now)),
        }
    })
}

fn leaders_view(replica: &Replica, listed: Option<Vec<Span>>, most: usize, now: Now) -> v1::PartitionRetention {
    let assignment = replica.assignment();
    let whole =
        assignment.state.remote.iter().map(|remote| remote.span).filter(|span| span.base_offset < span.end_offset);
    let remote = listed.unwrap_or_else(|| whole.collect());
    let (start, settings) = (replica.start_offset(), &assignment.settings);
    let segments = replica.fates(now, settings, &remote);
    let compaction = settings.compaction.map(|_| replica.compaction(now)).map(|state| v1::CompactionState {
        cleaned_offset: state.cleaned_offset.0,
        dirty_ratio: state.dirty_ratio,
        due_time: state.due.map(|time| time.0),
        tombstone_due_time: state.tombstone_horizon.map(|time| time.0),
        tombstones_wait: state.tombstones_wait,
    });
    v1::PartitionRetention {
        leader_time: now.wall.0,
        start_offset: start.0,
        high_watermark: replica.known_watermark().0,
        gone_everywhere_offset: Some(remote.first().map_or(start, |span| span.base_offset.min(start)).0),
        oldest_record_age_ms: replica.oldest_append_time().map(|oldest| now.wall.since(oldest).as_millis() as u64),
        segments: groups(&segments, most).filter_map(|group| join(group, settings.tiering.is_some())).collect(),
        compaction,
        ..Default::default()
    }
}

/// At most `most` runs of neighbours. The oldest, which go next, and the newest stay by themselves.
fn groups<T>(segments: &[T], most: usize) -> impl Iterator<Item = &[T]> {
    let most = most.max(3);
    let (oldest, rest) = segments.split_at(segments.len().min(most / 3));
    let (middle, newest) = rest.split_at(rest.len().saturating_sub(1));
    let width = middle.len().div_ceil(most - most / 3 - 1).max(1);
    oldest.chunks(1).chain(middle.chunks(width)).chain(newest.chunks(1))
}

fn join(group: &[Explained], is_tiered: bool) -> Option<v1::SegmentRetention> {
    let (first, last, spans) = (group.first()?, group.last()?, || group.iter().map(|segment| segment.span));
    let tier = match (last.local, last.remote) {
        (true, true) => v1::Tier::Both,
        (false, true) => v1::Tier::Remote,
        (_, false) => v1::Tier::Local,
    };
    Some(v1::SegmentRetention {
        base_offset: first.span.base_offset.0,
        end_offset: last.span.end_offset.0,
        size_bytes: spans().map(|span| span.size_bytes).sum(),
        records: spans().map(|span| span.records).sum(),
        first_append_time: first.span.first_append_time.0,
        last_append_time: last.span.last_append_time.0,
        retention_time: spans().map(|span| span.retention_time).max()?.0,
        tier: tier.into(),
        count: group.len() as u32,
        fate: Some(fate(last.fate)),
        local_fate: is_tiered.then(|| fate(last.local_fate)),
    })
}

fn fate(fate: Fate) -> v1::SegmentFate {
    let block = match fate.block {
        None => v1::RetentionBlock::Unspecified,
        Some(Block::Hold) => v1::RetentionBlock::Hold,
        Some(Block::Minimum) => v1::RetentionBlock::Minimum,
        Some(Block::Earlier) => v1::RetentionBlock::EarlierSegment,
        Some(Block::Uncommitted) => v1::RetentionBlock::Uncommitted,
        Some(Block::Upload) => v1::RetentionBlock::Upload,
    };
    v1::SegmentFate {
        rule: fate.rule.map_or(v1::RetentionRule::Unspecified, |(rule, _)| rule.into()).into(),
        due_time: fate.rule.map(|(_, time)| time.0),
        block: block.into(),
        removal_time: fate.goes.map(|time| time.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_keeps_every_segment_in_order_and_joins_only_beyond_the_limit() {
        for (count, most) in (0..40).flat_map(|count| (3..12).map(move |most| (count, most))) {
            let segments: Vec<usize> = (0..count).collect();
            let groups: Vec<_> = groups(&segments, most).collect();
            assert_eq!(groups.concat(), segments);
            assert!(groups.len() <= most && (count > most || groups.len() == count), "{groups:?}");
            assert!(groups.first().into_iter().chain(groups.last()).all(|group| group.len() == 1));
        }
    }
}
