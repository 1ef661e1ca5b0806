//! The part of the cluster's metadata that groups depend on.

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_model::metadata::Metadata;
use skidway_model::{PartitionId, TopicId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// Each topic's id, and how many partitions it has.
    pub(crate) topics: BTreeMap<String, (TopicId, u32)>,
    names: BTreeMap<TopicId, String>,
    /// How long a group without members keeps its offsets. `None` is for ever.
    pub(crate) retention: Option<Duration>,
}

impl Catalog {
    pub fn of(metadata: &Metadata) -> Self {
        let topics =
            metadata.topics.values().map(|topic| (topic.name.clone(), (topic.id, topic.partitions.len() as u32)));
        Self::new(topics.collect(), metadata.cluster_settings().offsets_retention)
    }

    pub(crate) fn new(topics: BTreeMap<String, (TopicId, u32)>, retention: Option<Duration>) -> Self {
        let names = topics.iter().map(|(name, (id, _))| (*id, name.clone())).collect();
        Self { topics, names, retention }
    }

    pub(crate) fn name(&self, topic: TopicId) -> Option<&str> {
        self.names.get(&topic).map(String::as_str)
    }

    pub(crate) fn find(&self, topic: &str, index: u32) -> Option<PartitionId> {
        self.topics.get(topic).filter(|(_, count)| index < *count).map(|&(topic, _)| PartitionId { topic, index })
    }
}
