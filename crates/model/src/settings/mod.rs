//! Settings.

use std::collections::BTreeMap;
use std::time::Duration;

/// Checked settings by their canonical names, with values as plain numbers or words.
pub type SettingMap = BTreeMap<String, String>;

/// What is in force for one topic. `None` is unlimited.
#[derive(Clone, Debug, Default, PartialEq)]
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
    pub fn resolve(_topic: &SettingMap, _overrides: &SettingMap, _configured: &SettingMap) -> Self {
        Self::default()
    }
}

/// What is in force for the cluster as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSettings {
    /// `None` where nobody set it: then 3, or 1 in a cluster of one.
    pub default_replication_factor: Option<u32>,
    pub num_partitions: u32,
    pub auto_create_topics: bool,
    pub replica_lag_time_max: Duration,
    pub broker_session_timeout: Duration,
}

impl ClusterSettings {
    pub fn resolve(_overrides: &SettingMap, _configured: &SettingMap) -> Self {
        Self::default()
    }
}
