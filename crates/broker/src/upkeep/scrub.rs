//! Reads every log slowly, over and over, so that rot is found while the peers still hold good copies (R15).

use std::sync::Arc;
use std::time::Duration;

use skidway_model::Offset;
use tokio::time::sleep;

use crate::node::Node;
use crate::partition::Partition;

const PAUSE_BETWEEN_PASSES: Duration = Duration::from_secs(30);
const STEP_BYTES: u64 = 1 << 20;

/// What a step is charged at least, since opening a file costs something too.
const MIN_STEP_BYTES: u64 = 64 << 10;

pub async fn run(node: Arc<Node>) {
    let rate = node.config.settings.scrub_bytes_per_second;
    if rate == 0 {
        return;
    }
    loop {
        sleep(PAUSE_BETWEEN_PASSES).await;
        for partition in node.all_partitions() {
            scrub(&node, &partition, rate).await;
        }
        node.wiring.metrics.scrub_passes.inc();
    }
}

async fn scrub(node: &Node, partition: &Arc<Partition>, rate: u64) -> Option<()> {
    // The end is fixed first, or a log that grows faster than the scrub would keep it from the others.
    let (end, size) = partition.view(|replica| (replica.log().end_offset(), replica.log().size_bytes()))?;
    let pause = Duration::from_secs_f64(size.clamp(MIN_STEP_BYTES, STEP_BYTES) as f64 / rate as f64);
    let mut from = Offset(0);
    while from < end {
        let load = partition.view(|replica| replica.scrub(from, STEP_BYTES as usize))??;
        let loaded = node.blocking(move || load.run()).await;
        from = partition.with(|replica, now| replica.accept(loaded, now))?.ok()?.unwrap_or(from);
        sleep(pause).await;
    }
    Some(())
}
