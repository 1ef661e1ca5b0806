//! Orders to delete records, which stay in the metadata until every replica and the object store have confirmed them
//! (R17).

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::{AuditEdit, Confirmation, Event, Order, OrderKind, PartitionState, Record};
use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, OrderId, PartitionId, Result};

use super::{Draft, audit, hold, internal, topics};

/// A leader has its partition's remote log recorded before it stores the first object, so without one there is none.
pub(super) fn issue(draft: &mut Draft, partition: PartitionId, kind: OrderKind, state: &PartitionState) -> OrderId {
    let id = draft.metadata().last_order.next();
    let pending = state.replicas.iter().copied().collect();
    draft.record(Record::Order(Order { id, partition, kind, pending, remote_pending: state.remote.is_some() }));
    id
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
            OrderKind::Erase(_) | OrderKind::Delete => {}
        }
    }
    outdone.into_iter().for_each(|record| draft.record(record));
    audit::note(draft, Some(&topic), Event::Trimmed { partition: id.index, from: from.min(before), before });
    Ok(issue(draft, id, OrderKind::Trim { before }, state))
}

/// Takes a replica's word. That for an erasure must say how many records it `erased`, and no other may.
pub(super) fn confirm(draft: &mut Draft, id: OrderId, node: NodeId, erased: Option<u64>) {
    let Some(order) = draft.metadata().orders.get(&id).cloned() else { return };
    if order.pending.contains(&node) && order.erasure_number().is_some() == erased.is_some() {
        draft.record(Record::OrderDone { order: id, node });
        give_receipts(draft, &order, Some(node), erased.unwrap_or(0));
    }
}

/// Takes the word for the object store, from the leader. A deleted partition has none, so there any broker's counts.
pub(super) fn confirm_remote(draft: &mut Draft, id: OrderId, node: NodeId, records: u64) {
    let Some(order) = draft.metadata().orders.get(&id).cloned() else { return };
    let leads = draft.metadata().partition(order.partition).is_some_and(|state| state.leader == Some(node));
    if order.remote_pending && (leads || order.kind == OrderKind::Delete) {
        draft.record(Record::RemoteOrderDone { order: id });
        give_receipts(draft, &order, None, records);
    }
}

/// Notes that `order` is done in one place, in its own erasure or in those that a deletion has overtaken.
fn give_receipts(draft: &mut Draft, order: &Order, broker: Option<NodeId>, records: u64) {
    let PartitionId { topic, index: partition } = order.partition;
    let by_deletion = order.kind == OrderKind::Delete;
    let erasures: Vec<_> = if by_deletion {
        let open = draft.metadata().audit.open_erasures.values();
        let open = open.filter(|entry| entry.topic.as_ref().is_some_and(|subject| subject.id == topic));
        let waiting = open.filter(|entry| entry.receipts().is_some_and(|receipts| receipts.awaits(partition, broker)));
        waiting.map(|entry| entry.number).collect()
    } else {
        order.erasure_number().into_iter().collect()
    };
    let confirmation = Confirmation { time: draft.time(), records: if by_deletion { 0 } else { records }, by_deletion };
    for erasure in erasures {
        draft.record(Record::Audit(AuditEdit::Receipt { erasure, partition, broker, confirmation }));
    }
}
