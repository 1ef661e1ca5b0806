//! What the retention settings come to: the room that the logs can take, and the window that each topic holds.
//!
//! These are the figures of `retention report`, as far as one broker knows them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::{Timestamp, sizing};
use skidway_replica::Replica;

use super::page::Page;
use crate::clock;
use crate::holdings::{Holdings, load_of};
use crate::node::Node;
use crate::partition::Partition;

/// Of the partitions of one topic that are led here.
#[derive(Default)]
struct Window {
    wanted: Option<Duration>,
    held: Option<Duration>,
    /// A young topic also holds less than is wanted, but only a partition that is full is being cut short.
    size_limited: Option<Duration>,
}

impl Window {
    fn add(&mut self, leader: &Replica, now: Timestamp) {
        let settings = &leader.assignment().settings;
        // With no writes, only the rules of time are left.
        self.wanted = sizing::window(settings, 0.0).map(|(_, age)| age);
        let age = leader.oldest_append_time().map(|oldest| now.since(oldest));
        let is_full = settings.retention_bytes.is_some_and(|limit| leader.size_in_both_tiers() >= limit);
        self.held = self.held.into_iter().chain(age).min();
        self.size_limited = self.size_limited.into_iter().chain(age.filter(|_| is_full)).min();
    }
}

type Reading = (&'static str, &'static str, fn(&Window) -> Option<Duration>);

const OF_EACH_TOPIC: [Reading; 3] = [
    ("skidway_topic_wanted_window_seconds", "How long the limits of time keep a record.", |it| it.wanted),
    ("skidway_topic_held_window_seconds", "The shortest window of the partitions led here.", |it| it.held),
    ("skidway_topic_size_limited_window_seconds", "The shortest of those at retention.bytes.", |it| it.size_limited),
];

pub fn write(node: &Node, partitions: &[Arc<Partition>], page: &mut Page<'_>) -> fmt::Result {
    let (now, mut holdings, mut windows) = (clock::now().wall, Holdings::default(), BTreeMap::<&str, Window>::new());
    let mut used = 0;
    for partition in partitions {
        partition.view(|replica| {
            let size = replica.log().disk_bytes();
            used += size;
            holdings.add(&partition.topic, &replica.assignment().settings, load_of(replica.log(), now), size);
            if replica.is_leader() {
                windows.entry(partition.topic.as_str()).or_default().add(replica, now);
            }
        });
    }

    for (name, help, read) in OF_EACH_TOPIC {
        let samples = windows.iter().filter_map(|(topic, it)| Some(([("topic", *topic)], read(it)?.as_secs_f64())));
        page.gauges(name, help, samples)?;
    }
    let usage = &node.wiring.usage;
    let (capacity, unbounded) = (usage.capacity_bytes(), holdings.unbounded.len() as u64);
    let worst_case = holdings.bounded_bytes(node.config.settings.cleaner_threads);
    for (name, value, help) in [
        ("skidway_storage_used_bytes", used, "Size of the logs' files."),
        ("skidway_storage_capacity_bytes", capacity, "The size of the logs at which records are refused."),
        ("skidway_storage_worst_case_bytes", worst_case, "The most that the size limits let the logs take."),
        ("skidway_storage_unbounded_topics", unbounded, "Topics here that have no worst case."),
        ("skidway_storage_full", u64::from(usage.is_full()), "1 while records are refused for lack of space."),
    ] {
        page.gauge(name, help, value)?;
    }
    let full_in = holdings.full_in(capacity.saturating_sub(used)).map(|time| time.as_secs_f64());
    page.gauge_if_any("skidway_storage_time_to_full_seconds", "How long the room lasts at the recent rates.", full_in)
}
