//! Changes to the settings of a topic and of the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_model::conflicts::{self, Layers};
use skidway_model::metadata::{Controller, Event, Metadata, Profile, Record, SettingChange, Topic};
use skidway_model::settings::{
    ClusterSettings, Described, REMOTE_URL, SettingMap, canonical_cluster_name, canonical_topic_name,
    check_cluster_settings, check_topic_settings, describe_cluster, describe_topic,
};
use skidway_model::{Error, ErrorCode, NodeId, Result};

use super::partition::{revise, revise_all};
use super::{Draft, SettingsEdit, audit, internal, topics};

/// An error travels in a header, so it does not repeat a longer name.
const LONGEST_NAME: usize = 200;

/// The settings in force afterwards, and what has changed.
type Altered = (Vec<Described>, Vec<SettingChange>);

pub(super) fn alter_topic(draft: &mut Draft, name: &str, edit: &SettingsEdit) -> Result<Altered> {
    let metadata = draft.metadata();
    let topic = metadata.topic_named(name)?;
    let own = edited(&topic.settings, checked(&edit.set)?, &edit.unset, canonical_topic_name)?;
    let described = describe_topic(&own, &metadata.overrides, &metadata.configured, topics::summary(topic).replicas);
    Ok((described, replace(draft, name, own, edit.release_hold)?))
}

/// Gives a topic exactly these settings of its own.
pub(super) fn replace(
    draft: &mut Draft,
    name: &str,
    own: SettingMap,
    release_hold: bool,
) -> Result<Vec<SettingChange>> {
    let metadata = draft.metadata();
    let topic = Arc::clone(metadata.topic_named(name)?);
    let changes = SettingChange::between(&topic.settings, &own);
    if changes.is_empty() {
        return Ok(changes);
    }
    internal::check_changes(name, &changes)?;
    conflicts::check_min_isr(name, &own, topics::summary(&topic).replicas)?;
    let (before, after) = (Layers::of(metadata, &topic.settings), Layers::of(metadata, &own));
    conflicts::check(&topic, before, after)?;
    let hold_released = after.resolve().minimum < before.resolve().minimum;
    if hold_released && !release_hold {
        let message = format!(
            "retention.min.ms of topic {name} would go down, and records that it protects could then be removed; \
             nothing was changed, pass --release-hold if that is meant"
        );
        return Err(Error::new(ErrorCode::RetentionHold, message).with_field("config.retention.min.ms"));
    }

    draft.record(Record::TopicSettings { topic: topic.id, settings: own });
    topic.partitions().for_each(|(id, _)| revise(draft, id, |_| {}));
    let event = Event::SettingsChanged { changes: changes.clone(), hold_released, by_configuration: false };
    audit::note(draft, Some(&topic), event);
    Ok(changes)
}

pub(super) fn alter_cluster(draft: &mut Draft, edit: &SettingsEdit) -> Result<Altered> {
    let metadata = draft.metadata();
    let set = check_cluster_settings(pairs(&edit.set))?;
    let overrides = edited(&metadata.overrides, set, &edit.unset, canonical_cluster_name)?;
    let described = describe_cluster(&overrides, &metadata.configured, metadata.is_cluster_of_one());
    let changes = SettingChange::between(&metadata.overrides, &overrides);
    if !changes.is_empty() {
        check_defaults(metadata, &overrides)?;
        change_defaults(draft, Record::Overrides(overrides), changes.clone());
    }
    Ok((described, changes))
}

/// Checks what other overrides would mean for each topic.
fn check_defaults(metadata: &Metadata, overrides: &SettingMap) -> Result<()> {
    if let Some(obstacle) = store_obstacle(metadata, overrides, &metadata.configured) {
        return Err(Error::new(
            ErrorCode::InvalidSetting,
            format!("remote.storage.url cannot change while {obstacle}"),
        ));
    }
    for topic in metadata.topics.values() {
        let before = Layers::of(metadata, &topic.settings);
        conflicts::check(topic, before, Layers { overrides, ..before })?;
    }
    Ok(())
}

/// What still needs the present object store, if these settings name another one or none.
fn store_obstacle(metadata: &Metadata, overrides: &SettingMap, configured: &SettingMap) -> Option<String> {
    let url = ClusterSettings::resolve(overrides, configured).remote_storage_url;
    metadata.cluster_settings().remote_storage_url.filter(|old| Some(old) != url.as_ref())?;
    let obstacle = |topic: &Arc<Topic>| {
        let name = &topic.name;
        if conflicts::uses_store(topic, &metadata.topic_settings(topic)) {
            return Some(format!(
                "topic {name} is tiered or has records in the object store; turn its remote.storage.enable off and let \
                 those records go first"
            ));
        }
        let needs_one = url.is_none() && topic.partitions.iter().any(|state| state.remote.is_some());
        needs_one
            .then(|| format!("topic {name}, which has been tiered, exists: its trims and erasures search the store"))
    };
    metadata.topics.values().find_map(obstacle).or_else(|| {
        let is_awaited = metadata.orders.values().any(|order| order.remote_pending);
        is_awaited.then(|| "a trim, an erasure or a topic's deletion has yet to be carried out in the store".to_owned())
    })
}

pub(super) fn record_configuration(draft: &mut Draft, node: NodeId, profile: &Profile) -> Result<()> {
    let Some(controller) = draft.metadata().controllers.get(&node) else {
        return Err(Error::new(ErrorCode::WrongIdentity, format!("node {node} is not a controller of this cluster")));
    };
    // A later release may have settings of its own. They are kept as they are, and mean nothing to this one.
    let (known, mut settings): (SettingMap, SettingMap) =
        profile.settings.clone().into_iter().partition(|(name, _)| canonical_cluster_name(name).is_ok());
    settings.extend(check_cluster_settings(pairs(&known))?);
    let profile = Some(Profile { settings, ..profile.clone() });
    if controller.profile != profile {
        draft.record(Record::Controller(Controller { profile, ..controller.clone() }));
        follow_majority(draft);
    }
    Ok(())
}

pub(super) fn follow_majority(draft: &mut Draft) {
    let metadata = draft.metadata();
    let profiles: Vec<_> = metadata.controllers.values().map(|controller| controller.profile.as_ref()).collect();
    let configured = by_majority(metadata, &profiles);
    let changes = SettingChange::between(&metadata.configured, &configured);
    if !changes.is_empty() {
        change_defaults(draft, Record::Configured(configured), changes);
        audit::prune_changes(draft);
    }
}

/// Each value, or absence of one, on which most of these controllers agree. One that has not reported agrees with
/// nothing. Without a majority the present value stays, so it never depends on which controller is active.
pub(super) fn by_majority(metadata: &Metadata, controllers: &[Option<&Profile>]) -> SettingMap {
    let current = &metadata.configured;
    let reports = || controllers.iter().flatten().map(|profile| &profile.settings);
    let names: BTreeSet<_> = reports().chain([current]).flat_map(SettingMap::keys).collect();
    let agreed = |name: &String| {
        let votes = || reports().map(|settings| settings.get(name));
        let majority = votes().find(|vote| 2 * votes().filter(|other| other == vote).count() > controllers.len());
        Some((name.clone(), majority.unwrap_or(current.get(name))?.clone()))
    };
    let mut configured: SettingMap = names.into_iter().filter_map(agreed).collect();
    spare_tiered_topics(metadata, &mut configured);
    configured
}

/// A configuration cannot be refused. So while its policy would compact a tiered topic, the present policy stays, and
/// so does the present store while it is needed.
fn spare_tiered_topics(metadata: &Metadata, configured: &mut SettingMap) {
    const POLICY: &str = "log.cleanup.policy";
    let would_compact = |topic: &Arc<Topic>| {
        let settings = Layers { configured, ..Layers::of(metadata, &topic.settings) }.resolve();
        settings.compaction.is_some() && conflicts::uses_store(topic, &settings)
    };
    let keeps_policy =
        metadata.configured.get(POLICY) != configured.get(POLICY) && metadata.topics.values().any(would_compact);
    let keeps_store = store_obstacle(metadata, &metadata.overrides, configured).is_some();
    for name in [keeps_policy.then_some(POLICY), keeps_store.then_some(REMOTE_URL.name)].into_iter().flatten() {
        configured.remove(name);
        configured.extend(metadata.configured.get(name).map(|value| (name.to_owned(), value.clone())));
    }
}

/// Checks a topic's settings as a user wrote them. The error's field names the one that is wrong.
pub(super) fn checked(given: &BTreeMap<String, String>) -> Result<SettingMap> {
    check_topic_settings(pairs(given)).map_err(|error| {
        match pairs(given).find(|pair| check_topic_settings([*pair]).is_err_and(|own| own == error)) {
            Some((name, _)) if name.len() <= LONGEST_NAME => error.with_field(format!("config.{name}")),
            _ => error,
        }
    })
}

/// Makes an error's field name its setting as the user did, who may have used another of its names.
pub(super) fn as_spelled(error: Error, given: &BTreeMap<String, String>) -> Error {
    let blamed = error.field.as_deref().and_then(|field| field.strip_prefix("config."));
    let blamed = blamed.filter(|name| !given.contains_key(*name));
    match blamed.and_then(|blamed| given.keys().find(|name| canonical_topic_name(name) == Ok(blamed))) {
        Some(name) => error.with_field(format!("config.{}", name.trim())),
        None => error,
    }
}

fn pairs(settings: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    settings.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

/// Records new defaults, and with them each partition whose minimum ISR they change.
fn change_defaults(draft: &mut Draft, record: Record, changes: Vec<SettingChange>) {
    let by_configuration = matches!(record, Record::Configured(_));
    draft.record(record);
    revise_all(draft, |_, _| true, |_, _| {});
    audit::note(draft, None, Event::SettingsChanged { changes, hold_released: false, by_configuration });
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
