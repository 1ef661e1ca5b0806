//! Orders: the only grounds, besides retention, on which a replica deletes anything (R17).

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{NodeId, Offset, OrderId, PartitionId};

/// Stays in the metadata until every replica has confirmed it, however long one is away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub id: OrderId,
    pub partition: PartitionId,
    pub kind: OrderKind,
    /// The replicas that have not confirmed it.
    pub pending: BTreeSet<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderKind {
    /// Move the start offset up to `before`.
    Trim { before: Offset },
    /// Remove the log, because its topic was deleted.
    Delete,
}
