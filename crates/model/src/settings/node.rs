//! A node's own configuration, gathered from its file, its environment and its flags.

use super::check::{Target, check};
use super::definitions::{self as table, DEFINITIONS, Scope};
use super::layers::Layers;
use super::{ConsoleSettings, NetworkSettings, SettingMap, lifecycle, logins, moves};
use crate::Result;

/// A setting as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub value: String,
    /// Where, for errors: "skidway.properties line 3".
    pub origin: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSettings {
    /// The cluster-wide settings in this node's configuration.
    pub cluster: SettingMap,
    pub rack: Option<String>,
    pub network: NetworkSettings,
    pub console: ConsoleSettings,
    /// `None` where nobody set it: then the smaller of 1 GiB and 5% of the volume.
    pub storage_min_free_bytes: Option<u64>,
    /// `None` is unlimited.
    pub storage_max_bytes: Option<u64>,
    /// 0 turns the scrub off.
    pub scrub_bytes_per_second: u64,
    pub background_bytes_per_second: u64,
    pub cleaner_threads: usize,
    /// `None` is unlimited.
    pub cleaner_bytes_per_second: Option<u64>,
    pub cleaner_memory_bytes: usize,
    pub remote_cache_bytes: usize,
    pub logins_required: bool,
    pub admin_user: String,
    pub admin_password_file: Option<String>,
    pub metadata_snapshot_entries: u64,
}

impl NodeSettings {
    /// Checks every source, and lets each win over those before it, by whichever names they call a setting.
    pub fn resolve(layers: &[Vec<Entry>]) -> Result<Self> {
        let mut settings = SettingMap::new();
        for layer in layers {
            let entries = layer.iter().map(|entry| (entry.name.as_str(), entry.value.as_str(), entry.origin.as_str()));
            settings.extend(check(Target::Node, entries)?);
        }
        Ok(Self::from_checked(&settings))
    }

    fn from_checked(settings: &SettingMap) -> Self {
        let mut cluster = settings.clone();
        for definition in DEFINITIONS.iter().filter(|definition| definition.scope == Scope::Node) {
            cluster.remove(definition.name);
        }
        let layers = Layers::of_configuration(settings);
        Self {
            cluster,
            rack: settings.get(moves::RACK.name).cloned(),
            network: NetworkSettings::from_layers(&layers),
            console: ConsoleSettings::from_layers(&layers),
            storage_min_free_bytes: layers.number(&table::MIN_FREE_BYTES),
            storage_max_bytes: layers.number(&table::STORAGE_MAX_BYTES),
            scrub_bytes_per_second: layers.number(&table::SCRUB_RATE).unwrap_or_default(),
            background_bytes_per_second: layers.number(&table::BACKGROUND_RATE).unwrap_or_default(),
            cleaner_threads: layers.number(&lifecycle::CLEANER_THREADS).unwrap_or_default(),
            cleaner_bytes_per_second: layers.number(&lifecycle::CLEANER_RATE),
            cleaner_memory_bytes: layers.number(&lifecycle::CLEANER_MEMORY).unwrap_or_default(),
            logins_required: layers.is(&logins::REQUIRED, "true"),
            admin_user: layers.text(&logins::ADMIN_USER).unwrap_or_default().to_owned(),
            admin_password_file: layers.text(&logins::ADMIN_PASSWORD_FILE).map(str::to_owned),
            remote_cache_bytes: layers.number(&lifecycle::REMOTE_CACHE_BYTES).unwrap_or_default(),
            metadata_snapshot_entries: layers.number(&table::SNAPSHOT_ENTRIES).unwrap_or_default(),
        }
    }
}

impl Default for NodeSettings {
    fn default() -> Self {
        Self::from_checked(&SettingMap::new())
    }
}

/// Every name that a node's configuration may use, aliases included.
pub fn names() -> Vec<&'static str> {
    let allowed = DEFINITIONS.iter().filter(|definition| definition.scope != Scope::OneTopic);
    allowed.flat_map(|definition| definition.spellings()).map(|spelling| spelling.name).collect()
}

/// The environment variable for a setting: `SKIDWAY_LOG_RETENTION_HOURS` for `log.retention.hours`.
pub fn env_name(name: &str) -> String {
    format!("SKIDWAY_{}", name.to_ascii_uppercase().replace(['.', '-'], "_"))
}
