//! What is in force, once a topic's settings, the cluster's and the defaults are laid over each other.

use std::time::Duration;

use super::definitions as table;
use super::layers::{Layers, NONE};
use super::value::{AS_TOTAL, FOREVER};
use super::{SettingMap, lifecycle, moves};
use crate::Timestamp;

const SHORTEST_SEGMENT_AGE: Duration = Duration::from_secs(1);
const LONGEST_SEGMENT_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const SHORTEST_GRACE: Duration = Duration::from_secs(1);
const LONGEST_GRACE: Duration = Duration::from_secs(60 * 60);
const SMALLEST_SEGMENT_BYTES: u64 = 1 << 20;
const LARGEST_SEGMENT_BYTES: u64 = 1 << 30;

/// What is in force for one topic. `None` is unlimited.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicSettings {
    /// This and `retention_bytes` are `None` too where the policy is `compact` alone.
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub compaction: Option<Compaction>,
    pub minimum: Minimum,
    /// `retention.max.ms` as it is set. What applies is [`Self::ceiling`].
    pub maximum: Option<Duration>,
    pub grace: Duration,
    /// Present while `remote.storage.enable` is set.
    pub tiering: Option<LocalLimits>,
    /// Tiering is off, and what is in the object store is to be deleted.
    pub drops_remote: bool,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compaction {
    /// `delete.retention.ms`.
    pub tombstone_retention: Duration,
    pub dirty_ratio: f64,
    pub min_lag: Duration,
    pub max_lag: Option<Duration>,
}

/// `retention.min.ms`. The greater of two keeps records longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Minimum {
    Off,
    For(Duration),
    /// A legal hold.
    Forever,
}

impl Minimum {
    /// Whether a record that was appended at `appended` must stay.
    pub fn protects(self, appended: Timestamp, now: Timestamp) -> bool {
        match self {
            Self::Off => false,
            Self::For(age) => now < appended.plus(age),
            Self::Forever => true,
        }
    }
}

/// How much of a tiered log stays on the brokers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalLimits {
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
}

impl TopicSettings {
    pub fn resolve(topic: &SettingMap, overrides: &SettingMap, configured: &SettingMap) -> Self {
        let layers = Layers { topic, overrides, configured };
        let compacts = !layers.is(&table::CLEANUP_POLICY, "delete");
        let deletes = !layers.is(&table::CLEANUP_POLICY, "compact");
        let retention = layers.duration(&table::RETENTION).filter(|_| deletes);
        let retention_bytes: Option<u64> = layers.number(&table::RETENTION_BYTES).filter(|_| deletes);
        let tiering = layers.is(&lifecycle::REMOTE_ENABLE, "true");
        let tiering = tiering.then(|| layers.local_limits(retention, retention_bytes));
        let minimum = match layers.duration(&lifecycle::RETENTION_MIN) {
            _ if layers.is(&lifecycle::RETENTION_MIN, FOREVER) => Minimum::Forever,
            None | Some(Duration::ZERO) => Minimum::Off,
            Some(age) => Minimum::For(age),
        };
        let maximum = layers.duration(&lifecycle::RETENTION_MAX);
        let grace = maximum.map_or(LONGEST_GRACE, |age| (age / 10).clamp(SHORTEST_GRACE, LONGEST_GRACE));
        // Records go a segment at a time, so segments of a tenth of the limit overshoot it by a tenth at most.
        let bytes = retention_bytes.into_iter().chain(tiering.and_then(|local| local.retention_bytes)).min();
        let segment_bytes = bytes
            .map_or(LARGEST_SEGMENT_BYTES, |bytes| (bytes / 10).clamp(SMALLEST_SEGMENT_BYTES, LARGEST_SEGMENT_BYTES));
        let age = retention.into_iter().chain(tiering.and_then(|local| local.retention)).min();
        let segment_age = age.map_or(LONGEST_SEGMENT_AGE, |age| {
            Duration::from_millis(age.as_millis() as u64 / 10).clamp(SHORTEST_SEGMENT_AGE, LONGEST_SEGMENT_AGE)
        });
        Self {
            retention,
            retention_bytes,
            compaction: compacts.then(|| layers.compaction()),
            minimum,
            maximum,
            grace: layers.duration(&lifecycle::RETENTION_GRACE).unwrap_or(grace),
            tiering,
            drops_remote: tiering.is_none() && layers.is(&lifecycle::REMOTE_DELETE_ON_DISABLE, "true"),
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

    /// The age at which a record is no longer served. A legal hold suspends it.
    pub fn ceiling(&self) -> Option<Duration> {
        self.maximum.filter(|_| self.minimum != Minimum::Forever)
    }

    /// The latest append time that the ceiling has passed.
    pub fn expired_through(&self, now: Timestamp) -> Option<Timestamp> {
        self.ceiling().map(|age| now.minus(age))
    }

    /// Whether segments can go for their size, from the partition or from the brokers' disks.
    pub fn limits_size(&self) -> bool {
        self.retention_bytes.is_some() || self.tiering.as_ref().is_some_and(|local| local.retention_bytes.is_some())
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
    /// `None` is unlimited.
    pub move_bytes_per_second: Option<u64>,
    pub moves_per_broker: usize,
    pub broker_session_timeout: Duration,
    pub remote_storage_url: Option<String>,
    /// `None` is unlimited.
    pub offsets_retention: Option<Duration>,
    pub offsets_partitions: u32,
}

impl ClusterSettings {
    pub fn resolve(overrides: &SettingMap, configured: &SettingMap) -> Self {
        let layers = Layers { topic: NONE, overrides, configured };
        Self {
            default_replication_factor: layers.number(&table::REPLICATION_FACTOR),
            num_partitions: layers.number(&table::NUM_PARTITIONS).unwrap_or_default(),
            auto_create_topics: layers.is(&table::AUTO_CREATE_TOPICS, "true"),
            replica_lag_time_max: layers.duration(&table::REPLICA_LAG_TIME_MAX).unwrap_or_default(),
            move_bytes_per_second: layers.number(&moves::MOVE_RATE),
            moves_per_broker: layers.number(&moves::MOVES_PER_BROKER).unwrap_or_default(),
            broker_session_timeout: layers.duration(&table::SESSION_TIMEOUT).unwrap_or_default(),
            remote_storage_url: layers.value(&lifecycle::REMOTE_URL).map(|(url, _)| url.to_owned()),
            offsets_retention: layers.duration(&table::OFFSETS_RETENTION),
            offsets_partitions: layers.number(&table::OFFSETS_PARTITIONS).unwrap_or_default(),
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

impl Layers<'_> {
    fn compaction(&self) -> Compaction {
        let ratio = self.value(&lifecycle::DIRTY_RATIO).and_then(|(ratio, _)| ratio.parse().ok());
        Compaction {
            tombstone_retention: self.duration(&lifecycle::TOMBSTONE_RETENTION).unwrap_or_default(),
            dirty_ratio: ratio.unwrap_or_default(),
            min_lag: self.duration(&lifecycle::MIN_COMPACTION_LAG).unwrap_or_default(),
            max_lag: self.duration(&lifecycle::MAX_COMPACTION_LAG),
        }
    }

    fn local_limits(&self, retention: Option<Duration>, retention_bytes: Option<u64>) -> LocalLimits {
        let (age, bytes) = (&lifecycle::LOCAL_RETENTION, &lifecycle::LOCAL_RETENTION_BYTES);
        LocalLimits {
            retention: if self.is(age, AS_TOTAL) { retention } else { self.duration(age) },
            retention_bytes: if self.is(bytes, AS_TOTAL) { retention_bytes } else { self.number(bytes) },
        }
    }
}
