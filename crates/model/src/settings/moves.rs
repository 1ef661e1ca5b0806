//! The part of the table of settings that concerns where replicas are, and how they move.

use super::Kind;
use super::definitions::{Definition, LARGEST, Scope};

pub(super) const MOVE_RATE: Definition = Definition {
    name: "replica.move.bytes.per.second",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::Size { min: 1 << 10, max: LARGEST, unlimited: true },
    default: Some("67108864"),
    doc: "How fast each broker sends records to the replicas that moves are adding, besides what is written meanwhile.",
};

pub(super) const MOVES_PER_BROKER: Definition = Definition {
    name: "replica.moves.per.broker",
    scope: Scope::Cluster,
    aliases: &[],
    kind: Kind::Count { min: 1, max: 1000 },
    default: Some("8"),
    doc: "A move stays queued while one of its brokers sends or receives this many new replicas.",
};

pub(super) const RACK: Definition = Definition {
    name: "broker.rack",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Label,
    default: None,
    doc: "The broker's rack or zone. A partition's replicas are spread over as many as there are.",
};
