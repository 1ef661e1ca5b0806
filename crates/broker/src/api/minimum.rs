//! Asks the leaders whether `retention.min.ms` allows a removal. What cannot be checked is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_model::metadata::{Metadata, Topic};
use skidway_model::settings::Minimum;
use skidway_model::{Error, ErrorCode, Result, Timestamp};
use skidway_proto::cluster::removal_question::Removal;
use skidway_proto::cluster::{RemovalQuestion, RemovalVerdict};

use super::inspection::{self, Question, id_bytes};
use crate::clock;
use crate::node::Node;

/// An erasure has the leaders read all the records that are protected.
const SCAN_PATIENCE: Duration = Duration::from_secs(30 * 60);

/// The age below which records are protected. A legal hold needs no check: the controller refuses by itself.
pub fn of(metadata: &Metadata, topic: &Topic) -> Duration {
    match metadata.topic_settings(topic).minimum {
        Minimum::For(age) => age,
        Minimum::Off | Minimum::Forever => Duration::ZERO,
    }
}

/// The leaders' verdicts on those partitions, all of which allow the removal. Without a minimum, a partition that has no
/// leader is left out. A failure that an election would mend is retriable: see [`unchecked`].
pub async fn consult(
    node: &Node,
    metadata: &Metadata,
    topic: &Topic,
    indexes: &[u32],
    removal: Removal,
) -> Result<BTreeMap<u32, RemovalVerdict>> {
    let (name, minimum) = (&topic.name, of(metadata, topic));
    let mut leaders = BTreeMap::new();
    for &index in indexes {
        match topic.partition(index)?.1.leader {
            Some(leader) => drop(leaders.insert(index, leader)),
            None if minimum.is_zero() => {}
            None => return Err(Error::new(ErrorCode::NotLeader, format!("{name}/{index} has no leader"))),
        }
    }
    let scans = matches!(removal, Removal::EraseDigest(_)) && !minimum.is_zero();
    let question = Question::Removal(RemovalQuestion {
        topic_id: id_bytes(topic.id),
        partitions: indexes.to_vec(),
        minimum_ms: minimum.as_millis() as u64,
        removal: Some(removal),
    });
    let patience = if scans { SCAN_PATIENCE } else { inspection::PATIENCE };
    let mut verdicts = BTreeMap::new();
    for (broker, answer) in
        inspection::ask(node, metadata, leaders.values().copied().collect(), patience, question).await
    {
        let own = answer?.removal.into_iter().filter(|verdict| leaders.get(&verdict.partition) == Some(&broker));
        verdicts.extend(own.map(|verdict| (verdict.partition, verdict)));
    }

    let protected = verdicts.values().filter_map(|verdict| Some((verdict.protected_append_time?, verdict.partition)));
    if let Some((appended, index)) = protected.max() {
        let left = Timestamp(appended).plus(minimum).since(clock::now().wall).as_secs() + 1;
        let message = format!(
            "retention.min.ms protects a record of {name}/{index} that this would remove, for {left} s more; nothing was \
             removed. Wait, or lower that setting with --release-hold"
        );
        return Err(Error::new(ErrorCode::RetentionHold, message));
    }
    match leaders.keys().find(|index| !verdicts.contains_key(index)) {
        Some(index) => Err(Error::new(ErrorCode::NotLeader, format!("{name}/{index} is changing its leader"))),
        None => Ok(verdicts),
    }
}

/// Under a minimum, a removal whose check has failed for good is refused as one that the minimum forbids.
pub fn unchecked(node: &Node, name: &str, error: Error) -> Error {
    let is_held = |metadata: &Metadata| metadata.topic_named(name).is_ok_and(|topic| !of(metadata, topic).is_zero());
    let is_about_the_check = error.is_retriable() && !error.outcome_unknown && error.code != ErrorCode::NoController;
    if !is_about_the_check || !node.metadata().is_ok_and(|metadata| is_held(&metadata)) {
        return error;
    }
    let message = format!(
        "cannot check which records of topic {name} retention.min.ms protects, so nothing was removed: {error}; see \
         `skidway cluster health`"
    );
    Error::new(ErrorCode::RetentionHold, message)
}
