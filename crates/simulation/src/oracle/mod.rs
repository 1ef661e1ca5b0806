//! What is true of the cluster, seen from outside it, and the invariants that are checked against that.
//!
//! 1. The leader, and every undamaged member of the ISR, the eligible and the candidates, holds every committed record.
//! 2. Replicas agree below their watermarks.
//! 3. No committed offset is issued twice, and the latest offset does not go down.
//! 4. A refusal stores nothing, and any other failure says that its outcome is unknown.
//! 5. Only what a rule or an order may remove is missing, no key comes back, and nothing is served past its time.
//! 6. The object store holds all that the metadata counts on.
//! 7. Once faults stop, every request is answered, and the replicas are in sync and identical.
//!
//! The oracle sees every append, and calls a record committed once any leader's watermark has passed it. It reads each
//! replica's bytes once as they arrive, and all of them again after a restart or a cut.

mod clients;
mod remote;
mod removal;
mod replicas;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use skidway_model::control::LogEnd;
use skidway_model::metadata::PartitionState;
use skidway_model::{LeaderEpoch, NodeId, Offset, PartitionId};

use removal::Keys;
pub use replicas::Watch;
use tree::Tree;
#[cfg(test)]
pub use {removal::records_of, replicas::frames_from};

/// How far the promise is given up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Promise {
    /// Each unclean election begins a history of its own, which need not hold what was committed before (R19).
    pub unclean: bool,
}

pub struct Oracle {
    promise: Promise,
    ledgers: BTreeMap<PartitionId, Ledger>,
    /// The replicas that have been harmed and are not yet repaired.
    pub damaged: BTreeSet<(PartitionId, NodeId)>,
    /// The first invariant that was broken.
    pub violation: Option<String>,
}

#[derive(Default)]
struct Ledger {
    tree: Tree,
    keys: Keys,
    /// The end of what is committed in each history, by the unclean election that began it.
    committed: BTreeMap<Option<LeaderEpoch>, LogEnd>,
    /// How far a leader may have skipped after an unclean election: to a trim, or to the end of an upload.
    skipped: Offset,
    /// The end of what has been recorded as in the object store.
    uploaded: Offset,
    /// The furthest trim that no replica has yet to confirm.
    confirmed: Offset,
    /// The furthest that a leader had the right to move the start offset.
    deletable: Offset,
    /// The contents of every batch that was appended (true), or that its producer knows to be refused (false).
    fates: BTreeMap<Bytes, bool>,
}

impl Promise {
    fn history(self, state: &PartitionState) -> Option<LeaderEpoch> {
        state.unclean_epoch.filter(|_| self.unclean)
    }
}

impl Ledger {
    fn is_committed(&self, prefix: LogEnd) -> bool {
        prefix.offset == Offset(0) || self.committed.values().any(|end| self.tree.extends(*end, prefix))
    }
}

impl Oracle {
    pub fn new(promise: Promise) -> Self {
        Self { promise, ledgers: BTreeMap::new(), damaged: BTreeSet::new(), violation: None }
    }

    pub fn is_damaged(&self, node: NodeId, id: PartitionId) -> bool {
        self.damaged.contains(&(id, node))
    }

    pub fn note_trim(&mut self, id: PartitionId, before: Offset) {
        let ledger = self.ledgers.entry(id).or_default();
        ledger.skipped = ledger.skipped.max(before);
        ledger.deletable = ledger.deletable.max(before);
    }

    pub fn note_trim_confirmed(&mut self, id: PartitionId, before: Offset) {
        let ledger = self.ledgers.entry(id).or_default();
        ledger.confirmed = ledger.confirmed.max(before);
    }

    /// Runs a check on one partition's ledger, and keeps the first violation.
    fn judge(&mut self, id: PartitionId, check: impl FnOnce(&mut Ledger, Promise) -> Result<(), String>) {
        if let Err(violation) = check(self.ledgers.entry(id).or_default(), self.promise) {
            self.violation.get_or_insert_with(|| format!("p{}: {violation}", id.index));
        }
    }
}

macro_rules! ensure {
    ($holds:expr, $($violation:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)*));
        }
    };
}
use ensure;
