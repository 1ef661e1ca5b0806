//! Settings on the wire.

use skidway_model::settings::{Described, Source};

use crate::v1;

impl From<Described> for v1::Setting {
    fn from(setting: Described) -> Self {
        let source = match setting.source {
            Source::Default => v1::SettingSource::Default,
            Source::Configuration => v1::SettingSource::Configuration,
            Source::Cluster => v1::SettingSource::Cluster,
            Source::Topic => v1::SettingSource::Topic,
        };
        Self { name: setting.name, value: setting.value, source: source.into() }
    }
}
