//! Orders to delete records, which stay in the metadata until every replica has confirmed them (R17).

use skidway_model::metadata::{Order, OrderKind, Record};
use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, OrderId, PartitionId, Result};

use super::{Draft, topics};

pub(super) fn issue(draft: &mut Draft, partition: PartitionId, kind: OrderKind, replicas: &[NodeId]) -> OrderId {
    let id = draft.metadata().last_order.next();
    draft.record(Record::Order(Order {
        id,
        partition,
        kind,
        pending: replicas.iter().copied().collect(),
        remote_pending: false,
    }));
    id
}

/// The order that trims the partition: a new one, or a pending one that goes at least as far.
pub(super) fn trim(draft: &mut Draft, id: PartitionId, before: Offset, seen_epoch: LeaderEpoch) -> Result<OrderId> {
    let metadata = draft.metadata();
    let (topic, state) = topics::find_partition(metadata, id)?;
    if state.unclean_epoch.is_some_and(|unclean| unclean > seen_epoch) {
        let message = format!(
            "{}/{} has had an unclean election, so offset {before} may now be other records; nothing was trimmed",
            topic.name, id.index
        );
        return Err(Error::new(ErrorCode::InvalidRequest, message));
    }

    let mut outdone = Vec::new();
    for order in metadata.orders.values().filter(|order| order.partition == id) {
        match order.kind {
            OrderKind::Trim { before: pending } if pending >= before => return Ok(order.id),
            OrderKind::Trim { .. } => outdone.extend(order.pending.iter().map(|node| (order.id, *node))),
            OrderKind::Erase(_) | OrderKind::Delete => {}
        }
    }
    // A broker that is away needs only the furthest trim, so orders do not pile up for it.
    outdone.retain(|(_, node)| !metadata.is_active(*node));
    let replicas = state.replicas.clone();
    for (order, node) in outdone {
        confirm(draft, order, node);
    }
    Ok(issue(draft, id, OrderKind::Trim { before }, &replicas))
}

pub(super) fn confirm(draft: &mut Draft, order: OrderId, node: NodeId) {
    if draft.metadata().orders.get(&order).is_some_and(|order| order.pending.contains(&node)) {
        draft.record(Record::OrderDone { order, node });
    }
}
