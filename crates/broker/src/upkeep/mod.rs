//! What a broker does by itself, with no request behind it.

mod cleaner;
mod deletion;
mod scrub;
mod space;
mod throttle;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::node::Node;
use cleaner::Cleaner;

/// Retention, timeouts and the ISR are looked at this often. Replication itself never waits for a tick.
const TICK: Duration = Duration::from_millis(200);

pub async fn start(node: &Arc<Node>) {
    space::measure(node).await;
    node.spawn(tick(Arc::clone(node)));
    node.spawn(space::run(Arc::clone(node)));
    node.spawn(deletion::run(Arc::clone(node)));
    node.spawn(throttle::run(Arc::clone(node)));
    node.spawn(scrub::run(Arc::clone(node)));
}

async fn tick(node: Arc<Node>) {
    let cleaner = Cleaner::start(&node);
    let mut last_tick = Instant::now();
    loop {
        tokio::time::sleep(TICK).await;
        let span = std::mem::replace(&mut last_tick, Instant::now()).elapsed();
        node.courtesy.review(span, node.config.settings.background_bytes_per_second);
        let mut due = Vec::new();
        for partition in node.all_partitions() {
            let wishes = partition.with(|replica, now| {
                replica.tick(now);
                (replica.take_probe(now), replica.need(now))
            });
            let (probe, need) = wishes.unwrap_or_default();
            if let Some(probe) = probe {
                let (reader, partition) = (Arc::clone(&node), Arc::clone(&partition));
                node.spawn(async move {
                    let found = reader.blocking(move || probe.run()).await;
                    partition.with(|replica, now| replica.finish_probe(found, now));
                });
            }
            due.extend(need.map(|need| (partition, need)));
            tokio::task::coop::consume_budget().await;
        }
        cleaner.offer(&due);
    }
}
