//! Each broker's worst case against its capacity, and how long until it is full.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::metadata::Metadata;
use skidway_model::sizing::{self, Growth, WorstCase};
use skidway_model::{NodeId, OFFSETS_TOPIC};
use skidway_proto::cluster::BrokerSizes;
use skidway_proto::v1;

use super::report::Sizes;
use crate::api::inspection::Answers;

const UNBOUNDED_TOPICS_NAMED: usize = 10;

#[derive(Default)]
struct Holdings<'a> {
    /// For each replica, its worst case or else its present size, and the room that rewriting it takes.
    replicas: Vec<(WorstCase, u64)>,
    growth: Vec<Growth>,
    unbounded: BTreeSet<&'a String>,
}

pub(super) fn of_brokers(metadata: &Metadata, answers: &Answers, sizes: &Sizes) -> Vec<v1::BrokerRetention> {
    let mut holdings: BTreeMap<_, Holdings> = BTreeMap::new();
    for topic in metadata.topics.values() {
        let (settings, is_internal) = (metadata.topic_settings(topic), topic.name == OFFSETS_TOPIC);
        for (id, state) in topic.partitions() {
            let load = sizes.load(id);
            let (worst_case, settled) =
                (sizing::replica_worst_case(&settings, load), sizing::settled_bytes(&settings, load));
            for &broker in &state.replicas {
                let (held, size) = (holdings.entry(broker).or_default(), sizes.disk_bytes(id, broker));
                if is_internal {
                    held.replicas.push((Ok(size), load.largest_segment_bytes));
                    continue;
                }
                let rewrite = worst_case.map_or(load.largest_segment_bytes, |_| sizing::rewrite_bytes(&settings, load));
                held.replicas.push((worst_case.or(Ok(size)), rewrite));
                held.unbounded.extend(worst_case.is_err().then_some(&topic.name));
                let more_bytes = settled.map(|settled| settled.saturating_sub(size));
                held.growth.push(Growth { bytes_per_second: load.bytes_per_second, more_bytes });
            }
        }
    }
    let brokers = answers.iter().map(|(id, answer)| {
        describe(
            *id,
            answer.as_ref().ok().and_then(|answer| answer.sizes.as_ref()),
            holdings.remove(id).unwrap_or_default(),
        )
    });
    brokers.collect()
}

fn describe(id: NodeId, measured: Option<&BrokerSizes>, held: Holdings) -> v1::BrokerRetention {
    let threads = measured.map_or(1, |measured| measured.cleaner_threads as usize);
    let bounded_bytes = sizing::broker_worst_case(held.replicas, threads).unwrap_or_default();
    let rate: f64 = held.growth.iter().map(|growth| growth.bytes_per_second).sum();
    let room = measured.map(|measured| measured.capacity_bytes.saturating_sub(measured.used_bytes));
    let full_in = room.and_then(|room| sizing::time_until_full(room, held.growth));
    v1::BrokerRetention {
        broker: id.0,
        answered: measured.is_some(),
        used_bytes: measured.map_or(0, |measured| measured.used_bytes),
        capacity_bytes: measured.map(|measured| measured.capacity_bytes),
        worst_case_bytes: held.unbounded.is_empty().then_some(bounded_bytes),
        bounded_bytes,
        unbounded_topics: held.unbounded.iter().take(UNBOUNDED_TOPICS_NAMED).map(|name| (*name).clone()).collect(),
        unbounded_topic_count: held.unbounded.len() as u32,
        write_bytes_per_second: rate.ceil() as u64,
        full_in_ms: full_in.map(|time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX)),
    }
}
