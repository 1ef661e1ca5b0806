//! Works out how large the logs may grow before the broker is full.

use std::sync::Arc;
use std::time::Duration;

use crate::node::{Node, unblock};

const INTERVAL: Duration = Duration::from_millis(500);

/// The default for `storage.min.free.bytes` is the smaller of this and a twentieth of the volume.
const DEFAULT_RESERVE_BYTES: u64 = 1 << 30;

pub async fn run(node: Arc<Node>) {
    let mut was_full = false;
    loop {
        tokio::time::sleep(INTERVAL).await;
        measure(&node).await;
        let cause = node.wiring.usage.full_cause();
        match (&cause, was_full) {
            (Some(cause), false) => tracing::error!("taking no more records: {cause}"),
            (None, true) => tracing::info!("there is room again"),
            _ => {}
        }
        was_full = cause.is_some();
    }
}

pub async fn measure(node: &Node) {
    let usage = &node.wiring.usage;
    let written = usage.stored_bytes().saturating_sub(usage.unwritten_bytes());
    let (disk, data_dir) = (Arc::clone(&node.wiring.disk), Arc::clone(&node.config.data_dir));
    let space = match unblock(move || disk.space(data_dir.path())).await {
        Ok(space) => space,
        Err(error) => return tracing::debug!("cannot tell the free space: {error}"),
    };
    node.wiring.metrics.record_space(space);
    let settings = &node.config.settings;
    let reserve = settings.storage_min_free_bytes.unwrap_or(DEFAULT_RESERVE_BYTES.min(space.total_bytes / 20));
    let capacity = written.saturating_add(space.available_bytes).saturating_sub(reserve);
    usage.set_space(space.available_bytes, capacity.min(settings.storage_max_bytes.unwrap_or(u64::MAX)));
    let limit = capacity.saturating_sub(usage.reserved_bytes());
    match settings.storage_max_bytes.filter(|max| *max < limit) {
        Some(max) => usage.set_stored_limit(max, format!("its logs have reached {max} bytes (storage.max.bytes)")),
        None => {
            usage.set_stored_limit(limit, format!("its disk has under {reserve} bytes free (storage.min.free.bytes)"))
        }
    }
}
