//! Who has carried an erasure out. The receipts outlive its orders, in the audit log.

use serde::{Deserialize, Serialize};

use crate::{NodeId, Offset, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipts {
    /// By index.
    partitions: Vec<PartitionReceipts>,
    pending: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionReceipts {
    pub index: u32,
    /// As in the order.
    pub below: Option<Offset>,
    pub receipts: Vec<Receipt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// `None` is the object store.
    pub broker: Option<NodeId>,
    pub done: Option<Confirmation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confirmation {
    pub time: Timestamp,
    pub records: u64,
    /// The whole log was deleted first, with its topic or because the replica moved, and this confirms that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_deletion: bool,
    /// Nothing was confirmed: the broker was decommissioned as dead, and its disk may still hold the records.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub written_off: bool,
}

impl Receipts {
    pub fn new(mut partitions: Vec<PartitionReceipts>) -> Self {
        partitions.sort_by_key(|partition| partition.index);
        let receipts = partitions.iter().flat_map(|partition| &partition.receipts);
        Self { pending: receipts.filter(|receipt| receipt.done.is_none()).count(), partitions }
    }

    pub fn partitions(&self) -> &[PartitionReceipts] {
        &self.partitions
    }

    pub fn is_open(&self) -> bool {
        self.pending > 0
    }

    pub fn awaits(&self, partition: u32, broker: Option<NodeId>) -> bool {
        self.find_pending(partition, broker).is_some()
    }

    pub(super) fn confirm(&mut self, partition: u32, broker: Option<NodeId>, confirmation: Confirmation) {
        if let Some((partition, receipt)) = self.find_pending(partition, broker) {
            self.partitions[partition].receipts[receipt].done = Some(confirmation);
            self.pending -= 1;
        }
    }

    fn find_pending(&self, index: u32, broker: Option<NodeId>) -> Option<(usize, usize)> {
        let partition = self.partitions.binary_search_by_key(&index, |partition| partition.index).ok()?;
        let mut receipts = self.partitions[partition].receipts.iter();
        Some((partition, receipts.position(|receipt| receipt.broker == broker && receipt.done.is_none())?))
    }
}
