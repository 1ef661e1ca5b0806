//! `ExplainRetention`: each leader's view of its segments, and how far the other replicas have followed.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::metadata::{Order, PartitionState};
use skidway_model::{NodeId, Result};
use skidway_proto::cluster::{FatesQuestion, ReplicaFates};
use skidway_proto::v1;

use crate::api::inspection::{self, Answers, PATIENCE, Question, id_bytes};
use crate::api::{invalid, pages};
use crate::node::Node;

const DEFAULT_SEGMENTS: u32 = 200;
const SEGMENTS: std::ops::RangeInclusive<u32> = 3..=10_000;
/// A segment takes up to 130 bytes of a reply.
const PAGE_SEGMENTS: u32 = 20_000;
const PAGE_PARTITIONS: u32 = 500;

pub async fn explain(node: &Node, request: &v1::ExplainRetentionRequest) -> Result<v1::ExplainRetentionResponse> {
    let metadata = node.metadata()?;
    let topic = metadata.topic_named(&request.topic)?;
    let max_segments = if request.max_segments == 0 { DEFAULT_SEGMENTS } else { request.max_segments };
    if !SEGMENTS.contains(&max_segments) {
        let (least, most) = SEGMENTS.into_inner();
        return Err(invalid(format!("`max_segments` is {max_segments}; use {least} to {most}, or 0 for the default")));
    }
    let mut wanted = BTreeSet::from_iter(request.partitions.iter().copied());
    if wanted.is_empty() {
        wanted.extend(0..topic.partitions.len() as u32);
    }
    let mut rest = wanted.range(pages::number(&request.page_token)?.unwrap_or(0)..);
    let size = PAGE_PARTITIONS.min(PAGE_SEGMENTS / max_segments) as usize;
    let page = rest.by_ref().take(size).map(|index| topic.partition(*index)).collect::<Result<Vec<_>>>()?;

    let partitions = page.iter().map(|(id, _)| id.index).collect();
    let question = Question::Fates(FatesQuestion { topic_id: id_bytes(topic.id), partitions, max_segments });
    let brokers = page.iter().flat_map(|(_, state)| state.replicas.iter().copied()).collect();
    let answers = inspection::ask(node, &metadata, brokers, PATIENCE, question).await;
    let mut orders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for order in metadata.orders.values().filter(|order| order.partition.topic == topic.id) {
        orders.entry(order.partition).or_default().push(order);
    }
    let partitions =
        page.iter().map(|(id, state)| partition(id.index, state, &orders.remove(id).unwrap_or_default(), &answers));
    Ok(v1::ExplainRetentionResponse {
        topic: topic.name.clone(),
        topic_id: topic.id.to_string(),
        policy: Some((&metadata.topic_settings(topic)).into()),
        partitions: partitions.collect(),
        next_page_token: rest.next().map(u32::to_string).unwrap_or_default(),
    })
}

fn fates_of(answers: &Answers, broker: NodeId, index: u32) -> Option<&ReplicaFates> {
    answers.get(&broker)?.as_ref().ok()?.fates.iter().find(|fates| fates.partition == index)
}

fn partition(index: u32, state: &PartitionState, orders: &[&Order], answers: &Answers) -> v1::PartitionRetention {
    let led = state.leader.and_then(|leader| fates_of(answers, leader, index)?.led.clone());
    let view =
        led.unwrap_or_else(|| v1::PartitionRetention { error: why_silent(state, answers), ..Default::default() });
    let replicas = state.replicas.iter().map(|&broker| {
        let fates = fates_of(answers, broker, index);
        let pending_orders = orders.iter().filter(|order| order.pending.contains(&broker)).count() as u32;
        v1::ReplicaRetention {
            broker: broker.0,
            in_sync: state.isr.contains(&broker),
            behind: pending_orders > 0 || fates.is_some_and(|fates| fates.start_offset < view.start_offset),
            pending_orders,
            ..fates.and_then(|fates| fates.replica.clone()).unwrap_or_default()
        }
    });
    let replicas: Vec<_> = replicas.collect();
    let in_store = view.gone_everywhere_offset.filter(|_| !orders.iter().any(|order| order.remote_pending));
    let on_disks = replicas.iter().map(|replica| replica.answered.then_some(replica.stored_from_offset));
    v1::PartitionRetention {
        partition: index,
        leader: state.leader.map(|leader| leader.0),
        // An unknown is the least of all.
        gone_everywhere_offset: on_disks.fold(in_store, Ord::min),
        ceiling_overdue: replicas.iter().any(|replica| replica.ceiling_overdue),
        erasure_overdue: replicas.iter().any(|replica| replica.erasure_overdue),
        replicas,
        ..view
    }
}

fn why_silent(state: &PartitionState, answers: &Answers) -> String {
    let Some(leader) = state.leader else { return "it has no leader; see `skidway cluster health`".to_owned() };
    match answers.get(&leader) {
        Some(Err(error)) => error.message.clone(),
        _ => format!("broker {leader} is not yet ready to lead it"),
    }
}
