//! Settings on the command line, for topics and for the cluster alike. The brokers check names and values.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::json;
use skidway_client::admin::{NewTopic, Setting, SettingChanges, SettingSource};

use super::options::Usage;
use super::output::{Format, size, span, table};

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

/// Prints what a change did, or would do, including to the settings that are derived from those it names.
pub fn show_changes(format: Format, before: &[Setting], after: &[Setting], dry_run: bool) -> Result<()> {
    let changed: Vec<_> = after
        .iter()
        .filter_map(|new| Some((before.iter().find(|old| old.name == new.name).filter(|&old| old != new)?, new)))
        .collect();
    let mut json = serde_json::to_value(Config::of(after))?;
    json["dry_run"] = dry_run.into();
    json["changes"] =
        changed.iter().map(|(old, new)| json!({"name": new.name, "from": old.value, "to": new.value})).collect();

    let rows = changed.iter().map(|(old, new)| [new.name.clone(), readable(old), readable(new), source(new).into()]);
    let text = match (changed.is_empty(), dry_run) {
        (true, _) => "no setting changes".to_owned(),
        (false, false) => table(["SETTING", "WAS", "NOW", "SOURCE"], rows),
        (false, true) => table(["SETTING", "NOW", "WOULD BE", "SOURCE"], rows) + "\ndry run: nothing was changed",
    };
    format.show(&json, text)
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
        (Some("ms"), Ok(ms @ 1000..)) => format!("{value} ({})", span(Duration::from_millis(ms))),
        (Some("bytes"), Ok(bytes @ 1024..)) => format!("{value} ({})", size(bytes)),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
