//! The table of every setting.

use super::{Kind, console, lifecycle, logins, moves, network};

/// The most partitions that one topic may have.
pub const MAX_PARTITIONS: u32 = 10_000;

const MAX_REPLICAS: u64 = 100;
pub(super) const MINUTE_MS: u64 = 60_000;
pub(super) const HOUR_MS: u64 = 60 * MINUTE_MS;

/// Kafka's numbers are signed, and its tools read ours.
pub(super) const LARGEST: u64 = i64::MAX as u64;

/// What a setting applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A topic, under this name. The cluster's value is the default for all topics.
    Topic(&'static str),
    /// A topic only. It has no default for the cluster, which a configuration file could change unchecked.
    OneTopic,
    Cluster,
    /// The node in whose configuration it stands.
    Node,
}

/// Another name for a setting.
#[derive(Clone, Copy, Debug)]
pub struct Alias {
    pub name: &'static str,
    /// What a plain number given under this name is multiplied by.
    pub scale: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    /// The canonical name, other than on a topic.
    pub name: &'static str,
    pub scope: Scope,
    /// Within one source, `name` wins over these, and each of these over the next.
    pub aliases: &'static [Alias],
    pub kind: Kind,
    /// `None` where it follows from other settings, or from the cluster.
    pub default: Option<&'static str>,
    pub doc: &'static str,
}

impl Definition {
    /// Its canonical name on a topic, if a topic can have it.
    pub fn topic_name(&self) -> Option<&'static str> {
        match self.scope {
            Scope::Topic(name) => Some(name),
            Scope::OneTopic => Some(self.name),
            Scope::Cluster | Scope::Node => None,
        }
    }

    /// Its canonical name for the cluster, if the cluster can have it.
    pub fn cluster_name(&self) -> Option<&'static str> {
        matches!(self.scope, Scope::Topic(_) | Scope::Cluster).then_some(self.name)
    }

    /// Every name that it goes by, the one that wins first.
    pub fn spellings(&self) -> impl Iterator<Item = Alias> {
        let on_topic = self.topic_name().filter(|name| *name != self.name).map(alias);
        std::iter::once(alias(self.name)).chain(on_topic).chain(self.aliases.iter().copied())
    }
}

pub(super) const fn alias(name: &'static str) -> Alias {
    Alias { name, scale: 1 }
}

pub const DEFINITIONS: &[Definition] = &[
    CLEANUP_POLICY,
    RETENTION,
    RETENTION_BYTES,
    SEGMENT_BYTES,
    SEGMENT_AGE,
    TIMESTAMP_TYPE,
    TIMESTAMP_AFTER_MAX,
    TIMESTAMP_BEFORE_MAX,
    MAX_MESSAGE_BYTES,
    MIN_INSYNC_REPLICAS,
    UNCLEAN_ELECTION,
    WRITE_CACHING,
    lifecycle::TOMBSTONE_RETENTION,
    lifecycle::DIRTY_RATIO,
    lifecycle::MIN_COMPACTION_LAG,
    lifecycle::MAX_COMPACTION_LAG,
    lifecycle::LOCAL_RETENTION,
    lifecycle::LOCAL_RETENTION_BYTES,
    lifecycle::RETENTION_MIN,
    lifecycle::RETENTION_MAX,
    lifecycle::RETENTION_GRACE,
    lifecycle::REMOTE_ENABLE,
    lifecycle::REMOTE_DELETE_ON_DISABLE,
    REPLICATION_FACTOR,
    NUM_PARTITIONS,
    AUTO_CREATE_TOPICS,
    REPLICA_LAG_TIME_MAX,
    moves::MOVE_RATE,
    moves::MOVES_PER_BROKER,
    SESSION_TIMEOUT,
    lifecycle::REMOTE_URL,
    OFFSETS_RETENTION,
    OFFSETS_PARTITIONS,
    moves::RACK,
    network::CERTIFICATE,
    network::KEY,
    network::AUTHORITIES,
    network::LISTENERS,
    network::CLIENT_CERTIFICATES,
    network::CLUSTER_CERTIFICATE,
    network::CLUSTER_KEY,
    network::CLUSTER_AUTHORITIES,
    network::MAX_CONNECTIONS,
    network::MAX_CONNECTIONS_PER_IP,
    network::SETUP_TIMEOUT,
    network::MAX_IDLE,
    network::ARRIVING_BYTES,
    MIN_FREE_BYTES,
    STORAGE_MAX_BYTES,
    SCRUB_RATE,
    BACKGROUND_RATE,
    lifecycle::CLEANER_THREADS,
    lifecycle::CLEANER_RATE,
    lifecycle::CLEANER_MEMORY,
    lifecycle::REMOTE_CACHE_BYTES,
    SNAPSHOT_ENTRIES,
    logins::REQUIRED,
    logins::ADMIN_USER,
    logins::ADMIN_PASSWORD_FILE,
    console::RECORDS_WITHOUT_LOGIN,
    console::URL,
    console::HOSTS,
];

pub(super) const CLEANUP_POLICY: Definition = Definition {
    name: "log.cleanup.policy",
    scope: Scope::Topic("cleanup.policy"),
    aliases: &[],
    kind: Kind::Policy,
    default: Some("delete"),
    doc: "Whether old segments are deleted, a key's earlier records are removed, or both.",
};

pub(super) const RETENTION: Definition = Definition {
    name: "log.retention.ms",
    scope: Scope::Topic("retention.ms"),
    aliases: &[
        Alias { name: "log.retention.minutes", scale: MINUTE_MS },
        Alias { name: "log.retention.hours", scale: HOUR_MS },
    ],
    kind: Kind::Duration { min: 0, max: LARGEST, unlimited: true },
    default: Some("604800000"),
    doc: "A segment is deleted once its newest timestamp is this old.",
};

pub(super) const RETENTION_BYTES: Definition = Definition {
    name: "log.retention.bytes",
    scope: Scope::Topic("retention.bytes"),
    aliases: &[],
    kind: Kind::Size { min: 0, max: LARGEST, unlimited: true },
    default: Some("-1"),
    doc: "A partition's oldest segment is deleted if this much remains without it.",
};

pub(super) const SEGMENT_BYTES: Definition = Definition {
    name: "log.segment.bytes",
    scope: Scope::Topic("segment.bytes"),
    aliases: &[],
    kind: Kind::Size { min: 16 << 10, max: 2 << 30, unlimited: false },
    default: None,
    doc: "The size at which a new segment starts.",
};

pub(super) const SEGMENT_AGE: Definition = Definition {
    name: "log.roll.ms",
    scope: Scope::Topic("segment.ms"),
    aliases: &[
        alias("log.segment.ms"),
        Alias { name: "log.roll.minutes", scale: MINUTE_MS },
        Alias { name: "log.roll.hours", scale: HOUR_MS },
    ],
    kind: Kind::Duration { min: 1, max: LARGEST, unlimited: false },
    default: None,
    doc: "The age at which a new segment starts.",
};

pub(super) const LOG_APPEND_TIME: &str = "LogAppendTime";

pub(super) const TIMESTAMP_TYPE: Definition = Definition {
    name: "log.message.timestamp.type",
    scope: Scope::Topic("message.timestamp.type"),
    aliases: &[],
    kind: Kind::Word(&["CreateTime", LOG_APPEND_TIME]),
    default: Some("CreateTime"),
    doc: "Whether a record carries its producer's time or the leader's.",
};

pub(super) const TIMESTAMP_AFTER_MAX: Definition = Definition {
    name: "log.message.timestamp.after.max.ms",
    scope: Scope::Topic("message.timestamp.after.max.ms"),
    aliases: &[],
    kind: Kind::Duration { min: 0, max: LARGEST, unlimited: true },
    default: Some("3600000"),
    doc: "How far a producer's timestamp may be ahead of the leader's clock.",
};

pub(super) const TIMESTAMP_BEFORE_MAX: Definition = Definition {
    name: "log.message.timestamp.before.max.ms",
    scope: Scope::Topic("message.timestamp.before.max.ms"),
    aliases: &[],
    kind: Kind::Duration { min: 0, max: LARGEST, unlimited: true },
    default: Some("-1"),
    doc: "How far a producer's timestamp may be behind the leader's clock.",
};

pub(super) const MAX_MESSAGE_BYTES: Definition = Definition {
    name: "max.message.bytes",
    scope: Scope::Topic("max.message.bytes"),
    aliases: &[alias("message.max.bytes")],
    kind: Kind::Size { min: 100, max: 64 << 20, unlimited: false },
    default: Some("1048637"),
    doc: "The largest batch that is taken, as it is sent.",
};

pub const MIN_INSYNC_REPLICAS: Definition = Definition {
    name: "min.insync.replicas",
    scope: Scope::Topic("min.insync.replicas"),
    aliases: &[],
    kind: Kind::Count { min: 1, max: MAX_REPLICAS },
    default: None,
    doc: "How many replicas must be in sync for a record to be committed.",
};

pub(super) const UNCLEAN_ELECTION: Definition = Definition {
    name: "unclean.leader.election.enable",
    scope: Scope::Topic("unclean.leader.election.enable"),
    aliases: &[],
    kind: Kind::BOOLEAN,
    default: Some("false"),
    doc: "With no safe leader at hand, elect the best running replica, and lose what it lacks.",
};

pub(super) const WRITE_CACHING: Definition = Definition {
    name: "write.caching",
    scope: Scope::Topic("write.caching"),
    aliases: &[],
    kind: Kind::BOOLEAN,
    default: Some("false"),
    doc: "Acknowledge writes before they are synced to disk.",
};

pub(super) const REPLICATION_FACTOR: Definition = Definition {
    name: "default.replication.factor",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::Count { min: 1, max: MAX_REPLICAS },
    default: None,
    doc: "The replicas of a new topic that names no number.",
};

pub(super) const NUM_PARTITIONS: Definition = Definition {
    name: "num.partitions",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::Count { min: 1, max: MAX_PARTITIONS as u64 },
    default: Some("1"),
    doc: "The partitions of a new topic that names no number.",
};

pub(super) const AUTO_CREATE_TOPICS: Definition = Definition {
    name: "auto.create.topics.enable",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::BOOLEAN,
    default: Some("false"),
    doc: "Create a missing topic when a producer writes to it.",
};

pub(super) const REPLICA_LAG_TIME_MAX: Definition = Definition {
    name: "replica.lag.time.max.ms",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::Duration { min: 100, max: HOUR_MS, unlimited: false },
    default: Some("10000"),
    doc: "A follower that has not caught up for this long leaves the ISR.",
};

pub(super) const SESSION_TIMEOUT: Definition = Definition {
    name: "broker.session.timeout.ms",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::Duration { min: 500, max: HOUR_MS, unlimited: false },
    default: Some("3000"),
    doc: "A broker that is silent for this long is fenced.",
};

pub(super) const OFFSETS_RETENTION: Definition = Definition {
    name: "offsets.retention.ms",
    scope: Scope::Cluster,
    aliases: &[Alias { name: "offsets.retention.minutes", scale: MINUTE_MS }],
    kind: Kind::Duration { min: 1000, max: LARGEST, unlimited: true },
    default: Some("604800000"),
    doc: "A group's offsets expire once it has had no member and no commit for this long.",
};

pub(super) const OFFSETS_PARTITIONS: Definition = Definition {
    name: "offsets.topic.num.partitions",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::Count { min: 1, max: 1000 },
    default: Some("12"),
    doc: "The partitions of the groups' own topic, when it is created.",
};

pub(super) const MIN_FREE_BYTES: Definition = Definition {
    name: "storage.min.free.bytes",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Size { min: 0, max: LARGEST, unlimited: false },
    default: None,
    doc: "Writes are refused while the volume has less free space than this.",
};

pub(super) const STORAGE_MAX_BYTES: Definition = Definition {
    name: "storage.max.bytes",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Size { min: 1, max: LARGEST, unlimited: true },
    default: Some("-1"),
    doc: "Writes are refused while the broker's logs take this much.",
};

pub(super) const SCRUB_RATE: Definition = Definition {
    name: "storage.scrub.bytes.per.second",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Size { min: 0, max: LARGEST, unlimited: false },
    default: Some("4194304"),
    doc: "How fast old segments are reread in search of damage; 0 turns that off.",
};

pub(super) const BACKGROUND_RATE: Definition = Definition {
    name: "storage.background.min.bytes.per.second",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Size { min: 1 << 20, max: LARGEST, unlimited: false },
    default: Some("12582912"),
    doc: "Each cold read, and each copy to a replica that is behind, keeps this rate beside producers.",
};

pub(super) const SNAPSHOT_ENTRIES: Definition = Definition {
    name: "metadata.snapshot.entries",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Count { min: 1, max: 1_000_000 },
    default: Some("1000"),
    doc: "How many Raft entries a controller takes between snapshots.",
};
