//! Settings on the command line, for topics and for the cluster alike. The brokers check names and values.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Value, json};
use skidway_client::admin::{NewTopic, Setting, SettingChange, SettingChanges, SettingSource};

use super::options::Usage;
use super::output::{size, span, table};

/// The `config` and `config_sources` of a JSON result.
#[derive(Serialize)]
pub struct Config<'a> {
    config: BTreeMap<&'a str, &'a str>,
    config_sources: BTreeMap<&'a str, &'static str>,
}

impl<'a> Config<'a> {
    pub fn of(settings: &'a [Setting]) -> Self {
        Self {
            config: settings.iter().map(|setting| (&*setting.name, &*setting.value)).collect(),
            config_sources: settings.iter().map(|setting| (&*setting.name, source(setting))).collect(),
        }
    }
}

pub fn settings_table(settings: &[Setting]) -> String {
    let row = |setting: &Setting| [setting.name.clone(), readable(setting), source(setting).to_owned()];
    table(["SETTING", "VALUE", "SOURCE"], settings.iter().map(row))
}

/// What a change did or would do, in JSON and as text, including to the settings derived from those it names.
pub fn differences(before: &[Setting], after: &[Setting], dry_run: bool) -> Result<(Value, String)> {
    // A setting without a default is listed only while it is set.
    let named = |settings: &[Setting], name: &String| {
        let unset = || Setting { name: name.clone(), value: String::new(), source: SettingSource::Default.into() };
        settings.iter().find(|setting| setting.name == *name).cloned().unwrap_or_else(unset)
    };
    let names: BTreeSet<_> = before.iter().chain(after).map(|setting| &setting.name).collect();
    let pairs = names.into_iter().map(|name| (named(before, name), named(after, name)));
    let changed: Vec<_> = pairs.filter(|(old, new)| old != new).collect();
    let mut json = serde_json::to_value(Config::of(after))?;
    json["dry_run"] = dry_run.into();
    json["changes"] =
        changed.iter().map(|(old, new)| json!({"name": new.name, "from": old.value, "to": new.value})).collect();

    let rows = changed.iter().map(|(old, new)| [new.name.clone(), readable(old), readable(new), source(new).into()]);
    let text = match (changed.is_empty(), dry_run) {
        (true, _) => "no setting changes".to_owned(),
        (false, false) => table(["SETTING", "WAS", "NOW", "SOURCE"], rows),
        (false, true) => table(["SETTING", "NOW", "WOULD BE", "SOURCE"], rows),
    };
    Ok((json, text))
}

/// In JSON, null is a setting that is not set.
pub fn change_json(change: &SettingChange) -> Value {
    json!({"name": change.name, "from": change.old_value, "to": change.new_value})
}

pub fn change_text(SettingChange { name, old_value, new_value, .. }: &SettingChange) -> String {
    let show = |value: &Option<String>| value.as_ref().map_or("(default)".to_owned(), |value| exactly(name, value));
    format!("{name}: {} -> {}", show(old_value), show(new_value))
}

/// A value in the largest unit that loses nothing.
pub fn exactly(name: &str, value: &str) -> String {
    const DURATIONS: &[(u64, &str)] = &[(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    const SIZES: &[(u64, &str)] = &[
        (1 << 40, "TiB"),
        (1_000_000_000_000, "TB"),
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
    ];
    let units = match name.rsplit('.').next() {
        Some("ms") => DURATIONS,
        Some("bytes") => SIZES,
        _ => &[],
    };
    // Sizes with a unit are read back through a float, which is exact below 2^53.
    let number = value.parse::<u64>().ok().filter(|number| (1..1 << 53).contains(number));
    let unit = number.and_then(|number| Some((number, units.iter().find(|(unit, _)| number.is_multiple_of(*unit))?)));
    unit.map_or_else(|| value.to_owned(), |(number, (unit, suffix))| format!("{}{suffix}", number / unit))
}

pub fn changes(set: &[(String, String)], unset: &[String]) -> Result<SettingChanges> {
    let changes = distinct(set)?.into_iter().fold(SettingChanges::new(), |all, (name, value)| all.set(name, value));
    Ok(unset.iter().fold(changes, |all, name| all.unset(name)))
}

pub fn configure(topic: NewTopic, set: &[(String, String)]) -> Result<NewTopic> {
    Ok(distinct(set)?.into_iter().fold(topic, |topic, (name, value)| topic.set(name, value)))
}

/// Settings travel as a map, in which the last of two values would win without a word.
fn distinct(assignments: &[(String, String)]) -> Result<BTreeMap<&str, &str>> {
    let mut values = BTreeMap::new();
    for (name, value) in assignments {
        if values.insert(name.trim(), value.trim()).is_some_and(|earlier| earlier != value.trim()) {
            bail!(Usage(format!("{name} is given twice, with different values; keep one")));
        }
    }
    Ok(values)
}

fn source(setting: &Setting) -> &'static str {
    match setting.source() {
        SettingSource::Default => "default",
        SettingSource::Configuration => "configuration",
        SettingSource::Cluster => "cluster",
        SettingSource::Topic => "topic",
        SettingSource::Unspecified => "unknown",
    }
}

/// The value, and what it comes to in human units.
fn readable(Setting { name, value, .. }: &Setting) -> String {
    let unit = name.rsplit('.').next();
    match (unit, value.parse::<u64>()) {
        (Some("ms" | "bytes"), _) if value == "-1" => "-1 (unlimited)".to_owned(),
        (Some("ms" | "bytes"), _) if value == "-2" => "-2 (as the total)".to_owned(),
        (Some("ms"), Ok(ms @ 1000..)) => format!("{value} ({})", span(Duration::from_millis(ms))),
        (Some("bytes"), Ok(bytes @ 1024..)) => format!("{value} ({})", size(bytes)),
        _ if value.is_empty() => "(not set)".to_owned(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_without_a_default_shows_as_a_change_both_ways() {
        let set = [Setting { name: "url".into(), value: "s3://b".into(), source: SettingSource::Cluster.into() }];
        let changes = |before, after| differences(before, after, false).unwrap().0["changes"].clone();
        assert_eq!(changes(&[], &set), json!([{"name": "url", "from": "", "to": "s3://b"}]));
        assert_eq!(changes(&set, &[]), json!([{"name": "url", "from": "s3://b", "to": ""}]));
    }

    #[test]
    fn values_are_shown_with_their_units() {
        for (name, value, shown) in [
            ("retention.ms", "604800000", "604800000 (7d)"),
            ("segment.bytes", "1073741824", "1073741824 (1.0GiB)"),
            ("retention.bytes", "-1", "-1 (unlimited)"),
            ("num.partitions", "2000", "2000"),
        ] {
            assert_eq!(readable(&Setting { name: name.into(), value: value.into(), ..Default::default() }), shown);
        }
    }

    #[test]
    fn a_setting_with_two_values_is_wrong_usage() {
        let twice = |second: &str| [("a".to_owned(), "1".to_owned()), ("a ".to_owned(), second.to_owned())];
        assert!(distinct(&twice("2")).unwrap_err().is::<Usage>());
        assert_eq!(distinct(&twice("1")).unwrap().len(), 1);
    }
}
