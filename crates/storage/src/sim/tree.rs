//! Directories: the names that lookups see, the names that the device holds, and the changes between the two.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::contents::Contents;
use super::dice::Dice;

/// Shared, because an open file outlives its name.
pub(super) type FileNode = Arc<Mutex<Contents>>;
pub(super) type DirNode = Arc<Mutex<Directory>>;

#[derive(Clone, Debug)]
pub(super) enum Node {
    File(FileNode),
    Dir(DirNode),
}

#[derive(Debug, Default)]
pub(super) struct Directory {
    pub entries: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
    unsynced: Vec<Relink>,
}

/// One atomic change of names: a creation, a removal, or both for a rename.
#[derive(Debug)]
pub(super) struct Relink {
    pub unlink: Option<String>,
    pub link: Option<(String, Node)>,
}

impl Relink {
    fn apply(&self, entries: &mut BTreeMap<String, Node>) {
        if let Some(name) = &self.unlink {
            entries.remove(name);
        }
        if let Some((name, node)) = &self.link {
            entries.insert(name.clone(), node.clone());
        }
    }
}

impl Directory {
    pub fn change(&mut self, change: Relink) {
        change.apply(&mut self.entries);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.durable);
        }
    }

    /// Removes a name as though it had never been there.
    pub fn lose(&mut self, name: &str) -> bool {
        self.durable.remove(name);
        for change in &mut self.unsynced {
            change.link.take_if(|(linked, _)| linked == name);
        }
        self.entries.remove(name).is_some()
    }

    pub fn power_cut(&mut self, dice: &mut Dice) {
        self.unsynced.retain(|_| dice.coin());
        self.sync();
        self.entries = self.durable.clone();
        for node in self.entries.values() {
            match node {
                Node::File(file) => file.lock().power_cut(dice),
                Node::Dir(dir) => dir.lock().power_cut(dice),
            }
        }
    }

    /// Adds every file below this directory, with its size, in the order of their paths.
    pub fn collect_files(&self, path: &Path, files: &mut Vec<(PathBuf, u64)>) {
        for (name, node) in &self.entries {
            match node {
                Node::File(file) => files.push((path.join(name), file.lock().cached.len() as u64)),
                Node::Dir(dir) => dir.lock().collect_files(&path.join(name), files),
            }
        }
    }
}

/// Relative and absolute paths both start at the root.
pub(super) fn find(root: &DirNode, path: &Path) -> io::Result<Node> {
    let mut node = Node::Dir(root.clone());
    for component in path.components() {
        let Component::Normal(name) = component else { continue };
        let Node::Dir(dir) = node else { return Err(ErrorKind::NotADirectory.into()) };
        node = dir.lock().entries.get(&*name.to_string_lossy()).cloned().ok_or(ErrorKind::NotFound)?;
    }
    Ok(node)
}

pub(super) fn find_file(root: &DirNode, path: &Path) -> io::Result<FileNode> {
    match find(root, path)? {
        Node::File(file) => Ok(file),
        Node::Dir(_) => Err(ErrorKind::IsADirectory.into()),
    }
}

pub(super) fn find_dir(root: &DirNode, path: &Path) -> io::Result<DirNode> {
    match find(root, path)? {
        Node::Dir(dir) => Ok(dir),
        Node::File(_) => Err(ErrorKind::NotADirectory.into()),
    }
}

/// The directory that holds `path`, and its name there.
pub(super) fn find_parent(root: &DirNode, path: &Path) -> io::Result<(DirNode, String)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Ok((find_dir(root, parent)?, name.to_string_lossy().into_owned()))
}
