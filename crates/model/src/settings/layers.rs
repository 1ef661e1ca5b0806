//! Looking one setting up: on the topic, in the cluster's overrides, in the configuration, and last among the defaults.

use std::time::Duration;

use super::SettingMap;
use super::definitions::Definition;

/// Over 100,000 years. Longer durations are cut to it, so that adding one to a clock's reading cannot overflow.
const LONGEST_MS: u64 = 1 << 52;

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

pub(super) const NONE: &SettingMap = &SettingMap::new();

pub(super) struct Layers<'a> {
    pub topic: &'a SettingMap,
    pub overrides: &'a SettingMap,
    pub configured: &'a SettingMap,
}

impl<'a> Layers<'a> {
    pub(super) fn of_configuration(configured: &'a SettingMap) -> Self {
        Self { topic: NONE, overrides: NONE, configured }
    }

    pub(super) fn value(&self, definition: &Definition) -> Option<(&str, Source)> {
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

    pub(super) fn text(&self, definition: &Definition) -> Option<&str> {
        self.value(definition).map(|(value, _)| value)
    }

    pub(super) fn duration(&self, definition: &Definition) -> Option<Duration> {
        self.number(definition).map(|millis: u64| Duration::from_millis(millis.min(LONGEST_MS)))
    }

    pub(super) fn is(&self, definition: &Definition, word: &str) -> bool {
        self.value(definition).is_some_and(|(value, _)| value == word)
    }
}
