//! A change in the making, and the metadata as it would be afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_model::metadata::{Actor, Change, Metadata, Record, Topic};
use skidway_model::{NodeId, Result, Timestamp};

/// Each decision sees the effect of those before it, so that many can be committed as one.
#[derive(Debug)]
pub struct Draft {
    committed: Arc<Metadata>,
    /// Copied at the first record, so that a round which decides nothing copies nothing.
    working: Arc<Metadata>,
    records: Vec<Record>,
    /// How many partitions each broker leads in `working`, counted when first needed.
    leaderships: Option<BTreeMap<NodeId, usize>>,
    time: Timestamp,
    /// For whom the command that is being decided is.
    actor: Option<Actor>,
}

impl Draft {
    pub(super) fn new(committed: Arc<Metadata>, time: Timestamp) -> Self {
        Self { working: Arc::clone(&committed), committed, records: Vec::new(), leaderships: None, time, actor: None }
    }

    /// The metadata with the records so far. Its version is still the committed one.
    pub fn metadata(&self) -> &Metadata {
        &self.working
    }

    /// The change to commit, unless nothing was decided.
    pub fn finish(self) -> Option<Change> {
        (!self.records.is_empty()).then(|| Change { version: self.committed.version.next(), records: self.records })
    }

    pub(super) fn committed(&self) -> &Metadata {
        &self.committed
    }

    pub(super) fn time(&self) -> Timestamp {
        self.time
    }

    pub(super) fn actor(&self) -> Option<&Actor> {
        self.actor.as_ref()
    }

    /// Decides a command, and takes its records back if it fails half-way or is a dry run.
    pub(super) fn attempt<T>(
        &mut self,
        actor: Option<&Actor>,
        dry_run: bool,
        decide: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (working, count) = (Arc::clone(&self.working), self.records.len());
        self.actor = actor.cloned();
        let decision = decide(self);
        self.actor = None;
        if dry_run || decision.is_err() {
            (self.working, self.leaderships) = (working, None);
            self.records.truncate(count);
        }
        decision
    }

    pub(super) fn record_count(&self) -> usize {
        self.records.len()
    }

    pub(super) fn record(&mut self, record: Record) {
        match (&record, &mut self.leaderships) {
            (Record::Partition { partition, state }, Some(counts)) => {
                if let Some(former) = self.working.partition(*partition).and_then(|state| state.leader) {
                    counts.entry(former).and_modify(|count| *count -= 1);
                }
                if let Some(leader) = state.leader {
                    *counts.entry(leader).or_default() += 1;
                }
            }
            (
                Record::TopicCreated(Topic { partitions, .. }) | Record::PartitionsAdded { partitions, .. },
                Some(counts),
            ) => {
                for leader in partitions.iter().filter_map(|state| state.leader) {
                    *counts.entry(leader).or_default() += 1;
                }
            }
            (Record::TopicDeleted { .. }, counts) => *counts = None,
            _ => {}
        }
        Arc::make_mut(&mut self.working).replay(&record);
        self.records.push(record);
    }

    pub(super) fn leaderships(&mut self) -> &BTreeMap<NodeId, usize> {
        self.leaderships.get_or_insert_with(|| {
            let mut counts = BTreeMap::new();
            for leader in self.working.partitions().filter_map(|(_, state)| state.leader) {
                *counts.entry(leader).or_default() += 1;
            }
            counts
        })
    }
}
