//! The bytes that Kafka's consumers exchange through a group. The protocol does not need to read them; descriptions,
//! and the rule that a subscribed topic keeps its offsets, do. Every version begins with the same fields.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, BufMut, Bytes};

/// The protocol type of groups that consume.
pub const CONSUMER: &str = "consumer";

const MAX_TOPIC_NAME_BYTES: usize = 249;

/// Each partition repeats its topic's name once it is read, so a few bytes could otherwise become many.
const MAX_PARTITIONS: usize = 100_000;

pub(super) fn subscribed_topics(mut metadata: &[u8]) -> Option<BTreeSet<String>> {
    let _version = metadata.try_get_i16().ok()?;
    (0..metadata.try_get_i32().ok()?).map(|_| topic(&mut metadata)).collect()
}

pub(super) fn assigned_partitions(mut assignment: &[u8]) -> Option<Vec<(String, u32)>> {
    let _version = assignment.try_get_i16().ok()?;
    let mut partitions = Vec::new();
    for _ in 0..assignment.try_get_i32().ok()? {
        let topic = topic(&mut assignment)?;
        for _ in 0..assignment.try_get_i32().ok()? {
            if partitions.len() == MAX_PARTITIONS {
                return None;
            }
            partitions.push((topic.clone(), assignment.try_get_u32().ok()?));
        }
    }
    Some(partitions)
}

/// An assignment as Kafka's tools read it, for describing members that speak another protocol.
pub fn encode_assignment(partitions: &[(String, u32)]) -> Bytes {
    let mut topics: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for (topic, index) in partitions {
        topics.entry(topic).or_default().push(*index);
    }
    let mut bytes = Vec::new();
    bytes.put_i16(0);
    bytes.put_u32(topics.len() as u32);
    for (topic, indexes) in topics {
        bytes.put_u16(topic.len() as u16);
        bytes.put_slice(topic.as_bytes());
        bytes.put_u32(indexes.len() as u32);
        indexes.into_iter().for_each(|index| bytes.put_u32(index));
    }
    let no_user_data = -1;
    bytes.put_i32(no_user_data);
    bytes.into()
}

fn topic(bytes: &mut &[u8]) -> Option<String> {
    let length = usize::from(bytes.try_get_u16().ok()?);
    let name = bytes.split_off(..length).filter(|_| length <= MAX_TOPIC_NAME_BYTES)?;
    str::from_utf8(name).ok().map(str::to_owned)
}
