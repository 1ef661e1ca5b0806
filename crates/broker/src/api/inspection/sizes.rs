//! How large this broker's replicas are, and how fast they grow.

use skidway_model::{Timestamp, sizing};
use skidway_proto::cluster::{BrokerSizes, ReplicaSize};
use skidway_replica::Replica;
use skidway_storage::Segment;

use crate::clock;
use crate::node::Node;

pub fn answer(node: &Node) -> BrokerSizes {
    let now = clock::now().wall;
    let partitions = node.all_partitions();
    let replicas: Vec<_> =
        partitions.iter().filter_map(|partition| partition.view(|replica| measure(replica, now))).collect();
    BrokerSizes {
        used_bytes: replicas.iter().map(|replica| replica.disk_bytes).sum(),
        capacity_bytes: node.wiring.usage.capacity_bytes(),
        cleaner_threads: node.config.settings.cleaner_threads as u32,
        replicas,
    }
}

fn measure(replica: &Replica, now: Timestamp) -> ReplicaSize {
    let log = replica.log();
    let disk_bytes = log.disk_bytes();
    let newest_first = log.segments().rev().filter(|segment| !segment.is_empty()).map(Segment::span);
    ReplicaSize {
        partition: Some(log.partition().into()),
        disk_bytes,
        overhead_bytes: disk_bytes.saturating_sub(log.size_bytes()),
        largest_segment_bytes: log.segments().map(|segment| segment.size_bytes).max().unwrap_or(0),
        bytes_per_second: sizing::write_rate(newest_first, now),
        leads: replica.is_leader(),
        oldest_record_age_ms: replica.oldest_append_time().map(|oldest| now.since(oldest).as_millis() as u64),
    }
}
