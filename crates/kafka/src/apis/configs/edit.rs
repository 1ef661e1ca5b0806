//! A change to settings, and what becomes of the settings that Kafka's topics have and Skidway's lack.
//!
//! One that only tunes Kafka's files is accepted, and not kept. One that bears on a guarantee is put in Skidway's terms,
//! or refused. Every other name goes to the controller, which knows it or refuses it.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError as Code;
use skidway_model::settings::{Described, SettingMap, Source};

use crate::errors::{Failure, Outcome};

const WITHOUT_EFFECT: [&str; 12] = [
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.zstd.level",
    "file.delete.delay.ms",
    "follower.replication.throttled.replicas",
    "index.interval.bytes",
    "leader.replication.throttled.replicas",
    "message.downconversion.enable",
    "message.format.version",
    "preallocate",
    "segment.index.bytes",
    "segment.jitter.ms",
];

/// Settings that can have only one value, and why.
pub(super) const FIXED: [(&str, &str, &str); 2] = [
    ("compression.type", "producer", "batches are stored as they are sent, so set it on the producer"),
    ("remote.log.copy.disable", "false", "a tiered topic always uploads its segments"),
];

/// Bounds on what may be unsynced. Syncing every write meets any of them.
const FLUSH_BOUNDS: [&str; 2] = ["flush.messages", "flush.ms"];
const WRITE_CACHING: &str = "write.caching";

const TIMESTAMP_DIFFERENCE: &str = "message.timestamp.difference.max.ms";
const TIMESTAMP_BOUNDS: [&str; 2] = ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"];

#[derive(Debug, Default, PartialEq)]
pub(in crate::apis) struct Edit {
    pub set: SettingMap,
    unset: BTreeSet<String>,
}

fn invalid(message: String) -> Failure {
    Failure::new(Code::InvalidConfig, message)
}

impl Edit {
    pub fn has_no_effect(name: &str) -> bool {
        WITHOUT_EFFECT.contains(&name)
    }

    pub fn set(&mut self, name: &str, value: Option<&str>) -> Outcome<()> {
        self.check_new(name)?;
        let value = value.ok_or_else(|| invalid(format!("the setting {name:?} has no value")))?;
        self.set.insert(name.to_owned(), value.trim().to_owned());
        Ok(())
    }

    pub fn unset(&mut self, name: &str) -> Outcome<()> {
        self.check_new(name)?;
        self.unset.insert(name.to_owned());
        Ok(())
    }

    fn check_new(&self, name: &str) -> Outcome<()> {
        if self.set.contains_key(name) || self.unset.contains(name) {
            return Err(Failure::new(Code::InvalidRequest, format!("the setting {name:?} is given twice")));
        }
        Ok(())
    }

    /// The setting that stands for both bounds on timestamps must not undo one that was set by itself.
    pub fn check_bounds(&self, present: &[Described]) -> Outcome<()> {
        let own =
            |bound: &str| present.iter().find(|it| it.name == bound && it.source == Source::Topic).map(|it| &it.value);
        let [before, after] = TIMESTAMP_BOUNDS;
        if self.check_new(TIMESTAMP_DIFFERENCE).is_err() && own(before) != own(after) {
            return Err(invalid(format!(
                "{TIMESTAMP_DIFFERENCE} would undo {before} or {after}; change those instead"
            )));
        }
        Ok(())
    }

    /// The same edit, in the terms of Skidway's topics.
    pub fn for_topic(mut self) -> Outcome<Self> {
        for name in WITHOUT_EFFECT {
            self.take(name);
        }
        for (name, only, reason) in FIXED {
            if self.take(name).is_some_and(|value| !value.eq_ignore_ascii_case(only)) {
                return Err(invalid(format!("{name} can only be {only}: {reason}")));
            }
        }
        for name in FLUSH_BOUNDS {
            match self.take(name).map(|bound| bound.parse::<i64>()) {
                None | Some(Ok(i64::MAX)) => {}
                Some(Ok(0..)) => {
                    self.unset.remove(WRITE_CACHING);
                    let caching = self.set.insert(WRITE_CACHING.to_owned(), "false".to_owned());
                    if caching.is_some_and(|caching| !caching.eq_ignore_ascii_case("false")) {
                        return Err(invalid(format!("{name} cannot be kept with {WRITE_CACHING}=true; drop one")));
                    }
                }
                Some(_) => return Err(invalid(format!("{name} must be a number that is not negative"))),
            }
        }
        let (is_dropped, difference) = (self.unset.contains(TIMESTAMP_DIFFERENCE), self.take(TIMESTAMP_DIFFERENCE));
        for bound in TIMESTAMP_BOUNDS {
            if self.check_new(bound).is_ok() {
                self.set.extend(difference.clone().map(|value| (bound.to_owned(), value)));
                self.unset.extend(is_dropped.then(|| bound.to_owned()));
            }
        }
        Ok(self)
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.unset.remove(name);
        self.set.remove(name)
    }

    /// What to set and what to unset, so that nothing else remains of the `replaced` settings.
    pub fn replacing(
        mut self,
        replaced: &[Described],
        canonical: fn(&str) -> skidway_model::Result<&'static str>,
    ) -> (SettingMap, Vec<String>) {
        let kept: BTreeSet<_> = self.set.keys().filter_map(|name| canonical(name).ok()).collect();
        let dropped = replaced.iter().filter(|setting| !kept.contains(setting.name.as_str()));
        self.unset.extend(dropped.map(|setting| setting.name.clone()));
        (self.set, self.unset.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use skidway_model::settings::canonical_topic_name;

    use super::*;

    /// `name=value` sets, and a bare name unsets.
    fn edit(text: &str) -> Edit {
        let mut edit = Edit::default();
        for item in text.split_whitespace() {
            match item.split_once('=') {
                Some((name, value)) => edit.set(name, Some(value)).unwrap(),
                None => edit.unset(item).unwrap(),
            }
        }
        edit
    }

    #[test]
    fn a_setting_of_kafkas_is_dropped_or_put_in_skidways_terms() {
        let [before, after] = TIMESTAMP_BOUNDS;
        for (given, meant) in [
            ("segment.index.bytes=1 preallocate retention.max.ms=1d mistyped=1", "retention.max.ms=1d mistyped=1"),
            ("compression.type=producer flush.ms=9223372036854775807 flush.messages", ""),
            ("flush.messages=1 flush.ms=0 write.caching", "write.caching=false"),
            (&format!("{TIMESTAMP_DIFFERENCE}=5 {after}=1"), &format!("{before}=5 {after}=1")),
            (TIMESTAMP_DIFFERENCE, &format!("{before} {after}")),
        ] {
            assert_eq!(edit(given).for_topic().unwrap(), edit(meant), "{given}");
        }
    }

    #[test]
    fn a_guarantee_that_cannot_be_kept_is_refused() {
        for given in ["compression.type=zstd", "flush.ms=5 write.caching=true", "flush.messages=x"] {
            let failure = edit(given).for_topic().unwrap_err();
            assert_eq!(failure.code, Code::InvalidConfig);
            assert!(failure.message.starts_with(given.split('=').next().unwrap()), "{failure:?}");
        }
    }

    #[test]
    fn a_bound_that_was_set_by_itself_is_not_undone() {
        let own =
            TIMESTAMP_BOUNDS.map(|name| Described { name: name.into(), value: "1".into(), source: Source::Topic });
        assert!(edit(TIMESTAMP_DIFFERENCE).check_bounds(&own).is_ok());
        assert!(edit(TIMESTAMP_DIFFERENCE).check_bounds(&own[1..]).is_err());
        assert!(edit("retention.ms=1").check_bounds(&own[1..]).is_ok());
    }

    #[test]
    fn no_setting_of_skidways_is_taken_for_one_of_kafkas() {
        let names = WITHOUT_EFFECT.into_iter().chain(FIXED.map(|(name, ..)| name)).chain(FLUSH_BOUNDS);
        assert!(names.chain([TIMESTAMP_DIFFERENCE]).all(|name| canonical_topic_name(name).is_err()));
    }

    #[test]
    fn replacing_drops_what_is_not_set_under_any_name() {
        let own = ["retention.ms", "segment.ms"];
        let own = own.map(|name| Described { name: name.into(), value: "1".into(), source: Source::Topic });
        assert_eq!(edit("log.retention.hours=1").replacing(&own, canonical_topic_name).1, ["segment.ms"]);
    }
}
