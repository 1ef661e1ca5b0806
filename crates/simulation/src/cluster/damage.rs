//! Harming stored data, and telling when the harm has been made good.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skidway_model::{DirectoryId, NodeId, PartitionId};
use skidway_storage::{Disk, Log, Opening, SimDisk, StorageError};

use super::process::dir_of;
use super::{Cluster, Death};
use crate::counters::Counter;

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    FlipBit(u64),
    Shorten(u64),
    Remove,
}

/// A broker's data directory as it was at one moment, whether or not the broker ran.
pub struct Backup {
    directory: DirectoryId,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Cluster {
    /// The files of one replica, with their sizes, by name.
    pub fn files(&self, node: NodeId, id: PartitionId) -> Vec<(PathBuf, u64)> {
        let dir = dir_of(id);
        self.machines[&node].disk.files().into_iter().filter(|(path, _)| path.starts_with(&dir)).collect()
    }

    /// Harms one of a replica's files, whether or not its broker runs. Returns whether that changed anything.
    pub fn harm(&mut self, node: NodeId, id: PartitionId, path: &Path, harm: Harm) -> bool {
        self.trace(format_args!("{node} p{} suffers {harm:?} in {}", id.index, path.display()));
        let disk = &self.machine(node).disk;
        let (counter, changed) = match harm {
            Harm::FlipBit(bit) => (Counter::BitFlip, disk.flip_bit(path, bit)),
            Harm::Shorten(size) => (Counter::ShortenedFile, disk.shorten(path, size)),
            Harm::Remove => (Counter::LostFile, disk.lose(path)),
        };
        self.counters.count_if(counter, changed);
        self.oracle.damaged.insert((id, node));
        changed
    }

    /// Kills the broker, and gives it an empty disk and so a new directory (R17).
    pub fn wipe(&mut self, node: NodeId) {
        self.kill(node, Death::Crash);
        self.trace(format_args!("{node} is wiped"));
        self.machine(node).disk.wipe();
        self.machine(node).directory = DirectoryId::from_u128(self.next_id().into());
        self.counters.count(Counter::Wipe);
        self.give_up_on(node);
    }

    /// Makes allowances for the loss of all the broker's replicas.
    pub fn give_up_on(&mut self, node: NodeId) {
        // A topic that has yet to be created may be placed on it before the loss is known.
        let holds = |id: &PartitionId| self.state(*id).is_none_or(|state| state.replicas.contains(&node));
        let held: Vec<_> = self.partitions().filter(holds).collect();
        self.oracle.damaged.extend(held.into_iter().map(|id| (id, node)));
    }

    /// `None` if the disk cannot be read just now.
    pub fn back_up(&self, node: NodeId) -> Option<Backup> {
        self.trace(format_args!("{node} is backed up"));
        let machine = &self.machines[&node];
        let read = |(path, _): (PathBuf, u64)| machine.disk.read_all(&path).ok().map(|bytes| (path, bytes));
        let files = machine.disk.files().into_iter().map(read).collect::<Option<_>>()?;
        Some(Backup { directory: machine.directory, files })
    }

    /// Kills the broker, and gives it a new disk with an old copy of its directory (R24).
    pub fn restore(&mut self, node: NodeId, backup: &Backup) {
        self.kill(node, Death::Crash);
        self.trace(format_args!("{node} is restored from a backup"));
        let disk = SimDisk::new(self.next_id());
        let store = |(path, bytes): &(PathBuf, Vec<u8>)| {
            let dir = path.parent().expect("a file is in a directory");
            disk.create_dir_all(dir)?;
            let file = disk.create(path)?;
            file.write_at(0, &[bytes])?;
            file.sync()?;
            disk.sync_dir(dir)
        };
        backup.files.iter().try_for_each(store).expect("a new disk has no faults");
        let machine = self.machine(node);
        (machine.disk, machine.directory, machine.is_restored) = (disk, backup.directory, true);
        self.counters.count(Counter::Restored);
        self.oracle.damaged.extend(self.partitions().map(|id| (id, node)));
    }

    /// Stops making allowances for the damaged replicas that are back in the ISR with every record on a sound disk, and
    /// for those that are gone.
    pub fn note_repairs(&mut self) {
        for (node, machine) in &mut self.machines {
            machine.is_restored &= self.oracle.damaged.iter().any(|(_, damaged)| damaged == node);
        }
        for (id, node) in self.oracle.damaged.clone() {
            if self.state(id).is_some_and(|state| !state.replicas.contains(&node)) && self.files(node, id).is_empty() {
                self.oracle.damaged.remove(&(id, node));
            }
            let (Some(replica), Some(state)) = (self.replica(node, id), self.state(id)) else { continue };
            let is_back = state.isr.contains(&node) && replica.assignment().state == *state && state.has_min_isr();
            if is_back && self.oracle.holds_committed(replica, state) && self.is_stored_intact(node, id) {
                self.trace(format_args!("{node} p{} is repaired", id.index));
                self.oracle.damaged.remove(&(id, node));
                self.counters.count(Counter::Repaired);
            }
        }
    }

    /// Whether a copy of the files, opened with every byte checked, is the log that the replica has in memory.
    pub fn is_stored_intact(&self, node: NodeId, id: PartitionId) -> bool {
        let idle = self.replica(node, id).filter(|replica| replica.fault().is_none()).map(|replica| replica.log());
        let Some(log) = idle.filter(|log| !log.is_busy() && !log.has_work()) else { return false };
        let open_copy = || -> Result<_, StorageError> {
            let copy: Arc<dyn Disk> = Arc::new(SimDisk::new(0));
            for (path, _) in self.files(node, id) {
                copy.create_dir_all(&dir_of(id))?;
                copy.create(&path)?.write_at(0, &[&self.machines[&node].disk.read_all(&path)?])?;
            }
            Log::open(&copy, dir_of(id), id, Opening { verify: true, keep_damage: true })
        };
        open_copy().is_ok_and(|(copy, recovery)| {
            let outline = |log: &Log| (log.start_offset(), log.active_base_offset(), log.end());
            outline(&copy) == outline(log) && recovery.damage.is_none() && recovery.cut_bytes == 0
        })
    }
}
