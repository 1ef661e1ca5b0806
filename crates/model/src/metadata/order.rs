//! Orders: the only grounds, besides retention, on which a replica deletes anything (R17).

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Erasure;
use crate::{NodeId, Offset, OrderId, PartitionId};

/// Stays in the metadata until every replica and the object store have confirmed it, however long one is away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub id: OrderId,
    pub partition: PartitionId,
    pub kind: OrderKind,
    /// The replicas that have not confirmed it.
    pub pending: BTreeSet<NodeId>,
    /// The partition may have objects in the store, and nobody has confirmed the order for those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote_pending: bool,
}

impl Order {
    /// The erasure that it is a part of, if it is.
    pub fn erasure_number(&self) -> Option<u64> {
        match self.kind {
            OrderKind::Erase(erasure) => Some(erasure.number),
            OrderKind::Trim { .. } | OrderKind::Delete | OrderKind::Drop => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderKind {
    /// Move the start offset up to `before`.
    Trim { before: Offset },
    /// Remove the records that have a key.
    Erase(Erasure),
    /// Remove the log, because its topic was deleted.
    Delete,
    /// Remove the log, because the broker has no replica of the partition any more (R20). Until the broker confirms
    /// that, it gets no new one.
    Drop,
}

impl OrderKind {
    pub fn deletes_log(self) -> bool {
        matches!(self, Self::Delete | Self::Drop)
    }
}
