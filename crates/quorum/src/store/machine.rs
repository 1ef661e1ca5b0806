//! The state machine: applies committed changes to the metadata and publishes the result.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{EntryPayload, OptionalSend, RaftSnapshotBuilder, StoredMembership};
use parking_lot::Mutex;
use skidway_model::Result;
use skidway_model::metadata::{Change, Metadata, decode};
use skidway_storage::KnownCluster;
use tokio::sync::{broadcast, watch};

use super::applied::{Applied, Outcome};
use super::snapshot::{Snapshots, Unsaved};
use crate::failure::{Failure, blocking, storage_error};
use crate::types::{Entry, Position, Progress, Snapshot, Types};

/// Entries that are applied to one copy of the metadata, and published together.
const BATCH_ENTRIES: usize = 256;
/// A subscriber that falls further behind is told so, and starts again from the metadata.
const CHANGES_KEPT: usize = 1024;
/// The log is held in memory, so large changes bring a snapshot forward.
const SNAPSHOT_EVERY_BYTES: usize = 16 << 20;

/// Where a store's news go. They outlast it, so that nobody need subscribe again when a member is given up.
#[derive(Clone)]
pub struct Feeds {
    pub known: Arc<KnownCluster>,
    pub failure: Failure,
    metadata: watch::Sender<Arc<Metadata>>,
    changes: broadcast::Sender<Arc<Change>>,
}

impl Feeds {
    pub fn new(known: Arc<KnownCluster>) -> Self {
        let (metadata, changes) = (watch::Sender::default(), broadcast::Sender::new(CHANGES_KEPT));
        Self { known, failure: Failure::default(), metadata, changes }
    }
}

/// What the rest of the node shares with the state machine, which openraft owns.
pub struct Outlet {
    pub metadata: watch::Sender<Arc<Metadata>>,
    pub changes: broadcast::Sender<Arc<Change>>,
    known: Arc<KnownCluster>,
    bytes_since_snapshot: AtomicUsize,
    snapshots: Arc<Snapshots>,
    /// `None` once it is closed or given up. Only blocking threads lock it.
    applied: Mutex<Option<Applied>>,
}

impl Outlet {
    pub fn needs_snapshot(&self) -> bool {
        self.bytes_since_snapshot.load(Ordering::Relaxed) >= SNAPSHOT_EVERY_BYTES
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.snapshots.current()
    }

    /// Blocks. Leaves sled's files in `dir` with nothing from before that many digests were spent.
    pub fn rewrite_applied(&self, dir: &Path, spent_digests: u64) -> Outcome<()> {
        let mut applied = self.applied.lock();
        // One that is behind is about to be advanced, and would keep the hash in its pages.
        if applied.as_ref().is_some_and(|applied| applied.held().snapshot.spent_digests < spent_digests) {
            return Err("the applied metadata is still being stored".into());
        }
        match applied.take() {
            Some(old) => *applied = Some(old.rewrite()?),
            None => Applied::remove(dir)?,
        }
        Ok(())
    }

    /// Blocks.
    pub fn close(&self) {
        if let Some(Err(cause)) = self.applied.lock().take().map(Applied::close) {
            tracing::warn!("cannot close the applied metadata, so the next start rebuilds it: {cause}");
        }
    }

    fn store(&self, state: Snapshot) {
        let mut applied = self.applied.lock();
        if let Some(Err(cause)) = applied.as_mut().map(|applied| applied.advance(state)) {
            tracing::warn!("cannot write the applied metadata, so the next start rebuilds it: {cause}");
            *applied = None;
        }
    }
}

pub struct Machine {
    state: Snapshot,
    outlet: Arc<Outlet>,
    failure: Failure,
}

impl Machine {
    pub fn new(state: Snapshot, applied: Option<Applied>, snapshots: Snapshots, feeds: Feeds) -> Self {
        let Feeds { known, failure, metadata, changes } = feeds;
        metadata.send_replace(state.snapshot.clone());
        let outlet = Outlet {
            metadata,
            changes,
            known,
            bytes_since_snapshot: AtomicUsize::new(0),
            snapshots: Arc::new(snapshots),
            applied: Mutex::new(applied),
        };
        Self { state, outlet: Arc::new(outlet), failure }
    }

    pub fn outlet(&self) -> Arc<Outlet> {
        self.outlet.clone()
    }

    fn publish(&mut self, state: Snapshot) {
        if !Arc::ptr_eq(&self.state.snapshot, &state.snapshot) {
            self.outlet.metadata.send_replace(state.snapshot.clone());
        }
        self.state = state;
    }

    async fn store(&self) {
        let (outlet, state) = (self.outlet.clone(), self.state.clone());
        blocking(move || outlet.store(state)).await;
    }

    fn unsaved(&self, snapshot: Snapshot) -> Unsaved {
        self.outlet.bytes_since_snapshot.store(0, Ordering::Relaxed);
        Unsaved { snapshot, snapshots: self.outlet.snapshots.clone(), failure: self.failure.clone() }
    }
}

/// Applies `entries` to `state`, and returns for each the change that took effect, if one did.
fn replay(state: &mut Snapshot, entries: Vec<Entry>, outlet: &Outlet) -> Result<Vec<Option<Arc<Change>>>> {
    let mut effects = Vec::with_capacity(entries.len());
    for Entry { log_id, payload } in entries {
        state.meta.last_log_id = Some(log_id);
        effects.push(match payload {
            EntryPayload::Blank => None,
            EntryPayload::Membership(membership) => {
                state.meta.last_membership = StoredMembership::new(Some(log_id), membership);
                None
            }
            EntryPayload::Normal(proposal) => {
                outlet.bytes_since_snapshot.fetch_add(proposal.0.len(), Ordering::Relaxed);
                let change: Change = decode(&proposal.0).map_err(|cause| {
                    storage_error(format!("cannot apply entry {} of the Raft log: {cause}", log_id.index))
                })?;
                let took_effect = Arc::make_mut(&mut state.snapshot).apply(&change);
                // After each, since the entries that follow a raised level may be unreadable.
                outlet.known.learn(&state.snapshot)?;
                took_effect.then(|| Arc::new(change))
            }
        });
    }
    Ok(effects)
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Arc<Metadata>;
    type SnapshotBuilder = Unsaved;

    async fn applied_state(&mut self) -> io::Result<(Option<Position>, StoredMembershipOf<Types>)> {
        Ok((self.state.meta.last_log_id, self.state.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + OptionalSend,
    {
        let mut batches = entries.ready_chunks(BATCH_ENTRIES);
        while let Some(batch) = batches.next().await {
            let (entries, responders): (Vec<_>, Vec<_>) = batch.into_iter().collect::<io::Result<_>>()?;
            let (mut state, outlet) = (self.state.clone(), self.outlet.clone());
            let replayed = blocking(move || replay(&mut state, entries, &outlet).map(|effects| (state, effects)));
            let (state, effects) = replayed.await.map_err(|error| self.failure.of_state(error))?;

            self.publish(state);
            for (effect, responder) in effects.into_iter().zip(responders) {
                let took_effect = effect.is_some();
                if let Some(change) = effect {
                    // An error means that nobody is subscribed.
                    let _ = self.outlet.changes.send(change);
                }
                if let Some(responder) = responder {
                    responder.send(took_effect);
                }
            }
            self.store().await;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Unsaved {
        self.unsaved(self.state.clone())
    }

    async fn install_snapshot(&mut self, progress: &Progress, metadata: Arc<Metadata>) -> io::Result<()> {
        let (known, arrived) = (self.outlet.known.clone(), metadata.clone());
        blocking(move || known.learn(&arrived)).await.map_err(|error| self.failure.of_state(error))?;
        let state = self.unsaved(Snapshot { meta: progress.clone(), snapshot: metadata }).build_snapshot().await?;
        self.publish(state);
        self.store().await;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.outlet.snapshot())
    }
}
