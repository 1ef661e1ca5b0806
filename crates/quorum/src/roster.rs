//! The leader's upkeep of who the controllers are (R17).
//!
//! When a voter falls silent, the leader asks who is at its address. If that is a new member with the same node id, it
//! becomes a learner, and once it has caught up it takes the old member's seat through joint consensus. The metadata's
//! list of controllers then follows. Each step is chosen from the replicated state alone, so a new leader finishes what
//! its predecessor began.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use openraft::{ChangeMembers, EmptyNode};
use skidway_model::NodeId;
use skidway_model::metadata::{Change, Controller, Record};
use skidway_model::settings::SettingMap;

use crate::config::DEADLINE;
use crate::node::Node;
use crate::notice::Notice;
use crate::status::silence_of;
use crate::types::{Member, Membership, Metrics};

/// How often the leader looks, and how long a member is silent before it is probed.
const PERIOD: Duration = Duration::from_millis(750);
/// While a member is being replaced.
const BUSY_PERIOD: Duration = Duration::from_millis(20);

type Step = ChangeMembers<Member, EmptyNode>;

/// Returns only on a sole controller, which is done once it is recorded.
pub async fn keep(node: &Node) {
    let mut leading = node.leading.subscribe();
    let mut notices = BTreeMap::new();
    while leading.wait_for(|leading| *leading).await.is_ok() {
        let metrics = node.metrics();
        let membership = metrics.membership_config.membership();
        if let Some(change) = record_of(node, membership) {
            // Whether it lost to another change or to an election, the next round decides afresh.
            if !matches!(node.commit(&change).await, Ok(true)) {
                tokio::time::sleep(BUSY_PERIOD).await;
            }
            continue;
        }
        if node.peers.is_alone() {
            return;
        }
        let step = match promotion(&metrics) {
            Some(step) => Some(step),
            None => admission(node, &metrics, &mut notices).await,
        };
        let pause = if step.is_some() { BUSY_PERIOD } else { PERIOD };
        if let Some(step) = step {
            let outcome = tokio::time::timeout(DEADLINE, node.raft.change_membership(step, false)).await;
            tracing::debug!(succeeded = matches!(outcome, Ok(Ok(_))), "changed the quorum's members");
        }
        tokio::time::sleep(pause).await;
    }
}

/// The change that makes the metadata name today's voters and addresses, if it does not. The first is the founding.
fn record_of(node: &Node, membership: &Membership) -> Option<Change> {
    let [voters] = &membership.get_joint_config()[..] else { return None };
    let metadata = node.outlet.metadata.borrow().clone();
    let outdated = voters.iter().filter_map(|voter| {
        let known = metadata.controllers.get(&voter.node);
        let controller = Controller {
            id: voter.node,
            directory: voter.directory,
            address: node.peers.addresses.get(&voter.node)?.clone(),
            settings: known.map_or_else(SettingMap::new, |known| known.settings.clone()),
        };
        (known != Some(&controller)).then_some(controller)
    });
    let records: Vec<_> = match metadata.cluster {
        None => vec![Record::Founded { cluster: *node.peers.cluster.get()?, controllers: outdated.collect() }],
        Some(_) => outdated.map(Record::Controller).collect(),
    };
    (!records.is_empty()).then(|| Change { version: metadata.version.next(), records })
}

/// Finishes a swap that is half done, or begins one for a learner that has caught up.
fn promotion(metrics: &Metrics) -> Option<Step> {
    let membership = metrics.membership_config.membership();
    let voters = match &membership.get_joint_config()[..] {
        [voters] => voters,
        sets => return sets.last().cloned().map(Step::ReplaceAllVoters),
    };
    let matched = metrics.replication.as_ref()?;
    let added = metrics.membership_config.log_id();
    let is_ready = |learner: &Member| !is_silent(metrics, learner) && matched.get(learner) >= Some(added);
    let learner = membership.learner_ids().find(is_ready)?;
    tracing::info!(node = %learner.node, "the controller has caught up, and gets its vote back");
    let staying = voters.iter().copied().filter(|voter| voter.node != learner.node);
    Some(Step::ReplaceAllVoters(staying.chain([learner]).collect()))
}

/// Probes the silent controllers, and makes a learner of one that has come back as a new member.
async fn admission(node: &Node, metrics: &Metrics, notices: &mut BTreeMap<NodeId, Notice>) -> Option<Step> {
    let peers = &node.peers;
    let membership = metrics.membership_config.membership();
    let answers = |id: &NodeId| membership.nodes().any(|(member, _)| member.node == *id && !is_silent(metrics, member));
    let probes = peers.others().filter(|id| !answers(id)).map(|id| async move { (id, peers.probe(id).await) });
    for (id, answer) in join_all(probes.collect::<Vec<_>>()).await {
        let problem = match answer.map(|answer| (answer.member, answer.cluster)) {
            Err(problem) => problem,
            Ok((_, Some(other))) if peers.cluster.get() != Some(&other) => format!(
                "controller {id} at {} belongs to another cluster, {other}: correct --controllers, or empty its data \
                 directory",
                peers.addresses[&id]
            ),
            Ok((member, _)) if membership.get_node(&member).is_some() => continue,
            Ok((member, _)) => {
                tracing::info!(node = %id, "the controller has lost its state, and is being rebuilt");
                let abandoned: BTreeSet<_> = membership.learner_ids().filter(|learner| learner.node == id).collect();
                let added = BTreeMap::from([(member, EmptyNode::new())]);
                return Some(Step::Batch(vec![Step::RemoveNodes(abandoned), Step::AddNodes(added)]));
            }
        };
        notices.entry(id).or_default().post(problem);
    }
    None
}

fn is_silent(metrics: &Metrics, member: &Member) -> bool {
    silence_of(metrics, member).is_none_or(|silence| silence > PERIOD)
}
