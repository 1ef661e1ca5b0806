//! The quorum as one controller sees it.

use std::time::Duration;

use openraft::{Instant, LogIdOptionExt, LogIndexOptionExt, ServerState};
use skidway_model::NodeId;

use crate::config::CONTACT;
use crate::node::Node;
use crate::role::Role;
use crate::types::{Member, Metrics};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumStatus {
    pub term: u64,
    /// The active controller, if this one is it or has heard from it lately.
    pub leader: Option<NodeId>,
    /// The voters and those that are joining them, by id.
    pub controllers: Vec<ControllerStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ControllerStatus {
    pub id: NodeId,
    pub address: String,
    /// False before the founding, and until the change that adds or rebuilds it is committed.
    pub voter: bool,
    /// Whether it has answered lately. Only the leader knows.
    pub reachable: Option<bool>,
    /// How many entries of the leader's log it is not known to have. Only the leader knows.
    pub entries_behind: Option<u64>,
}

impl ControllerStatus {
    /// Whether it counts towards a majority.
    pub fn is_up(&self) -> bool {
        self.voter && self.reachable == Some(true)
    }
}

impl QuorumStatus {
    pub(crate) fn of(node: &Node) -> Self {
        let metrics = node.metrics();
        let leader = match *node.role.borrow() {
            Role::Active { .. } => Some(metrics.id.node),
            Role::Standby { leader } => leader,
        };
        let controllers =
            node.peers.known.controllers().into_iter().map(|(id, address)| describe(&metrics, id, address));
        Self { term: metrics.current_term, leader, controllers: controllers.collect() }
    }
}

fn describe(metrics: &Metrics, id: NodeId, address: String) -> ControllerStatus {
    let membership = metrics.membership_config.membership();
    // While a controller is being replaced, the newcomer is the one that runs.
    let newest = membership.get_joint_config().last().into_iter().flatten().copied();
    let member =
        [metrics.id].into_iter().chain(membership.learner_ids()).chain(newest).find(|member| member.node == id);
    let on_leader = member.filter(|_| metrics.state == ServerState::Leader);
    ControllerStatus {
        id,
        address,
        voter: member.is_some_and(|member| has_seat(metrics, &member)),
        reachable: on_leader.map(|member| is_reachable(metrics, &member)),
        entries_behind: on_leader.map(|member| entries_behind(metrics, &member)),
    }
}

/// A member that is in only one half of a joint quorum cannot stand in for another, and one that a new leader may yet
/// find in that state is no better.
fn has_seat(metrics: &Metrics, member: &Member) -> bool {
    [&metrics.membership_config, &metrics.committed_membership_config].into_iter().all(|stored| {
        let sets = stored.membership().get_joint_config();
        !sets.is_empty() && sets.iter().all(|voters| voters.contains(member))
    })
}

/// Whether some member passes for reachable on an answer that is older than `age`.
pub fn has_stale_answer(metrics: &Metrics, age: Duration) -> bool {
    let mut others =
        metrics.membership_config.nodes().map(|(member, _)| member).filter(|member| **member != metrics.id);
    others.any(|member| silence_of(metrics, member).is_some_and(|silence| age < silence && silence < CONTACT))
}

/// On the leader, how long ago it sent the last request that `member` answered.
pub fn silence_of(metrics: &Metrics, member: &Member) -> Option<Duration> {
    Some(metrics.heartbeat.as_ref()?.get(member)?.as_ref()?.elapsed())
}

pub fn is_reachable(metrics: &Metrics, member: &Member) -> bool {
    *member == metrics.id || silence_of(metrics, member).is_some_and(|silence| silence < CONTACT)
}

pub fn entries_behind(metrics: &Metrics, member: &Member) -> u64 {
    let matched = metrics.replication.as_ref().and_then(|matched| *matched.get(member)?);
    metrics.last_log_index.next_index().saturating_sub(matched.next_index())
}
