//! A replica whose disk fails or whose log is damaged, and its way back (R15, R16).
//!
//! 1. It stops at once, and reports.
//! 2. When the metadata shows that nobody counts on it any more, its log is opened afresh.
//! 3. If that finds damage, the files are left alone, since what lies behind the damage may be the last copy. The
//!    replica offers its intact prefix for an election, and waits.
//! 4. Once the partition has a leader, the log is cut back to that prefix, and the replica follows like any other.
//!
//! A log that has lost its checkpoint does not know where it starts. As a leader it would serve trimmed records, or have
//! every follower delete first segments that it has lost. So it offers nothing, and is copied afresh unless it is
//! elected all the same. The same goes for an old copy that has missed an erasure (R24).

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::control::LogEnd;
use skidway_model::metadata::PartitionState;
use skidway_model::{Moment, NodeId, Now, Offset, PartitionEpoch, PartitionId};
use skidway_storage::{Disk, Log, Opening, Recovery, StorageError, if_present, remove_log};

use crate::Replica;
use crate::replica::Role;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A replica that has served for this long is no longer suspected of failing again at once.
const PROBATION: Duration = Duration::from_secs(60);

pub(crate) struct Fault {
    cause: String,
    pub stage: Stage,
    /// Every byte must be checked, since some are known to be bad.
    verify: bool,
    /// When to open the log again; `None` while that is under way.
    reopen_at: Option<Moment>,
}

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    /// The replica last spoke as a sound one in this state.
    Stopped { found_in: PartitionEpoch },
    /// The log in memory is the intact prefix of one whose watermark had reached `watermark`.
    Damaged { watermark: Offset, loss: Loss },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    Tail,
    Start,
    /// All that has happened since a copy was taken, an erasure among it.
    Erasure,
}

/// What outlasts one fault.
#[derive(Default)]
pub(crate) struct Repairs {
    /// How often the log has been replaced, so that a read of an old one is recognized.
    pub reopens: u32,
    /// After a failed write or sync, the kernel may show bytes that the disk lacks. Nothing past this is kept.
    pub trusted_end: Option<Offset>,
    /// Faults in quick succession, and the time of the last.
    streak: Option<(u32, Moment)>,
}

/// Whether the controller no longer counts on the replica, and no proposal from before the fault can bring it back.
pub(crate) fn is_heard(found_in: PartitionEpoch, node: NodeId, state: &PartitionState) -> bool {
    state.partition_epoch > found_in && !state.isr.contains(&node) && !state.eligible.contains(&node)
}

/// Opens a faulty replica's log afresh.
pub struct Reopen {
    id: PartitionId,
    dir: PathBuf,
    how: Opening,
    without_start: WithoutStart,
}

/// What to do with a log that has lost its start offset.
#[derive(Clone, Copy, PartialEq)]
enum WithoutStart {
    Keep,
    Discard,
    /// And one that has it too.
    DiscardAny,
    /// It was elected as a log that knows it.
    Fail,
}

pub struct Reopened(Result<(Log, Recovery), StorageError>);

impl Reopen {
    /// Blocks on the disk.
    pub fn run(self, disk: &Arc<dyn Disk>) -> Reopened {
        Reopened(self.check_start(disk).and_then(|()| Log::open(disk, self.dir, self.id, self.how)))
    }

    /// Comes before the repair, whose new checkpoint would make the log look complete.
    fn check_start(&self, disk: &Arc<dyn Disk>) -> Result<(), StorageError> {
        // An earlier attempt to discard it may have failed half-way, and what is left would escape every erasure.
        if self.without_start == WithoutStart::DiscardAny || if_present(disk.list(&self.dir))?.is_none() {
            return remove_log(&**disk, &self.dir);
        }
        let look = || Log::open(disk, self.dir.clone(), self.id, Opening { verify: false, keep_damage: true });
        if self.without_start == WithoutStart::Keep || !look()?.1.has_lost_start {
            return Ok(());
        }
        match self.without_start {
            WithoutStart::Discard => remove_log(&**disk, &self.dir),
            _ => Err(StorageError::damaged(&self.dir, 0, "its checkpoint is lost")),
        }
    }
}

impl Replica {
    /// Why the replica is out of service, if it is.
    pub fn fault(&self) -> Option<&str> {
        match (&self.fault, &self.role) {
            (Some(fault), _) => Some(&fault.cause),
            (None, Role::Follower(follower)) => follower.refusal.as_deref(),
            (None, _) => None,
        }
    }

    /// The end of what this replica knows to have been committed, even if it has since lost some of that. An unclean
    /// election voids what it knew before (R19).
    pub fn known_watermark(&self) -> Offset {
        let unclean_epoch = self.assignment.state.unclean_epoch;
        match self.fault.as_ref().map(|fault| fault.stage) {
            // Damage may have taken the epochs that would show the watermark to be newer than the election. It is
            // better to wait for an operator needlessly than to lose records silently.
            Some(Stage::Damaged { watermark, .. }) => watermark,
            _ if self.log.end().last_epoch < unclean_epoch => Offset(0),
            _ => self.log.high_watermark(),
        }
    }

    /// The log that this replica stands for in an election (R10).
    pub(crate) fn offer(&self) -> LogEnd {
        match self.fault.as_ref().map(|fault| fault.stage) {
            Some(Stage::Damaged { loss: Loss::Start | Loss::Erasure, .. }) => LogEnd::default(),
            _ => self.log.end(),
        }
    }

    /// Whether the log is an old copy that has missed an erasure (R24).
    pub fn is_outdated(&self) -> bool {
        matches!(self.fault.as_ref().map(|fault| fault.stage), Some(Stage::Damaged { loss: Loss::Erasure, .. }))
    }

    /// A log to open with no lock held, once that is safe and due.
    pub fn take_reopen(&mut self, now: Now) -> Option<Reopen> {
        let (fault, state) = (self.fault.as_mut()?, &self.assignment.state);
        let (is_safe, keep_damage) = match fault.stage {
            Stage::Stopped { found_in } => (is_heard(found_in, self.node, state), true),
            Stage::Damaged { .. } => (state.leader.is_some(), false),
        };
        let without_start = match fault.stage {
            Stage::Damaged { loss: Loss::Erasure, .. } if state.leader != Some(self.node) => WithoutStart::DiscardAny,
            Stage::Damaged { .. } if state.leader != Some(self.node) => WithoutStart::Discard,
            Stage::Damaged { loss: Loss::Tail, .. } => WithoutStart::Fail,
            _ => WithoutStart::Keep,
        };
        let is_idle = self.working_since.is_none() && !self.chores.is_running;
        fault.reopen_at.take_if(|due| is_safe && *due <= now.moment && is_idle)?;
        Some(Reopen {
            id: self.id,
            dir: self.log.dir().to_owned(),
            how: Opening { verify: fault.verify, keep_damage },
            without_start,
        })
    }

    pub fn finish_reopen(&mut self, Reopened(opened): Reopened, now: Now) {
        self.repairs.reopens += 1;
        let (log, recovery) = match opened {
            Ok(opened) => opened,
            Err(error) => return self.stop(&error, now),
        };
        let (known, offered) = (self.known_watermark(), self.offer());
        self.log = log;
        self.removed_below = Offset(0);
        let Some(fault) = self.fault.take() else { return };
        match fault.stage {
            Stage::Stopped { .. } => self.note_recovery(recovery, fault.verify, known, now),
            // It may have been elected on the strength of what it offered.
            Stage::Damaged { .. } if self.log.end() < offered => {
                self.stop(&StorageError::Refused { problem: "more of the log was lost".to_owned() }, now);
            }
            Stage::Damaged { .. } => {}
        }
        if self.fault.is_none() {
            self.repairs.trusted_end.take_if(|end| *end >= self.log.end_offset());
            if let Some(end) = self.repairs.trusted_end {
                self.log.truncate(end);
            }
            tracing::info!(partition = %self.assignment.label, end = %self.log.end_offset(), "the log is in service again");
        }
        self.take_up_assignment(now);
    }

    /// `known` is the watermark before the log was opened, which the checkpoint may trail.
    pub(crate) fn note_recovery(&mut self, recovery: Recovery, verified: bool, known: Offset, now: Now) {
        let (loss, cause) = match recovery.damage {
            Some(cause) if recovery.has_lost_start => (Loss::Start, cause),
            _ if self.has_missed_erasure() => {
                (Loss::Erasure, "it is an old copy, and may hold records that have since been erased".to_owned())
            }
            Some(cause) => (Loss::Tail, cause),
            None => return,
        };
        // A marker vouches for where a log ends, which an erasure does not change.
        if loss == Loss::Erasure && self.is_counted_on() {
            return self.stop(&StorageError::Refused { problem: cause }, now);
        }
        tracing::error!(partition = %self.assignment.label, "the log is damaged, and needs a peer to repair it: {cause}");
        let stage = Stage::Damaged { watermark: recovery.stored_watermark.max(known), loss };
        self.fault = Some(Fault { cause, stage, verify: verified, reopen_at: Some(now.moment) });
    }

    /// A write or a sync has failed. It is never tried again: what it covered is dropped, and fetched anew (R16).
    pub(crate) fn fail_to_store(&mut self, error: &StorageError, durable: Offset, now: Now) {
        self.repairs.trusted_end = Some(self.repairs.trusted_end.map_or(durable, |end| end.min(durable)));
        self.stop(error, now);
    }

    /// Takes the replica out of service.
    pub(crate) fn stop(&mut self, error: &StorageError, now: Now) {
        tracing::error!(partition = %self.assignment.label, "the replica is out of service: {error}");
        self.step_down("its leader's disk failed");
        let recent = self.repairs.streak.filter(|(_, last)| now.moment.since(*last) < PROBATION);
        let streak = recent.map_or(0, |(streak, _)| streak + 1);
        self.repairs.streak = Some((streak, now.moment));
        let pause = FIRST_PAUSE.saturating_mul(1 << streak.min(16)).min(LONGEST_PAUSE);
        let earlier = self.fault.take();
        let stage = earlier.as_ref().map(|fault| fault.stage).filter(|stage| matches!(stage, Stage::Stopped { .. }));
        self.fault = Some(Fault {
            cause: error.to_string(),
            stage: stage.unwrap_or(Stage::Stopped { found_in: self.assignment.state.partition_epoch }),
            verify: error.is_damage() || earlier.is_some_and(|fault| fault.verify),
            reopen_at: Some(now.moment.plus(pause)),
        });
    }
}
