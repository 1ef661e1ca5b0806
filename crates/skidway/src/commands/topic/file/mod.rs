//! The file of topics that `topic apply` reads, and that `topic export` and `retention plan` write.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use skidway_client::admin::{NewTopic, TopicSpec};
use skidway_model::settings::{MAX_PARTITIONS, SettingMap};
use skidway_model::{Error, check_topic_name};

use crate::commands::settings::exactly;
use crate::commands::yaml::{Config, Field, Source, VERSION, count, line};

/// A topic as it is to be. What is absent is the cluster's default for a new topic, and stays as it is in an old one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Wanted {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// All the settings of its own.
    pub config: SettingMap,
}

impl Wanted {
    pub fn to_request(&self) -> NewTopic {
        let topic = NewTopic::new(&self.name).partitions(self.partitions).replicas(self.replicas);
        self.config.iter().fold(topic, |topic, (name, value)| topic.set(name, value))
    }
}

impl From<TopicSpec> for Wanted {
    fn from(TopicSpec { name, partitions, replicas, config, .. }: TopicSpec) -> Self {
        Self { name, partitions, replicas, config }
    }
}

/// A topic in a file, and where.
#[derive(Debug)]
pub struct Entry {
    pub topic: Wanted,
    /// The line of its name.
    pub line: u64,
    /// The line of each setting, and of `partitions` and `replicas`.
    pub lines: BTreeMap<String, u64>,
}

impl Entry {
    /// The line that a refusal is about: that of the faulty field, or of the name if the file lacks the field.
    pub fn line_of(&self, refusal: &Error) -> u64 {
        let key = refusal.field.as_deref().map(|field| field.strip_prefix("config.").unwrap_or(field));
        key.and_then(|key| self.lines.get(key).copied()).unwrap_or(self.line)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFile {
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    topics: Vec<WrittenTopic>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenTopic {
    pub name: Field,
    pub partitions: Option<Field>,
    pub replicas: Option<Field>,
    pub config: Option<Config>,
}

pub fn read(source: &Source) -> Result<Vec<Entry>> {
    check(source, source.parse::<WrittenFile>()?.topics)
}

/// Checks all that can be checked without a cluster.
pub fn check(source: &Source, topics: impl IntoIterator<Item = WrittenTopic>) -> Result<Vec<Entry>> {
    let mut names = BTreeMap::new();
    let check = |written: WrittenTopic| {
        let (name, here) = (written.name.value, written.name.referenced.line());
        check_topic_name(&name).map_err(|error| source.fault(here, error))?;
        if let Some(first) = names.insert(name.clone(), here) {
            return Err(source.fault(here, format_args!("the topic {name} is on line {first} already; keep one")));
        }
        let (config, mut lines) = source.settings(&written.config.unwrap_or_default())?;
        let mut number = |key: &str, field: Option<Field>| {
            lines.extend(field.as_ref().map(|field| (key.to_owned(), line(field))));
            field.map(|field| source.read(key, &field, count(MAX_PARTITIONS))).transpose()
        };
        let (partitions, replicas) = (number("partitions", written.partitions)?, number("replicas", written.replicas)?);
        Ok(Entry { topic: Wanted { name, partitions, replicas, config }, line: here, lines })
    };
    topics.into_iter().map(check).collect()
}

/// The same file in JSON, which YAML includes.
#[derive(Serialize)]
pub struct Json<'a> {
    version: u32,
    topics: &'a [Wanted],
}

pub fn to_json(topics: &[Wanted]) -> Json<'_> {
    Json { version: VERSION, topics }
}

/// The file, without its last line break. Checked names and values hold nothing that YAML would need escaped.
pub fn to_yaml(topics: &[Wanted]) -> String {
    let mut lines =
        vec![format!("version: {VERSION}"), if topics.is_empty() { "topics: []" } else { "topics:" }.into()];
    for topic in topics {
        let quote = if is_plain_text(&topic.name) { "" } else { "\"" };
        lines.push(format!("  - name: {quote}{}{quote}", topic.name));
        lines.extend(topic.partitions.map(|partitions| format!("    partitions: {partitions}")));
        lines.extend(topic.replicas.map(|replicas| format!("    replicas: {replicas}")));
        lines.extend((!topic.config.is_empty()).then(|| "    config:".to_owned()));
        lines.extend(topic.config.iter().map(|(name, value)| format!("      {name}: {}", exactly(name, value))));
    }
    lines.join("\n")
}

/// Whether every YAML reader, old ones included, takes this name for text without quotes.
fn is_plain_text(name: &str) -> bool {
    let words = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && !words.iter().any(|word| name.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests;
