//! The cluster under attack: child processes, or the containers of a compose file.

mod compose;
mod docker;
mod processes;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::compose::Compose;
pub use self::processes::Processes;
use crate::local::Role;

/// Where a broker keeps its logs, in its data directory.
const LOGS_DIR: &str = "logs";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: u32,
    pub role: Role,
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.role == Role::Broker { "broker" } else { "controller" }, self.id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Kill,
    /// A graceful stop, which is waited for.
    Stop,
    Freeze,
    /// From every other node, but not from clients.
    Cut,
    /// From nodes and clients.
    Isolate,
    /// A kill that takes the disk with it.
    Wipe,
}

impl Harm {
    /// The verbs for doing and for undoing it.
    pub fn verbs(self) -> (&'static str, &'static str) {
        match self {
            Self::Kill => ("kill", "start"),
            Self::Stop => ("stop", "start"),
            Self::Freeze => ("freeze", "thaw"),
            Self::Cut => ("cut off", "reconnect"),
            Self::Isolate => ("isolate", "reconnect"),
            Self::Wipe => ("kill and wipe", "start"),
        }
    }
}

/// All calls block. Dropping a target undoes what was done to set it up.
pub trait Target {
    fn members(&self) -> Vec<Member>;

    /// The brokers' client addresses.
    fn bootstrap(&self) -> Vec<String>;

    /// Harms running nodes, as nearly at once as can be.
    fn harm(&mut self, harm: Harm, victims: &[Member]) -> Result<()>;

    /// Makes nodes run and be connected, whatever state they are in, and does not wait for them to be ready.
    fn mend(&mut self, members: &[Member]) -> Result<()>;

    /// Fails if a node has ended by itself since the last call.
    fn check_alive(&mut self) -> Result<()>;

    /// A directory on this machine with the files of the broker's log of that name. It does not exist if the log
    /// does not.
    fn log_files(&self, broker: Member, name: &Path) -> Result<PathBuf>;

    /// Ends the run, with the nodes' own logs in its directory.
    fn close(&mut self) -> Result<()>;
}
