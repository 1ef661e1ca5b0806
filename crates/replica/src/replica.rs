//! The replica itself: its role, and the events that concern every role.

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_model::{Error, ErrorCode, Moment, NodeId, Now, Offset, PartitionId};
use skidway_storage::{Done, Log, Work};

use crate::chores::Chores;
use crate::fault::{Fault, Repairs};
use crate::follower::Follower;
use crate::leader::Leader;
use crate::produce::Ack;
use crate::reports::Reporter;
use crate::{Assignment, Cleaning, Fetch, Peer, StoredLog};

/// How stale the stored watermark and synced bound may be. Both are lower bounds, so this costs no safety.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);

/// A longer gap between ticks, or a longer wait for the disk, is the leader's own stall (R18).
const STALL: Duration = Duration::from_secs(1);

/// One broker's copy of one partition.
pub struct Replica {
    pub(crate) node: NodeId,
    pub(crate) id: PartitionId,
    pub(crate) assignment: Assignment,
    pub(crate) log: Log,
    pub(crate) role: Role,
    pub(crate) fault: Option<Fault>,
    pub(crate) repairs: Repairs,
    /// The latest round of fetching. It outlives roles, and a replica that comes back to a broker starts above its
    /// predecessor's, so that no number is used twice.
    pub(crate) round: u64,
    /// Fetches of a leader epoch that this replica has yet to take up, or from a replica that it has yet to hear of.
    pub(crate) early_fetches: BTreeMap<NodeId, (Peer, Fetch)>,
    pub(crate) acks: Vec<Ack>,
    pub(crate) last_ticket: u64,
    pub(crate) reporter: Reporter,
    pub(crate) chores: Chores,
    /// A rule has removed the records below this, which the object store may not show yet.
    pub(crate) removed_below: Offset,
    pub(crate) next_probe: Moment,
    pub(crate) paused_until: Moment,
    /// Why the broker has no room for more records.
    pub(crate) full: Option<String>,
    pub(crate) stopping: bool,
    /// When the disk was handed the work that it has not finished.
    pub(crate) working_since: Option<Moment>,
    last_tick: Moment,
    next_checkpoint: Moment,
}

pub(crate) enum Role {
    /// There is no leader, or the log is not fit to lead or follow.
    Idle,
    Leader(Leader),
    Follower(Follower),
}

impl Replica {
    /// `assignment` must come from metadata that includes this process's registration (R9).
    pub fn new(node: NodeId, StoredLog { log, recovery }: StoredLog, assignment: Assignment, now: Now) -> Self {
        let id = log.partition();
        // Partitions that are created together must not all checkpoint together.
        let stagger = CHECKPOINT_INTERVAL * (id.index % 64) / 64;
        let round = assignment.state.partition_epoch.0 << u32::BITS;
        let mut replica = Self {
            node,
            id,
            assignment,
            log,
            role: Role::Idle,
            fault: None,
            repairs: Repairs::default(),
            round,
            early_fetches: BTreeMap::new(),
            acks: Vec::new(),
            last_ticket: 0,
            reporter: Reporter::default(),
            chores: Chores::default(),
            removed_below: Offset(0),
            next_probe: now.moment,
            paused_until: now.moment,
            full: None,
            stopping: false,
            working_since: None,
            last_tick: now.moment,
            next_checkpoint: now.moment.plus(stagger),
        };
        match recovery {
            Ok(recovery) => replica.note_recovery(recovery, false, Offset(0), now),
            Err(error) => replica.stop(&error, now),
        }
        replica.take_up_assignment(now);
        replica
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    /// In service, and not in the middle of a cut.
    pub fn is_steady(&self) -> bool {
        self.fault.is_none() && self.log.is_settled()
    }

    /// Takes in newer metadata.
    pub fn update(&mut self, assignment: Assignment, now: Now) {
        if assignment.state.partition_epoch < self.assignment.state.partition_epoch {
            return;
        }
        let previous = std::mem::replace(&mut self.assignment, assignment);
        // A reply that is on its way may have been read before the leader erased, and would no longer be filtered.
        let stands = |order| self.assignment.erasures.binary_search_by_key(order, |(order, _)| *order).is_ok();
        if !previous.erasures.iter().all(|(order, _)| stands(order)) {
            self.restart_fetching();
        }
        if previous.state.leader_epoch != self.assignment.state.leader_epoch {
            // The election may have been an unclean one, after which these offsets are other records.
            (self.chores.cleaning, self.removed_below) = (Cleaning::default(), Offset(0));
            self.step_down("its leader changed");
        } else if let Role::Leader(leader) = &mut self.role {
            leader.on_state_change(&previous.state, &self.assignment.state, now.moment);
            self.take_early_fetches(now);
        }
        self.take_up_assignment(now);
    }

    /// Call several times a second.
    pub fn tick(&mut self, now: Now) {
        let gap = now.moment.since(std::mem::replace(&mut self.last_tick, now.moment));
        if self.fault.is_some() {
            return;
        }
        let stalled = gap > STALL || self.disk_wait(now.moment) > STALL;
        if let Role::Leader(leader) = &mut self.role {
            leader.on_tick(if stalled { gap } else { Duration::ZERO });
            self.log.forget_cached(self.log.high_watermark());
            self.expire_waiters(now.moment);
            self.lead(now);
        }
        if !self.log.is_settled() {
            return;
        }
        self.expire(now);
        self.roll_if_due(now);
        self.prepare_chores(now);
        if now.moment >= self.next_checkpoint {
            self.next_checkpoint = now.moment.plus(CHECKPOINT_INTERVAL);
            self.log.checkpoint();
        }
    }

    /// File operations to run, with no lock held. Only one lot is out at a time.
    pub fn take_work(&mut self, now: Now) -> Option<Work> {
        if self.fault.is_some() {
            return None;
        }
        self.log.set_has_readers(self.is_leader());
        let work = self.log.take_work()?;
        self.working_since = Some(now.moment);
        Some(work)
    }

    pub fn finish_work(&mut self, done: Done, now: Now) {
        self.working_since = None;
        let durable = self.log.durable_offset();
        if let Err(error) = self.log.finish(done) {
            return self.fail_to_store(&error, durable, now);
        }
        self.repairs.trusted_end.take_if(|_| self.fault.is_none() && self.log.is_settled());
        self.advance(now);
    }

    /// Says why the broker has no room for more records, or that it has.
    pub fn set_full(&mut self, cause: Option<String>) {
        if cause.is_some() != self.full.is_some() {
            self.restart_fetching();
        }
        self.full = cause;
    }

    /// Drops the records that are kept in memory only to spare reads.
    pub fn shed_cache(&mut self) {
        self.log.forget_cached(self.log.end_offset());
    }

    /// Refuses further writes, so that those in flight can commit before leadership is handed over.
    pub fn stop_taking_writes(&mut self) {
        self.stopping = true;
    }

    /// Ends the replica and gives up its log, unless the log cannot be trusted. No work may be out.
    pub fn into_log(mut self) -> (Option<Log>, Vec<Ack>) {
        self.step_down("its broker gave it up");
        let sound = self.fault.is_none() && self.repairs.trusted_end.is_none();
        (sound.then_some(self.log), self.acks)
    }

    pub(crate) fn take_up_assignment(&mut self, now: Now) {
        if self.fault.is_none() {
            self.log.set_write_caching(self.assignment.settings.write_caching);
        }
        self.advance(now);
        // New settings take effect at once, whether or not that has committed anything.
        if self.is_leader() {
            self.expire(now);
        }
    }

    /// Does whatever the latest event has made possible.
    pub(crate) fn advance(&mut self, now: Now) {
        if !self.is_steady() {
            return;
        }
        if matches!(self.role, Role::Idle) {
            self.take_role(now);
        }
        if self.is_leader() {
            self.lead(now);
        } else {
            self.shed_cache();
        }
        self.note_erasures_done();
    }

    fn take_role(&mut self, now: Now) {
        match self.assignment.state.leader {
            Some(leader) if leader != self.node => {
                self.restart_if_outrun(self.log.end_offset());
                self.role = Role::Follower(Follower::new(leader));
                self.restart_fetching();
            }
            // After an unclean election it may know records to be committed that it has yet to sync. It shows none of
            // them while a power cut could still take them back (R11).
            Some(_) if self.log.durable_offset() < self.log.high_watermark() => {}
            Some(_) => {
                if self.skip_ahead() {
                    return;
                }
                self.role = Role::Leader(Leader::new(self.log.end_offset(), now.moment));
                self.apply_trims();
                self.take_early_fetches(now);
            }
            None => {}
        }
    }

    fn take_early_fetches(&mut self, now: Now) {
        for (peer, fetch) in std::mem::take(&mut self.early_fetches).into_values() {
            self.on_fetch(peer, fetch, now);
        }
    }

    /// Leaves the current role. Writes that still wait may or may not survive (R12).
    pub(crate) fn step_down(&mut self, cause: &str) {
        if let Role::Leader(leader) = std::mem::replace(&mut self.role, Role::Idle) {
            let label = &self.assignment.label;
            let message = format!("the write to {label} was not yet committed when {cause}; it may have been stored");
            let error = Error::new(ErrorCode::NotLeader, message).with_unknown_outcome();
            self.acks.extend(leader.waiters.into_iter().map(|waiter| waiter.fail(error.clone())));
        }
    }

    /// How long the disk has been at its current work.
    pub(crate) fn disk_wait(&self, now: Moment) -> Duration {
        self.working_since.map_or(Duration::ZERO, |since| now.since(since))
    }
}
