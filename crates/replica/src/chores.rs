//! Rewriting segments, for compaction, erasures and the ceiling. Every replica does its own, one chore at a time.
//!
//! A tombstone may go only once every assigned replica has compacted past it, or one that was away would bring the key
//! back. So followers tell the leader how far they have come, and it tells them the least of all. A replica whose
//! tombstones wait for that says so, and the others then compact whatever their dirty ratio. The leader has the
//! controller record the result before any tombstone goes: see `outdated`.

use std::borrow::Cow;
use std::time::Duration;

use skidway_model::metadata::Erasure;
use skidway_model::retention::{Removal, Rule};
use skidway_model::settings::TopicSettings;
use skidway_model::{Moment, Now, Offset, OrderId};
use skidway_storage::{Chore, ChoreKind, CompactionState, Demands, Log, Need, Next, Tally};

use crate::replica::Role;
use crate::{Assignment, Cleaning, Replica};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// This many compactions in a row that were overtaken by events count as a failure.
const MOST_ABANDONED: u32 = 3;

#[derive(Default)]
pub(crate) struct Chores {
    pub is_running: bool,
    /// How many erasures have ended, so that a read from before one is recognized.
    pub erasures_ended: u64,
    /// What holds for the partition as a whole, as learnt in this leader epoch.
    pub cleaning: Cleaning,
    /// The compactions that were given up since one last finished.
    abandoned: u32,
    failure: Option<Failure>,
}

struct Failure {
    kind: ChoreKind,
    cause: String,
    retry_at: Moment,
    pause: Duration,
}

/// What a chore's driver does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Run [`Chore::step`], and ask again.
    Step,
    /// Ask again once the disk has finished the replica's work.
    Wait,
    /// Run [`Chore::discard`], and call [`Replica::end_chore`].
    Done(Tally),
    /// The same, but it has failed or was overtaken by events.
    Dropped,
}

/// The promises that a replica is late with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overdue {
    /// It holds bytes that are past `retention.max.ms` and the grace.
    pub ceiling: bool,
    /// Something other than the work itself holds an erasure up.
    pub erasure: bool,
}

impl Replica {
    /// The chore that is due, if one may begin.
    pub fn need(&self, now: Now) -> Option<Need> {
        if self.chores.is_running || !self.is_steady() {
            return None;
        }
        let resting = self.chores.failure.as_ref().filter(|failure| now.moment < failure.retry_at);
        let need = self.log.need(now.wall, &self.terms().demands());
        need.filter(|need| resting.is_none_or(|failure| failure.kind != need.kind))
    }

    pub fn begin_chore(&mut self, now: Now, memory_bytes: usize) -> Option<Chore> {
        self.need(now)?;
        let terms = Terms::new(&self.assignment, self.chores.cleaning, &self.log);
        let chore = self.log.begin_chore(now.wall, &terms.demands(), memory_bytes)?;
        self.chores.is_running = true;
        Some(chore)
    }

    /// Call after each step of a chore, and after each wait.
    pub fn continue_chore(&mut self, chore: &mut Chore, now: Now) -> Turn {
        if self.fault.is_some() {
            return Turn::Dropped;
        }
        let terms = Terms::new(&self.assignment, self.chores.cleaning, &self.log);
        let next = self.log.continue_chore(chore, now.wall, &terms.demands());
        self.chores.erasures_ended += u64::from(chore.kind() == ChoreKind::Erase && matches!(next, Next::Finished(_)));
        match next {
            Next::Step => Turn::Step,
            Next::Wait => Turn::Wait,
            Next::Void if chore.kind() != ChoreKind::Compact => Turn::Dropped,
            Next::Void => {
                self.chores.abandoned += 1;
                if self.chores.abandoned >= MOST_ABANDONED {
                    let cause = "its compactions keep giving way to erasures or to retention.max.ms before they finish";
                    self.fail_chore(ChoreKind::Compact, cause.to_owned(), now);
                }
                Turn::Dropped
            }
            Next::Finished(tally) => {
                self.chores.failure.take_if(|failure| failure.kind == chore.kind());
                if chore.kind() == ChoreKind::Compact {
                    self.chores.abandoned = 0;
                }
                if chore.kind() == ChoreKind::Compact && tally.removed_records > 0 && self.is_leader() {
                    let Tally { from, to, removed_records: records, removed_bytes: bytes } = tally;
                    self.reporter.removals.push(Removal { rule: Rule::Compaction, from, to, records, bytes });
                }
                Turn::Done(tally)
            }
            Next::Failed(error) => {
                if error.is_damage() {
                    self.stop(&error, now);
                }
                self.fail_chore(chore.kind(), error.to_string(), now);
                Turn::Dropped
            }
        }
    }

    /// The chore's scratch files are gone.
    pub fn end_chore(&mut self, now: Now) {
        self.chores.is_running = false;
        self.advance(now);
    }

    /// Notes why a chore failed or could not begin. It is tried again after a pause.
    pub fn fail_chore(&mut self, kind: ChoreKind, cause: String, now: Now) {
        tracing::warn!(partition = %self.assignment.label, "cannot rewrite the log, and will try again: {cause}");
        let pause = self.chores.failure.as_ref().map_or(FIRST_PAUSE, |failure| LONGEST_PAUSE.min(failure.pause * 2));
        self.chores.failure = Some(Failure { kind, cause, retry_at: now.moment.plus(pause), pause });
    }

    /// Why the last chore failed, until one succeeds or none is needed.
    pub fn chore_failure(&self) -> Option<&str> {
        self.chores.failure.as_ref().map(|failure| failure.cause.as_str())
    }

    pub fn compaction(&self, now: Now) -> CompactionState {
        self.log.compaction(now.wall, &self.terms().demands())
    }

    pub fn overdue(&self, now: Now) -> Overdue {
        let Assignment { settings, state, .. } = &self.assignment;
        let remote = self.remote().filter(|_| self.is_leader()).map(|remote| remote.span);
        let oldest = remote.or_else(|| self.log.spans().next()).map(|span| span.first_append_time);
        let gone_through = settings.expired_through(now.wall).map(|expired| expired.minus(settings.grace));
        let has_failed = self.chores.failure.as_ref().is_some_and(|failure| failure.kind != ChoreKind::Compact);
        let is_stuck = !state.has_min_isr() || has_failed || self.fault().is_some();
        Overdue {
            ceiling: oldest.zip(gone_through).is_some_and(|(oldest, gone_through)| oldest < gone_through),
            erasure: is_stuck && self.unfinished_erasures().next().is_some(),
        }
    }

    /// The erasures whose records may still be in this log.
    pub(crate) fn unfinished_erasures(&self) -> impl Iterator<Item = (OrderId, Erasure)> {
        self.assignment.unconfirmed_erasures.iter().copied().filter(|(order, _)| self.log.erased(*order).is_none())
    }

    /// The erasures that are done here, each with the records that it removed.
    pub(crate) fn erasures_to_confirm(&self) -> impl Iterator<Item = (OrderId, u64)> {
        let orders = self.assignment.unconfirmed_erasures.iter();
        let orders = orders.filter(|(order, _)| self.is_steady() && *order <= self.log.durable_order());
        orders.filter_map(|(order, _)| Some((*order, self.log.erased(*order)?)))
    }

    /// Gets the log ready for what is due, and keeps up what the replicas know of each other's compaction.
    pub(crate) fn prepare_chores(&mut self, now: Now) {
        let terms = Terms::new(&self.assignment, self.chores.cleaning, &self.log);
        self.log.roll_for_erasure(&terms.demands());
        if self.chores.failure.is_some() && self.log.need(now.wall, &terms.demands()).is_none() {
            self.chores.failure.take_if(|_| !self.chores.is_running);
        }
        self.note_erasures_done();
        if self.assignment.settings.compaction.is_none() {
            return;
        }
        let own = self.log.cleaned_offset();
        if self.compaction(now).tombstones_wait {
            self.chores.cleaning.wanted = self.chores.cleaning.wanted.max(own);
        }
        if let Role::Leader(leader) = &self.role {
            let others = self.assignment.state.replicas.iter().filter(|node| **node != self.node);
            let of = |node| leader.followers.get(node).map(|progress| progress.cleaning).unwrap_or_default();
            let done = others.clone().map(|node| of(node).done).fold(own, Ord::min);
            let wanted = others.map(|node| of(node).wanted).fold(Offset(0), Ord::max);
            self.chores.cleaning.raise(Cleaning { done, wanted });
        }
    }

    fn terms(&self) -> Terms<'_> {
        Terms::new(&self.assignment, self.chores.cleaning, &self.log)
    }
}

/// What [`Demands`] borrows.
struct Terms<'a> {
    settings: Cow<'a, TopicSettings>,
    erasures: &'a [(OrderId, Erasure)],
    cleaned_everywhere: Offset,
}

impl<'a> Terms<'a> {
    fn new(assignment: &'a Assignment, cleaning: Cleaning, log: &Log) -> Self {
        let mut settings = Cow::Borrowed(&*assignment.settings);
        if log.cleaned_offset() < cleaning.wanted
            && let Some(compaction) = &mut settings.to_mut().compaction
        {
            compaction.dirty_ratio = 0.0;
        }
        let cleaned_everywhere = cleaning.done.min(assignment.state.purged.cleaned_below);
        Self { settings, erasures: &assignment.unconfirmed_erasures, cleaned_everywhere }
    }

    fn demands(&self) -> Demands<'_> {
        Demands { settings: &self.settings, erasures: self.erasures, cleaned_everywhere: self.cleaned_everywhere }
    }
}
