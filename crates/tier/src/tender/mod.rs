//! Everything that a leader does to a partition's objects, as short chores that run one at a time.
//!
//! A chore that changes the log writes new objects and *proposes* the next `RemoteLog`. Nothing else happens until the
//! metadata shows that revision: the proposal is only repeated, since a delayed copy may still win. The controller takes
//! it only from the current leader epoch, so a new leader knows of every revision that its predecessors will ever make.
//! Hence an object may be deleted in just two cases:
//!
//! - a committed revision has dropped it, or this tender wrote it and never proposed it (`garbage`);
//! - it is of this epoch or an earlier one, no proposal is out, and the committed revision does not reach it (`sweep`).
//!
//! Both hold for a leader that has been deposed and does not know it. Its successors count only on what its last
//! revision reaches, and on objects of their own epochs.

mod expire;
mod index;
mod revise;
mod rewrite;
mod sweep;
mod upload;

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_model::control::ReportKind;
use skidway_model::metadata::RemoteLog;
use skidway_model::retention::Removal;
use skidway_model::{Error, LeaderEpoch, Moment, Now, Offset, OrderId, PartitionId, Result};

use self::index::Index;
use self::revise::Writer;
use self::rewrite::Search;
use self::sweep::Sweeps;
use crate::manifest::empty_span;
use crate::{Folder, Host, Limits, Name, Store, View};

/// How often a report is made until the metadata shows its effect.
const REPEAT: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    /// Send the proposal again.
    Repeat,
    /// Propose an empty log, which tells the controller that there may be objects from now on.
    Begin,
    /// Move the start offset past whole parts. It needs no store.
    Expire,
    /// Tell the controller of the orders that are carried out.
    Confirm,
    /// Fetch what `Expire` judges by.
    Load,
    /// Delete the garbage.
    Discard,
    /// Rewrite the part that a trim or the ceiling has entered.
    Shorten,
    /// Search some parts for erased keys, and rewrite those that have any.
    Erase,
    Upload,
    /// List the objects, and delete those that nothing reaches.
    Sweep,
}

impl Chore {
    const URGENT: [Self; 3] = [Self::Begin, Self::Expire, Self::Confirm];
    /// These take turns, so that neither a steady stream of uploads nor a long erasure holds up the others.
    const IN_TURN: [Self; 6] = [Self::Load, Self::Discard, Self::Shorten, Self::Erase, Self::Upload, Self::Sweep];
}

struct Proposal {
    log: RemoteLog,
    /// What it drops, or `None` if only a sweep can tell.
    dropped: Option<Vec<Name>>,
    removal: Option<Removal>,
}

/// A chore that must wait.
struct Pause {
    until: Moment,
    failures: u32,
    error: Option<Error>,
}

/// Tends one partition for one leader epoch, in which there must be no other.
pub struct Tender {
    partition: PartitionId,
    limits: Limits,
    writer: Writer,
    index: Index,
    proposal: Option<Proposal>,
    /// Objects that no revision reaches or ever will.
    garbage: Vec<Name>,
    sweeps: Sweeps,
    searches: BTreeMap<OrderId, Search>,
    /// The orders that are carried out, with the records that each erased.
    done: BTreeMap<OrderId, u64>,
    pauses: BTreeMap<Chore, Pause>,
    last_turn: Chore,
}

/// What a chore starts from.
struct Job<'a, H, S> {
    host: &'a H,
    folder: Folder<'a, S>,
    view: &'a View,
    log: &'a RemoteLog,
}

impl Tender {
    pub fn new(partition: PartitionId, epoch: LeaderEpoch, limits: Limits) -> Self {
        Self {
            partition,
            limits,
            writer: Writer::new(epoch),
            index: Index::default(),
            proposal: None,
            garbage: Vec::new(),
            sweeps: Sweeps::default(),
            searches: BTreeMap::new(),
            done: BTreeMap::new(),
            pauses: BTreeMap::new(),
            last_turn: Chore::Sweep,
        }
    }

    /// What is to be done now. Ask several times a second, after each chore, and when the duty changes.
    pub fn next_chore(&mut self, host: &impl Host) -> Option<Chore> {
        let (view, now) = (host.view()?, host.now());
        self.settle(host, &view);
        let wanted: Vec<_> = if self.proposal.is_some() {
            vec![Chore::Repeat]
        } else {
            self.follow_orders(&view);
            let mut in_turn = Chore::IN_TURN;
            in_turn.sort_by_key(|chore| *chore <= self.last_turn);
            let chores = Chore::URGENT.into_iter().chain(in_turn);
            let wanted: Vec<_> = chores.filter(|chore| self.wants(*chore, &view, now)).collect();
            self.pauses.retain(|chore, _| wanted.contains(chore));
            wanted
        };
        wanted.into_iter().find(|chore| self.pauses.get(chore).is_none_or(|pause| pause.until <= now.moment))
    }

    /// About the most that a chore holds in memory, apart from a frame that is larger than a part.
    pub fn memory_bytes(&self, chore: Chore, view: &View) -> usize {
        let most = 2 * self.limits.part_bytes;
        let within =
            |bytes: u64| usize::try_from(bytes).unwrap_or(most).saturating_add(self.limits.block_bytes).min(most);
        match chore {
            Chore::Repeat | Chore::Begin | Chore::Expire | Chore::Confirm => 0,
            Chore::Load | Chore::Discard | Chore::Sweep => self.limits.block_bytes,
            Chore::Shorten | Chore::Erase => within(view.duty.remote.as_ref().map_or(0, |log| 2 * log.span.size_bytes)),
            Chore::Upload => within(view.local.backlog_bytes),
        }
    }

    /// Does the chore that [`Self::next_chore`] has just named. One that fails comes up again after a backoff.
    pub async fn perform(&mut self, chore: Chore, host: &impl Host, store: &impl Store) -> Result<()> {
        let Some(view) = host.view() else { return Ok(()) };
        let unborn = RemoteLog {
            revision: 0,
            manifest: String::new(),
            span: empty_span(Offset(0)),
            last_epoch: LeaderEpoch::default(),
        };
        let log = view.duty.remote.as_ref().unwrap_or(&unborn);
        let job = Job { host, folder: Folder::new(store, self.partition), view: &view, log };
        let failures = self.pauses.remove(&chore).map_or(0, |pause| pause.failures);
        if Chore::IN_TURN.contains(&chore) {
            self.last_turn = chore;
        }
        let outcome = match chore {
            Chore::Repeat | Chore::Begin | Chore::Expire | Chore::Confirm => {
                self.report(chore, &job);
                Ok(())
            }
            Chore::Load => self.index.load_front(&job.folder, log).await,
            Chore::Discard => self.discard(&job.folder).await,
            Chore::Shorten => self.shorten(&job).await,
            Chore::Erase => self.erase(&job).await,
            // A store that often fails lets a short upload through sooner than a long one.
            Chore::Upload => self.upload(&job, if failures == 0 { self.limits.chore_parts } else { 1 }).await,
            Chore::Sweep => self.sweep(&job).await,
        };

        let now = host.now().moment;
        let unproposed = self.writer.take_written();
        if !unproposed.is_empty() {
            self.sweeps.expect_stragglers(now);
            self.add_garbage(unproposed);
        }
        if let Err(error) = &outcome {
            let backoff = FIRST_BACKOFF.saturating_mul(1 << failures.min(16)).min(LONGEST_BACKOFF);
            let pause = Pause { until: now.plus(backoff), failures: failures + 1, error: Some(error.clone()) };
            self.pauses.insert(chore, pause);
        }
        outcome
    }

    /// Ends the epoch. What this fails to delete is left to the next leader's sweeps.
    pub async fn resign(mut self, store: &impl Store) -> Result<()> {
        self.discard(&Folder::new(store, self.partition)).await
    }

    /// Why a chore keeps failing, or else an object that the last sweep missed.
    pub fn trouble(&self) -> Option<&Error> {
        self.pauses.values().find_map(|pause| pause.error.as_ref()).or(self.sweeps.missing.as_ref())
    }

    fn wants(&self, chore: Chore, view: &View, now: Now) -> bool {
        let Some(log) = &view.duty.remote else { return chore == Chore::Begin };
        match chore {
            Chore::Repeat | Chore::Begin => false,
            Chore::Expire => self.plan_expiry(view, log, now.wall).is_some(),
            Chore::Confirm => !self.done.is_empty(),
            Chore::Load => !log.is_empty() && self.index.front(log).is_none(),
            Chore::Discard => !self.garbage.is_empty(),
            Chore::Shorten => rewrite::plan_shortening(view, log, now.wall).is_some(),
            Chore::Erase => self.searches.values().any(|search| !search.is_over(log)),
            Chore::Upload => !view.local.backlog.is_empty(),
            Chore::Sweep => self.sweeps.is_due(now.moment) || !self.awaiting_sweep(view, log).is_empty(),
        }
    }

    /// The chores that only speak to the controller.
    fn report(&mut self, chore: Chore, job: &Job<'_, impl Host, impl Store>) {
        let Job { host, view, log, .. } = *job;
        match chore {
            Chore::Begin => self.propose(host, log, Proposal { log: log.clone(), dropped: None, removal: None }),
            Chore::Expire => {
                if let Some(proposal) = self.plan_expiry(view, log, host.now().wall) {
                    self.propose(host, log, proposal);
                }
            }
            Chore::Confirm => {
                for (&order, &records) in &self.done {
                    host.report(ReportKind::RemoteOrderDone { order, records });
                }
                self.pause(chore, host, REPEAT);
            }
            // The controller takes no records for a topic that has been made a compacted one. This is the same revision,
            // so at most one of the two is committed.
            _ if view.duty.settings.compaction.is_some() && log.is_empty() => self.report(Chore::Begin, job),
            _ => self.send_proposal(host),
        }
    }

    fn propose(&mut self, host: &impl Host, current: &RemoteLog, mut proposal: Proposal) {
        proposal.log.revision = current.revision + 1;
        // From here on the controller decides what becomes of them.
        self.writer.take_written();
        self.proposal = Some(proposal);
        self.send_proposal(host);
    }

    fn send_proposal(&mut self, host: &impl Host) {
        if let Some(proposal) = &self.proposal {
            host.report(ReportKind::Remote { leader_epoch: self.writer.epoch, log: proposal.log.clone() });
            self.pause(Chore::Repeat, host, REPEAT);
        }
    }

    /// Takes note if the proposal has been committed.
    fn settle(&mut self, host: &impl Host, view: &View) {
        let committed = view.duty.remote.as_ref().map_or(0, |log| log.revision);
        let Some(proposal) = self.proposal.take_if(|proposal| proposal.log.revision <= committed) else { return };
        self.index.forget_unused(&proposal.log);
        match proposal.dropped {
            Some(names) => self.add_garbage(names),
            None => self.sweeps.demand(),
        }
        if let Some(removal) = proposal.removal {
            host.report(ReportKind::Removed(removal));
        }
    }

    fn pause(&mut self, chore: Chore, host: &impl Host, length: Duration) {
        self.pauses.insert(chore, Pause { until: host.now().moment.plus(length), failures: 0, error: None });
    }
}
