//! Removes the logs of deleted topics and of replicas that have moved away, and confirms each order once the files are
//! gone. For such logs that have come back with an old copy of the directory, it asks for a new order (R24).

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use skidway_model::control::{Report, ReportKind};
use skidway_model::{PartitionEpoch, PartitionId};
use skidway_storage::{StorageError, list_logs, remove_log};
use tokio::time::timeout;

use crate::node::{Node, unblock};

const REPEAT: Duration = Duration::from_secs(1);

pub async fn run(node: Arc<Node>) {
    let mut applied = node.applied.subscribe();
    // No order is carried out twice. Once it is confirmed the partition may move back, while this still sees it (R20).
    let mut done = BTreeSet::new();
    let report = |partition, kind| Report { partition, partition_epoch: PartitionEpoch::default(), kind };
    loop {
        let metadata = Arc::clone(&applied.borrow_and_update());
        let orders = metadata.orders.values();
        let orders: Vec<_> =
            orders.filter(|order| order.kind.deletes_log() && order.pending.contains(&node.id)).collect();
        done.retain(|order| metadata.orders.contains_key(order));
        let unclaimed: Vec<_> = node.unclaimed.lock().ids().collect();
        let strays: Vec<_> = unclaimed.into_iter().filter(|id| metadata.disowns(*id, node.id)).collect();
        if orders.is_empty() && strays.is_empty() {
            applied.changed().await.ok();
            continue;
        }
        node.wiring.reports.extend(strays.into_iter().map(|id| report(id, ReportKind::Stray)));

        let doomed = orders.iter().filter(|order| !done.contains(&order.id)).map(|order| order.partition).collect();
        match remove(&node, doomed).await {
            Ok(()) => done.extend(orders.iter().map(|order| order.id)),
            Err(error) => tracing::error!("cannot remove a log that is ordered deleted: {error}"),
        }
        // The object store is emptied after this confirmation, so an upload must not outlast it.
        let quiet = orders.iter().filter(|order| done.contains(&order.id) && !node.tiering.is_tending(order.partition));
        node.wiring.reports.extend(quiet.map(|order| report(order.partition, ReportKind::OrderDone(order.id))));
        timeout(REPEAT, applied.changed()).await.ok();
    }
}

async fn remove(node: &Node, doomed: BTreeSet<PartitionId>) -> Result<(), StorageError> {
    if doomed.is_empty() {
        return Ok(());
    }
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
