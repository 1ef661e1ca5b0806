//! Brings the replicas in line with the metadata. Deleting is not done here: it takes an order (R17).

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::PartitionId;
use skidway_model::metadata::{Metadata, Topic};
use skidway_model::settings::ClusterSettings;
use skidway_replica::{Assignment, Replica};
use skidway_storage::log_dir;
use tokio::sync::watch;

use crate::clock;
use crate::node::{Node, unblock};
use crate::partition::Partition;

pub async fn run(node: Arc<Node>, mut received: watch::Receiver<Arc<Metadata>>) {
    while received.changed().await.is_ok() {
        let metadata = Arc::clone(&received.borrow_and_update());
        if node.membership().is_ok_and(|membership| metadata.version >= membership.since) {
            let node = Arc::clone(&node);
            unblock(move || apply(&node, metadata)).await;
        }
    }
}

fn apply(node: &Node, metadata: Arc<Metadata>) {
    let before = Arc::clone(&node.applied.borrow());
    for (id, assignment) in
        Assignment::of(&metadata, changed_topics(&before, &metadata), node.id, lag_limit(node, &metadata))
    {
        let Some(partition) = node.partition(id) else {
            add(node, id, &metadata.topics[&id.topic].name, assignment);
            continue;
        };
        partition.with(|replica, now| {
            let (before, after) = (&replica.assignment().state, &assignment.state);
            if after.leader == Some(node.id) && (before.leader, &before.isr) != (after.leader, &after.isr) {
                let isr: Vec<_> = after.isr.iter().map(|node| node.0).collect();
                tracing::info!(partition = %assignment.label, epoch = %after.leader_epoch, ?isr, "leading");
                node.wiring.metrics.count_state_change(before, after);
            }
            replica.update(assignment, now);
        });
    }
    if before.cluster.is_none() {
        warn_of_strays(node, &metadata);
    }
    node.applied.send_replace(metadata);
}

/// The topics whose replicas have news. Most changes concern one topic, or only the audit log.
fn changed_topics<'a>(before: &'a Metadata, after: &'a Metadata) -> impl Iterator<Item = &'a Arc<Topic>> {
    let concerns_all = (&before.brokers, &before.overrides, &before.configured)
        != (&after.brokers, &after.overrides, &after.configured);
    let orders = before.orders.values().chain(after.orders.values());
    let changed_orders = orders.filter(|order| before.orders.get(&order.id) != after.orders.get(&order.id));
    let ordered: BTreeSet<_> = changed_orders.map(|order| order.partition.topic).collect();
    // Comparing two `Arc`s of one topic compares only their addresses.
    let has_changed =
        move |topic: &&Arc<Topic>| before.topics.get(&topic.id) != Some(topic) || ordered.contains(&topic.id);
    after.topics.values().filter(move |topic| concerns_all || has_changed(topic))
}

/// No safety rests on this timer, so a broker's own configuration may differ from the controllers'.
fn lag_limit(node: &Node, metadata: &Metadata) -> Duration {
    let mut configured = metadata.configured.clone();
    configured.extend(node.config.settings.cluster.clone());
    ClusterSettings::resolve(&metadata.overrides, &configured).replica_lag_time_max
}

fn add(node: &Node, id: PartitionId, topic: &str, assignment: Assignment) {
    let dir = log_dir(&node.config.data_dir.logs_dir(), topic, id);
    let stored = node.unclaimed.lock().take(id, dir);
    let replica = Replica::new(node.id, stored, assignment, clock::now());
    let partition = Partition::new(id, topic.to_owned(), replica, Arc::clone(&node.wiring));
    // The streams find a partition in this table, so it must be there before it asks anything of them.
    let mut partitions = node.partitions.write();
    partition.with(|replica, now| replica.tick(now));
    partitions.insert(id, partition);
}

fn warn_of_strays(node: &Node, metadata: &Metadata) {
    for id in node.unclaimed.lock().ids() {
        if !metadata.orders.values().any(|order| order.partition == id) && !metadata.disowns(id, node.id) {
            tracing::warn!(partition = %id, "the cluster does not know this log; it is kept, and not served");
        }
    }
}
