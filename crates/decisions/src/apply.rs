//! Makes topics what a list says, by the same steps as the single commands. It never deletes one.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::metadata::SettingChange;
use skidway_model::settings::SettingMap;
use skidway_model::{Error, ErrorCode, Result};

use super::{Draft, NewTopic, PlannedMove, TopicSummary, internal, moves, settings, topics};

/// The most topics in one list, which keeps the round and the reply small.
const MAX_TOPICS: usize = 2_000;

/// What a command did to a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicDiff {
    pub topic: TopicSummary,
    /// 0 if it is new.
    pub old_partitions: u32,
    /// 0 if it is new.
    pub old_replicas: u32,
    pub changes: Vec<SettingChange>,
}

pub(super) fn apply(
    draft: &mut Draft,
    specs: &[NewTopic],
    planned: &[PlannedMove],
    release_hold: bool,
) -> Result<Vec<TopicDiff>> {
    if specs.len() > MAX_TOPICS {
        let message = format!("{} topics are listed, and the limit is {MAX_TOPICS}; apply them in parts", specs.len());
        return Err(Error::new(ErrorCode::LimitReached, message));
    }
    let (mut seen, mut diffs) = (BTreeSet::new(), Vec::new());
    for (entry, spec) in (0..).zip(specs) {
        let diff = if seen.insert(&spec.name) {
            apply_one(draft, spec, planned, release_hold)
        } else {
            let message = format!("topic {} is listed twice; keep one", spec.name);
            Err(Error::new(ErrorCode::InvalidRequest, message).with_field("name"))
        };
        diffs.push(diff.map_err(|error| locate(error, entry, &spec.settings))?);
    }
    Ok(diffs)
}

fn apply_one(draft: &mut Draft, spec: &NewTopic, planned: &[PlannedMove], release_hold: bool) -> Result<TopicDiff> {
    let name = &spec.name;
    internal::refuse(name, "applied")?;
    let own = settings::checked(&spec.settings)?;
    let Ok(current) = draft.metadata().topic_named(name).map(|topic| topics::summary(topic)) else {
        let changes = SettingChange::between(&SettingMap::new(), &own);
        return Ok(TopicDiff { topic: topics::create(draft, spec)?, old_partitions: 0, old_replicas: 0, changes });
    };
    let partitions = &topics::find(draft.metadata(), current.id)?.partitions;
    let other_count = |new| partitions.iter().map(|state| state.destination().len() as u32).find(|old| *old != new);
    let counts = spec.replicas.and_then(|new| Some((other_count(new)?, new)));
    let set_replicas = |draft: &mut Draft, replicas| {
        let own: Vec<_> = planned.iter().filter(|it| it.partition.topic == current.id).cloned().collect();
        moves::set_replicas(draft, current.id, replicas, &own)
    };
    // In this order min.insync.replicas can change along with the count, and never exceeds it.
    if let Some((_, new)) = counts.filter(|(old, new)| new > old) {
        set_replicas(draft, new)?;
    }
    let changes = settings::replace(draft, name, own, release_hold)?;
    if let Some((_, new)) = counts.filter(|(old, new)| new < old) {
        set_replicas(draft, new)?;
    }
    let topic = topics::add_partitions(draft, name, spec.partitions.unwrap_or(current.partitions))?;
    let old_replicas = counts.map_or(current.replicas, |(old, _)| old);
    Ok(TopicDiff { topic, old_partitions: current.partitions, old_replicas, changes })
}

fn locate(error: Error, entry: u32, given: &BTreeMap<String, String>) -> Error {
    let mut error = settings::as_spelled(error, given);
    error.entry = Some(entry);
    error
}
