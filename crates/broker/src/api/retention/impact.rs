//! What a change of settings would delete at once, as the leaders judge it.

use std::collections::BTreeMap;

use skidway_model::metadata::{Metadata, Topic};
use skidway_model::settings::{SettingMap, TopicSettings};
use skidway_proto::cluster::{ImpactQuestion, PartitionKey, ProposedSettings};
use skidway_proto::v1;

use crate::api::inspection::{self, PATIENCE, Question, id_bytes};
use crate::node::Node;

/// A topic, and its own settings as they would be.
pub struct Proposal<'a> {
    pub topic: &'a Topic,
    pub own: SettingMap,
}

/// The impact on each topic, by name. Nobody is asked about a change that can delete nothing.
pub async fn assess(
    node: &Node,
    metadata: &Metadata,
    proposals: &[Proposal<'_>],
    overrides: &SettingMap,
) -> BTreeMap<String, v1::Impact> {
    let mut impacts: BTreeMap<_, _> =
        proposals.iter().map(|proposal| (proposal.topic.name.clone(), v1::Impact::default())).collect();
    let risky = proposals.iter().filter(|Proposal { topic, own }| {
        may_delete(&metadata.topic_settings(topic), &TopicSettings::resolve(own, overrides, &metadata.configured))
    });
    let risky: Vec<_> = risky.collect();
    let leaders =
        risky.iter().flat_map(|proposal| &proposal.topic.partitions).filter_map(|state| state.leader).collect();
    let topics =
        risky.iter().map(|risky| ProposedSettings { topic_id: id_bytes(risky.topic.id), settings: risky.own.clone() });
    let question = Question::Impact(ImpactQuestion { topics: topics.collect(), overrides: overrides.clone() });

    let answers = inspection::ask(node, metadata, leaders, PATIENCE, question).await;
    let losses = answers.into_values().flatten().flat_map(|answer| answer.impact);
    let losses: BTreeMap<_, _> =
        losses.filter_map(|loss| Some((PartitionKey::parse(loss.partition.as_ref()).ok()?, loss))).collect();
    for Proposal { topic, .. } in risky {
        let impact = impacts.entry(topic.name.clone()).or_default();
        for (id, _) in topic.partitions() {
            match losses.get(&id) {
                Some(loss) => {
                    (impact.records, impact.bytes) = (impact.records + loss.records, impact.bytes + loss.bytes);
                    impact.compactable_records += loss.compactable_records;
                }
                None => impact.unanswered_partitions.push(id.index),
            }
        }
    }
    impacts
}

fn may_delete(old: &TopicSettings, new: &TopicSettings) -> bool {
    fn tightens<T: Ord>(old: Option<T>, new: Option<T>) -> bool {
        new.is_some_and(|new| old.is_none_or(|old| new < old))
    }
    tightens(old.retention, new.retention)
        || tightens(old.retention_bytes, new.retention_bytes)
        || tightens(old.ceiling(), new.ceiling())
        || new.minimum < old.minimum
        || (new.compaction.is_some() && old.compaction.is_none())
        || (new.drops_remote && !old.drops_remote)
}
