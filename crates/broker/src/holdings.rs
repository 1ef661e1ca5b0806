//! What one broker's replicas come to on its disk: at worst, and at the rates at which they are being written.

use std::collections::BTreeSet;
use std::time::Duration;

use skidway_model::settings::TopicSettings;
use skidway_model::sizing::{self, Growth, Load, WorstCase};
use skidway_model::{OFFSETS_TOPIC, Timestamp};
use skidway_storage::{Log, Segment};

#[derive(Default)]
pub struct Holdings<'a> {
    /// For each replica, its worst case or else its present size, and the room that rewriting it takes.
    replicas: Vec<(WorstCase, u64)>,
    growth: Vec<Growth>,
    /// The topics that have no worst case.
    pub unbounded: BTreeSet<&'a str>,
}

impl<'a> Holdings<'a> {
    pub fn add(&mut self, topic: &'a str, settings: &TopicSettings, load: Load, size_bytes: u64) {
        if topic == OFFSETS_TOPIC {
            return self.replicas.push((Ok(size_bytes), load.largest_segment_bytes));
        }
        let worst_case = sizing::replica_worst_case(settings, load);
        let rewrite = worst_case.map_or(load.largest_segment_bytes, |_| sizing::rewrite_bytes(settings, load));
        self.replicas.push((worst_case.or(Ok(size_bytes)), rewrite));
        self.unbounded.extend(worst_case.is_err().then_some(topic));
        let more_bytes = sizing::settled_bytes(settings, load).map(|settled| settled.saturating_sub(size_bytes));
        self.growth.push(Growth { bytes_per_second: load.bytes_per_second, more_bytes });
    }

    /// The worst case, in which the unbounded topics count at their present size.
    pub fn bounded_bytes(&self, cleaner_threads: usize) -> u64 {
        sizing::broker_worst_case(self.replicas.iter().copied(), cleaner_threads).unwrap_or_default()
    }

    pub fn bytes_per_second(&self) -> f64 {
        self.growth.iter().map(|growth| growth.bytes_per_second).sum()
    }

    /// `None` if retention holds the replicas first.
    pub fn full_in(&self, room_bytes: u64) -> Option<Duration> {
        sizing::time_until_full(room_bytes, self.growth.clone())
    }
}

pub fn load_of(log: &Log, now: Timestamp) -> Load {
    let newest_first = log.segments().rev().filter(|segment| !segment.is_empty()).map(Segment::span);
    Load {
        bytes_per_second: sizing::write_rate(newest_first, now),
        largest_segment_bytes: log.segments().map(|segment| segment.size_bytes).max().unwrap_or(0),
        overhead_bytes: log.disk_bytes().saturating_sub(log.size_bytes()),
    }
}
