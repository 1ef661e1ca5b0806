//! Creating, growing and deleting topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_model::conflicts::{self, Layers};
use skidway_model::metadata::{Event, Metadata, OrderKind, PartitionState, Record, Topic};
use skidway_model::settings::{MAX_PARTITIONS, SettingMap};
use skidway_model::{Error, ErrorCode, OFFSETS_TOPIC, OrderId, PartitionId, Result, TopicId, check_topic_name};

use super::orders::Holders;
use super::placement::{Placement, staying};
use super::{Clearance, Draft, NewTopic, TopicSummary, audit, election, hold, internal, settings};

/// The most replicas that a cluster holds, over all topics.
pub const MAX_REPLICAS: usize = 100_000;

pub(super) fn create(draft: &mut Draft, new: &NewTopic) -> Result<TopicSummary> {
    let name = &new.name;
    check_topic_name(name).map_err(|error| error.with_field("name"))?;
    if draft.actor().is_some() {
        internal::refuse(name, "created")?;
    }
    let mut settings = settings::checked(&new.settings)?;
    let metadata = draft.metadata();
    if let Ok(existing) = metadata.topic_named(name) {
        if new.if_not_exists {
            return Ok(summary(existing));
        }
        let message = format!("topic {name} exists already; see `skidway topic describe {name}`");
        return Err(Error::new(ErrorCode::TopicExists, message));
    }

    let defaults = metadata.cluster_settings();
    let mut default_partitions = defaults.num_partitions;
    if name == OFFSETS_TOPIC {
        default_partitions = defaults.offsets_partitions;
        internal::pin_settings(&mut settings);
    }
    let partitions = new.partitions.unwrap_or(default_partitions);
    let replicas = new.replicas.unwrap_or(defaults.replication_factor(metadata.is_cluster_of_one()));
    if partitions == 0 || replicas == 0 {
        let part = if replicas == 0 { "replica" } else { "partition" };
        let message = format!("topic {name} needs at least 1 {part}");
        return Err(Error::new(ErrorCode::InvalidRequest, message).with_field(format!("{part}s")));
    }
    conflicts::check_min_isr(name, &settings, replicas)?;

    let mut topic = Topic { id: new.id, name: name.clone(), settings, partitions: Vec::new() };
    conflicts::check(&topic, Layers::of(metadata, &SettingMap::new()), Layers::of(metadata, &topic.settings))?;
    topic.partitions = new_partitions(draft, &topic, partitions, replicas)?;
    let created = summary(&topic);
    audit::note(draft, Some(&topic), Event::TopicCreated { partitions, replicas, settings: topic.settings.clone() });
    draft.record(Record::TopicCreated(topic));
    Ok(created)
}

pub(super) fn add_partitions(draft: &mut Draft, name: &str, total: u32) -> Result<TopicSummary> {
    internal::refuse(name, "given partitions")?;
    let topic = Arc::clone(draft.metadata().topic_named(name)?);
    let current = summary(&topic);
    if total < current.partitions {
        let message = format!(
            "topic {name} has {} partitions, and cannot go down to {total}; give the total that it is to have",
            current.partitions
        );
        return Err(Error::new(ErrorCode::InvalidRequest, message).with_field("partitions"));
    }
    if total > current.partitions {
        let partitions = new_partitions(draft, &topic, total, current.replicas)?;
        draft.record(Record::PartitionsAdded { topic: topic.id, partitions });
        audit::note(draft, Some(&topic), Event::PartitionsAdded { from: current.partitions, to: total });
    }
    Ok(TopicSummary { partitions: total, ..current })
}

pub(super) fn delete(
    draft: &mut Draft,
    name: &str,
    id: Option<TopicId>,
    clearance: Option<&Clearance>,
) -> Result<Vec<OrderId>> {
    internal::refuse(name, "deleted")?;
    let topic = Arc::clone(draft.metadata().topic_named(name)?);
    if let Some(id) = id.filter(|id| *id != topic.id) {
        let message = format!("topic {name} with id {id} does not exist; the topic of that name has id {}", topic.id);
        return Err(Error::new(ErrorCode::UnknownTopic, message));
    }
    hold::check_deletion(draft.metadata(), &topic, clearance, draft.time())?;
    let holders = Holders::new(draft.metadata());
    draft.record(Record::TopicDeleted { topic: topic.id });
    audit::note(draft, Some(&topic), Event::TopicDeleted { partitions: topic.partitions.len() as u32 });
    Ok(topic.partitions().map(|(id, state)| holders.issue(draft, id, OrderKind::Delete, state)).collect())
}

/// The topic that a broker has named by its id, or an error fit for a user.
pub(super) fn find(metadata: &Metadata, id: TopicId) -> Result<&Arc<Topic>> {
    let deleted = || Error::new(ErrorCode::UnknownTopic, format!("the topic with id {id} has been deleted"));
    metadata.topics.get(&id).ok_or_else(deleted)
}

/// As [`find`], for a partition.
pub(super) fn find_partition(metadata: &Metadata, id: PartitionId) -> Result<(&Topic, &PartitionState)> {
    let topic = find(metadata, id.topic)?;
    Ok((topic, topic.partition(id.index)?.1))
}

pub(super) fn summary(topic: &Topic) -> TopicSummary {
    TopicSummary {
        id: topic.id,
        name: topic.name.clone(),
        partitions: topic.partitions.len() as u32,
        replicas: topic.replica_count(),
    }
}

/// The partitions that bring a topic to `total`. Each starts with its running replicas as its ISR.
fn new_partitions(draft: &mut Draft, topic: &Topic, total: u32, replicas: u32) -> Result<Vec<PartitionState>> {
    let mut leaderships = draft.leaderships().clone();
    let metadata = draft.metadata();
    let min_isr = metadata.topic_settings(topic).min_isr(replicas);
    check_brokers(metadata, &topic.name, replicas, min_isr)?;
    check_limits(metadata, topic, total, replicas)?;

    let mut placement = Placement::new(metadata, topic.id, replicas as usize);
    let place = |_| {
        let replicas = placement.next_partition();
        let isr: BTreeSet<_> = replicas.iter().copied().filter(|node| metadata.is_active(*node)).collect();
        let leader = election::least_burdened(&replicas, &isr, &leaderships);
        if let Some(leader) = leader {
            *leaderships.entry(leader).or_default() += 1;
        }
        PartitionState { replicas, leader, isr, min_isr, ..PartitionState::default() }
    };
    Ok((topic.partitions.len()..total as usize).map(place).collect())
}

fn check_brokers(metadata: &Metadata, name: &str, replicas: u32, min_isr: u32) -> Result<()> {
    check_broker_count(metadata, name, replicas)?;
    let (registered, running) =
        (staying(metadata).count(), staying(metadata).filter(|node| metadata.is_active(*node)).count());
    if min_isr as usize <= running {
        return Ok(());
    }
    let message = format!(
        "topic {name} needs {min_isr} in-sync replicas (min.insync.replicas), with {running} of {registered} brokers \
         up; see `skidway cluster health`"
    );
    Err(Error::new(ErrorCode::NotEnoughBrokers, message).with_field("replicas"))
}

pub(super) fn check_broker_count(metadata: &Metadata, name: &str, replicas: u32) -> Result<()> {
    let count = staying(metadata).count();
    if replicas as usize <= count {
        return Ok(());
    }
    let brokers = if count == 1 { "broker" } else { "brokers" };
    let besides = if metadata.departures.is_empty() { "" } else { " besides those being decommissioned" };
    let message = format!(
        "topic {name} would have {replicas} replicas, and the cluster has {count} {brokers}{besides}; start more \
         brokers, or ask for fewer replicas"
    );
    Err(Error::new(ErrorCode::NotEnoughBrokers, message).with_field("replicas"))
}

fn check_limits(metadata: &Metadata, topic: &Topic, total: u32, replicas: u32) -> Result<()> {
    let name = &topic.name;
    let existing: usize = metadata.partitions().map(|(_, state)| state.destination().len()).sum();
    let added = (total as usize - topic.partitions.len()).saturating_mul(replicas as usize);
    let message = if total > MAX_PARTITIONS {
        format!("topic {name} cannot have {total} partitions; the limit is {MAX_PARTITIONS}")
    } else if existing + added > MAX_REPLICAS {
        format!(
            "topic {name} would add {added} replicas to the cluster's {existing}, and the limit is {MAX_REPLICAS}; ask \
             for fewer, or delete a topic"
        )
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorCode::LimitReached, message).with_field("partitions"))
}
