//! Whether this controller is the active one, worked out from openraft's metrics.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, ServerState};
use skidway_model::{Error, ErrorCode, NodeId};

use crate::config::CONTACT;
use crate::node::{Node, is_alone};
use crate::types::Metrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It leads a founded cluster, has applied all entries of earlier terms, and is in recent touch with a majority.
    ///
    /// A controller that loses touch and regains it before an election is active again in the same term.
    Active { term: u64 },
    /// `leader` is another controller, from which this one has heard lately.
    Standby { leader: Option<NodeId> },
}

/// Keeps the node's role up to date. Returns the reason if Raft stops.
pub async fn follow(node: &Node) -> Error {
    let mut updates = node.raft.metrics();
    loop {
        let metrics = updates.borrow_and_update().clone();
        if let Err(cause) = &metrics.running_state {
            return stopped(cause);
        }
        let members: BTreeSet<_> = metrics.membership_config.nodes().map(|(member, _)| *member).collect();
        // The first metrics may come before the stored membership does.
        if !members.is_empty() {
            node.peers.tallies.set_members(&members);
        }
        let leading = is_leading(&metrics);
        let role = if leading && node.outlet.metadata.borrow().cluster.is_some() {
            Role::Active { term: metrics.current_term }
        } else {
            let heard_lately = node.heard_from_leader_within(CONTACT);
            let leader = metrics.current_leader.filter(|leader| heard_lately && *leader != metrics.id);
            Role::Standby { leader: leader.map(|leader| leader.node) }
        };
        publish(node, leading, role);
        // Contact runs out with the mere passing of time.
        let recheck = if is_alone(&metrics) { Duration::MAX } else { CONTACT / 3 };
        if let Ok(Err(closed)) = tokio::time::timeout(recheck, updates.changed()).await {
            return updates.borrow_watched().running_state.as_ref().map_or_else(stopped, |()| stopped(&closed));
        }
    }
}

pub fn publish(node: &Node, leading: bool, role: Role) {
    node.leading.send_if_modified(|current| std::mem::replace(current, leading) != leading);
    if node.role.send_if_modified(|current| std::mem::replace(current, role) != role) {
        match role {
            Role::Active { term } => tracing::info!(term, "this controller is active"),
            Role::Standby { leader: Some(leader) } => tracing::info!("controller {leader} is active"),
            Role::Standby { leader: None } => tracing::info!("this controller knows of no active one"),
        }
    }
}

/// A leader's first entry is a blank one of its own term, so having applied it, it has applied all before.
fn is_leading(metrics: &Metrics) -> bool {
    let caught_up = metrics.last_applied.is_some_and(|applied| applied.leader_id.term == metrics.current_term);
    let alone = metrics.membership_config.voter_ids().all(|voter| voter == metrics.id);
    let in_touch = alone || metrics.last_quorum_acked.is_some_and(|acked| acked.elapsed() < CONTACT);
    metrics.state == ServerState::Leader && caught_up && in_touch
}

fn stopped(cause: &impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Internal, format!("Raft has stopped: {cause}"))
}
