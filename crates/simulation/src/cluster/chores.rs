//! Rewriting segments and applying the ceiling, as the broker's tick and its cleaner do.

use memchr::memmem::Finder;
use skidway_model::{NodeId, PartitionId};
use skidway_replica::Turn;
use skidway_storage::{Chore, ChoreKind, Disk};

use super::{Cluster, Job};
use crate::counters::Counter;

/// Small enough for faults to fall between the steps, and for a few keys to fill the memory.
pub(super) const STEP_BYTES: usize = 1500;
const MEMORY_BYTES: [usize; 2] = [256, 1 << 16];

impl Cluster {
    /// Begins what a tick has made due.
    pub(super) fn begin_chores(&mut self, node: NodeId, id: PartitionId) {
        if self.process(node).is_none_or(|process| process.halted) {
            return;
        }
        let memory_bytes = MEMORY_BYTES[node.0 as usize % MEMORY_BYTES.len()];
        let begun = self
            .drive(node, id, |slot, now| (slot.replica.take_probe(now), slot.replica.begin_chore(now, memory_bytes)));
        let (probe, chore) = begun.unwrap_or_default();
        for job in probe.map(Job::Probe).into_iter().chain(chore.map(Job::Chore)) {
            self.submit(node, id, job);
        }
    }

    /// Asks the replica what to do with a chore that has made a step, or has waited.
    pub(super) fn continue_chore(&mut self, node: NodeId, id: PartitionId, mut chore: Chore) {
        let Some(turn) = self.drive(node, id, |slot, now| slot.replica.continue_chore(&mut chore, now)) else { return };
        match turn {
            Turn::Step => return self.submit(node, id, Job::Chore(chore)),
            Turn::Wait => {
                if let Some(slot) = self.process(node).and_then(|process| process.slots.get_mut(&id)) {
                    slot.waiting_chore = Some(chore);
                }
                return;
            }
            Turn::Done(tally) => match chore.kind() {
                ChoreKind::Compact => self.counters.count_if(Counter::Compacted, tally.removed_records > 0),
                ChoreKind::Erase => self.counters.count_if(Counter::Erased, tally.removed_records > 0),
                ChoreKind::Split => self.counters.count(Counter::Split),
            },
            Turn::Dropped => self.counters.count(Counter::ChoreDropped),
        }
        self.submit(node, id, Job::Discard(chore));
    }

    /// Whether any of a broker's files holds these bytes.
    #[cfg(test)]
    pub fn holds_bytes(&self, node: NodeId, wanted: &[u8]) -> bool {
        is_in_any(&self.files_of(node), wanted)
    }

    fn files_of(&self, node: NodeId) -> Vec<Vec<u8>> {
        let disk = &self.machines[&node].disk;
        disk.files().into_iter().filter_map(|(path, _)| disk.read_all(&path).ok()).collect()
    }

    /// Searches every file of every broker, running or not, for what confirmed erasures have removed. It passes over the
    /// disks that were written off and, unless the cluster `has_converged`, those that were restored from an old copy.
    pub fn check_erased_bytes(&self, has_converged: bool) -> Result<(), String> {
        let answers = |node: &NodeId| !self.is_retired(*node) && (has_converged || !self.machines[node].is_restored);
        let erased: Vec<_> = self.partitions().flat_map(|id| self.oracle.erased_values(id)).collect();
        for node in self.nodes().filter(|node| !erased.is_empty() && answers(node)) {
            let files = self.files_of(node);
            if let Some(value) = erased.iter().find(|value| is_in_any(&files, value.trim_ascii())) {
                return Err(format!("broker {node} still has {value:?}, after its erasure was confirmed"));
            }
        }
        Ok(())
    }
}

fn is_in_any(files: &[Vec<u8>], wanted: &[u8]) -> bool {
    let finder = Finder::new(wanted);
    files.iter().any(|file| finder.find(file).is_some())
}
