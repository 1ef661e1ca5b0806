//! Makes topics what a list says, by the same steps as the single commands. It never deletes one.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::metadata::SettingChange;
use skidway_model::settings::SettingMap;
use skidway_model::{Error, ErrorCode, Result};

use super::{Draft, NewTopic, TopicSummary, internal, settings, topics};

/// The most topics in one list, which keeps the round and the reply small.
const MAX_TOPICS: usize = 2_000;

/// What a command did to a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicDiff {
    pub topic: TopicSummary,
    /// 0 if it is new.
    pub old_partitions: u32,
    pub changes: Vec<SettingChange>,
}

pub(super) fn apply(draft: &mut Draft, specs: &[NewTopic], release_hold: bool) -> Result<Vec<TopicDiff>> {
    if specs.len() > MAX_TOPICS {
        let message = format!("{} topics are listed, and the limit is {MAX_TOPICS}; apply them in parts", specs.len());
        return Err(Error::new(ErrorCode::LimitReached, message));
    }
    let (mut seen, mut diffs) = (BTreeSet::new(), Vec::new());
    for (entry, spec) in (0..).zip(specs) {
        let diff = if seen.insert(&spec.name) {
            apply_one(draft, spec, release_hold)
        } else {
            let message = format!("topic {} is listed twice; keep one", spec.name);
            Err(Error::new(ErrorCode::InvalidRequest, message).with_field("name"))
        };
        diffs.push(diff.map_err(|error| locate(error, entry, &spec.settings))?);
    }
    Ok(diffs)
}

fn apply_one(draft: &mut Draft, spec: &NewTopic, release_hold: bool) -> Result<TopicDiff> {
    let name = &spec.name;
    internal::refuse(name, "applied")?;
    let own = settings::checked(&spec.settings)?;
    let Ok(current) = draft.metadata().topic_named(name).map(|topic| topics::summary(topic)) else {
        let changes = SettingChange::between(&SettingMap::new(), &own);
        return Ok(TopicDiff { topic: topics::create(draft, spec)?, old_partitions: 0, changes });
    };
    if let Some(replicas) = spec.replicas.filter(|replicas| *replicas != current.replicas) {
        let message = format!(
            "topic {name} has {} replicas, which cannot be changed to {replicas}; give that number, or none",
            current.replicas
        );
        return Err(Error::new(ErrorCode::InvalidRequest, message).with_field("replicas"));
    }
    let changes = settings::replace(draft, name, own, release_hold)?;
    let topic = topics::add_partitions(draft, name, spec.partitions.unwrap_or(current.partitions))?;
    Ok(TopicDiff { topic, old_partitions: current.partitions, changes })
}

fn locate(error: Error, entry: u32, given: &BTreeMap<String, String>) -> Error {
    let mut error = settings::as_spelled(error, given);
    error.entry = Some(entry);
    error
}
