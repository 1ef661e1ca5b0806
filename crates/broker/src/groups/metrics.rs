//! The metrics of groups. A coordinator reports its groups' members and lag, and a member's broker what befalls it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::encoding::NoLabelSet;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use skidway_group::Counts;

use super::lag;
use super::survey::{Survey, views};
use crate::metrics::{Page, at_each_scrape};
use crate::node::Node;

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
    pub survey: Mutex<Arc<Survey>>,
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
    at_each_scrape(node, registry, write_gauges);
}

fn write_gauges(node: &Node, page: &mut Page<'_>) -> fmt::Result {
    let (groups, metadata) = (views(node), Arc::clone(&node.applied.borrow()));
    let survey = Arc::clone(&node.groups.metrics.survey.lock());

    let mut lags = Vec::new();
    for group in &groups {
        for (id, mut place) in lag::places(&metadata, group) {
            let Some(extent) = survey.ends.get(&id) else { continue };
            lag::compare(&mut place, &extent.offsets);
            let lag = place.lag_records();
            lags.push(((([("group", group.name.as_str())], [("topic", place.topic)]), [("partition", id.index)]), lag));
        }
    }
    let help = "Offsets from the committed one to the high watermark of a few seconds ago.";
    page.gauges("skidway_group_lag_records", help, lags)?;

    let standings = || survey.standings.iter().map(|((group, topic), it)| ([("group", group), ("topic", topic)], it));
    let ages = standings().filter_map(|(labels, standing)| Some((labels, standing.age?.as_secs_f64())));
    page.gauges("skidway_group_lag_seconds", "Age of the oldest record that the group has not read.", ages)?;
    let shares = standings().map(|(labels, standing)| (labels, standing.retention_used));
    let help = "How much of the nearest retention limit the unread records have used.";
    page.gauges("skidway_group_retention_used_ratio", help, shares)?;

    let members = groups.iter().map(|group| ([("group", group.name.as_str())], group.members.len()));
    page.gauges("skidway_group_members", "Members of each group coordinated here.", members)?;

    let streams = &node.groups.streams;
    page.gauge("skidway_group_streams", "Open Subscribe streams.", streams.count())?;
    page.gauge("skidway_group_outstanding_bytes", "Records that await a member's Progress.", streams.charged_bytes())?;

    let help = "Offsets that were deleted before members connected here had read them.";
    let mut family = page.0.encode_descriptor("skidway_group_missed_offsets", help, None, MetricType::Counter)?;
    for (group, count) in node.groups.metrics.missed.lock().iter() {
        family.encode_family(&[("group", group.as_str())])?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
    }
    Ok(())
}
