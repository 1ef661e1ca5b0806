//! The metadata as sled's keys and values: one row for each broker, topic, partition, order, audit entry and user,
//! and one for the rest.
//!
//! The rows to write are found by comparing two versions, not by reading the records, so a new kind of record or a new
//! field needs no change here.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use skidway_model::TopicId;
use skidway_model::metadata::{Access, Audit, Broker, Metadata, Order, PartitionState, Topic, User, decode, encode};

// A topic's row sorts before those of its partitions, which sort by index.
const REST: u8 = 0;
const BROKER: u8 = 1;
const TOPIC: u8 = 2;
const PARTITION: u8 = 3;
const ORDER: u8 = 4;
const AUDIT: u8 = 5;
const USER: u8 = 6;

/// A key, and its new value or `None` to remove it.
pub type Edit = (Vec<u8>, Option<Vec<u8>>);

/// What turns the rows of `old` into those of `new`. The row of the rest holds the version, so it always changes.
pub fn edits(old: &Metadata, new: &Metadata) -> Vec<Edit> {
    let mut edits = vec![edit(REST, &[], Some(&rest_of(new)))];
    for (id, _, broker) in differences(&old.brokers, &new.brokers) {
        edits.push(edit(BROKER, &id.0.to_be_bytes(), broker));
    }
    if !Arc::ptr_eq(&old.orders, &new.orders) {
        edits.extend(
            differences(&old.orders, &new.orders).map(|(id, _, order)| edit(ORDER, &id.0.to_be_bytes(), order)),
        );
    }
    let lists = old.audit.lists().into_iter().zip(new.audit.lists()).filter(|(old, new)| !Arc::ptr_eq(old, new));
    for (number, ..) in lists.flat_map(|(old, new)| differences(old, new)) {
        // An erasure that leaves one list may have entered another.
        edits.push(edit(AUDIT, &number.to_be_bytes(), new.audit.get(*number)));
    }
    if !Arc::ptr_eq(&old.access.users, &new.access.users) {
        let users = differences(&old.access.users, &new.access.users);
        edits.extend(users.map(|(name, _, user)| edit(USER, name.as_bytes(), user)));
    }
    // Comparing two `Arc`s of one topic compares only their addresses.
    for (id, before, after) in differences(&old.topics, &new.topics) {
        let head = after.map(head_of);
        if before.map(head_of) != head {
            edits.push(edit(TOPIC, id.as_bytes(), head.as_ref()));
        }
        let (before, after) = (partitions_of(before), partitions_of(after));
        for index in (0..before.len().max(after.len())).filter(|&index| before.get(index) != after.get(index)) {
            let key = [&id.as_bytes()[..], &(index as u32).to_be_bytes()].concat();
            edits.push(edit(PARTITION, &key, after.get(index)));
        }
    }
    edits
}

/// Adds one row to `metadata`. Rows must come in the order of their keys. `None` if the row makes no sense.
pub fn add(metadata: &mut Metadata, key: &[u8], value: &[u8]) -> Option<()> {
    match key.split_first()? {
        (&REST, _) => *metadata = decode(value).ok()?,
        (&BROKER, _) => {
            let broker: Broker = decode(value).ok()?;
            metadata.brokers.insert(broker.id, broker);
        }
        (&TOPIC, _) => {
            let topic: Topic = decode(value).ok()?;
            Arc::make_mut(&mut metadata.topic_ids).insert(topic.name.clone(), topic.id);
            metadata.topics.insert(topic.id, Arc::new(topic));
        }
        (&PARTITION, id) => {
            let topic = metadata.topics.get_mut(&TopicId::from_slice(id.get(..16)?)?)?;
            Arc::make_mut(topic).partitions.push(decode(value).ok()?);
        }
        (&ORDER, _) => {
            let order: Order = decode(value).ok()?;
            Arc::make_mut(&mut metadata.orders).insert(order.id, order);
        }
        (&AUDIT, _) => metadata.audit.insert(decode(value).ok()?),
        (&USER, _) => {
            let user: User = decode(value).ok()?;
            Arc::make_mut(&mut metadata.access.users).insert(user.name.clone(), Arc::new(user));
        }
        _ => return None,
    }
    Some(())
}

fn edit<T: Serialize>(kind: u8, id: &[u8], value: Option<&T>) -> Edit {
    ([&[kind], id].concat(), value.map(encode))
}

fn rest_of(metadata: &Metadata) -> Metadata {
    let (changes, open_erasures, removals) = Default::default();
    Metadata {
        brokers: BTreeMap::new(),
        topics: BTreeMap::new(),
        topic_ids: Arc::default(),
        orders: Arc::default(),
        audit: Audit { changes, open_erasures, removals, ..metadata.audit },
        access: Access { users: Arc::default(), ..metadata.access.clone() },
        controllers: metadata.controllers.clone(),
        departures: metadata.departures.clone(),
        retired: metadata.retired.clone(),
        controller_change: metadata.controller_change.clone(),
        configured: metadata.configured.clone(),
        overrides: metadata.overrides.clone(),
        ..*metadata
    }
}

fn head_of(topic: &Arc<Topic>) -> Topic {
    Topic { id: topic.id, name: topic.name.clone(), settings: topic.settings.clone(), partitions: Vec::new() }
}

fn partitions_of(topic: Option<&Arc<Topic>>) -> &[PartitionState] {
    topic.map_or(&[], |topic| &topic.partitions)
}

/// Each key whose value differs, with its old and its new value.
fn differences<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(key)));
    keys.map(|key| (key, old.get(key), new.get(key))).filter(|(_, before, after)| before != after)
}
