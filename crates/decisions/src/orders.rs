//! Orders to delete records, which stay in the metadata until every replica and the object store have confirmed them
//! (R17).

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::{AuditEdit, Confirmation, Event, Metadata, Order, OrderKind, PartitionState, Record};
use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, OrderId, PartitionId, Result};

use super::{Draft, audit, hold, internal, topics};

/// Who has a copy of each partition, and so must confirm its orders.
pub(super) struct Holders(BTreeSet<(PartitionId, NodeId)>);

impl Holders {
    pub(super) fn new(metadata: &Metadata) -> Self {
        Self(metadata.logs_to_drop())
    }

    /// The replicas, and then the brokers from which it has moved and that have yet to delete their logs.
    pub(super) fn of(&self, id: PartitionId, state: &PartitionState) -> impl Iterator<Item = NodeId> {
        let former = self.0.range((id, NodeId(0))..=(id, NodeId(u32::MAX))).map(|(_, node)| *node);
        state.replicas.iter().copied().chain(former)
    }

    /// A leader has its partition's remote log recorded before it stores the first object, so without one there is none.
    pub(super) fn issue(&self, draft: &mut Draft, id: PartitionId, kind: OrderKind, state: &PartitionState) -> OrderId {
        issue(draft, id, kind, self.of(id, state).collect(), state.remote.is_some())
    }
}

fn issue(
    draft: &mut Draft,
    partition: PartitionId,
    kind: OrderKind,
    pending: BTreeSet<NodeId>,
    remote_pending: bool,
) -> OrderId {
    let id = draft.metadata().last_order.next();
    draft.record(Record::Order(Order { id, partition, kind, pending, remote_pending }));
    id
}

/// Orders brokers that are no replicas of the partition any more to delete their logs.
pub(super) fn drop_logs(draft: &mut Draft, id: PartitionId, nodes: BTreeSet<NodeId>) {
    if !nodes.is_empty() {
        issue(draft, id, OrderKind::Drop, nodes, false);
    }
}

/// Orders a log deleted once more, which has come back with an old copy of its broker's directory (R24).
pub(super) fn drop_stray(draft: &mut Draft, id: PartitionId, node: NodeId) {
    if draft.metadata().disowns(id, node) {
        drop_logs(draft, id, [node].into());
    }
}

/// The order that trims the partition: a new one, or a pending one that goes at least as far.
pub(super) fn trim(
    draft: &mut Draft,
    id: PartitionId,
    Range { start: from, end: before }: Range<Offset>,
    seen_epoch: LeaderEpoch,
    minimum: Duration,
) -> Result<OrderId> {
    let metadata = draft.metadata();
    let topic = Arc::clone(topics::find(metadata, id.topic)?);
    let (_, state) = topic.partition(id.index)?;
    internal::refuse(&topic.name, "trimmed")?;
    hold::check_minimum(metadata, &topic, minimum, "trimmed")?;
    if state.unclean_epoch.is_some_and(|unclean| unclean > seen_epoch) {
        let message = format!(
            "{}/{} has had an unclean election, so offset {before} may now be other records; nothing was trimmed",
            topic.name, id.index
        );
        return Err(Error::new(ErrorCode::InvalidRequest, message));
    }

    // A broker or a store that is away needs only the furthest trim, so orders do not pile up for it.
    let mut outdone = Vec::new();
    for order in metadata.orders.values().filter(|order| order.partition == id) {
        match order.kind {
            OrderKind::Trim { before: pending } if pending >= before => return Ok(order.id),
            OrderKind::Trim { .. } => {
                let away = order.pending.iter().filter(|node| !metadata.is_active(**node));
                outdone.extend(away.map(|&node| Record::OrderDone { order: order.id, node }));
                outdone.extend(order.remote_pending.then_some(Record::RemoteOrderDone { order: order.id }));
            }
            OrderKind::Erase(_) | OrderKind::Delete | OrderKind::Drop => {}
        }
    }
    outdone.into_iter().for_each(|record| draft.record(record));
    audit::note(draft, Some(&topic), Event::Trimmed { partition: id.index, from: from.min(before), before });
    Ok(Holders::new(draft.metadata()).issue(draft, id, OrderKind::Trim { before }, state))
}

/// Takes a replica's word. That for an erasure must say how many records it `erased`, and no other may.
pub(super) fn confirm(draft: &mut Draft, id: OrderId, node: NodeId, erased: Option<u64>) {
    let Some(order) = draft.metadata().orders.get(&id).cloned() else { return };
    if !order.pending.contains(&node) || order.erasure_number().is_some() != erased.is_some() {
        return;
    }
    draft.record(Record::OrderDone { order: id, node });
    let confirmation = confirmation(draft, &order, erased.unwrap_or(0));
    give_receipts(draft, &order, Some(node), confirmation);
    if order.kind == OrderKind::Drop {
        // The log is gone, and with it whatever a trim or an erasure was to remove from it.
        let overtaken = awaiting(draft.metadata(), node).filter(|other| other.partition == order.partition);
        for order in overtaken.map(|order| order.id).collect::<Vec<_>>() {
            draft.record(Record::OrderDone { order, node });
        }
    }
}

/// Takes the word for the object store, from the leader. A deleted partition has none, so there any broker's counts.
pub(super) fn confirm_remote(draft: &mut Draft, id: OrderId, node: NodeId, records: u64) {
    let Some(order) = draft.metadata().orders.get(&id).cloned() else { return };
    let leads = draft.metadata().partition(order.partition).is_some_and(|state| state.leader == Some(node));
    if order.remote_pending && (leads || order.kind == OrderKind::Delete) {
        draft.record(Record::RemoteOrderDone { order: id });
        let confirmation = confirmation(draft, &order, records);
        give_receipts(draft, &order, None, confirmation);
    }
}

/// Stops waiting for a broker that is being removed. The receipts say that it has confirmed nothing.
pub(super) fn write_off(draft: &mut Draft, node: NodeId) {
    let unconfirmed = Confirmation { time: draft.time(), records: 0, by_deletion: false, written_off: true };
    for order in awaiting(draft.metadata(), node).cloned().collect::<Vec<_>>() {
        draft.record(Record::OrderDone { order: order.id, node });
        give_receipts(draft, &order, Some(node), unconfirmed);
    }
}

fn awaiting(metadata: &Metadata, node: NodeId) -> impl Iterator<Item = &Order> {
    metadata.orders.values().filter(move |order| order.pending.contains(&node))
}

fn confirmation(draft: &Draft, order: &Order, records: u64) -> Confirmation {
    let by_deletion = order.kind.deletes_log();
    Confirmation { time: draft.time(), records: if by_deletion { 0 } else { records }, by_deletion, written_off: false }
}

/// Notes that `order` is done in one place, in its own erasure or in those that a deletion has overtaken.
fn give_receipts(draft: &mut Draft, order: &Order, broker: Option<NodeId>, confirmation: Confirmation) {
    let PartitionId { topic, index: partition } = order.partition;
    let erasures: Vec<_> = if order.kind.deletes_log() {
        let open = draft.metadata().audit.open_erasures.values();
        let open = open.filter(|entry| entry.topic.as_ref().is_some_and(|subject| subject.id == topic));
        let waiting = open.filter(|entry| entry.receipts().is_some_and(|receipts| receipts.awaits(partition, broker)));
        waiting.map(|entry| entry.number).collect()
    } else {
        order.erasure_number().into_iter().collect()
    };
    for erasure in erasures {
        draft.record(Record::Audit(AuditEdit::Receipt { erasure, partition, broker, confirmation }));
    }
}
