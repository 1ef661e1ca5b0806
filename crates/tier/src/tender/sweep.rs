//! Deleting objects, and confirming the orders that are then carried out.
//!
//! A write that has failed, or whose broker has died, may land after the listing that would have found it. So sweeps
//! follow a takeover or a failure at growing intervals, and never stop altogether.

use std::time::Duration;

use skidway_model::metadata::{OrderKind, RemoteLog};
use skidway_model::{Error, Moment, Offset, OrderId, Result};

use super::rewrite::Search;
use super::{Job, Tender};
use crate::{Folder, Host, Name, Source, Store, View, reached};

const FIRST_INTERVAL: Duration = Duration::from_secs(5);
const GROWTH: u32 = 4;
const LONGEST_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// While an object is missing, so that its return is noticed.
const LONGEST_INTERVAL_WITH_DAMAGE: Duration = Duration::from_secs(60);

/// More garbage than this is forgotten, and found again by a sweep.
const MAX_GARBAGE: usize = 10_000;

#[derive(Default)]
pub(super) struct Sweeps {
    next: Moment,
    /// The wait before the next, or zero after a takeover.
    interval: Duration,
    pub missing: Option<Error>,
}

impl Sweeps {
    pub fn is_due(&self, now: Moment) -> bool {
        self.next <= now
    }

    pub fn demand(&mut self) {
        self.next = Moment::default();
    }

    pub fn expect_stragglers(&mut self, now: Moment) {
        self.interval = FIRST_INTERVAL;
        self.next = self.next.min(now.plus(FIRST_INTERVAL));
    }

    /// A sweep that was made for another reason does not put off the one that is planned.
    fn finished(&mut self, now: Moment) {
        if self.next > Moment::default() && self.is_due(now) || self.interval.is_zero() {
            self.interval = (self.interval * GROWTH).clamp(FIRST_INTERVAL, LONGEST_INTERVAL);
        }
        let longest = if self.missing.is_some() { LONGEST_INTERVAL_WITH_DAMAGE } else { LONGEST_INTERVAL };
        let next = now.plus(self.interval.min(longest));
        self.next = if self.is_due(now) { next } else { self.next.min(next) };
    }
}

impl Tender {
    pub(super) fn add_garbage(&mut self, names: Vec<Name>) {
        self.garbage.extend(names);
        if self.garbage.len() > MAX_GARBAGE {
            self.garbage = Vec::new();
            self.sweeps.demand();
        }
    }

    pub(super) async fn discard(&mut self, folder: &Folder<'_, impl Store>) -> Result<()> {
        if !self.garbage.is_empty() {
            let keys = self.garbage.iter().map(|name| folder.key(*name)).collect();
            folder.store.delete(keys).await?;
            folder.store.check().await?;
            self.garbage = Vec::new();
        }
        Ok(())
    }

    pub(super) async fn sweep(&mut self, job: &Job<'_, impl Host, impl Store>) -> Result<()> {
        let (epoch, carried_out) = (self.writer.epoch, self.awaiting_sweep(job.view, job.log));
        let reached = reached(&job.folder, job.log).await?;
        let mut unseen = reached.clone();
        let is_orphan = |listed: &str| {
            let (text, unfinished) = listed.split_once('#').map_or((listed, false), |(text, _)| (text, true));
            let Some(name) = Name::parse(text).filter(|name| name.epoch <= epoch) else { return false };
            if !unfinished {
                unseen.remove(&name);
            }
            unfinished || !reached.contains(&name)
        };
        job.folder.delete_listed(is_orphan).await?;
        self.garbage = Vec::new();
        self.done.extend(carried_out);
        self.sweeps.missing = unseen.first().map(|name| job.folder.damaged(*name, "is missing"));
        self.sweeps.finished(job.host.now().moment);
        Ok(())
    }

    /// Takes up new erasures, and forgets the orders that the controller has heard about. No proposal may be out.
    pub(super) fn follow_orders(&mut self, view: &View) {
        let is_pending = |id: &OrderId| view.duty.orders.iter().any(|order| order.id == *id && order.remote_pending);
        self.searches.retain(|id, _| is_pending(id));
        self.done.retain(|id, _| is_pending(id));
        let end = view.duty.remote.as_ref().map_or(Offset(0), |log| log.span.end_offset);
        for (id, erasure) in view.duty.erasures().filter(|(id, _)| is_pending(id)) {
            let until = erasure.below.map_or(end, |below| below.min(end));
            self.searches.entry(id).or_insert(Search { erasure, next: Offset(0), until, records: 0 });
        }
    }

    /// The orders whose records the committed log no longer reaches, with how many each erased. Orphans may have them.
    pub(super) fn awaiting_sweep(&self, view: &View, log: &RemoteLog) -> Vec<(OrderId, u64)> {
        let open = view.duty.orders.iter().filter(|order| order.remote_pending && !self.done.contains_key(&order.id));
        let applied = open.filter_map(|order| match order.kind {
            OrderKind::Trim { before } => (log.is_empty() || log.span.base_offset >= before).then_some((order.id, 0)),
            OrderKind::Erase(_) => {
                let search = self.searches.get(&order.id).filter(|search| search.is_over(log))?;
                Some((order.id, search.records))
            }
            OrderKind::Delete | OrderKind::Drop => None,
        });
        applied.collect()
    }
}
