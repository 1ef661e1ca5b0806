//! `topic delete` and `topic trim`: measure the loss, ask, and then act on that very topic.
//!
//! The order carries the id of the topic that was described, so it cannot hit one created while the user thought.

use anyhow::{Result, bail};
use serde_json::json;
use skidway_client::admin::{PartitionDescription, TopicDescription, TopicRef};

use crate::commands::options::Options;
use crate::commands::output::{counted, ids, size};
use crate::commands::terminal::{Consent, warn};

pub async fn delete(name: &str, consent: &Consent, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let topic = admin.describe_topic(name).await?;
    consent.obtain(&deletion_loss(&topic))?;
    let pending = admin.delete_topic(TopicRef::with_id(name, &topic.id)).await?.pending_brokers;
    warn_of_copies(&pending);
    let json = json!({"name": name, "id": topic.id, "pending_brokers": pending});
    options.format.show(&json, format_args!("deleted {name}"))
}

pub async fn trim(name: &str, partition: u32, before: u64, consent: &Consent, options: &Options) -> Result<()> {
    let admin = options.admin().await?;
    let topic = admin.describe_topic(name).await?;
    let Some(described) = topic.partitions.iter().find(|described| described.partition == partition) else {
        let last = topic.partitions.len().saturating_sub(1);
        bail!("the topic {name} has no partition {partition}; its partitions are 0 to {last}");
    };
    if let Some(loss) = trim_loss(name, described, before)? {
        consent.obtain(&loss)?;
    }
    let trim = admin.trim_partition(TopicRef::with_id(name, &topic.id), partition, before).await?;
    warn_of_copies(&trim.pending_brokers);
    let json = json!({
        "topic": name,
        "partition": partition,
        "start_offset": trim.start_offset,
        "pending_brokers": trim.pending_brokers,
    });
    options.format.show(&json, format_args!("{name}/{partition} starts at offset {}", trim.start_offset))
}

fn warn_of_copies(pending_brokers: &[u32]) {
    if !pending_brokers.is_empty() {
        warn(format_args!("these brokers still hold a copy, and remove it when they can: {}", ids(pending_brokers)));
    }
}

fn deletion_loss(topic: &TopicDescription) -> String {
    let length =
        |partition: &PartitionDescription| Some(partition.high_watermark?.saturating_sub(partition.start_offset?));
    let records: u64 = topic.partitions.iter().filter_map(length).sum();
    let bytes = topic.partitions.iter().filter_map(|partition| partition.size_bytes).sum();
    let mut loss =
        format!("this deletes the topic {} with {} ({})", topic.name, counted(records, "record"), size(bytes));
    let unknown = topic.partitions.iter().filter(|partition| length(partition).is_none()).count();
    if unknown > 0 {
        loss += &format!(", and whatever is in {} that no leader answered for", counted(unknown as u64, "partition"));
    }
    loss
}

/// `None` if those records are gone already.
fn trim_loss(topic: &str, partition: &PartitionDescription, before: u64) -> Result<Option<String>> {
    let name = format!("{topic}/{}", partition.partition);
    let (Some(start), Some(end)) = (partition.start_offset, partition.high_watermark) else {
        return Ok(Some(format!(
            "this deletes up to {} of {name}, whose leader did not answer",
            counted(before, "record")
        )));
    };
    if before > end {
        bail!("{name} ends at offset {end}, so it cannot be trimmed before {before}; nothing was changed");
    }
    Ok((before > start).then(|| {
        let (lost, kept) = (counted(before - start, "record"), end - before);
        format!("this deletes {lost} of {name} (offsets {start} to {}), and keeps {kept}", before - 1)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition() -> PartitionDescription {
        let (start_offset, high_watermark, size_bytes) = (Some(10), Some(30), Some(2048));
        PartitionDescription { start_offset, high_watermark, size_bytes, ..Default::default() }
    }

    #[test]
    fn a_deletion_does_not_count_an_unknown_partition_as_empty() {
        let partitions = vec![partition(), PartitionDescription::default()];
        let loss = deletion_loss(&TopicDescription { name: "t".to_owned(), partitions, ..Default::default() });
        assert!(loss.contains("20 records (2.0KiB), and whatever is in 1 partition"), "{loss}");
    }

    #[test]
    fn a_trim_counts_from_the_start_offset() {
        let loss = |before| trim_loss("t", &partition(), before);
        assert_eq!(loss(15).unwrap().unwrap(), "this deletes 5 records of t/0 (offsets 10 to 14), and keeps 15");
        assert_eq!(loss(10).unwrap(), None);
        assert!(loss(31).unwrap_err().to_string().contains("ends at offset 30"));
        assert!(trim_loss("t", &PartitionDescription::default(), 5).unwrap().unwrap().contains("up to 5 records"));
    }
}
