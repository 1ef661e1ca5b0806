//! The running moves: the metadata says what each waits for, and the brokers say how far it has come.

use std::collections::BTreeMap;

use prost::Message;
use skidway_model::metadata::{Metadata, MoveStage, PartitionState};
use skidway_model::{NodeId, PartitionId, Result};
use skidway_proto::cluster::{MovesQuestion, MovingReplica, PartitionKey};
use skidway_proto::v1::{self, Finding};

use super::topic_name;
use crate::api::describe::{self, numbers};
use crate::api::health::{about, brokers, finding};
use crate::api::inspection::{self, Question};
use crate::api::invalid;
use crate::node::Node;

/// A page ends with the move that takes it past this.
const PAGE_BYTES: usize = 1 << 20;

/// What the running brokers have said.
#[derive(Default)]
struct Answers {
    replicas: BTreeMap<(PartitionId, NodeId), MovingReplica>,
    /// What keeps a broker from copying anything.
    hindered: BTreeMap<NodeId, Finding>,
}

pub async fn list(node: &Node, request: v1::ListMovesRequest) -> Result<v1::ListMovesResponse> {
    let first = parse_token(&request.page_token)?;
    let no_controller = describe::quorum(node).await.err().map(|_| {
        let message = format!("cannot finish while no controller is active: {}", node.controller.trouble());
        finding("no_controller", message, [])
    });
    let metadata = node.metadata()?;
    let topic = (!request.topic.is_empty()).then(|| metadata.topic_named(&request.topic)).transpose()?;
    let moves: Vec<_> = metadata.moves().filter(|(id, ..)| topic.is_none_or(|topic| topic.id == id.topic)).collect();
    let answers = if moves.is_empty() { Answers::default() } else { ask(node, &metadata).await };

    let (mut running, mut to_send) = (Vec::new(), BTreeMap::<_, u64>::new());
    for (id, state, stage) in moves {
        let led = state.leader.and_then(|leader| answers.replicas.get(&(id, leader)));
        let (total_bytes, left_bytes) = led.map_or((0, 0), |led| (led.total_bytes, led.left_bytes));
        *to_send.entry(state.leader).or_default() += left_bytes;
        let obstacle = no_controller.clone().or_else(|| obstacle(state, stage)).or_else(|| answers.obstacle(id, state));
        let stage = match stage {
            _ if obstacle.is_some() => v1::MoveStage::Stuck,
            MoveStage::Copying => v1::MoveStage::Copying,
            MoveStage::HandingOver => v1::MoveStage::HandingOver,
            _ => v1::MoveStage::Queued,
        };
        running.push(v1::RunningMove {
            topic: topic_name(&metadata, id),
            partition: id.index,
            from_replicas: numbers(&state.original()),
            to_replicas: numbers(state.destination()),
            order_time: state.moving.as_ref().map_or(0, |moving| moving.ordered.0),
            total_bytes,
            copied_bytes: total_bytes.saturating_sub(left_bytes),
            obstacle: obstacle.map(|obstacle| about(&metadata, id, obstacle)),
            stage: stage.into(),
            cancelled: state.is_cancelling(),
        });
    }
    let (moves, next_page_token) = page(running, first);
    Ok(v1::ListMovesResponse {
        moves,
        next_page_token,
        leaving_brokers: metadata.departures.keys().map(|broker| leaving(&metadata, *broker)).collect(),
        bottleneck_bytes: to_send.into_values().max().unwrap_or(0),
        throttle_bytes_per_second: metadata.cluster_settings().move_bytes_per_second,
        metadata_version: metadata.version.0,
    })
}

/// For the cluster's health, to which a move is no problem: that some run, and those that the metadata shows to be stuck.
pub fn warnings(metadata: &Metadata) -> Vec<Finding> {
    let mut findings = Vec::new();
    for broker in metadata.departures.keys() {
        let message = format!("broker {broker} is being decommissioned");
        findings
            .push(leaving(metadata, *broker).obstacle.unwrap_or_else(|| finding("broker_leaving", message, [broker])));
    }
    let count = metadata.moves().count();
    if count > 0 {
        let subject = if count == 1 { "1 partition is".to_owned() } else { format!("{count} partitions are") };
        findings.push(finding("moving", format!("{subject} moving; see `skidway partition moves`"), []));
    }
    let stuck = metadata.moves().filter_map(|(id, state, stage)| Some(about(metadata, id, obstacle(state, stage)?)));
    findings.extend(stuck.map(|obstacle| Finding { kind: "move_stuck".to_owned(), ..obstacle }));
    findings
}

fn obstacle(state: &PartitionState, stage: MoveStage) -> Option<Finding> {
    Some(match stage {
        MoveStage::Queued | MoveStage::Deleting(_) | MoveStage::Copying | MoveStage::HandingOver => return None,
        MoveStage::NoLeader => {
            finding("no_leader", "cannot move without a leader; see `skidway cluster health`".to_owned(), [])
        }
        MoveStage::BrokerDown(broker) => {
            let message = format!(
                "cannot move to broker {broker}, which is down; start it, or move it elsewhere, or cancel the move"
            );
            finding("broker_down", message, [&broker])
        }
        MoveStage::TooFewInSync => {
            let missing: Vec<_> =
                state.destination().iter().copied().filter(|node| !state.isr.contains(node)).collect();
            let message = format!(
                "would fall below min.insync.replicas if its move ended now, and waits for {}",
                brokers(&missing)
            );
            finding("under_min_isr", message, &missing)
        }
    })
}

fn leaving(metadata: &Metadata, broker: NodeId) -> v1::LeavingBroker {
    let obstacle = (!metadata.is_active(broker) && !metadata.is_written_off(broker)).then(|| {
        let message = format!(
            "broker {broker} went down while leaving; start it, or write it off with `skidway broker decommission {broker}`"
        );
        finding("leaving_broker_down", message, [&broker])
    });
    let replicas = metadata.partitions().filter(|(_, state)| state.replicas.contains(&broker)).count() as u32;
    v1::LeavingBroker { broker: broker.0, replicas, obstacle }
}

async fn ask(node: &Node, metadata: &Metadata) -> Answers {
    let active = metadata.brokers.keys().copied().filter(|broker| metadata.is_active(*broker)).collect();
    let question = Question::Moves(MovesQuestion {});
    let mut answers = Answers::default();
    for (broker, answer) in inspection::ask(node, metadata, active, describe::PATIENCE, question).await {
        let answer = match answer {
            Ok(answer) => answer.moves.unwrap_or_default(),
            Err(error) => {
                answers
                    .hindered
                    .insert(broker, finding("broker_unreachable", format!("cannot move: {error}"), [&broker]));
                continue;
            }
        };
        if !answer.storage_full.is_empty() {
            let message = format!("cannot move to broker {broker}: {}", answer.storage_full);
            answers.hindered.insert(broker, finding("storage_full", message, [&broker]));
        }
        let keyed =
            |replica: MovingReplica| Some(((PartitionKey::parse(replica.partition.as_ref()).ok()?, broker), replica));
        answers.replicas.extend(answer.replicas.into_iter().filter_map(keyed));
    }
    answers
}

impl Answers {
    fn obstacle(&self, id: PartitionId, state: &PartitionState) -> Option<Finding> {
        state.copying().filter(|broker| state.destination().contains(broker)).find_map(|broker| {
            let faulty = self.replicas.get(&(id, broker)).filter(|replica| !replica.fault.is_empty());
            let fault = faulty.map(|replica| {
                finding("replica_fault", format!("cannot move to broker {broker}: {}", replica.fault), [&broker])
            });
            self.hindered.get(&broker).cloned().or(fault)
        })
    }
}

/// A token is the name of the page's first partition.
fn parse_token(token: &str) -> Result<(&str, u32)> {
    let parsed = token.split_once('/').and_then(|(topic, index)| Some((topic, index.parse().ok()?)));
    let malformed = || invalid("`page_token` is not one that this call gave out; pass the last reply's, or none");
    parsed.or(token.is_empty().then_some(("", 0))).ok_or_else(malformed)
}

fn page(mut moves: Vec<v1::RunningMove>, first: (&str, u32)) -> (Vec<v1::RunningMove>, String) {
    moves.retain(|it| (it.topic.as_str(), it.partition) >= first);
    moves.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    let mut bytes = 0;
    let fits = |it: &&v1::RunningMove| {
        let is_open = bytes <= PAGE_BYTES;
        bytes += it.encoded_len();
        is_open
    };
    let count = moves.iter().take_while(fits).count();
    let token = moves.get(count).map(|next| format!("{}/{}", next.topic, next.partition)).unwrap_or_default();
    moves.truncate(count);
    (moves, token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_hold_every_move_once_in_order() {
        let running = |partition| v1::RunningMove { topic: "t".repeat(249), partition, ..Default::default() };
        let all: Vec<_> = (0..10_000).rev().map(running).collect();
        let (mut pages, mut token) = (Vec::new(), String::new());
        while pages.is_empty() || !token.is_empty() {
            let (moves, next) = page(all.clone(), parse_token(&token).unwrap());
            pages.push(moves);
            token = next;
        }
        assert_eq!(pages.len(), 3);
        assert!(pages.iter().flatten().map(|it| it.partition).eq(0..10_000));
        assert!(parse_token("t").is_err());
    }
}
