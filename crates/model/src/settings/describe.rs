//! Listing the settings in force as users see them: each with its value, derived if need be, and where that comes from.

use super::definitions::{self as table, DEFINITIONS, Definition};
use super::layers::{Layers, NONE};
use super::{ClusterSettings, SettingMap, Source, TopicSettings, lifecycle};

/// A setting in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: String,
    pub value: String,
    pub source: Source,
}

/// Every setting of a topic with that many replicas, by name.
pub fn describe_topic(
    topic: &SettingMap,
    overrides: &SettingMap,
    configured: &SettingMap,
    replicas: u32,
) -> Vec<Described> {
    let mut settings = Layers { topic, overrides, configured }.describe(Definition::topic_name, replicas);
    // The cluster's default may be above what this topic can have.
    for setting in settings.iter_mut().filter(|setting| setting.name == table::MIN_INSYNC_REPLICAS.name) {
        setting.value = TopicSettings::resolve(topic, overrides, configured).min_isr(replicas).to_string();
    }
    settings
}

/// Every setting of the cluster, the defaults for topics among them, by name.
pub fn describe_cluster(overrides: &SettingMap, configured: &SettingMap, cluster_of_one: bool) -> Vec<Described> {
    let replicas = ClusterSettings::resolve(overrides, configured).replication_factor(cluster_of_one);
    Layers { topic: NONE, overrides, configured }.describe(Definition::cluster_name, replicas)
}

impl Layers<'_> {
    fn describe(&self, name_of: impl Fn(&Definition) -> Option<&'static str>, replicas: u32) -> Vec<Described> {
        let topic = TopicSettings::resolve(self.topic, self.overrides, self.configured);
        let derived = [
            (table::SEGMENT_BYTES.name, topic.segment_bytes.to_string()),
            (table::SEGMENT_AGE.name, topic.segment_age.as_millis().to_string()),
            (lifecycle::RETENTION_GRACE.name, topic.grace.as_millis().to_string()),
            (table::MIN_INSYNC_REPLICAS.name, topic.min_isr(replicas).to_string()),
            (table::REPLICATION_FACTOR.name, replicas.to_string()),
        ];
        let describe = |definition: &Definition| {
            let derived = derived.iter().find(|(name, _)| *name == definition.name);
            let derived = derived.map(|(_, value)| (value.as_str(), Source::Default));
            let (value, source) = self.value(definition).or(derived)?;
            Some(Described { name: name_of(definition)?.to_owned(), value: value.to_owned(), source })
        };
        let mut settings: Vec<_> = DEFINITIONS.iter().filter_map(describe).collect();
        settings.sort_by(|a, b| a.name.cmp(&b.name));
        settings
    }
}
