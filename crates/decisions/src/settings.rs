//! Changes to the settings of a topic and of the cluster.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::metadata::{Controller, Metadata, Record};
use skidway_model::settings::{
    Described, MIN_INSYNC_REPLICAS, SettingMap, canonical_cluster_name, canonical_topic_name, check_cluster_settings,
    check_topic_settings, describe_cluster, describe_topic,
};
use skidway_model::{Error, ErrorCode, NodeId, Result};

use super::partition::revise_all;
use super::{Draft, SettingsEdit, topics};

pub(super) fn alter_topic(draft: &mut Draft, name: &str, edit: &SettingsEdit) -> Result<Vec<Described>> {
    let metadata = draft.metadata();
    let topic = metadata.topic_named(name)?;
    let (id, replicas) = (topic.id, topics::summary(topic).replicas);
    let settings = edited(&topic.settings, check_topic_settings(pairs(&edit.set))?, &edit.unset, canonical_topic_name)?;
    check_min_isr(name, &settings, replicas)?;
    let described = describe_topic(&settings, &metadata.overrides, &metadata.configured, replicas);
    if !edit.dry_run && settings != topic.settings {
        draft.record(Record::TopicSettings { topic: id, settings });
        revise_all(draft, |partition, _| partition.topic == id, |_, _| {});
    }
    Ok(described)
}

pub(super) fn alter_cluster(draft: &mut Draft, edit: &SettingsEdit) -> Result<Vec<Described>> {
    let metadata = draft.metadata();
    let set = check_cluster_settings(pairs(&edit.set))?;
    let overrides = edited(&metadata.overrides, set, &edit.unset, canonical_cluster_name)?;
    let described = describe_cluster(&overrides, &metadata.configured, metadata.is_cluster_of_one());
    if !edit.dry_run && overrides != metadata.overrides {
        change_defaults(draft, Record::Overrides(overrides));
    }
    Ok(described)
}

pub(super) fn record_configuration(draft: &mut Draft, node: NodeId, settings: &SettingMap) -> Result<()> {
    let Some(controller) = draft.metadata().controllers.get(&node) else {
        return Err(Error::new(ErrorCode::WrongIdentity, format!("node {node} is not a controller of this cluster")));
    };
    let settings = check_cluster_settings(pairs(settings))?;
    if settings != controller.settings {
        draft.record(Record::Controller(Controller { settings, ..controller.clone() }));
        follow_majority(draft);
    }
    Ok(())
}

/// Adopts each value, or absence of one, on which most controllers agree. Without a majority the present value stays,
/// so it never depends on which controller is active.
pub(super) fn follow_majority(draft: &mut Draft) {
    let Metadata { controllers, configured: current, .. } = draft.metadata();
    let reports = || controllers.values().map(|controller| &controller.settings);
    let names: BTreeSet<_> = reports().chain([current]).flat_map(SettingMap::keys).collect();
    let agreed = |name: &String| {
        let votes = || reports().map(|settings| settings.get(name));
        let majority = votes().find(|vote| 2 * votes().filter(|other| other == vote).count() > controllers.len());
        Some((name.clone(), majority.unwrap_or(current.get(name))?.clone()))
    };
    let configured: SettingMap = names.into_iter().filter_map(agreed).collect();
    if configured != *current {
        change_defaults(draft, Record::Configured(configured));
    }
}

/// A topic's own minimum must be one that it can meet. The cluster's default is capped instead (R7).
pub(super) fn check_min_isr(topic: &str, settings: &SettingMap, replicas: u32) -> Result<()> {
    let name = MIN_INSYNC_REPLICAS.name;
    let Some(minimum) = settings.get(name).and_then(|value| value.parse::<u32>().ok()).filter(|min| *min > replicas)
    else {
        return Ok(());
    };
    let message = format!("{name} is {minimum}, above the replica count of topic {topic}; use at most {replicas}");
    Err(Error::new(ErrorCode::InvalidSetting, message))
}

pub(super) fn pairs(settings: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    settings.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

/// Records new defaults, and with them each partition whose minimum ISR they change.
fn change_defaults(draft: &mut Draft, record: Record) {
    draft.record(record);
    revise_all(draft, |_, _| true, |_, _| {});
}

fn edited(
    current: &SettingMap,
    set: SettingMap,
    unset: &[String],
    canonical: fn(&str) -> Result<&'static str>,
) -> Result<SettingMap> {
    let mut settings = current.clone();
    for name in unset {
        let name = canonical(name)?;
        if set.contains_key(name) {
            return Err(Error::new(ErrorCode::InvalidSetting, format!("{name} is both set and unset; choose one")));
        }
        settings.remove(name);
    }
    settings.extend(set);
    Ok(settings)
}
