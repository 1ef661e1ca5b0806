//! Erasure: which orders are still to be carried out, and when one is done.
//!
//! An order reaches as far as the log did when it first heard of it. Covered frames that come later are filtered before
//! they are appended. None of this is stored: after a restart an order that still stands is carried out again.

use skidway_model::metadata::Erasure;
use skidway_model::{Offset, OrderId};

use super::Log;
use crate::rewrite::{ChoreKind, Demands, Need, Pass, Shape, Sieve};
use crate::segment::Segment;

/// Beyond this many, the orders that no longer stand are forgotten.
const ORDERS_KEPT: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Progress {
    /// The end of the frames that may hold the key.
    pub reach: Offset,
    pub removed: u64,
    pub is_done: bool,
}

impl Log {
    /// Closes the active segment if it holds frames that an unfinished erasure covers. An order that covers nothing here
    /// is done with this call.
    pub fn roll_for_erasure(&mut self, demands: &Demands<'_>) {
        self.note_erasures(demands);
        if self.unfinished(demands).any(|(_, reach)| reach > self.active_base_offset()) {
            self.roll();
        }
    }

    /// How many readable records the order has removed, once no file of this log can hold one that it covers.
    pub fn erased(&self, order: OrderId) -> Option<u64> {
        self.erasures.get(&order).filter(|progress| progress.is_done).map(|progress| progress.removed)
    }

    pub(super) fn note_erasures(&mut self, demands: &Demands<'_>) {
        if self.erasures.len() > demands.erasures.len() + ORDERS_KEPT {
            self.erasures.retain(|known, _| demands.erasures.iter().any(|(order, _)| order == known));
        }
        let has_only_segments =
            self.settled && !self.has_failed() && !self.may_have_scratch && !self.queue.is_unlinking();
        for (order, erasure) in demands.erasures {
            let mut progress = self.progress(*order, erasure);
            progress.is_done |= has_only_segments && progress.reach <= self.base_offset();
            self.erasures.insert(*order, progress);
        }
    }

    pub(super) fn erasure_need(&self, demands: &Demands<'_>) -> Option<Need> {
        let reach = self.ready(demands).map(|(_, reach)| reach).max()?;
        Some(Need::urgent(ChoreKind::Erase, self.reached_by(reach)))
    }

    pub(super) fn erasure_pass(&self, demands: &Demands<'_>) -> Pass {
        let (erasures, reaches): (Vec<_>, Vec<_>) = self.ready(demands).unzip();
        let segments = self.reached_by(reaches.into_iter().max().unwrap_or_default()).copied().collect();
        Pass { kind: ChoreKind::Erase, sieve: Sieve { erasures, ..Sieve::default() }, shape: Shape::Same, segments }
    }

    fn progress(&self, order: OrderId, erasure: &Erasure) -> Progress {
        self.erasures.get(&order).copied().unwrap_or_else(|| {
            let epoch_end = self.epoch_end(erasure.leader_epoch).map_or(Offset(0), |(_, end)| end);
            Progress {
                reach: erasure.below.map_or(epoch_end, |below| below.min(epoch_end)),
                removed: 0,
                is_done: false,
            }
        })
    }

    /// The orders that are not done, each with its reach.
    fn unfinished(&self, demands: &Demands<'_>) -> impl Iterator<Item = ((OrderId, Erasure), Offset)> {
        demands.erasures.iter().filter_map(|&(order, erasure)| {
            let progress = self.progress(order, &erasure);
            (!progress.is_done).then_some(((order, erasure), progress.reach))
        })
    }

    /// Those of them whose segments may all be rewritten.
    fn ready(&self, demands: &Demands<'_>) -> impl Iterator<Item = ((OrderId, Erasure), Offset)> {
        self.unfinished(demands).filter(|&(_, reach)| {
            let last = self.segments().rev().find(|segment| segment.base_offset < reach);
            last.is_none_or(|last| last.end_offset <= self.rewritable_end())
        })
    }

    fn reached_by(&self, reach: Offset) -> impl Iterator<Item = &Segment> {
        self.closed.iter().take_while(move |segment| segment.base_offset < reach)
    }
}
