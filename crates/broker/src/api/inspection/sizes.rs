//! How large this broker's replicas are, and how fast they grow.

use skidway_model::Timestamp;
use skidway_model::sizing::Load;
use skidway_proto::cluster::{BrokerSizes, ReplicaSize};
use skidway_replica::Replica;

use crate::clock;
use crate::holdings::load_of;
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
    let Load { bytes_per_second, largest_segment_bytes, overhead_bytes } = load_of(log, now);
    ReplicaSize {
        partition: Some(log.partition().into()),
        disk_bytes: log.disk_bytes(),
        overhead_bytes,
        largest_segment_bytes,
        bytes_per_second,
        leads: replica.is_leader(),
        oldest_record_age_ms: replica.oldest_append_time().map(|oldest| now.since(oldest).as_millis() as u64),
    }
}
