//! The part of the table of settings that concerns compaction, the guaranteed window and tiering.

use super::Kind;
use super::definitions::{Definition, LARGEST, Scope};

pub(super) const TOMBSTONE_RETENTION: Definition = Definition {
    name: "log.cleaner.delete.retention.ms",
    scope: Scope::Topic("delete.retention.ms"),
    aliases: &[],
    kind: Kind::Duration { min: 0, max: LARGEST, unlimited: false },
    default: Some("86400000"),
    doc: "How long a tombstone stays after compaction first passes it.",
};

pub(super) const DIRTY_RATIO: Definition = Definition {
    name: "log.cleaner.min.cleanable.ratio",
    scope: Scope::Topic("min.cleanable.dirty.ratio"),
    aliases: &[],
    kind: Kind::Ratio,
    default: Some("0.5"),
    doc: "A log is compacted once more than this share of it has not been.",
};

pub(super) const MIN_COMPACTION_LAG: Definition = Definition {
    name: "log.cleaner.min.compaction.lag.ms",
    scope: Scope::Topic("min.compaction.lag.ms"),
    aliases: &[],
    kind: Kind::Duration { min: 0, max: LARGEST, unlimited: false },
    default: Some("0"),
    doc: "A younger record is not compacted.",
};

pub(super) const MAX_COMPACTION_LAG: Definition = Definition {
    name: "log.cleaner.max.compaction.lag.ms",
    scope: Scope::Topic("max.compaction.lag.ms"),
    aliases: &[],
    kind: Kind::Duration { min: 1, max: LARGEST, unlimited: true },
    default: Some("-1"),
    doc: "A record is compacted by this age, whatever the ratio, also on an idle topic.",
};

pub(super) const LOCAL_RETENTION: Definition = Definition {
    name: "log.local.retention.ms",
    scope: Scope::Topic("local.retention.ms"),
    aliases: &[],
    kind: Kind::Local(&Kind::Duration { min: 0, max: LARGEST, unlimited: true }),
    default: Some("-2"),
    doc: "An uploaded segment leaves the brokers' disks once its newest timestamp is this old.",
};

pub(super) const LOCAL_RETENTION_BYTES: Definition = Definition {
    name: "log.local.retention.bytes",
    scope: Scope::Topic("local.retention.bytes"),
    aliases: &[],
    kind: Kind::Local(&Kind::Size { min: 0, max: LARGEST, unlimited: true }),
    default: Some("-2"),
    doc: "An uploaded segment leaves the brokers' disks if this much remains there without it.",
};

pub(super) const RETENTION_MIN: Definition = Definition {
    name: "retention.min.ms",
    scope: Scope::OneTopic,
    aliases: &[],
    kind: Kind::Minimum,
    default: Some("0"),
    doc: "No record is removed before this age, by any means; `forever` is a legal hold.",
};

pub(super) const RETENTION_MAX: Definition = Definition {
    name: "retention.max.ms",
    scope: Scope::OneTopic,
    aliases: &[],
    kind: Kind::Duration { min: 1, max: LARGEST, unlimited: true },
    default: Some("-1"),
    doc: "No record is served after this age.",
};

pub(super) const RETENTION_GRACE: Definition = Definition {
    name: "retention.grace.ms",
    scope: Scope::OneTopic,
    aliases: &[],
    kind: Kind::Duration { min: 1000, max: LARGEST, unlimited: false },
    default: None,
    doc: "This long after `retention.max.ms`, a record's bytes are gone.",
};

pub const REMOTE_ENABLE: Definition = Definition {
    name: "remote.storage.enable",
    scope: Scope::OneTopic,
    aliases: &[],
    kind: Kind::BOOLEAN,
    default: Some("false"),
    doc: "Copy closed segments to the object store.",
};

pub(super) const REMOTE_DELETE_ON_DISABLE: Definition = Definition {
    name: "remote.log.delete.on.disable",
    scope: Scope::OneTopic,
    aliases: &[],
    kind: Kind::BOOLEAN,
    default: Some("false"),
    doc: "While tiering is off, delete what is in the object store.",
};

pub const REMOTE_URL: Definition = Definition {
    name: "remote.storage.url",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::StoreUrl,
    default: None,
    doc: "The object store of tiered topics.",
};

pub(super) const CLEANER_THREADS: Definition = Definition {
    name: "log.cleaner.threads",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Count { min: 1, max: 32 },
    default: Some("1"),
    doc: "How many logs are compacted at once.",
};

pub(super) const CLEANER_RATE: Definition = Definition {
    name: "log.cleaner.io.max.bytes.per.second",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Size { min: 64 << 10, max: LARGEST, unlimited: true },
    default: Some("134217728"),
    doc: "How fast compaction reads and writes, over all its threads.",
};

pub(super) const CLEANER_MEMORY: Definition = Definition {
    name: "log.cleaner.dedupe.buffer.size",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Size { min: 1 << 20, max: LARGEST, unlimited: false },
    default: Some("67108864"),
    doc: "The memory in which compaction compares keys, shared among its threads.",
};

pub(super) const REMOTE_CACHE_BYTES: Definition = Definition {
    name: "remote.storage.cache.bytes",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Size { min: 8 << 20, max: LARGEST, unlimited: false },
    default: Some("33554432"),
    doc: "The memory for records read from the object store.",
};
