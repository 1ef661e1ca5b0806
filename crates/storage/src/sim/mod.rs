//! A disk in memory that loses whatever a real one may lose.
//!
//! Each file and directory keeps what the device holds apart from what reads see. A sync moves the one to the other;
//! [`SimDisk::power_cut`] keeps, drops or tears each unsynced change by the seed, so a run replays exactly.
//!
//! Only operations that change something (writes, syncs, and changes of names) are counted and can be made to fail.

mod contents;
mod dice;
mod operations;
mod tree;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use dice::Dice;
use tree::DirNode;

/// A handle to one simulated disk. Clones share it.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

impl std::fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SimDisk")
    }
}

struct State {
    root: DirNode,
    dice: Dice,
    /// Counts restarts. Files opened before the last one are dead.
    boot: u64,
    operations: u64,
    faults: Faults,
}

#[derive(Default)]
struct Faults {
    fail_at: Option<u64>,
    crash_at: Option<u64>,
    crashed: bool,
    writes: bool,
    syncs: bool,
    cache_outlives_failed_sync: bool,
    capacity_bytes: Option<u64>,
}

impl State {
    fn check_alive(&self) -> io::Result<()> {
        if self.faults.crashed { Err(io::Error::other("the simulated process has crashed")) } else { Ok(()) }
    }

    /// Counts an operation that changes something, and says whether it must fail.
    fn begin(&mut self) -> io::Result<bool> {
        let number = self.operations;
        self.operations += 1;
        self.faults.crashed |= self.faults.crash_at == Some(number);
        self.check_alive()?;
        Ok(self.faults.fail_at == Some(number))
    }

    fn files(&self) -> Vec<(PathBuf, u64)> {
        let mut files = Vec::new();
        self.root.lock().collect_files(Path::new("/"), &mut files);
        files
    }

    fn available_bytes(&self) -> Option<u64> {
        let capacity = self.faults.capacity_bytes?;
        Some(capacity.saturating_sub(self.files().iter().map(|(_, size)| size).sum()))
    }

    fn restart(&mut self) {
        self.boot += 1;
        self.faults.crashed = false;
        self.faults.crash_at = None;
        self.faults.fail_at = None;
    }
}

fn injected() -> io::Error {
    io::Error::other("simulated I/O error")
}

impl SimDisk {
    /// An empty disk, with only its root directory.
    pub fn new(seed: u64) -> Self {
        let state =
            State { root: DirNode::default(), dice: Dice(seed), boot: 0, operations: 0, faults: Faults::default() };
        Self(Arc::new(Mutex::new(state)))
    }

    /// The process dies and may start again. Open files are dead; unsynced changes stay, still unsynced.
    pub fn crash(&self) {
        self.0.lock().restart();
    }

    /// As [`Self::crash`], and each unsynced write and change of names vanishes, survives or tears.
    pub fn power_cut(&self) {
        let state = &mut *self.0.lock();
        state.restart();
        state.root.lock().power_cut(&mut state.dice);
    }

    /// As [`Self::crash`], and the disk is replaced by an empty one.
    pub fn wipe(&self) {
        let mut state = self.0.lock();
        state.restart();
        state.root = DirNode::default();
    }

    /// How many changing operations have been tried.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Lets `count` more operations through, and fails the one after them.
    pub fn fail_after(&self, count: u64) {
        let mut state = self.0.lock();
        state.faults.fail_at = Some(state.operations + count);
    }

    /// Lets `count` more operations through. Then everything fails without effect, until [`Self::crash`] or
    /// [`Self::power_cut`] starts the next process.
    pub fn crash_after(&self, count: u64) {
        let mut state = self.0.lock();
        state.faults.crash_at = Some(state.operations + count);
    }

    /// Whether the point set by [`Self::crash_after`] has been reached.
    pub fn has_crashed(&self) -> bool {
        self.0.lock().faults.crashed
    }

    /// While set, a write stores only some prefix of its bytes, and fails.
    pub fn fail_writes(&self, fail: bool) {
        self.0.lock().faults.writes = fail;
    }

    /// While set, syncs fail. A file's failed sync drops its unsynced writes, so that a retry succeeds without them.
    pub fn fail_syncs(&self, fail: bool) {
        self.0.lock().faults.syncs = fail;
    }

    /// While set, reads still see the writes that a failed sync dropped, as on Linux, until the cache goes.
    pub fn keep_cache_after_failed_sync(&self, keep: bool) {
        self.0.lock().faults.cache_outlives_failed_sync = keep;
    }

    /// Limits the total size of all files. `Some(0)` makes the disk full.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().faults.capacity_bytes = bytes;
    }

    /// Every file, as an absolute path with its size, in order.
    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        self.0.lock().files()
    }

    /// Flips one bit, counted from the start of the file. False if there is no such bit.
    pub fn flip_bit(&self, path: &Path, bit: u64) -> bool {
        self.damage(path, |bytes| bytes.get_mut((bit / 8) as usize).map(|byte| *byte ^= 1 << (bit % 8)).is_some())
    }

    /// Cuts a file to `size`. False if it was no longer than that.
    pub fn shorten(&self, path: &Path, size: u64) -> bool {
        self.damage(path, |bytes| {
            let was_longer = bytes.len() as u64 > size;
            bytes.truncate(size as usize);
            was_longer
        })
    }

    /// Makes a file or directory vanish for good. False if there is none.
    pub fn lose(&self, path: &Path) -> bool {
        tree::find_parent(&self.0.lock().root, path).is_ok_and(|(dir, name)| dir.lock().lose(&name))
    }

    fn damage(&self, path: &Path, harm: impl Fn(&mut Vec<u8>) -> bool) -> bool {
        tree::find_file(&self.0.lock().root, path).is_ok_and(|file| {
            let mut file = file.lock();
            harm(&mut file.durable);
            harm(&mut file.cached)
        })
    }
}
