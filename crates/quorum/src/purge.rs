//! Rids this controller's files of the past, once an erasure's last order has left the metadata.
//!
//! The order held a hash of the key. That is still in the Raft log, perhaps in the snapshot, and in the pages that sled
//! has not reused. So a new snapshot is taken, the log is cut up to it, and sled is written afresh. Each controller does
//! this by itself, and notes on disk how far it has come only at the end: one that was down, or crashed half-way, finds
//! the note behind the metadata and starts again.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::failure::blocking;
use crate::node::Node;
use crate::store::{Log, leftovers};

const POLL: Duration = Duration::from_millis(20);
/// The erasures that end within this pause share one purge. It is longer after a purge that took longer.
const PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(1);

pub async fn keep(node: &Node, log: &Log) {
    let dir = node.data_dir.quorum_dir();
    let mut purged = blocking(move || leftovers::purged_through(&dir)).await;
    let mut metadata = node.outlet.metadata.subscribe();
    loop {
        let behind = metadata.wait_for(|metadata| metadata.spent_digests > purged);
        let Ok(spent) = behind.await.map(|metadata| metadata.spent_digests) else { return };
        let began = Instant::now();
        match purge(node, log, spent).await {
            Ok(()) => {
                tracing::info!(erasures = spent - purged, "purged the hashes of erased keys from the quorum's files");
                purged = spent;
                sleep(PAUSE.max(began.elapsed())).await;
            }
            Err(cause) => {
                tracing::warn!("cannot purge the hashes of erased keys from the quorum's files yet: {cause}");
                sleep(RETRY).await;
            }
        }
    }
}

async fn purge(node: &Node, log: &Log, spent: u64) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    // Raft ignores a request for a snapshot while it builds one, and puts off a cut while it sends those entries.
    let through = loop {
        let snapshot = node.outlet.snapshot().filter(|snapshot| snapshot.snapshot.spent_digests >= spent);
        if let Some(position) = snapshot.and_then(|snapshot| snapshot.meta.last_log_id) {
            break position;
        }
        node.raft.trigger().snapshot().await?;
        sleep(POLL).await;
    };
    while log.purged() < Some(through) {
        node.raft.trigger().purge_log(through.index).await?;
        sleep(POLL).await;
    }
    log.sync().await?;

    let (outlet, dir) = (node.outlet.clone(), node.data_dir.quorum_dir());
    blocking(move || {
        outlet.rewrite_applied(&dir, spent)?;
        Ok(leftovers::finish_purge(&dir, spent)?)
    })
    .await
}
