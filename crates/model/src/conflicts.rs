//! Settings that are each valid, and wrong together.

use std::time::Duration;

use crate::metadata::{Metadata, Topic};
use crate::settings::{ClusterSettings, MIN_INSYNC_REPLICAS, Minimum, REMOTE_URL, SettingMap, TopicSettings};
use crate::{Error, ErrorCode, Result, TopicId};

/// The layers of settings that apply to a topic, before or after a change.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub own: &'a SettingMap,
    pub overrides: &'a SettingMap,
    pub configured: &'a SettingMap,
}

impl<'a> Layers<'a> {
    pub fn of(metadata: &'a Metadata, own: &'a SettingMap) -> Self {
        Self { own, overrides: &metadata.overrides, configured: &metadata.configured }
    }

    pub fn resolve(self) -> TopicSettings {
        TopicSettings::resolve(self.own, self.overrides, self.configured)
    }
}

/// Fails on a conflict that the change from `before` would bring about, with the setting to blame as the error's field.
/// One that the controllers' configuration has caused already does not stand in the way of other changes.
pub fn check(topic: &Topic, before: Layers, after: Layers) -> Result<()> {
    let known = conflicts(topic, before);
    conflicts(topic, after).into_iter().find(|conflict| !known.contains(conflict)).map_or(Ok(()), Err)
}

/// What a cluster with an object store and no other defaults would say of a new topic's checked settings.
pub fn check_offline(name: &str, own: &SettingMap, replicas: u32) -> Result<()> {
    check_min_isr(name, own, replicas)?;
    let (none, with_store) =
        (SettingMap::new(), SettingMap::from([(REMOTE_URL.name.to_owned(), "file:///".to_owned())]));
    let topic =
        Topic { id: TopicId::from_u128(0), name: name.to_owned(), settings: own.clone(), partitions: Vec::new() };
    let layers = Layers { own, overrides: &with_store, configured: &none };
    check(&topic, Layers { own: &none, ..layers }, layers)
}

/// A topic's own minimum must be one that it can meet. The cluster's default is capped instead (R7).
pub fn check_min_isr(topic: &str, settings: &SettingMap, replicas: u32) -> Result<()> {
    let name = MIN_INSYNC_REPLICAS.name;
    let Some(minimum) = settings.get(name).and_then(|value| value.parse::<u32>().ok()).filter(|min| *min > replicas)
    else {
        return Ok(());
    };
    let message = format!("{name} is {minimum}, above the replica count of topic {topic}; use at most {replicas}");
    Err(Error::new(ErrorCode::InvalidSetting, message).with_field(format!("config.{name}")))
}

/// Whether the topic has records in the object store, or may be putting some there.
pub fn uses_store(topic: &Topic, settings: &TopicSettings) -> bool {
    let mut spans = topic.partitions.iter().filter_map(|state| Some(state.remote.as_ref()?.span));
    settings.tiering.is_some() || spans.any(|span| span.base_offset < span.end_offset)
}

fn conflicts(topic: &Topic, layers: Layers) -> Vec<Error> {
    let (settings, mut found) = (layers.resolve(), Vec::new());
    let mut add = |code, setting: &str, fault: &str| {
        let message = format!("{setting} of topic {} {fault}", topic.name);
        found.push(Error::new(code, message).with_field(format!("config.{setting}")));
    };
    let mut limit = |lower_name: &str, lower: Option<u128>, upper_name: &str, upper: Option<u128>| {
        if let Some(upper) = upper.filter(|upper| lower.is_none_or(|lower| lower > *upper)) {
            let lower = lower.map_or_else(|| "unlimited".to_owned(), |lower| lower.to_string());
            let fault = format!("would be {lower}, above its {upper_name} of {upper}; change one of them");
            add(ErrorCode::InvalidSetting, lower_name, &fault);
        }
    };
    let millis = |age: Option<Duration>| age.map(|age| age.as_millis());

    if let Minimum::For(age) = settings.minimum {
        limit("retention.min.ms", millis(Some(age)), "retention.max.ms", millis(settings.maximum));
    }
    if let Some(compaction) = settings.compaction {
        let (least, most) = (millis(Some(compaction.min_lag)), millis(compaction.max_lag));
        limit("min.compaction.lag.ms", least, "max.compaction.lag.ms", most);
    }
    if let Some(local) = settings.tiering {
        // The built-in seven days are nobody's choice, and simply apply first.
        let is_chosen = layers.own.contains_key("retention.ms")
            || [layers.overrides, layers.configured].iter().any(|map| map.contains_key("log.retention.ms"));
        let total = millis(settings.retention).filter(|_| is_chosen);
        limit("local.retention.ms", millis(local.retention), "retention.ms", total);
        let [bytes, total] = [local.retention_bytes, settings.retention_bytes].map(|bytes| bytes.map(u128::from));
        limit("local.retention.bytes", bytes, "retention.bytes", total);
        if ClusterSettings::resolve(layers.overrides, layers.configured).remote_storage_url.is_none() {
            let fault = "needs an object store; set remote.storage.url with `skidway cluster config set`";
            add(ErrorCode::InvalidSetting, "remote.storage.enable", fault);
        }
    }
    if settings.compaction.is_some() && uses_store(topic, &settings) {
        let fault = "cannot include compact while the topic is tiered or has records in the object store; use delete, \
                     or turn remote.storage.enable off and let those records go first";
        add(ErrorCode::InvalidSetting, "cleanup.policy", fault);
    }
    if settings.drops_remote && settings.minimum != Minimum::Off && uses_store(topic, &settings) {
        let fault = "would delete records that retention.min.ms protects; set it to false";
        add(ErrorCode::RetentionHold, "remote.log.delete.on.disable", fault);
    }
    found
}
