//! The metrics of groups. A coordinator reports its groups' members and lag, and a member's broker what befalls it.
//!
//! A scrape cannot wait for other brokers, so the partitions' ends are fetched beforehand, by one task for all groups.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use skidway_group::{Counts, GroupView};
use tokio::time::sleep;

use super::consult::views_of;
use super::lag::{self, Ends};
use super::shard::Shard;
use crate::node::Node;

const REFRESH: Duration = Duration::from_secs(5);

/// Further groups' missed offsets are counted under the empty name, which no group has.
const MAX_NAMED_GROUPS: usize = 1000;

#[derive(Default)]
pub struct Metrics {
    rebalances: Counter,
    commits: Counter,
    expirations: Counter,
    gaps: Counter,
    pub rewinds: Counter,
    pub stalls: Counter,
    missed: Mutex<BTreeMap<String, u64>>,
    ends: Mutex<Arc<Ends>>,
}

impl Metrics {
    pub fn add(&self, counts: Counts) {
        self.rebalances.inc_by(counts.rebalances);
        self.commits.inc_by(counts.commits);
        self.expirations.inc_by(counts.expired_groups);
    }

    pub fn count_gap(&self, group: &str, offsets: u64) {
        self.gaps.inc();
        let mut missed = self.missed.lock();
        let name = if missed.len() < MAX_NAMED_GROUPS || missed.contains_key(group) { group } else { "" };
        *missed.entry(name.to_owned()).or_default() += offsets;
    }
}

pub fn register_metrics(node: &Arc<Node>, registry: &mut Registry) {
    let m = &node.groups.metrics;
    for (name, counter, help) in [
        ("skidway_group_rebalances", &m.rebalances, "New assignments in the groups coordinated here"),
        ("skidway_group_commits", &m.commits, "Commits taken as a coordinator"),
        ("skidway_group_expirations", &m.expirations, "Groups whose offsets expired here"),
        ("skidway_group_gaps", &m.gaps, "Times that a member connected here found its offset deleted"),
        ("skidway_group_rewinds", &m.rewinds, "Times that a member connected here found its offset not in the log"),
        ("skidway_group_stalls", &m.stalls, "Members connected here that lost their partitions by stalling"),
    ] {
        registry.register(name, help, counter.clone());
    }
    registry.register_collector(Box::new(Coordinated(Arc::clone(node))));
}

pub async fn watch_ends(node: Arc<Node>) {
    loop {
        sleep(REFRESH).await;
        let Ok(metadata) = node.metadata() else { continue };
        let places = views(&node).into_iter().flat_map(|group| lag::places(&metadata, &group));
        let partitions = places.map(|(id, _)| id).collect();
        let ends = lag::ends(&node, partitions).await;
        *node.groups.metrics.ends.lock() = Arc::new(ends);
    }
}

fn views(node: &Node) -> Vec<GroupView> {
    Shard::all(node).iter().flat_map(|shard| views_of(node, shard)).collect()
}

struct Coordinated(Arc<Node>);

impl fmt::Debug for Coordinated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the groups of broker {}", self.0.id)
    }
}

// The encoder escapes label values, which here are users' text.
impl Collector for Coordinated {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let node = &self.0;
        let (groups, metadata) = (views(node), Arc::clone(&node.applied.borrow()));
        let ends = Arc::clone(&node.groups.metrics.ends.lock());

        let help = "Offsets from the committed one to the high watermark of a few seconds ago.";
        let mut family = encoder.encode_descriptor("skidway_group_lag_records", help, None, MetricType::Gauge)?;
        for group in &groups {
            for (id, mut place) in lag::places(&metadata, group) {
                let Some(ends) = ends.get(&id) else { continue };
                lag::compare(&mut place, &ends.offsets);
                let lag = place.lag_records() as i64;
                let labels =
                    [("group", group.name.clone()), ("topic", place.topic), ("partition", id.index.to_string())];
                family.encode_family(&labels)?.encode_gauge(&lag)?;
            }
        }

        let help = "Members of each group coordinated here.";
        let mut family = encoder.encode_descriptor("skidway_group_members", help, None, MetricType::Gauge)?;
        for group in &groups {
            family.encode_family(&[("group", group.name.as_str())])?.encode_gauge(&(group.members.len() as i64))?;
        }

        let help = "Offsets that were deleted before members connected here had read them.";
        let mut family = encoder.encode_descriptor("skidway_group_missed_offsets", help, None, MetricType::Counter)?;
        for (group, count) in node.groups.metrics.missed.lock().iter() {
            family.encode_family(&[("group", group.as_str())])?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
        }

        let streams = &node.groups.streams;
        for (name, value, help) in [
            ("skidway_group_streams", streams.count(), "Open Subscribe streams."),
            ("skidway_group_outstanding_bytes", streams.charged_bytes(), "Records that await a member's Progress."),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&(value as i64))?;
        }
        Ok(())
    }
}
