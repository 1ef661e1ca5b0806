//! Keeping a log that was restored from an old copy from bringing removed records back (R24).
//!
//! Orders leave the metadata when they end, so the partition's state keeps what they have come to.
//!
//! - The furthest trim stands for good, and every leader applies it.
//! - A log notes the last erasure that it has carried out, before it confirms that. One that is found with an earlier
//!   note is outdated. It is treated like one that has lost its start offset: see `fault`.
//! - No tombstone goes before the state says so. A log that ends before that point may lack one, and is copied afresh.

use std::collections::BTreeMap;

use skidway_model::Offset;
use skidway_model::control::ReportKind;
use skidway_storage::RestartPoint;

use crate::Replica;

impl Replica {
    /// For a log that has just been opened.
    pub(crate) fn has_missed_erasure(&self) -> bool {
        self.log.size_bytes() > 0 && self.log.last_order() < self.assignment.erased_through
    }

    /// Notes in the log up to which order it holds nothing that is erased.
    pub(crate) fn note_erasures_done(&mut self) {
        let orders = self.assignment.unconfirmed_erasures.iter().map(|(order, _)| *order);
        let done = orders.take_while(|order| self.log.erased(*order).is_some()).last();
        self.log.set_last_order(done.unwrap_or_default().max(self.assignment.erased_through));
    }

    /// Empties a log that is about to be continued from `end`, if the tombstones of its keys may be gone from the
    /// leader's. Such a log lacks committed records, so it is worth nothing in an election. Returns whether it did.
    ///
    /// It may also be a new copy that a restart or an election has interrupted, which cannot be told from an old one.
    pub(crate) fn restart_if_outrun(&mut self, end: Offset) -> bool {
        let state = &self.assignment.state;
        let is_outrun = self.log.size_bytes() > 0 && end < state.purged.cleaned_below && !self.is_counted_on();
        if is_outrun {
            tracing::info!(partition = %self.assignment.label, "the log may lack tombstones, and is copied afresh");
            self.log.restart(RestartPoint::default());
        }
        is_outrun
    }

    pub(crate) fn is_counted_on(&self) -> bool {
        self.assignment.state.isr.contains(&self.node) || self.assignment.state.eligible.contains(&self.node)
    }

    /// What the leader tells the controller, while expired tombstones wait for that (R21).
    pub(crate) fn cleaning_report(&self) -> Option<ReportKind> {
        let state = &self.assignment.state;
        let leader = self.leading().filter(|_| self.chores.cleaning.wanted > state.purged.cleaned_below)?;
        let (mut below, mut followers) = (self.log.cleaned_offset(), BTreeMap::new());
        for node in state.replicas.iter().filter(|node| **node != self.node) {
            let progress = leader.followers.get(node)?;
            followers.insert(*node, progress.latest?.0.epoch);
            below = below.min(progress.cleaning.done);
        }
        (below > state.purged.cleaned_below).then_some(ReportKind::Cleaned { below, followers })
    }
}
