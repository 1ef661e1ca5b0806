//! Erasing a key. The key itself stops here: the other nodes get only a salted hash of it.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::metadata::{AuditEntry, KeyDigest, Metadata, Receipt, Receipts, encode};
use skidway_model::{Result, Timestamp};
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::cluster::removal_question::Removal;
use skidway_proto::cluster::{EraseCommand, ErasureExtent};
use skidway_proto::v1;

use super::admin::administer_for;
use super::inspection::id_bytes;
use super::{ELECTION_PATIENCE, describe, find_topic, invalid, minimum, wait_of};
use crate::clock;
use crate::node::Node;
use crate::requests::patiently;

const DEFAULT_WAIT_MS: u32 = 30_000;

pub async fn erase(node: &Node, request: v1::EraseKeyRequest, actor: v1::Actor) -> Result<v1::EraseKeyResponse> {
    let key = request.key.as_ref().ok_or_else(|| invalid("`key` is required"))?;
    let digest = Bytes::from(encode(&KeyDigest::new(rand::random(), key)));
    let ordered = patiently(node, ELECTION_PATIENCE, || order(node, &request, &digest, &actor)).await;
    let number = ordered.map_err(|error| minimum::unchecked(node, &request.topic, error))?;
    let erasure = settle(node, number, wait_of(request.max_wait_ms.unwrap_or(DEFAULT_WAIT_MS))).await;
    Ok(v1::EraseKeyResponse { erasure: Some(erasure.map_err(skidway_model::Error::with_unknown_outcome)?) })
}

pub async fn get(node: &Node, request: &v1::GetErasureRequest) -> Result<v1::GetErasureResponse> {
    Ok(v1::GetErasureResponse { erasure: Some(settle(node, request.number, wait_of(request.max_wait_ms)).await?) })
}

async fn order(node: &Node, request: &v1::EraseKeyRequest, digest: &Bytes, actor: &v1::Actor) -> Result<u64> {
    let metadata = node.metadata()?;
    let topic = find_topic(&metadata, &request.topic, &request.topic_id)?;
    let mut indexes = BTreeSet::from_iter(request.partitions.iter().copied());
    if indexes.is_empty() {
        indexes.extend(0..topic.partitions.len() as u32);
    }
    let indexes = Vec::from_iter(indexes);
    let verdicts = minimum::consult(node, &metadata, topic, &indexes, Removal::EraseDigest(digest.clone())).await?;
    let extent = |index: u32| {
        let (verdict, state) = (verdicts.get(&index), &topic.partitions[index as usize]);
        let leader_epoch = verdict.map_or(state.leader_epoch.0, |verdict| verdict.leader_epoch);
        ErasureExtent { index, below_offset: verdict.map(|verdict| verdict.end_offset), leader_epoch }
    };
    let command = EraseCommand {
        topic_id: id_bytes(topic.id),
        key_digest: digest.clone(),
        minimum_ms: minimum::of(&metadata, topic).as_millis() as u64,
        partitions: indexes.into_iter().map(extent).collect(),
    };
    Ok(administer_for(node, Command::Erase(command), Some(actor.clone())).await?.erasure)
}

/// The erasure, once the running replicas and the store are done with it, or the time is up.
async fn settle(node: &Node, number: u64, patience: Duration) -> Result<v1::Erasure> {
    if number > node.metadata()?.audit.last_number {
        // This broker may be behind. If no controller can say, it answers from what it has.
        describe::quorum(node).await.ok();
    }
    let is_settled = |metadata: &Metadata| {
        let receipts = metadata.audit.get(number).and_then(|entry| entry.receipts());
        receipts.is_none_or(|receipts| is_unreadable(metadata, receipts))
    };
    node.halt.run_until_cancelled(node.await_metadata(patience, is_settled)).await;
    let metadata = node.metadata()?;
    let entry = metadata.audit.get(number);
    let found = entry.and_then(|entry| Some(to_wire(&metadata, entry, entry.receipts()?, clock::now().wall)));
    found.ok_or_else(|| {
        let was_dropped = entry.is_none() && (1..=metadata.audit.last_number).contains(&number);
        let cause = if was_dropped {
            "the audit log has dropped that entry, so if it was one, it is done"
        } else {
            "see `skidway audit`"
        };
        invalid(format!("no erasure has the number {number}; {cause}"))
    })
}

fn is_down(metadata: &Metadata, receipt: &Receipt) -> bool {
    receipt.done.is_none() && receipt.broker.is_some_and(|broker| !metadata.is_active(broker))
}

fn all(receipts: &Receipts) -> impl Iterator<Item = &Receipt> {
    receipts.partitions().iter().flat_map(|partition| &partition.receipts)
}

fn is_unreadable(metadata: &Metadata, receipts: &Receipts) -> bool {
    all(receipts).all(|receipt| receipt.done.is_some() || is_down(metadata, receipt))
}

pub fn to_wire(metadata: &Metadata, entry: &AuditEntry, receipts: &Receipts, now: Timestamp) -> v1::Erasure {
    let topic = entry.topic.as_ref().and_then(|subject| metadata.topics.get(&subject.id));
    let is_late =
        receipts.is_open() && topic.is_some_and(|topic| now.since(entry.time) > metadata.topic_settings(topic).grace);
    let partitions = receipts.partitions().iter().map(|partition| {
        let state = topic.and_then(|topic| topic.partitions.get(partition.index as usize));
        let is_overdue = is_late || state.is_some_and(|state| !state.has_min_isr());
        v1::PartitionErasure {
            partition: partition.index,
            below_offset: partition.below.map(|below| below.0),
            receipts: partition.receipts.iter().map(|own| receipt(own, is_down(metadata, own), is_overdue)).collect(),
        }
    });
    v1::Erasure {
        number: entry.number,
        topic: entry.topic.as_ref().map(|subject| subject.name.clone()).unwrap_or_default(),
        order_time: entry.time.0,
        unreadable: is_unreadable(metadata, receipts),
        gone_everywhere: all(receipts).all(|receipt| receipt.done.is_some_and(|done| !done.written_off)),
        partitions: partitions.collect(),
    }
}

fn receipt(receipt: &Receipt, broker_down: bool, is_overdue: bool) -> v1::ErasureReceipt {
    let state = match receipt.done {
        Some(done) if done.written_off => v1::ReceiptState::WrittenOff,
        Some(done) if done.by_deletion => v1::ReceiptState::DoneByDeletion,
        Some(_) => v1::ReceiptState::Done,
        None if is_overdue && !broker_down => v1::ReceiptState::Overdue,
        None => v1::ReceiptState::Pending,
    };
    v1::ErasureReceipt {
        broker: receipt.broker.map(|broker| broker.0),
        state: state.into(),
        done_time: receipt.done.map(|done| done.time.0),
        records: receipt.done.map_or(0, |done| done.records),
        broker_down,
    }
}
