//! Starting and stopping, and the clean-shutdown marker that links one run to the next (R9).

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use skidway_model::control::LogEnd;
use skidway_model::metadata::BrokerState;
use skidway_model::{Error, ErrorCode, PartitionId, Result};
use skidway_replica::StoredLogs;
use skidway_storage::{CleanMarker, Scheduler};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::metrics::Metrics;
use crate::node::{Node, unblock};
use crate::partition::Wiring;
use crate::{BrokerConfig, control, groups, replication, tiering, upkeep};

/// How long writes in flight get to commit, so that their producers need not wonder about them.
const DRAIN: Duration = Duration::from_millis(100);
const HANDOVER: Duration = Duration::from_secs(4);
const CLOSE: Duration = Duration::from_secs(20);

/// Opening a log is mostly waiting for syncs, which a disk serves several at a time.
const RECOVERY_THREADS: usize = 16;

pub async fn start(config: BrokerConfig) -> Result<Arc<Node>> {
    let metrics = Metrics::default();
    let disk = metrics.timed_disk();
    let logs = {
        let (disk, data_dir) = (Arc::clone(&disk), Arc::clone(&config.data_dir));
        unblock(move || {
            StoredLogs::recover_with(&disk, data_dir.path(), &data_dir.logs_dir(), |logs, open| in_threads(logs, open))
        })
        .await
        .map_err(|error| Error::new(ErrorCode::StorageFailed, error.to_string()))?
    };
    let clean_shutdown = logs.clean_shutdown();
    tracing::info!(logs = logs.ids().count(), clean = clean_shutdown.is_some(), "recovered the logs");
    let wiring = Wiring {
        disk,
        scheduler: Scheduler::start(),
        runtime: tokio::runtime::Handle::current(),
        for_followers: Default::default(),
        for_leaders: Default::default(),
        reports: Default::default(),
        usage: Default::default(),
        metrics,
    };
    let node = Arc::new(Node::new(config, wiring, logs));
    upkeep::start(&node).await;
    replication::start(&node);
    groups::start(&node);
    tiering::start(&node);
    control::start(&node, clean_shutdown);
    Ok(node)
}

fn in_threads<T: Sync, U: Send>(items: &[T], job: impl Fn(&T) -> U + Sync) -> Vec<U> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(RECOVERY_THREADS).max(1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().map(&job).collect::<Vec<_>>())).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

pub async fn stop(node: &Arc<Node>) {
    let partitions = node.all_partitions();
    for partition in &partitions {
        partition.with(|replica, _| replica.stop_taking_writes());
    }
    let drained = async {
        while partitions.iter().any(|partition| partition.has_waiting_producers()) {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(DRAIN, drained).await.ok();

    node.stopping.send_replace(true);
    let epoch = node.membership.get().map(|membership| membership.epoch);
    let handed_over = node.await_metadata(HANDOVER, |metadata| {
        metadata.brokers.get(&node.id).is_some_and(|broker| broker.state == BrokerState::Stopping)
    });
    if epoch.is_some() && node.failure.get().is_none() && !handed_over.await {
        tracing::warn!("no controller took the partitions over; stopping anyway");
    }
    node.halt.cancel();

    let Ok(logs) = timeout(CLOSE, close_logs(node)).await else {
        return tracing::error!("the disk has not finished in {CLOSE:?}; the next start will check the logs");
    };
    control::note_version(node).await;
    let (disk, data_dir) = (Arc::clone(&node.wiring.disk), Arc::clone(&node.config.data_dir));
    let untouched = node.unclaimed.lock().untouched_marker();
    let Some(epoch) = epoch.or(untouched.as_ref().map(|marker| marker.epoch)) else { return };
    let marker = CleanMarker { epoch, logs: untouched.map_or(logs, |marker| marker.logs) };
    match unblock(move || marker.write(&*disk, data_dir.path())).await {
        Ok(()) => tracing::info!("closed the logs"),
        Err(error) => tracing::error!("the next start will check the logs: {error}"),
    }
}

/// Syncs and closes every log, and says where the sound ones end.
async fn close_logs(node: &Node) -> BTreeMap<PartitionId, LogEnd> {
    let closing = node.all_partitions().into_iter().map(|partition| async move {
        let mut log = partition.retire().await?;
        log.close();
        while let Some(work) = log.take_work() {
            let (sender, done) = oneshot::channel();
            node.wiring.scheduler.submit(work, Box::new(|done| drop(sender.send(done))));
            let finished = log.finish(done.await.ok()?);
            finished.inspect_err(|error| tracing::error!("cannot close a log: {error}")).ok()?;
        }
        Some((partition.id, log.end()))
    });
    join_all(closing).await.into_iter().flatten().collect()
}
