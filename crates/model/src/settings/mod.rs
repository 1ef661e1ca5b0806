//! Settings: their names, their values, and what is in force.
//!
//! [`DEFINITIONS`] lists them all. What a user writes is checked once, on the way in, and becomes a [`SettingMap`] of
//! canonical names and plain values. A topic's own map wins over the cluster's overrides, which win over the
//! controllers' configuration, which wins over the defaults.

mod check;
mod console;
mod definitions;
mod describe;
mod in_force;
mod layers;
mod lifecycle;
mod logins;
mod moves;
mod network;
mod node;
mod properties;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;

pub use check::{canonical_cluster_name, canonical_topic_name, check_cluster_settings, check_topic_settings};
pub use console::ConsoleSettings;
pub use definitions::{Alias, DEFINITIONS, Definition, MAX_PARTITIONS, MIN_INSYNC_REPLICAS, Scope};
pub use describe::{Described, describe_cluster, describe_topic};
pub use in_force::{ClusterSettings, Compaction, LocalLimits, Minimum, TopicSettings};
pub use layers::Source;
pub use lifecycle::{REMOTE_ENABLE, REMOTE_URL};
pub use network::{ClientCertificates, NetworkSettings, TlsFiles};
pub use node::{Entry, NodeSettings, env_name, names};
pub use properties::{decode_text, parse_properties};
pub use value::{Kind, parse_duration, parse_size};

use crate::{Error, ErrorCode};

/// Checked settings by their canonical names, with values as plain numbers or words.
pub type SettingMap = BTreeMap<String, String>;

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidSetting, message)
}

/// Says where the faulty text was written, if that is known.
fn located(origin: &str, error: Error) -> Error {
    if origin.is_empty() { error } else { invalid(format!("{origin}: {error}")) }
}

/// The start of a user's text, which is enough to recognize it by.
fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

/// A user's text, made safe for a terminal.
fn quoted(text: &str) -> String {
    let start = clipped(text);
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
