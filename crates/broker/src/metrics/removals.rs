//! What retention has removed from the partitions led here, by rule. These are the removals that the audit log gets.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use skidway_model::retention::{Removal, Rule};

use super::ByName;

/// The local rules are not among them, as they leave the records in the object store.
const RULES: [(Rule, &str); 5] = [
    (Rule::Time, "time"),
    (Rule::Size, "size"),
    (Rule::Ceiling, "ceiling"),
    (Rule::Compaction, "compaction"),
    (Rule::TieringOff, "tiering_off"),
];

#[derive(Default)]
pub struct Removals {
    records: ByName,
    bytes: ByName,
}

impl Removals {
    pub fn count(&self, removal: &Removal) {
        for (_, rule) in RULES.into_iter().filter(|(rule, _)| *rule == removal.rule) {
            let [records, bytes] = self.counters_of(rule);
            records.inc_by(removal.records);
            bytes.inc_by(removal.bytes);
        }
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        // A counter that began with its first event would hide that from `rate`.
        for (_, rule) in RULES {
            self.counters_of(rule);
        }
        registry.register("skidway_retention_removed_records", "Records that retention removed", self.records.clone());
        registry.register("skidway_retention_removed_bytes", "The size of one copy of them", self.bytes.clone());
    }

    fn counters_of(&self, rule: &'static str) -> [Counter; 2] {
        [&self.records, &self.bytes].map(|family| family.get_or_create_owned(&[("rule", rule)]))
    }
}
