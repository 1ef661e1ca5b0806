//! A node's data directory: who it belongs to, and the lock that keeps a second process out (R17).

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use parking_lot::Mutex;
use skidway_model::{ClusterId, DirectoryId, NodeId};

use crate::disk::{Disk, OsDisk, parent_of};
use crate::error::{Result, StorageError};
use crate::versioned;

pub(crate) const IDENTITY_FILE: &str = "identity";
pub(crate) const LOGS_DIR: &str = "logs";
const QUORUM_DIR: &str = "quorum";
const LOCK_FILE: &str = ".lock";
pub(crate) const MAGIC: [u8; 4] = *b"SKID";
const VERSION: u16 = 1;

/// An open data directory. It stays locked until this is dropped.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    node: NodeId,
    directory: DirectoryId,
    cluster: Mutex<Option<ClusterId>>,
    _lock: File,
}

impl DataDir {
    /// Opens the directory, creating it and giving it an identity if it is new or empty.
    pub fn open(path: &Path, node: NodeId) -> Result<Self> {
        if !path.is_dir() {
            OsDisk.create_dir_all(path)?;
        }
        // Before the lock, so that a mistyped path is left exactly as it was.
        refuse_foreign(path)?;
        let lock = lock(path)?;
        let identity = match Identity::read(&OsDisk, path)? {
            Some(identity) if identity.node != node => {
                return Err(StorageError::OtherNode { path: path.to_owned(), owner: identity.node, node });
            }
            Some(identity) => identity,
            None => {
                // An earlier start may have died between making the directory and syncing its name. The parent may also
                // be somebody else's and unreadable, which is no reason to refuse the directory.
                OsDisk.sync_dir(parent_of(path)).ok();
                let identity = Identity { node, directory: DirectoryId::random(), cluster: None };
                identity.write(path)?;
                identity
            }
        };
        OsDisk.create_dir(&path.join(LOGS_DIR))?;
        OsDisk.create_dir(&path.join(QUORUM_DIR))?;
        OsDisk.sync_dir(path)?;
        let cluster = Mutex::new(identity.cluster);
        Ok(Self { path: path.to_owned(), node, directory: identity.directory, cluster, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn node(&self) -> NodeId {
        self.node
    }

    pub fn directory(&self) -> DirectoryId {
        self.directory
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        *self.cluster.lock()
    }

    /// Durably ties the directory to `cluster`. Joining it again does nothing, and joining another is refused.
    pub fn join_cluster(&self, cluster: ClusterId) -> Result<()> {
        let mut joined = self.cluster.lock();
        match *joined {
            Some(owner) if owner == cluster => Ok(()),
            Some(owner) => Err(StorageError::OtherCluster { path: self.path.clone(), owner, cluster }),
            None => {
                Identity { node: self.node, directory: self.directory, cluster: Some(cluster) }.write(&self.path)?;
                *joined = Some(cluster);
                Ok(())
            }
        }
    }

    /// Holds one directory for each replica. It exists.
    pub fn logs_dir(&self) -> PathBuf {
        self.path.join(LOGS_DIR)
    }

    /// Holds a controller's files. It exists.
    pub fn quorum_dir(&self) -> PathBuf {
        self.path.join(QUORUM_DIR)
    }
}

fn refuse_foreign(path: &Path) -> Result<()> {
    let entries = OsDisk.list(path)?;
    if entries.iter().any(|entry| entry.name == IDENTITY_FILE) {
        return Ok(());
    }
    let harmless = |name: &str| {
        name.starts_with('.')
            || name == "lost+found"
            || name.strip_suffix(versioned::TEMPORARY_SUFFIX) == Some(IDENTITY_FILE)
    };
    match entries.into_iter().find(|entry| !harmless(&entry.name)) {
        Some(entry) => Err(StorageError::Foreign { path: path.to_owned(), example: entry.name }),
        None => Ok(()),
    }
}

fn lock(dir: &Path) -> Result<File> {
    let path = dir.join(LOCK_FILE);
    let file = File::options().write(true).create(true).truncate(false).open(&path);
    let file = file.map_err(|error| StorageError::io("create", &path, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StorageError::InUse { path: dir.to_owned() }),
        Err(TryLockError::Error(error)) => Err(StorageError::io("lock", &path, error)),
    }
}

/// Whose a data directory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    pub node: NodeId,
    pub directory: DirectoryId,
    pub cluster: Option<ClusterId>,
}

impl Identity {
    pub(crate) fn read(disk: &dyn Disk, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(IDENTITY_FILE);
        let Some((_, payload)) = versioned::read(disk, &path, MAGIC, VERSION)? else { return Ok(None) };
        Self::decode(&payload).map(Some).ok_or_else(|| StorageError::damaged(&path, 0, "the identity is malformed"))
    }

    fn decode(mut payload: &[u8]) -> Option<Self> {
        let node = NodeId(payload.try_get_u32().ok()?);
        let directory = DirectoryId::from_u128(payload.try_get_u128().ok()?);
        let cluster = if payload.is_empty() { None } else { Some(ClusterId::from_slice(payload)?) };
        Some(Self { node, directory, cluster })
    }

    fn write(&self, dir: &Path) -> Result<()> {
        let mut payload = Vec::new();
        payload.put_u32(self.node.0);
        payload.put_slice(self.directory.as_bytes());
        if let Some(cluster) = self.cluster {
            payload.put_slice(cluster.as_bytes());
        }
        versioned::write(&OsDisk, &dir.join(IDENTITY_FILE), MAGIC, VERSION, &payload)
    }
}
