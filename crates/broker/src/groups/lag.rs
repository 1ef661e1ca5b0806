//! How far groups are behind: their offsets, set against what the partitions' leaders say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use skidway_group::GroupView;
use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, PartitionId, Result, Timestamp};
use skidway_proto::v1;
use tokio::time::sleep;

use crate::clock;
use crate::node::Node;
use crate::requests::{self, Extent, Reach, Target};

const QUESTIONS_AT_ONCE: usize = 128;
/// What the leaders have not answered by then is left unknown.
const PATIENCE: Duration = Duration::from_secs(4);

/// The readable ranges and sizes of the partitions whose leaders answered.
pub type Ends = BTreeMap<PartitionId, Extent>;

/// One group's places, by topic and partition.
pub type Places = Vec<(PartitionId, v1::GroupPartition)>;

pub fn target(id: PartitionId) -> Target {
    Target { id, seen_epoch: LeaderEpoch::default(), reach: Reach::Leader }
}

/// The partitions that a group subscribes to or has offsets in, with what the coordinator knows of them.
pub fn places(metadata: &Metadata, group: &GroupView) -> Places {
    let mut known: BTreeMap<(&str, u32), (Option<u64>, &str)> = BTreeMap::new();
    for topic in group.topics.iter().filter_map(|name| metadata.topic_named(name).ok()) {
        known.extend(topic.partitions().map(|(id, _)| ((topic.name.as_str(), id.index), (None, ""))));
    }
    for offset in &group.offsets {
        known.entry((&offset.topic, offset.partition)).or_default().0 = Some(offset.offset.0);
    }
    for member in &group.members {
        for (topic, partition) in &member.partitions {
            known.entry((topic, *partition)).or_default().1 = &member.id;
        }
    }
    let place = |((topic, partition), (committed_offset, member)): ((&str, u32), (Option<u64>, &str))| {
        let (id, _) = metadata.topic_named(topic).ok()?.partition(partition).ok()?;
        let (topic, member_id) = (topic.to_owned(), member.to_owned());
        Some((id, v1::GroupPartition { topic, partition, member_id, committed_offset, ..Default::default() }))
    };
    known.into_iter().filter_map(place).collect()
}

pub async fn ends(node: &Node, partitions: BTreeSet<PartitionId>) -> Ends {
    gather(partitions, |id| requests::extent(node, target(id), None)).await
}

/// Fills in all but the lag in time.
pub fn compare(place: &mut v1::GroupPartition, ends: &v1::PartitionOffsets) {
    let committed = place.committed_offset.unwrap_or(ends.start_offset);
    place.start_offset = Some(ends.start_offset);
    place.high_watermark = Some(ends.high_watermark);
    place.lag_records = Some(ends.high_watermark.saturating_sub(committed.max(ends.start_offset)));
    place.missed_records = Some(ends.start_offset.saturating_sub(committed));
}

/// Each group's places in full. No leader is asked the same thing twice.
pub async fn measure(node: &Node, groups: &[GroupView]) -> Result<Vec<Places>> {
    measure_in(node, groups, &[]).await
}

/// The same in some topics only. None stands for all.
pub async fn measure_in(node: &Node, groups: &[GroupView], topics: &[String]) -> Result<Vec<Places>> {
    let metadata = node.metadata()?;
    let mut all: Vec<_> = groups.iter().map(|group| places(&metadata, group)).collect();
    for places in &mut all {
        places.retain(|(_, place)| topics.is_empty() || topics.contains(&place.topic));
    }
    let ends = ends(node, all.iter().flatten().map(|(id, _)| *id).collect()).await;
    for (id, place) in all.iter_mut().flatten() {
        if let Some(ends) = ends.get(id) {
            compare(place, &ends.offsets);
        }
    }

    let unread = all.iter().flatten().filter_map(|(id, place)| Some((*id, first_unread(place)?))).collect();
    let times = append_times(node, unread).await;
    let now = clock::now().wall;
    for (id, place) in all.iter_mut().flatten() {
        place.lag_ms = match first_unread(place) {
            Some(offset) => {
                times.get(&(*id, offset)).map(|time| time.map_or(0, |time| now.since(time).as_millis() as u64))
            }
            None => place.lag_records,
        };
    }
    Ok(all)
}

/// For the records whose leaders answered: when each was appended or, in a gap, the next one.
pub async fn append_times(
    node: &Node,
    records: BTreeSet<(PartitionId, Offset)>,
) -> BTreeMap<(PartitionId, Offset), Option<Timestamp>> {
    gather(records, |(id, offset)| requests::append_time(node, target(id), offset)).await
}

pub fn first_unread(place: &v1::GroupPartition) -> Option<Offset> {
    Some(Offset(place.high_watermark? - place.lag_records.filter(|lag| *lag > 0)?))
}

async fn gather<K, V, F>(questions: BTreeSet<K>, ask: impl Fn(K) -> F) -> BTreeMap<K, V>
where
    K: Copy + Ord,
    F: Future<Output = Result<V>>,
{
    let asked = stream::iter(questions).map(|question| {
        let answer = ask(question);
        async move { Some((question, answer.await.ok()?)) }
    });
    let answers: Vec<_> = asked.buffer_unordered(QUESTIONS_AT_ONCE).take_until(sleep(PATIENCE)).collect().await;
    answers.into_iter().flatten().collect()
}

/// Where a partition ends, for a reader who is to start there. A provisional end would not do (R12).
pub fn certain_end(offsets: &v1::PartitionOffsets) -> Result<Offset> {
    if offsets.provisional {
        let message = "a partition's new leader does not yet know its end";
        return Err(Error::new(ErrorCode::Unavailable, message));
    }
    Ok(Offset(offsets.high_watermark))
}
