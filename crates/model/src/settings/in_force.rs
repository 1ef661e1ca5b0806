//! What is in force, once a topic's settings, the cluster's and the defaults are laid over each other.

use std::time::Duration;

use super::SettingMap;
use super::definitions::{self as table, DEFINITIONS, Definition, Scope};

const SHORTEST_SEGMENT_AGE: Duration = Duration::from_secs(1);
const LONGEST_SEGMENT_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const SMALLEST_SEGMENT_BYTES: u64 = 1 << 20;
const LARGEST_SEGMENT_BYTES: u64 = 1 << 30;

/// Over 100,000 years. Longer durations are cut to it, so that adding one to a clock's reading cannot overflow.
const LONGEST_MS: u64 = 1 << 52;

/// What is in force for one topic. `None` is unlimited.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicSettings {
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub segment_bytes: u64,
    pub segment_age: Duration,
    /// `message.timestamp.type` is `LogAppendTime`.
    pub log_append_time: bool,
    pub timestamp_after_max: Option<Duration>,
    pub timestamp_before_max: Option<Duration>,
    pub max_message_bytes: usize,
    /// `None` where nobody set it: then 2, or 1 with a single replica.
    pub min_insync_replicas: Option<u32>,
    pub unclean_leader_election: bool,
    pub write_caching: bool,
}

impl TopicSettings {
    pub fn resolve(topic: &SettingMap, overrides: &SettingMap, configured: &SettingMap) -> Self {
        let layers = Layers { topic, overrides, configured };
        let retention = layers.duration(&table::RETENTION);
        let retention_bytes: Option<u64> = layers.number(&table::RETENTION_BYTES);

        // Records go a segment at a time, so segments of a tenth of the limit overshoot it by a tenth at most.
        let segment_bytes = retention_bytes
            .map_or(LARGEST_SEGMENT_BYTES, |bytes| (bytes / 10).clamp(SMALLEST_SEGMENT_BYTES, LARGEST_SEGMENT_BYTES));
        let segment_age = layers.number(&table::RETENTION).map_or(LONGEST_SEGMENT_AGE, |millis: u64| {
            Duration::from_millis(millis / 10).clamp(SHORTEST_SEGMENT_AGE, LONGEST_SEGMENT_AGE)
        });
        Self {
            retention,
            retention_bytes,
            segment_bytes: layers.number(&table::SEGMENT_BYTES).unwrap_or(segment_bytes),
            segment_age: layers.duration(&table::SEGMENT_AGE).unwrap_or(segment_age),
            log_append_time: layers.is(&table::TIMESTAMP_TYPE, table::LOG_APPEND_TIME),
            timestamp_after_max: layers.duration(&table::TIMESTAMP_AFTER_MAX),
            timestamp_before_max: layers.duration(&table::TIMESTAMP_BEFORE_MAX),
            max_message_bytes: layers.number(&table::MAX_MESSAGE_BYTES).unwrap_or_default(),
            min_insync_replicas: layers.number(&table::MIN_INSYNC_REPLICAS),
            unclean_leader_election: layers.is(&table::UNCLEAN_ELECTION, "true"),
            write_caching: layers.is(&table::WRITE_CACHING, "true"),
        }
    }

    /// The minimum ISR of a partition with that many replicas.
    pub fn min_isr(&self, replicas: u32) -> u32 {
        self.min_insync_replicas.unwrap_or(2).min(replicas)
    }
}

impl Default for TopicSettings {
    fn default() -> Self {
        Self::resolve(NONE, NONE, NONE)
    }
}

/// What is in force for the cluster as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterSettings {
    /// `None` where nobody set it: then 3, or 1 in a cluster of one.
    pub default_replication_factor: Option<u32>,
    pub num_partitions: u32,
    pub auto_create_topics: bool,
    pub replica_lag_time_max: Duration,
    pub broker_session_timeout: Duration,
}

impl ClusterSettings {
    pub fn resolve(overrides: &SettingMap, configured: &SettingMap) -> Self {
        let layers = Layers { topic: NONE, overrides, configured };
        Self {
            default_replication_factor: layers.number(&table::REPLICATION_FACTOR),
            num_partitions: layers.number(&table::NUM_PARTITIONS).unwrap_or_default(),
            auto_create_topics: layers.is(&table::AUTO_CREATE_TOPICS, "true"),
            replica_lag_time_max: layers.duration(&table::REPLICA_LAG_TIME_MAX).unwrap_or_default(),
            broker_session_timeout: layers.duration(&table::SESSION_TIMEOUT).unwrap_or_default(),
        }
    }

    /// The replicas of a new topic that names no number.
    pub fn replication_factor(&self, cluster_of_one: bool) -> u32 {
        self.default_replication_factor.unwrap_or(if cluster_of_one { 1 } else { 3 })
    }
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self::resolve(NONE, NONE)
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    /// The configuration of a majority of the controllers.
    Configuration,
    /// `cluster config set`.
    Cluster,
    Topic,
}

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
    let name_of = |definition: &Definition| (definition.scope != Scope::Node).then_some(definition.name);
    Layers { topic: NONE, overrides, configured }.describe(name_of, replicas)
}

const NONE: &SettingMap = &SettingMap::new();

pub(super) struct Layers<'a> {
    topic: &'a SettingMap,
    overrides: &'a SettingMap,
    configured: &'a SettingMap,
}

impl<'a> Layers<'a> {
    pub(super) fn of_configuration(configured: &'a SettingMap) -> Self {
        Self { topic: NONE, overrides: NONE, configured }
    }

    fn value(&self, definition: &Definition) -> Option<(&str, Source)> {
        let given = [
            (definition.topic_name().and_then(|name| self.topic.get(name)), Source::Topic),
            (self.overrides.get(definition.name), Source::Cluster),
            (self.configured.get(definition.name), Source::Configuration),
        ];
        let first = given.into_iter().find_map(|(value, source)| Some((value?.as_str(), source)));
        first.or(definition.default.map(|value| (value, Source::Default)))
    }

    /// `None` for -1, and where there is neither a value nor a fixed default.
    pub(super) fn number<T: TryFrom<u64>>(&self, definition: &Definition) -> Option<T> {
        T::try_from(self.value(definition)?.0.parse().ok()?).ok()
    }

    fn duration(&self, definition: &Definition) -> Option<Duration> {
        self.number(definition).map(|millis: u64| Duration::from_millis(millis.min(LONGEST_MS)))
    }

    fn is(&self, definition: &Definition, word: &str) -> bool {
        self.value(definition).is_some_and(|(value, _)| value == word)
    }

    fn describe(&self, name_of: impl Fn(&Definition) -> Option<&'static str>, replicas: u32) -> Vec<Described> {
        let topic = TopicSettings::resolve(self.topic, self.overrides, self.configured);
        let derived = [
            (table::SEGMENT_BYTES.name, topic.segment_bytes.to_string()),
            (table::SEGMENT_AGE.name, topic.segment_age.as_millis().to_string()),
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
