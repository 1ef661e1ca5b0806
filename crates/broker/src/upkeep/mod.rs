//! What a broker does by itself, with no request behind it.

mod deletion;
mod scrub;
mod space;

use std::sync::Arc;
use std::time::Duration;

use crate::node::Node;

/// Retention, timeouts and the ISR are looked at this often. Replication itself never waits for a tick.
const TICK: Duration = Duration::from_millis(200);

pub async fn start(node: &Arc<Node>) {
    space::measure(node).await;
    node.spawn(tick(Arc::clone(node)));
    node.spawn(space::run(Arc::clone(node)));
    node.spawn(deletion::run(Arc::clone(node)));
    node.spawn(scrub::run(Arc::clone(node)));
}

async fn tick(node: Arc<Node>) {
    loop {
        tokio::time::sleep(TICK).await;
        for partition in node.all_partitions() {
            partition.with(|replica, now| replica.tick(now));
            tokio::task::coop::consume_budget().await;
        }
    }
}
