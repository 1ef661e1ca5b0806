//! Reads from disk, which run outside the replica's lock and so must be checked when they return (R3).

use skidway_model::{Error, ErrorCode, LeaderEpoch, Now, Offset, Result};
use skidway_storage::StorageError;

use crate::Replica;

type Outcome<T> = std::result::Result<T, StorageError>;

/// A read to run with no lock held.
pub struct Load<T> {
    view: View,
    job: Box<dyn FnOnce() -> Outcome<T> + Send>,
}

/// A finished read, which only its replica can open.
pub struct Loaded<T> {
    view: View,
    outcome: Outcome<T>,
}

/// The replica as it was when a read was planned.
#[derive(Clone, Copy, PartialEq)]
struct View {
    leader_epoch: LeaderEpoch,
    /// Changes when records are replaced.
    contents: (u32, u64, u64),
    base_offset: Offset,
}

impl<T> Load<T> {
    /// Blocks on the disk.
    pub fn run(self) -> Loaded<T> {
        Loaded { view: self.view, outcome: (self.job)() }
    }
}

impl<T> Loaded<T> {
    /// What was read, which may be void.
    pub(crate) fn peek(&self) -> Option<&T> {
        self.outcome.as_ref().ok()
    }

    pub(crate) fn leader_epoch(&self) -> LeaderEpoch {
        self.view.leader_epoch
    }
}

impl Replica {
    pub(crate) fn load<T>(&self, job: impl FnOnce() -> Outcome<T> + Send + 'static) -> Load<T> {
        Load { view: self.view(), job: Box::new(job) }
    }

    /// What was read, or `None` if events have overtaken it and it should be planned again. Damage takes the replica out
    /// of service (R15).
    pub fn accept<T>(&mut self, loaded: Loaded<T>, now: Now) -> Result<Option<T>> {
        let (then, current) = (loaded.view, self.view());
        if (then.leader_epoch, then.contents) != (current.leader_epoch, current.contents) || self.fault.is_some() {
            return Ok(None);
        }
        match loaded.outcome {
            Ok(value) => Ok(Some(value)),
            // The file was rewritten meanwhile, or retention deleted it.
            Err(error) if error.is_stale() => Ok(None),
            Err(_) if then.base_offset != current.base_offset => Ok(None),
            Err(error) => {
                if error.is_damage() {
                    self.stop(&error, now);
                }
                let message = format!("broker {} cannot read {}: {error}", self.node, self.assignment.label);
                Err(Error::new(ErrorCode::StorageFailed, message))
            }
        }
    }

    fn view(&self) -> View {
        View {
            leader_epoch: self.assignment.state.leader_epoch,
            contents: (self.repairs.reopens, self.log.generation(), self.chores.erasures_ended),
            base_offset: self.log.base_offset(),
        }
    }
}
