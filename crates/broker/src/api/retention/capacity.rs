//! Each broker's worst case against its capacity, and how long until it is full.

use std::collections::BTreeMap;

use skidway_model::NodeId;
use skidway_model::metadata::Metadata;
use skidway_proto::cluster::BrokerSizes;
use skidway_proto::v1;

use super::report::Sizes;
use crate::api::inspection::Answers;
use crate::holdings::Holdings;

const UNBOUNDED_TOPICS_NAMED: usize = 10;

pub(super) fn of_brokers(metadata: &Metadata, answers: &Answers, sizes: &Sizes) -> Vec<v1::BrokerRetention> {
    let mut holdings: BTreeMap<_, Holdings> = BTreeMap::new();
    for topic in metadata.topics.values() {
        let settings = metadata.topic_settings(topic);
        for (id, state) in topic.partitions() {
            let load = sizes.load(id);
            for &broker in &state.replicas {
                holdings.entry(broker).or_default().add(&topic.name, &settings, load, sizes.disk_bytes(id, broker));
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
    let bounded_bytes = held.bounded_bytes(threads);
    let room = measured.map(|measured| measured.capacity_bytes.saturating_sub(measured.used_bytes));
    let full_in = room.and_then(|room| held.full_in(room));
    v1::BrokerRetention {
        broker: id.0,
        answered: measured.is_some(),
        used_bytes: measured.map_or(0, |measured| measured.used_bytes),
        capacity_bytes: measured.map(|measured| measured.capacity_bytes),
        worst_case_bytes: held.unbounded.is_empty().then_some(bounded_bytes),
        bounded_bytes,
        unbounded_topics: held.unbounded.iter().take(UNBOUNDED_TOPICS_NAMED).map(|name| (*name).to_owned()).collect(),
        unbounded_topic_count: held.unbounded.len() as u32,
        write_bytes_per_second: held.bytes_per_second().ceil() as u64,
        full_in_ms: full_in.map(|time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX)),
    }
}
