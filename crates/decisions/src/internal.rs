//! Guards the topic in which the groups keep their offsets.

use skidway_model::metadata::SettingChange;
use skidway_model::settings::{SettingMap, TopicSettings};
use skidway_model::{Error, ErrorCode, OFFSETS_TOPIC, Result};

/// Offsets would be lost under any other values.
const FORCED: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("write.caching", "false"), ("unclean.leader.election.enable", "false")];

/// The settings that a user may change.
const TUNABLE: [&str; 7] = [
    "segment.bytes",
    "segment.ms",
    "min.insync.replicas",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "max.compaction.lag.ms",
    "delete.retention.ms",
];

/// Gives the topic settings of its own wherever a default of the cluster could make it lose or refuse a commit.
pub(super) fn pin_settings(settings: &mut SettingMap) {
    settings.extend(FORCED.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let pinned = [
        ("max.message.bytes", TopicSettings::default().max_message_bytes.to_string()),
        ("message.timestamp.after.max.ms", "-1".to_owned()),
        ("message.timestamp.before.max.ms", "-1".to_owned()),
    ];
    for (name, value) in pinned {
        settings.entry(name.to_owned()).or_insert(value);
    }
}

/// Fails if `topic` is the internal one. `act` is such as "deleted".
pub(super) fn refuse(topic: &str, act: &str) -> Result<()> {
    if topic != OFFSETS_TOPIC {
        return Ok(());
    }
    let message =
        format!("topic {topic} holds the consumer groups' offsets, and cannot be {act} by a user; see `skidway group`");
    Err(Error::new(ErrorCode::InvalidRequest, message).with_field("name"))
}

pub(super) fn check_changes(topic: &str, changes: &[SettingChange]) -> Result<()> {
    let mut fixed = changes.iter().filter(|change| !TUNABLE.contains(&change.name.as_str()));
    let Some(SettingChange { name, .. }) = fixed.next().filter(|_| topic == OFFSETS_TOPIC) else { return Ok(()) };
    let message = format!(
        "{name} cannot be changed on topic {topic}, which holds the consumer groups' offsets; only these can: {}",
        TUNABLE.join(", ")
    );
    Err(Error::new(ErrorCode::InvalidSetting, message))
}
