//! Retention's rules, settings and worst cases on the wire.

use std::time::Duration;

use skidway_model::retention::Rule;
use skidway_model::settings::{Minimum, TopicSettings};
use skidway_model::sizing::{Unbounded, WorstCase};

use crate::v1;

impl From<Rule> for v1::RetentionRule {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::Time => Self::Time,
            Rule::Size => Self::Size,
            Rule::Ceiling => Self::Ceiling,
            Rule::Compaction => Self::Compaction,
            Rule::LocalTime => Self::LocalTime,
            Rule::LocalSize => Self::LocalSize,
            Rule::TieringOff => Self::TieringOff,
        }
    }
}

impl From<WorstCase> for v1::WorstCase {
    fn from(worst_case: WorstCase) -> Self {
        let unbounded = match worst_case {
            Ok(_) => v1::Unbounded::Unspecified,
            Err(Unbounded::NoSizeLimit) => v1::Unbounded::NoSizeLimit,
            Err(Unbounded::CompactOnly) => v1::Unbounded::CompactOnly,
            Err(Unbounded::Minimum) => v1::Unbounded::Minimum,
        };
        Self { bytes: worst_case.ok(), unbounded: unbounded.into() }
    }
}

impl From<&TopicSettings> for v1::RetentionPolicy {
    fn from(settings: &TopicSettings) -> Self {
        let millis = |age: Duration| age.as_millis() as u64;
        Self {
            retention_ms: settings.retention.map(millis),
            retention_bytes: settings.retention_bytes,
            segment_bytes: settings.segment_bytes,
            segment_ms: millis(settings.segment_age),
            compacted: settings.compaction.is_some(),
            min_ms: if let Minimum::For(age) = settings.minimum { Some(millis(age)) } else { None },
            hold: settings.minimum == Minimum::Forever,
            max_ms: settings.maximum.map(millis),
            grace_ms: millis(settings.grace),
            ceiling_suspended: settings.maximum.is_some() && settings.ceiling().is_none(),
            tiered: settings.tiering.is_some(),
            local_retention_ms: settings.tiering.and_then(|local| local.retention).map(millis),
            local_retention_bytes: settings.tiering.and_then(|local| local.retention_bytes),
        }
    }
}
