//! Erasures: an order for each partition, and one entry in the audit log that collects their receipts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::{
    Erasure, Event, KeyDigest, Metadata, OrderKind, PartitionReceipts, Receipt, Receipts, Topic,
};
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, PartitionId, Result, TopicId};

use super::orders::Holders;
use super::{Draft, audit, hold, internal, topics};

/// The most erasures that may lack a receipt, as while a broker is down, and the most partitions that they may cover.
pub(super) const MAX_OPEN: usize = 10_000;
const MAX_OPEN_PARTITIONS: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewErasure {
    pub topic: TopicId,
    /// With a salt that is fresh for each request.
    pub key: KeyDigest,
    /// The leaders have shown that no record which is younger than this has the key.
    pub minimum: Duration,
    pub partitions: Vec<Extent>,
}

/// How far an erasure reaches in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub index: u32,
    /// The committed end, as the leader in `leader_epoch` gave it. `None` if that epoch has no leader.
    pub below: Option<Offset>,
    pub leader_epoch: LeaderEpoch,
}

/// Returns the erasure's number.
pub(super) fn order(draft: &mut Draft, new: &NewErasure) -> Result<u64> {
    let metadata = draft.metadata();
    let topic = Arc::clone(topics::find(metadata, new.topic)?);
    let repeated = metadata.orders.values().find_map(|order| match order.kind {
        OrderKind::Erase(erasure) if erasure.key == new.key && order.partition.topic == topic.id => {
            Some(erasure.number)
        }
        _ => None,
    });
    if let Some(number) = repeated {
        return Ok(number);
    }
    internal::refuse(&topic.name, "erased from")?;
    let is_held = hold::check_minimum(metadata, &topic, new.minimum, "erased")?;
    check_room(metadata, new.partitions.len())?;
    let indexes: BTreeSet<_> = new.partitions.iter().map(|extent| extent.index).collect();
    if indexes.is_empty() || indexes.len() < new.partitions.len() {
        return Err(Error::new(ErrorCode::InvalidRequest, "an erasure needs at least one partition, and none twice"));
    }

    let holders = Holders::new(metadata);
    let receipts =
        new.partitions.iter().map(|extent| awaited(&topic, &holders, *extent, is_held)).collect::<Result<_>>()?;
    let number = audit::note(draft, Some(&topic), Event::Erasure(Receipts::new(receipts)));
    for &Extent { index, below, leader_epoch } in &new.partitions {
        let kind = OrderKind::Erase(Erasure { number, key: new.key, below, leader_epoch });
        holders.issue(draft, PartitionId { topic: topic.id, index }, kind, &topic.partitions[index as usize]);
    }
    Ok(number)
}

/// The receipts that one partition owes, provided that the extent is still true.
fn awaited(topic: &Topic, holders: &Holders, extent: Extent, is_held: bool) -> Result<PartitionReceipts> {
    let Extent { index, below, leader_epoch } = extent;
    let (name, (id, state)) = (&topic.name, topic.partition(index)?);
    // A deposed leader's end would leave out what its successor has committed since.
    if state.leader_epoch != leader_epoch || state.leader.is_some() != below.is_some() {
        let message = format!("{name}/{index} changed its leader while the erasure was prepared; nothing was erased");
        return Err(Error::new(ErrorCode::NotLeader, message));
    }
    if is_held && below.is_none() {
        let message = format!(
            "{name}/{index} has no leader to show that retention.min.ms protects no record with the key; nothing was \
             erased, see `skidway cluster health`"
        );
        return Err(Error::new(ErrorCode::RetentionHold, message));
    }
    let places = holders.of(id, state).map(Some).chain(state.remote.is_some().then_some(None));
    Ok(PartitionReceipts { index, below, receipts: places.map(|broker| Receipt { broker, done: None }).collect() })
}

fn check_room(metadata: &Metadata, added: usize) -> Result<()> {
    let open = &metadata.audit.open_erasures;
    let covered: usize = open.values().filter_map(|entry| Some(entry.receipts()?.partitions().len())).sum();
    if open.len() < MAX_OPEN && covered + added <= MAX_OPEN_PARTITIONS {
        return Ok(());
    }
    let message = format!(
        "{} erasures over {covered} partitions are still open, and the limits are {MAX_OPEN} and {MAX_OPEN_PARTITIONS}; \
         `skidway cluster health` says for whom they wait",
        open.len()
    );
    Err(Error::new(ErrorCode::LimitReached, message))
}
