//! The [`Disk`] interface of the model, where its faults take effect.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::contents::Contents;
use super::tree::{self, DirNode, Directory, FileNode, Node, Relink};
use super::{SimDisk, State, injected};
use crate::disk::{DirEntry, Disk, DiskFile, Space};
use crate::error::{Result, StorageError, if_present};

/// The size that a disk without a set capacity reports.
const ROOMY_BYTES: u64 = 1 << 40;

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    boot: u64,
    path: PathBuf,
    contents: FileNode,
}

impl SimDisk {
    fn act<T>(&self, action: &'static str, path: &Path, body: impl FnOnce(&mut State) -> io::Result<T>) -> Result<T> {
        let mut state = self.0.lock();
        state.check_alive().and_then(|()| body(&mut state)).map_err(|error| StorageError::io(action, path, error))
    }

    /// One counted operation on the directory that holds `path`.
    fn relink<T>(
        &self,
        action: &'static str,
        path: &Path,
        body: impl FnOnce(&mut Directory, String) -> io::Result<T>,
    ) -> Result<T> {
        self.act(action, path, |state| {
            if state.begin()? {
                return Err(injected());
            }
            let (dir, name) = tree::find_parent(&state.root, path)?;
            body(&mut dir.lock(), name)
        })
    }

    fn handle(&self, path: &Path, contents: FileNode) -> Box<dyn DiskFile> {
        Box::new(SimFile { disk: self.clone(), boot: self.0.lock().boot, path: path.to_owned(), contents })
    }

    fn unlink(&self, path: &Path, want_dir: bool) -> Result<()> {
        let removed = self.relink("remove", path, |dir, name| {
            match dir.entries.get(&name).ok_or(ErrorKind::NotFound)? {
                Node::File(_) if want_dir => return Err(ErrorKind::NotADirectory.into()),
                Node::Dir(_) if !want_dir => return Err(ErrorKind::IsADirectory.into()),
                Node::Dir(child) if !child.lock().entries.is_empty() => return Err(ErrorKind::DirectoryNotEmpty.into()),
                _ => dir.change(Relink { unlink: Some(name), link: None }),
            }
            Ok(())
        });
        if_present(removed).map(drop)
    }
}

impl Disk for SimDisk {
    fn create(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        let contents = self.relink("create", path, |dir, name| match dir.entries.get(&name) {
            Some(Node::Dir(_)) => Err(ErrorKind::IsADirectory.into()),
            Some(Node::File(file)) => {
                file.lock().set_len(0);
                Ok(file.clone())
            }
            None => {
                let file = FileNode::default();
                dir.change(Relink { unlink: None, link: Some((name, Node::File(file.clone()))) });
                Ok(file)
            }
        })?;
        Ok(self.handle(path, contents))
    }

    fn open(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        let contents = self.act("open", path, |state| tree::find_file(&state.root, path))?;
        Ok(self.handle(path, contents))
    }

    fn open_read_only(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        self.open(path)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.unlink(path, false)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.relink("rename", from, |dir, name| {
            let target = to.file_name().filter(|_| to.parent() == from.parent()).ok_or(ErrorKind::CrossesDevices)?;
            let target = target.to_string_lossy().into_owned();
            let node = dir.entries.get(&name).cloned().ok_or(ErrorKind::NotFound)?;
            if matches!(dir.entries.get(&target), Some(Node::Dir(taken)) if !taken.lock().entries.is_empty()) {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            dir.change(Relink { unlink: Some(name), link: Some((target, node)) });
            Ok(())
        })
    }

    fn list(&self, dir: &Path) -> Result<Vec<DirEntry>> {
        let node = self.act("list", dir, |state| tree::find_dir(&state.root, dir))?;
        let describe =
            |(name, node): (&String, &Node)| DirEntry { name: name.clone(), is_dir: matches!(node, Node::Dir(_)) };
        Ok(node.lock().entries.iter().map(describe).collect())
    }

    fn create_dir(&self, path: &Path) -> Result<()> {
        self.relink("create directory", path, |dir, name| {
            match dir.entries.get(&name) {
                Some(Node::Dir(_)) => {}
                Some(Node::File(_)) => return Err(ErrorKind::AlreadyExists.into()),
                None => dir.change(Relink { unlink: None, link: Some((name, Node::Dir(DirNode::default()))) }),
            }
            Ok(())
        })
    }

    fn remove_dir(&self, dir: &Path) -> Result<()> {
        self.unlink(dir, true)
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.act("sync directory", dir, |state| {
            if state.begin()? || state.faults.syncs {
                return Err(injected());
            }
            tree::find_dir(&state.root, dir)?.lock().sync();
            Ok(())
        })
    }

    fn space(&self, path: &Path) -> Result<Space> {
        self.act("measure", path, |state| {
            Ok(Space {
                available_bytes: state.available_bytes().unwrap_or(ROOMY_BYTES),
                total_bytes: state.faults.capacity_bytes.unwrap_or(ROOMY_BYTES),
            })
        })
    }
}

impl SimFile {
    fn act<T>(&self, action: &'static str, body: impl FnOnce(&mut State, &FileNode) -> io::Result<T>) -> Result<T> {
        self.disk.act(action, &self.path, |state| {
            if state.boot != self.boot {
                return Err(io::Error::other("the process that opened this file has crashed"));
            }
            body(state, &self.contents)
        })
    }
}

impl DiskFile for SimFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> Result<u64> {
        self.act("measure", |_, file| Ok(file.lock().cached.len() as u64))
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<usize> {
        self.act("read", |_, file| {
            let file = file.lock();
            let rest = usize::try_from(position).ok().and_then(|from| file.cached.get(from..)).unwrap_or_default();
            let count = rest.len().min(buffer.len());
            buffer[..count].copy_from_slice(&rest[..count]);
            Ok(count)
        })
    }

    fn write_at(&self, position: u64, parts: &[&[u8]]) -> Result<()> {
        self.act("write", |state, file| {
            let mut bytes = parts.concat();
            let length = bytes.len() as u64;
            let size = file.lock().cached.len() as u64;
            let room = state.available_bytes().map_or(u64::MAX, |free| (size + free).saturating_sub(position));
            let (stored, outcome) = if state.begin()? || state.faults.writes {
                (state.dice.below(length.min(room) + 1), Err(injected()))
            } else if length > room {
                (room, Err(ErrorKind::StorageFull.into()))
            } else {
                (length, Ok(()))
            };
            bytes.truncate(stored as usize);
            if !bytes.is_empty() {
                file.lock().write(position as usize, bytes);
            }
            outcome
        })
    }

    fn set_len(&self, size: u64) -> Result<()> {
        self.act("resize", |state, file| {
            if state.begin()? {
                return Err(injected());
            }
            file.lock().set_len(size as usize);
            Ok(())
        })
    }

    fn sync(&self) -> Result<()> {
        self.act("sync", |state, file| {
            let contents: &mut Contents = &mut file.lock();
            if !state.begin()? && !state.faults.syncs {
                contents.sync();
                return Ok(());
            }
            contents.fail_sync();
            if !state.faults.cache_outlives_failed_sync {
                contents.drop_cache();
            }
            Err(injected())
        })
    }

    fn start_writeback(&self, _bytes: Range<u64>) {}

    fn release(&self, _bytes: Range<u64>) {}

    fn drop_cache(&self, _position: u64) {
        self.contents.lock().drop_cache();
    }
}
