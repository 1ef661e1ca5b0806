//! What a test of deletion goes by: a search of every node's files, and the clock that the brokers use.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use skidway::local::Node;

use crate::harness::{Fixture, eventually};

/// Milliseconds since 1970, rounded as an append time is.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

/// The contents of all that a node has written: its data directory, its log output, and any file of a partition that
/// it has deleted but still holds open.
pub fn contents(node: &Node) -> Vec<Vec<u8>> {
    let mut paths = vec![node.log_path().to_owned()];
    list(node.data_dir(), &mut paths);
    let open = node.pid().and_then(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
    let is_deleted_log = |target: PathBuf| {
        target.starts_with(node.data_dir().join("logs")) && target.to_string_lossy().ends_with("(deleted)")
    };
    let open = open.into_iter().flatten().flatten().map(|entry| entry.path());
    let held = open.filter(|link| fs::read_link(link).is_ok_and(is_deleted_log)).filter(|link| link.is_file());
    let read = |path: PathBuf| match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        result => Some(result.unwrap_or_else(|error| panic!("{}: {error}", path.display()))),
    };
    paths.into_iter().filter_map(read).chain(held.filter_map(|link| fs::read(link).ok())).collect()
}

fn list(directory: &Path, paths: &mut Vec<PathBuf>) {
    for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.is_dir() { list(&path, paths) } else { paths.push(path) }
    }
}

/// The nodes, running or not, that have these bytes in some file.
pub fn holders(fixture: &Fixture, bytes: impl AsRef<[u8]>) -> Vec<u32> {
    let holds = |node: &&Node| contents(node).iter().any(|file| memchr::memmem::find(file, bytes.as_ref()).is_some());
    fixture.cluster.nodes().iter().filter(holds).map(|node| node.id().0).collect()
}

/// Waits until exactly these nodes have the text.
#[track_caller]
pub fn wait_for_holders(fixture: &Fixture, text: &str, nodes: &[u32]) {
    eventually(&format!("{text} on the nodes {nodes:?}"), || holders(fixture, text), |found| found == nodes);
}

/// Searches once more with every node killed, since a search of a running node can miss a file that is being renamed.
#[track_caller]
pub fn assert_gone_for_good(fixture: &mut Fixture, gone: &[impl AsRef<[u8]>]) {
    fixture.cluster.nodes_mut().iter_mut().for_each(|node| node.kill().unwrap());
    for bytes in gone {
        assert_eq!(holders(fixture, bytes), [0; 0], "{} is still in files", bytes.as_ref().escape_ascii());
    }
}
