//! A controller's files, and what a start makes of them.
//!
//! The log and the snapshot are the truth; sled is a copy that can be rebuilt from them. If the truth is incomplete,
//! the member that it belonged to is over: the files are set aside and a new member begins, without a vote (R17). A
//! quorum of one has nobody to learn from, so it refuses to start instead.

mod applied;
pub mod leftovers;
mod log;
mod log_file;
mod log_state;
mod machine;
pub mod origin;
mod rows;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use skidway_model::NodeId;
use skidway_storage::{DataDir, OsDisk, Result, StorageError};

use self::applied::Applied;
pub use self::log::Log;
use self::log_file::LogFile;
use self::log_state::LogState;
pub use self::machine::{Feeds, Machine, Outlet};
use self::snapshot::Snapshots;
use crate::failure::storage_error;
use crate::types::{Member, Progress, Snapshot};

pub struct Store {
    pub member: Member,
    /// The nodes that the stored quorum consists of; none if nothing is stored.
    pub voters: BTreeSet<NodeId>,
    /// The files are not the ones that this member last wrote, but a copy of unknown age.
    pub is_copy: bool,
    pub log: Log,
    pub machine: Machine,
}

/// What is intact of the stored state.
struct Recovered {
    log: LogState,
    snapshots: Snapshots,
    applied: Option<Applied>,
}

impl Store {
    /// Blocks.
    pub fn open(data_dir: &DataDir, feeds: &Feeds) -> skidway_model::Result<Self> {
        let (dir, alone) = (data_dir.quorum_dir(), feeds.known.is_alone());
        match recover(data_dir, &dir, alone) {
            Err(damage) if damage.is_damage() && alone => Err(storage_error(format!(
                "{damage}; this is the only controller, so no other can supply the cluster's metadata: restore the \
                     cluster from a backup"
            ))),
            Err(damage) if damage.is_damage() => {
                tracing::warn!("{damage}; this controller has no vote until the others have rebuilt its state");
                Self::renew(data_dir, feeds)
            }
            recovered => Self::start(&dir, recovered.map_err(storage_error)?, feeds),
        }
    }

    /// Blocks. Sets the files aside, and begins as a new member.
    pub fn renew(data_dir: &DataDir, feeds: &Feeds) -> skidway_model::Result<Self> {
        let dir = data_dir.quorum_dir();
        leftovers::set_aside(&dir).map_err(storage_error)?;
        Self::start(&dir, fresh(data_dir, &dir), feeds)
    }

    fn start(
        dir: &Path,
        Recovered { log, snapshots, applied }: Recovered,
        feeds: &Feeds,
    ) -> skidway_model::Result<Self> {
        let member = log.owner;
        let state = applied.as_ref().map(|applied| applied.held().clone()).or_else(|| snapshots.current());
        let state = state.unwrap_or_else(empty_state);
        feeds.known.learn(&state.snapshot)?;
        let applied = applied.or_else(|| {
            Applied::create(dir, member, state.clone())
                .inspect_err(|cause| tracing::warn!("cannot store the applied metadata in {}: {cause}", dir.display()))
                .ok()
        });
        let membership = log.last_membership().unwrap_or(state.meta.last_membership.membership());
        let voters: BTreeSet<_> = membership.voter_ids().map(|voter| voter.node).collect();
        let is_copy = !voters.is_empty() && !origin::is_original(dir);
        if !is_copy {
            origin::claim(dir).map_err(storage_error)?;
        }
        let log = Log::start(Arc::new(OsDisk), dir.to_owned(), log, feeds.failure.clone()).map_err(storage_error)?;
        Ok(Self { member, voters, is_copy, log, machine: Machine::new(state, applied, snapshots, feeds.clone()) })
    }
}

fn recover(data_dir: &DataDir, dir: &Path, alone: bool) -> Result<Recovered> {
    let log_damage = |problem: &str| StorageError::damaged(&dir.join(log_file::NAME), 0, problem);
    // Both are read before either is judged, so that a newer format is refused rather than set aside.
    let (events, snapshot) = (LogFile::read(&OsDisk, dir), snapshot::read(dir));
    let (snapshot, snapshot_damage) = match snapshot {
        Ok(snapshot) => (snapshot, None),
        Err(damage) if damage.is_damage() => (None, Some(damage)),
        Err(error) => return Err(error),
    };
    let Some(events) = events? else {
        let was_used = data_dir.cluster().is_some() || snapshot.is_some() || snapshot_damage.is_some();
        return if was_used { Err(log_damage("the file is missing")) } else { Ok(fresh(data_dir, dir)) };
    };
    let mut log = LogState::replay(events).map_err(|problem| log_damage(&problem.to_string()))?;
    if (log.owner.node, log.owner.directory) != (data_dir.node(), data_dir.directory()) {
        return Err(log_damage("it was written in another data directory"));
    }
    if alone && log.last().is_none() && data_dir.cluster().is_some() {
        return Err(log_damage("it holds no entries"));
    }
    if !log.continues(log.committed) {
        log.committed = None;
    }

    let snapshot = snapshot.filter(|snapshot| snapshot.meta.last_log_id >= log.purged);
    let applied = usable_applied(dir, &log, snapshot.as_ref());
    let snapshots = Snapshots::new(dir, snapshot);
    // A damaged snapshot counts even if the log is whole from its start: it may have reached further than the log.
    if snapshots.current().is_none() && (log.purged.is_some() || snapshot_damage.is_some()) {
        let missing = || StorageError::damaged(&dir.join(snapshot::NAME), 0, "it is missing, or older than the log");
        let damage = snapshot_damage.unwrap_or_else(missing);
        let Some(applied) = &applied else { return Err(damage) };
        tracing::warn!("{damage}; writing it again from the applied metadata");
        snapshots.save(applied.held())?;
    }
    Ok(Recovered { log, snapshots, applied })
}

/// The sled database, if it is intact, not behind the snapshot, and not ahead of the log.
fn usable_applied(dir: &Path, log: &LogState, snapshot: Option<&Snapshot>) -> Option<Applied> {
    let base = snapshot.and_then(|snapshot| snapshot.meta.last_log_id);
    let loaded = Applied::load(dir, log.owner).and_then(|applied| match applied.held().meta.last_log_id {
        last if last < base => Err("it is older than the snapshot".into()),
        last if !log.continues(last) => Err("it does not fit the Raft log".into()),
        _ => Ok(applied),
    });
    loaded.inspect_err(|cause| tracing::info!("rebuilding the applied metadata from the Raft log: {cause}")).ok()
}

fn fresh(data_dir: &DataDir, dir: &Path) -> Recovered {
    let member = Member::fresh(data_dir.node(), data_dir.directory());
    Recovered { log: LogState::new(member), snapshots: Snapshots::new(dir, None), applied: None }
}

fn empty_state() -> Snapshot {
    Snapshot { meta: Progress::default(), snapshot: Arc::default() }
}
