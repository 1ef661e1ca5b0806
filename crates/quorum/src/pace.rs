//! Keeps an idle controller asleep.
//!
//! openraft's clock ticks five times a heartbeat, only to see whether a heartbeat or an election is due. So it runs only
//! while an election may be near, and the leader's heartbeats are timed here.

use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;

use crate::config::HEARTBEAT;
use crate::node::Node;

/// Returns if Raft has stopped.
pub async fn keep(node: &Node) {
    loop {
        let is_leader = node.raft.metrics().borrow_watched().state == ServerState::Leader;
        if is_leader && node.raft.trigger().heartbeat().await.is_err() {
            return;
        }
        // The clock restarts within three heartbeats of the last one heard, and an election takes more than four.
        node.raft.runtime_config().tick(!is_leader && !node.heard_from_leader_within(2 * HEARTBEAT));
        tokio::time::sleep(HEARTBEAT).await;
        if is_leader {
            node.until_not_alone().await;
        }
    }
}
