//! The leader keeps Raft's members in line with the controllers that there should be (R17).
//!
//! A controller that is being added, or has lost its state, answers as a member that Raft does not know. It is made a
//! learner, gets the log or a snapshot, and only then votes, through joint consensus. The metadata's list of controllers
//! follows. Each step is chosen from the replicated state alone, so a new leader finishes what its predecessor began.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use openraft::{ChangeMembers, EmptyNode};
use skidway_model::NodeId;
use skidway_model::metadata::{Change, Controller, ControllerChange, Metadata, Record};
use skidway_model::versions::FormatLevel;
use tokio::time::{sleep, timeout};

use crate::config::DEADLINE;
use crate::node::{Node, is_alone};
use crate::notice::Notice;
use crate::peers::list;
use crate::status::{is_reachable, silence_of};
use crate::types::{Member, Metrics};

/// How often the leader looks, and how long a member is silent before it is probed.
const PERIOD: Duration = Duration::from_millis(750);
/// While an operator's change waits for a controller.
const CHANGE_PERIOD: Duration = Duration::from_millis(100);
/// After a step.
const BUSY_PERIOD: Duration = Duration::from_millis(20);

enum Step {
    Members(ChangeMembers<Member, EmptyNode>),
    /// To one of these. A leader never removes itself, so the quorum is not left to wait for an election.
    HandOver(BTreeSet<NodeId>),
}

pub async fn keep(node: &Node) {
    let (mut leading, mut updates) = (node.leading.subscribe(), node.outlet.metadata.subscribe());
    let mut notices = BTreeMap::new();
    while leading.wait_for(|leading| *leading).await.is_ok() {
        let (metrics, metadata) = (node.metrics(), updates.borrow().clone());
        if let Some(change) = record_of(node, &metrics, &metadata) {
            // Whether it lost to another change or to an election, the next round decides afresh.
            if !matches!(node.commit(&change).await, Ok(true)) {
                sleep(BUSY_PERIOD).await;
            }
            continue;
        }
        let wish = metadata.controller_change.clone().filter(|change| !change.cancelled).unwrap_or_default();
        let step = match next_step(&metrics, &wish) {
            Some(step) => Some(step),
            None => admission(node, &metrics, &wish, metadata.format, &mut notices).await,
        };
        let pause = match &step {
            Some(_) => BUSY_PERIOD,
            None if metadata.controller_change.is_some() => CHANGE_PERIOD,
            None if is_alone(&metrics) => Duration::MAX,
            None => PERIOD,
        };
        match step {
            Some(Step::Members(change)) => {
                let outcome = timeout(DEADLINE, node.raft.change_membership(change, false)).await;
                tracing::debug!(succeeded = matches!(outcome, Ok(Ok(_))), "changed the quorum's members");
            }
            Some(Step::HandOver(heirs)) => node.hand_over(|id| heirs.contains(&id)).await,
            None => {}
        }
        let asked = updates.wait_for(|now| now.controller_change != metadata.controller_change).map(drop);
        timeout(pause, asked).await.ok();
    }
}

/// The change that makes the metadata name today's voters and addresses, if it does not. The first is the founding.
fn record_of(node: &Node, metrics: &Metrics, metadata: &Metadata) -> Option<Change> {
    let membership = metrics.membership_config.membership();
    let [voters] = &membership.get_joint_config()[..] else { return None };
    let outdated = voters.iter().filter_map(|voter| {
        let known = metadata.controllers.get(&voter.node);
        let address = match known {
            // A correction counts only once it is seen to work.
            Some(known) if !is_reachable(metrics, voter) => known.address.clone(),
            _ => node.peers.address(voter.node)?,
        };
        let profile = known.and_then(|known| known.profile.clone());
        let controller = Controller { id: voter.node, directory: voter.directory, address, profile };
        (known != Some(&controller)).then_some(controller)
    });
    let version = metadata.version.next();
    if metadata.cluster.is_none() {
        // After a crash in the founding nobody may know what all support. An operator can then raise the level.
        let lowest = FormatLevel(node.peers.known.versions().formats.min);
        let level = node.founding_level.lock().unwrap_or(lowest);
        let founded = Record::Founded { cluster: *node.peers.cluster.get()?, controllers: outdated.collect() };
        return Some(Change { version, records: vec![founded, Record::Format(level)] });
    }

    let ids: BTreeSet<_> = voters.iter().map(|voter| voter.node).collect();
    let mut records: Vec<_> = outdated.map(Record::Controller).collect();
    records.extend(metadata.controllers.keys().filter(|id| !ids.contains(id)).copied().map(Record::ControllerRemoved));
    let is_over = |change: &ControllerChange| match change.cancelled {
        true => membership.learner_ids().all(|learner| ids.contains(&learner.node)),
        false => change.outcome(ids.iter().copied()) == ids,
    };
    if metadata.controller_change.as_ref().is_some_and(is_over) {
        tracing::info!("the controllers are now {}", list(&ids));
        records.push(Record::ControllerChange(None));
    }
    (!records.is_empty()).then_some(Change { version, records })
}

/// What can be done with the members that Raft has.
fn next_step(metrics: &Metrics, wish: &ControllerChange) -> Option<Step> {
    let seat = |voters| Some(Step::Members(ChangeMembers::ReplaceAllVoters(voters)));
    let membership = metrics.membership_config.membership();
    let voters = match &membership.get_joint_config()[..] {
        [voters] => voters,
        sets => return seat(sets.last()?.clone()),
    };
    let has_seat = |id: NodeId| voters.iter().any(|voter| voter.node == id);
    let is_stray = |learner: &Member| !has_seat(learner.node) && !wish.add.contains_key(&learner.node);
    let strays: BTreeSet<_> = membership.learner_ids().filter(is_stray).collect();
    if !strays.is_empty() {
        return Some(Step::Members(ChangeMembers::RemoveNodes(strays)));
    }

    let (matched, added) = (metrics.replication.as_ref()?, metrics.membership_config.log_id());
    let is_ready = |learner: &Member| !is_silent(metrics, learner) && matched.get(learner) >= Some(added);
    let ready: Vec<_> = membership.learner_ids().filter(is_ready).collect();
    if let Some(&rebuilt) = ready.iter().find(|learner| has_seat(learner.node)) {
        tracing::info!(node = %rebuilt.node, "the controller has caught up, and gets its vote back");
        return seat(voters.iter().copied().filter(|voter| voter.node != rebuilt.node).chain([rebuilt]).collect());
    }

    let staying = voters.iter().copied().filter(|voter| !wish.remove.contains(&voter.node));
    let mut goal: BTreeSet<_> = staying.chain(ready).collect();
    let heirs: BTreeSet<_> = goal.iter().map(|member| member.node).collect();
    let running = goal.iter().filter(|member| is_reachable(metrics, member)).count();
    // Controllers may have failed since the change was checked.
    if goal == *voters || !wish.add.keys().all(|id| heirs.contains(id)) || 2 * running <= goal.len() {
        return None;
    }
    goal.insert(metrics.id);
    if goal == *voters { Some(Step::HandOver(heirs)) } else { seat(goal) }
}

/// Probes the controllers of which no member answers, and makes a learner of one that is a new member.
async fn admission(
    node: &Node,
    metrics: &Metrics,
    wish: &ControllerChange,
    level: FormatLevel,
    notices: &mut BTreeMap<NodeId, Notice>,
) -> Option<Step> {
    let peers = &node.peers;
    let membership = metrics.membership_config.membership();
    let answers = |id: &NodeId| membership.nodes().any(|(member, _)| member.node == *id && !is_silent(metrics, member));
    let wanted = wish.outcome(membership.voter_ids().map(|voter| voter.node));
    let missing = wanted.into_iter().filter(|id| *id != peers.me.node && !answers(id));
    let probes: Vec<_> = missing.map(|id| async move { (id, peers.probe(id).await) }).collect();
    for (id, answer) in join_all(probes).await {
        let fit = answer.and_then(|other| {
            other.versions.check_format(id, level).map(|()| other.member).map_err(|error| error.message)
        });
        match fit {
            Err(problem) => notices.entry(id).or_default().post(problem),
            Ok(member) if membership.get_node(&member).is_some() => {}
            Ok(member) => {
                tracing::info!(node = %id, "the controller is new or has lost its state, and is sent the log");
                let abandoned: BTreeSet<_> = membership.learner_ids().filter(|learner| learner.node == id).collect();
                let added = BTreeMap::from([(member, EmptyNode::new())]);
                let changes = vec![ChangeMembers::RemoveNodes(abandoned), ChangeMembers::AddNodes(added)];
                return Some(Step::Members(ChangeMembers::Batch(changes)));
            }
        }
    }
    None
}

fn is_silent(metrics: &Metrics, member: &Member) -> bool {
    silence_of(metrics, member).is_none_or(|silence| silence > PERIOD)
}
