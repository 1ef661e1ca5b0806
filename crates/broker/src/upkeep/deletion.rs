//! Removes the logs of deleted topics, and confirms each order once the files are gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use skidway_model::control::{Report, ReportKind};
use skidway_model::metadata::OrderKind;
use skidway_model::{PartitionEpoch, PartitionId};
use skidway_storage::{StorageError, list_logs, remove_log};
use tokio::time::timeout;

use crate::node::{Node, unblock};

const REPEAT: Duration = Duration::from_secs(1);

pub async fn run(node: Arc<Node>) {
    let mut applied = node.applied.subscribe();
    loop {
        let metadata = Arc::clone(&applied.borrow_and_update());
        let orders = metadata.orders.values();
        let orders: Vec<_> =
            orders.filter(|order| order.kind == OrderKind::Delete && order.pending.contains(&node.id)).collect();
        if orders.is_empty() {
            applied.changed().await.ok();
            continue;
        }
        // The object store is emptied after this confirmation, so an upload must not outlast it.
        let quiet = orders.iter().filter(|order| !node.tiering.is_tending(order.partition));
        match remove(&node, orders.iter().map(|order| order.partition).collect()).await {
            Ok(()) => node.wiring.reports.extend(quiet.map(|order| Report {
                partition: order.partition,
                partition_epoch: PartitionEpoch::default(),
                kind: ReportKind::OrderDone(order.id),
            })),
            Err(error) => tracing::error!("cannot remove a deleted topic's log: {error}"),
        }
        timeout(REPEAT, applied.changed()).await.ok();
    }
}

async fn remove(node: &Node, doomed: BTreeSet<PartitionId>) -> Result<(), StorageError> {
    doomed.iter().for_each(|id| node.unclaimed.lock().forget(*id));
    let open: Vec<_> = doomed.iter().filter_map(|id| node.partitions.write().remove(id)).collect();
    join_all(open.iter().map(|partition| partition.retire())).await;
    let (disk, logs_dir) = (Arc::clone(&node.wiring.disk), node.config.data_dir.logs_dir());
    unblock(move || {
        let logs = list_logs(&*disk, &logs_dir)?;
        logs.iter().filter(|(id, _)| doomed.contains(id)).try_for_each(|(_, dir)| remove_log(&*disk, dir))
    })
    .await
}
