//! Tells a dead broker from a silent one, so that it can be fenced without waiting for its session to end.
//!
//! Only a refused connection counts: the host is up and nothing listens. A mistake costs a needless failover, never
//! data.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::{BrokerEpoch, NodeId};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::node::Node;

/// The pause before each attempt. A dying process's listener can outlast its connections by a moment.
const PAUSES_MS: [u64; 7] = [0, 10, 20, 50, 120, 300, 500];
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

/// Watches the broker's cluster listener for the next second.
pub(crate) fn start(node: &Arc<Node>, broker: NodeId, epoch: BrokerEpoch) {
    node.spawn(probe(node.clone(), broker, epoch));
}

async fn probe(node: Arc<Node>, broker: NodeId, epoch: BrokerEpoch) {
    for pause in PAUSES_MS {
        sleep(Duration::from_millis(pause)).await;
        let Some(address) = address_if_active(&node, broker, epoch) else { return };
        let attempt = timeout(CONNECT_TIMEOUT, TcpStream::connect(&address)).await;
        if matches!(attempt, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused) {
            tracing::info!(%broker, address, "a broker's cluster listener refuses connections");
            node.inbox.post_death(broker, epoch);
            return;
        }
    }
}

fn address_if_active(node: &Node, broker: NodeId, epoch: BrokerEpoch) -> Option<String> {
    let metadata = node.active_metadata().ok()?;
    let registered =
        metadata.brokers.get(&broker).filter(|found| found.epoch == epoch && metadata.is_active(broker))?;
    Some(registered.cluster_address.clone())
}
