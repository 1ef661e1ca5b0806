//! Empties the folders of deleted topics, and confirms each order once its objects are gone.
//!
//! Any broker may, and several at once do no harm. The running one with the lowest id begins, and the others join in
//! one by one in case it cannot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skidway_model::control::{Report, ReportKind};
use skidway_model::metadata::{Metadata, OrderKind};
use skidway_model::{OrderId, PartitionEpoch, PartitionId, Result};
use skidway_tier::due_purges;
use tokio::time::sleep;

use super::{apart, bucket};
use crate::node::Node;

const REPEAT: Duration = Duration::from_millis(500);
const BACKOFF: Duration = Duration::from_secs(3);
const HEAD_START: Duration = Duration::from_secs(5);

/// A leader that was cut off or killed may have had a write on its way. It has landed by then.
const SECOND_PURGE_AFTER: Duration = Duration::from_secs(180);

/// How long a broker that is back in touch may take to hear all that it has missed.
const CATCHING_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
enum Purge {
    DueSince(Instant),
    Done,
}

pub async fn run(node: Arc<Node>) {
    let (mut applied, mut purges) = (node.applied.subscribe(), BTreeMap::new());
    loop {
        let metadata = Arc::clone(&applied.borrow_and_update());
        let due: BTreeMap<_, _> = due_purges(&metadata).map(|order| (order.id, order.partition)).collect();
        purges.retain(|order, _| due.contains_key(order));
        let rank = metadata.brokers.keys().filter(|id| **id < node.id && metadata.is_active(**id)).count();
        let outcome = purge_due(&node, &due, &mut purges, HEAD_START * rank as u32).await;
        let pause = if outcome.is_ok() { REPEAT } else { BACKOFF };
        *node.tiering.purge_trouble.lock() = outcome.err();
        if due.is_empty() {
            applied.changed().await.ok();
        } else {
            sleep(pause).await;
        }
    }
}

async fn purge_due(
    node: &Arc<Node>,
    due: &BTreeMap<OrderId, PartitionId>,
    purges: &mut BTreeMap<OrderId, Purge>,
    head_start: Duration,
) -> Result<()> {
    for (&order, &partition) in due {
        if let Purge::DueSince(since) = *purges.entry(order).or_insert_with(|| Purge::DueSince(Instant::now())) {
            if since.elapsed() < head_start {
                continue;
            }
            purge(node, partition).await?;
            purges.insert(order, Purge::Done);
            node.spawn(purge_again(Arc::clone(node), partition));
        }
        let kind = ReportKind::RemoteOrderDone { order, records: 0 };
        node.wiring.reports.extend([Report { partition, partition_epoch: PartitionEpoch::default(), kind }]);
    }
    Ok(())
}

/// For a broker that has stopped tending a partition. While it was cut off from the controller it may have uploaded to
/// a topic that was deleted and purged long before, whose order it is about to see.
pub async fn purge_if_deleted(node: Arc<Node>, partition: PartitionId) {
    let is_deleted = move |metadata: &Metadata| {
        metadata.orders.values().any(|order| order.partition == partition && order.kind == OrderKind::Delete)
    };
    if node.await_metadata(CATCHING_UP, is_deleted).await {
        purge_late_objects(&node, partition).await;
    }
}

async fn purge_again(node: Arc<Node>, partition: PartitionId) {
    sleep(SECOND_PURGE_AFTER).await;
    purge_late_objects(&node, partition).await;
}

async fn purge_late_objects(node: &Node, partition: PartitionId) {
    if let Err(error) = purge(node, partition).await {
        tracing::warn!(%partition, "cannot look for a deleted topic's late objects: {error}");
    }
}

async fn purge(node: &Node, partition: PartitionId) -> Result<()> {
    let bucket = bucket(node);
    apart(async move { skidway_tier::purge(&*bucket, partition).await }).await
}
