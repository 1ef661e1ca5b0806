//! The metadata as sled's keys and values: one row for each broker, topic, partition and order, and one for the rest.
//!
//! The rows to write are found by comparing two versions, not by reading the records, so a new kind of record or a new
//! field needs no change here.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use skidway_model::TopicId;
use skidway_model::metadata::{Broker, Metadata, Order, PartitionState, Topic, decode, encode};

// A topic's row sorts before those of its partitions, which sort by index.
const REST: u8 = 0;
const BROKER: u8 = 1;
const TOPIC: u8 = 2;
const PARTITION: u8 = 3;
const ORDER: u8 = 4;

/// A key, and its new value or `None` to remove it.
pub type Edit = (Vec<u8>, Option<Vec<u8>>);

/// What turns the rows of `old` into those of `new`. The row of the rest holds the version, so it always changes.
pub fn edits(old: &Metadata, new: &Metadata) -> Vec<Edit> {
    let mut edits = vec![edit(REST, &[], Some(&rest_of(new)))];
    for (id, _, broker) in differences(&old.brokers, &new.brokers) {
        edits.push(edit(BROKER, &id.0.to_be_bytes(), broker));
    }
    for (id, _, order) in differences(&old.orders, &new.orders) {
        edits.push(edit(ORDER, &id.0.to_be_bytes(), order));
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
            metadata.topic_ids.insert(topic.name.clone(), topic.id);
            metadata.topics.insert(topic.id, Arc::new(topic));
        }
        (&PARTITION, id) => {
            let topic = metadata.topics.get_mut(&TopicId::from_slice(id.get(..16)?)?)?;
            Arc::make_mut(topic).partitions.push(decode(value).ok()?);
        }
        (&ORDER, _) => {
            let order: Order = decode(value).ok()?;
            metadata.orders.insert(order.id, order);
        }
        _ => return None,
    }
    Some(())
}

fn edit<T: Serialize>(kind: u8, id: &[u8], value: Option<&T>) -> Edit {
    ([&[kind], id].concat(), value.map(encode))
}

fn rest_of(metadata: &Metadata) -> Metadata {
    let mut rest = metadata.clone();
    rest.brokers.clear();
    rest.topics.clear();
    rest.topic_ids.clear();
    rest.orders.clear();
    rest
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
