//! Shares `replica.move.bytes.per.second` out among the copies that this broker sends for moves.
//!
//! A replica plans no read for a copy that has no allowance, so one that waits here holds nothing that ordinary
//! replication needs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::node::Node;
use crate::partition::Partition;

const STEP: Duration = Duration::from_millis(50);
/// A longer stall is not made up for with a burst.
const LONGEST_STEP: Duration = Duration::from_millis(500);

pub async fn run(node: Arc<Node>) {
    let mut applied = node.applied.subscribe();
    loop {
        let metadata = Arc::clone(&applied.borrow_and_update());
        let sent = metadata.partitions().filter(|(_, state)| state.leader == Some(node.id));
        let sent = sent.filter(|(_, state)| state.copying().next().is_some());
        let partitions: Vec<_> = sent.filter_map(|(id, _)| node.partition(id)).collect();
        if partitions.is_empty() {
            applied.changed().await.ok();
            continue;
        }
        let rate = metadata.cluster_settings().move_bytes_per_second;
        loop {
            let began = Instant::now();
            sleep(STEP).await;
            let step = began.elapsed().min(LONGEST_STEP);
            share_out(&partitions, rate.map_or(u64::MAX, |rate| (rate as f64 * step.as_secs_f64()) as u64));
            if applied.has_changed().unwrap_or(true) {
                break;
            }
        }
    }
}

fn share_out(partitions: &[Arc<Partition>], bytes: u64) {
    let waiting = partitions.iter().filter_map(|partition| partition.view(|replica| replica.waiting_copies().count()));
    let Some(share) = bytes.checked_div(waiting.sum::<usize>() as u64) else { return };
    for partition in partitions {
        partition.with(|replica, _| replica.allow_copying(share.max(1)));
    }
}
