//! What a member asks for when it joins, checked.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use skidway_group::{Attachment, Host, MAX_NAME_BYTES, MAX_TOPICS, Profile, check_group_name};
use skidway_model::Result;
use skidway_model::metadata::Metadata;
use skidway_proto::v1;

use crate::api::{invalid, known};
use crate::node::Node;
use crate::requests::METADATA_PATIENCE;

const DEFAULT_WINDOW: u32 = 4;
const WINDOWS: RangeInclusive<u32> = 1..=1024;
const DEFAULT_STALL_MS: u32 = 30_000;
const STALLS_MS: RangeInclusive<u32> = 100..=3_600_000;

pub struct Terms {
    pub group: String,
    pub from: v1::Edge,
    pub on_gap: v1::GapPolicy,
    pub format: v1::RecordFormat,
    pub max_bytes: u32,
    pub max_records: usize,
    pub window: usize,
    pub stall_timeout: Duration,
}

impl Terms {
    /// `number` tells the stream from the others that this run of the broker has had.
    pub async fn of(node: &Node, join: v1::Join, address: String, number: u64) -> Result<(Self, Attachment)> {
        check_group_name(&join.group)?;
        let terms = Self {
            group: join.group.clone(),
            from: known("start_at", join.start_at)?,
            on_gap: known("on_gap", join.on_gap)?,
            format: known("format", join.format)?,
            max_bytes: join.max_bytes,
            max_records: if join.max_records == 0 { usize::MAX } else { join.max_records as usize },
            window: within("window", join.window, DEFAULT_WINDOW, WINDOWS)? as usize,
            stall_timeout: Duration::from_millis(
                within("stall_timeout_ms", join.stall_timeout_ms, DEFAULT_STALL_MS, STALLS_MS)?.into(),
            ),
        };
        for (field, text) in [("client_name", &join.client_name), ("previous_member_id", &join.previous_member_id)] {
            if text.len() > MAX_NAME_BYTES {
                return Err(invalid(format!(
                    "`{field}` is {} bytes long, and the limit is {MAX_NAME_BYTES}",
                    text.len()
                )));
            }
        }
        let topics = check_topics(node, join.topics).await?;
        let host = Host { node: node.id, epoch: node.membership()?.epoch };
        let attachment = Attachment {
            group: join.group,
            // No two broker epochs in a cluster are equal.
            member: format!("{}-{}-{number}", host.node, host.epoch),
            attempt: 0,
            profile: Profile { host, client_name: join.client_name, address, topics },
            held: BTreeSet::new(),
            replaces: Some(join.previous_member_id).filter(|id| !id.is_empty()),
        };
        Ok((terms, attachment))
    }
}

async fn check_topics(node: &Node, names: Vec<String>) -> Result<BTreeSet<String>> {
    let topics = BTreeSet::from_iter(names);
    if !(1..=MAX_TOPICS).contains(&topics.len()) {
        return Err(invalid(format!("the Join names {} topics; name 1 to {MAX_TOPICS}", topics.len())));
    }
    // One may just have been created through another broker.
    let check = |metadata: &Metadata| topics.iter().try_for_each(|name| metadata.topic_named(name).map(drop));
    node.await_metadata(METADATA_PATIENCE, |metadata| check(metadata).is_ok()).await;
    check(&*node.metadata()?)?;
    Ok(topics)
}

fn within(field: &str, value: u32, default: u32, range: RangeInclusive<u32>) -> Result<u32> {
    match value {
        0 => Ok(default),
        _ if range.contains(&value) => Ok(value),
        _ => {
            Err(invalid(format!("`{field}` is {value}; use {} to {}, or 0 for {default}", range.start(), range.end())))
        }
    }
}
