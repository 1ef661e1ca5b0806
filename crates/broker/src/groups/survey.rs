//! Keeps up how far the groups coordinated here are behind, since a scrape cannot wait for other brokers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use skidway_group::GroupView;
use skidway_model::metadata::Metadata;
use skidway_proto::v1;
use tokio::time::sleep;

use super::ages::{Ages, Place};
use super::consult::views_of;
use super::lag::{self, Ends};
use super::shard::Shard;
use super::warnings::nearest_limit;
use crate::clock;
use crate::node::Node;

const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Survey {
    pub ends: Ends,
    /// By group and topic.
    pub standings: BTreeMap<(String, String), Standing>,
}

/// That of the worst partition.
#[derive(Default)]
pub struct Standing {
    /// Of the oldest unread record. `None` until one has been looked up.
    pub age: Option<Duration>,
    /// How much of the nearest limit the unread records have used. From 1 on, they may go.
    pub retention_used: f64,
}

pub fn views(node: &Node) -> Vec<GroupView> {
    Shard::all(node).iter().flat_map(|shard| views_of(node, shard)).collect()
}

pub async fn run(node: Arc<Node>) {
    let mut ages = Ages::default();
    loop {
        sleep(INTERVAL).await;
        let Ok(metadata) = node.metadata() else { continue };
        let survey = take(&node, &metadata, &mut ages).await;
        *node.groups.metrics.survey.lock() = Arc::new(survey);
    }
}

async fn take(node: &Node, metadata: &Metadata, ages: &mut Ages) -> Survey {
    let mut places: Vec<(Place, v1::GroupPartition)> = Vec::new();
    for group in views(node) {
        places.extend(lag::places(metadata, &group).into_iter().map(|(id, place)| ((group.name.clone(), id), place)));
    }
    let partitions = places.iter().map(|((_, id), _)| *id).collect();
    let ends = lag::ends(node, partitions).await;
    // Without a committed offset, a group may have begun at the end.
    places.retain(|((_, id), place)| place.committed_offset.is_some() && ends.contains_key(id));
    for ((_, id), place) in &mut places {
        lag::compare(place, &ends[&*id].offsets);
    }

    let unread = places.iter().map(|(key, place)| (key.clone(), lag::first_unread(place))).collect();
    let looks = ages.begin_round(unread, clock::now().moment);
    let records = looks.iter().map(|((_, id), offset)| (*id, *offset)).collect();
    let times = lag::append_times(node, records).await;
    let now = clock::now();
    for (key, offset) in &looks {
        if let Some(time) = times.get(&(key.1, *offset)) {
            ages.note(key, time.map(|time| now.wall.since(time)), now.moment);
        }
    }

    let (mut settings, mut standings) = (BTreeMap::new(), BTreeMap::<(String, String), Standing>::new());
    for (key, place) in places {
        let Some(topic) = metadata.topics.get(&key.1.topic) else { continue };
        let settings = settings.entry(topic.id).or_insert_with(|| metadata.topic_settings(topic));
        // The size limit, and records that are already gone, are judged without an age.
        let age = ages.of(&key, now.moment);
        let nearest = nearest_limit(&place, age.unwrap_or_default(), settings, ends[&key.1].size_bytes);
        let used = nearest.map_or(0.0, |(_, used)| used);
        let used = if place.missed_records() > 0 { used.max(1.0) } else { used };
        let worst = standings.entry((key.0, place.topic)).or_default();
        *worst = Standing { age: worst.age.max(age), retention_used: worst.retention_used.max(used) };
    }
    Survey { ends, standings }
}
