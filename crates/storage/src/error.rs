//! What can go wrong, sorted by what the caller does next.

use std::io;
use std::path::{Path, PathBuf};

use skidway_model::{ClusterId, NodeId, Offset};

pub type Result<T, E = StorageError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// The operating system refused or failed an operation.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, kind: io::ErrorKind, cause: String },

    /// Stored bytes are not what was written.
    #[error("{} is damaged at byte {position}: {problem}", path.display())]
    Damaged { path: PathBuf, position: u64, problem: String },

    #[error(
        "{} has format version {found}, and this Skidway reads up to {newest}: run a newer Skidway",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u16, newest: u16 },

    /// A batch is as it was written, but its records cannot be read. Every replica has the same bytes.
    #[error("cannot decode the batch at offset {offset} in {}: {problem}", path.display())]
    Undecodable { path: PathBuf, offset: Offset, problem: String },

    /// The segment was rewritten after the read was planned. Nothing is wrong: plan it again.
    #[error("{} was rewritten while it was being read", path.display())]
    Stale { path: PathBuf },

    #[error("{} is not a segment file, a log's directory or a data directory", path.display())]
    NotALog { path: PathBuf },

    /// What another replica sent is corrupt, or does not fit onto this log. Nothing was changed.
    #[error("refused data from another replica: {problem}")]
    Refused { problem: String },

    #[error("data directory {} is in use by another process: stop it, or choose another directory", path.display())]
    InUse { path: PathBuf },

    #[error(
        "data directory {} belongs to node {owner}, not node {node}: correct the node id or the directory",
        path.display()
    )]
    OtherNode { path: PathBuf, owner: NodeId, node: NodeId },

    #[error(
        "data directory {} belongs to cluster {owner}, not cluster {cluster}: correct the list of controllers, or use \
         an empty directory",
        path.display()
    )]
    OtherCluster { path: PathBuf, owner: ClusterId, cluster: ClusterId },

    #[error(
        "{} holds {example:?} but no Skidway identity file: choose an empty directory, or one that Skidway made",
        path.display()
    )]
    Foreign { path: PathBuf, example: String },
}

impl StorageError {
    /// A failure to `action` (a verb) the file at `path`.
    pub fn io(action: &'static str, path: &Path, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        Self::Io { action, path: path.to_owned(), kind: error.kind(), cause: error.to_string() }
    }

    pub fn damaged(path: &Path, position: u64, problem: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), position, problem: problem.into() }
    }

    pub(crate) fn missing(path: &Path) -> Self {
        Self::damaged(path, 0, "the file is missing")
    }

    pub(crate) fn undecodable(path: &Path, offset: Offset, problem: impl ToString) -> Self {
        Self::Undecodable { path: path.to_owned(), offset, problem: problem.to_string() }
    }

    /// The stored bytes are wrong or gone, and only a peer can supply them (R15).
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. })
    }

    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale { .. })
    }

    pub fn is_newer_format(&self) -> bool {
        matches!(self, Self::NewerFormat { .. })
    }

    pub fn is_full(&self) -> bool {
        matches!(self, Self::Io { kind: io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded, .. })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { kind: io::ErrorKind::NotFound, .. })
    }
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Sets damage, which the caller deals with, apart from the errors that it passes on.
pub(crate) fn split_damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if !error.is_damage() => Err(error),
        other => Ok(other),
    }
}

/// Turns damage into `None`.
pub(crate) fn if_intact<T>(result: Result<T>) -> Result<Option<T>> {
    split_damage(result).map(Result::ok)
}
