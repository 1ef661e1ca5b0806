//! One coordinator behind a lock, wired to the streams and calls that wait on it.
//!
//! Every event goes through [`Shard::with`], which afterwards hands out what the coordinator has to say. Nothing blocks
//! while the lock is held.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_group::{Attachment, Catalog, Coordinator, Ledger, Message, Output, Ticket};
use skidway_model::{Error, ErrorCode, LeaderEpoch, MetadataVersion, Moment, Now, OFFSETS_TOPIC, PartitionId, Result};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use super::topic::Seat;
use crate::clock;
use crate::node::Node;

/// How long a request waits for a new coordinator to load its groups.
const LOAD_PATIENCE: Duration = Duration::from_secs(2);

/// How long a call waits for its records to commit.
pub const WRITE_PATIENCE: Duration = Duration::from_secs(10);

/// The partitions of the offsets topic that are loaded here, or why one could not be.
pub type Shards = BTreeMap<(PartitionId, LeaderEpoch), Result<Arc<Shard>>>;

pub struct Shard {
    pub id: PartitionId,
    pub epoch: LeaderEpoch,
    state: Mutex<State>,
    pub has_records: Notify,
    pub has_earlier_deadline: Notify,
}

struct State {
    coordinator: Coordinator,
    metadata_version: MetadataVersion,
    /// `None` once the leadership is over.
    listeners: Option<HashMap<Ticket, mpsc::UnboundedSender<Output>>>,
    last_ticket: u64,
    deadline: Option<Moment>,
    /// Why the partition refuses the write that is being retried.
    trouble: Option<Error>,
}

/// The receiving end of one ticket. It is sent only answers to what it asks, and changes to its own member.
pub struct Listener {
    shard: Arc<Shard>,
    ticket: Ticket,
    outputs: mpsc::UnboundedReceiver<Output>,
}

impl Shard {
    pub fn new(node: &Node, id: PartitionId, epoch: LeaderEpoch, ledger: Ledger) -> Result<Arc<Self>> {
        let metadata = node.metadata()?;
        let state = Mutex::new(State {
            coordinator: Coordinator::new(ledger, Catalog::of(&metadata), clock::now())?,
            metadata_version: metadata.version,
            listeners: Some(HashMap::new()),
            last_ticket: 0,
            deadline: None,
            trouble: None,
        });
        Ok(Arc::new(Self { id, epoch, state, has_records: Notify::new(), has_earlier_deadline: Notify::new() }))
    }

    /// The coordinator of a partition. Fails with `NotLeader` if it is elsewhere, and `Unavailable` while it loads.
    pub async fn find(node: &Node, id: PartitionId) -> Result<Arc<Self>> {
        let Seat { epoch, broker, .. } = Seat::find(node, id)?;
        let label = format!("the groups of {OFFSETS_TOPIC}/{}", id.index);
        if broker.id != node.id {
            let message = format!("broker {} coordinates {label}, not broker {}", broker.id, node.id);
            return Err(Error::new(ErrorCode::NotLeader, message));
        }
        let mut shards = node.groups.shards.subscribe();
        let loaded = timeout(LOAD_PATIENCE, shards.wait_for(|shards| shards.contains_key(&(id, epoch)))).await;
        loaded.ok().and_then(|shards| shards.ok()?.get(&(id, epoch)).cloned()).unwrap_or_else(|| {
            let message = format!("broker {} is loading {label}; if this lasts, see `skidway cluster health`", node.id);
            Err(Error::new(ErrorCode::Unavailable, message))
        })
    }

    pub fn all(node: &Node) -> Vec<Arc<Self>> {
        node.groups.shards.borrow().values().flatten().cloned().collect()
    }

    /// Gives the coordinator an event, and carries out what follows from it.
    pub fn with<T>(&self, node: &Node, event: impl FnOnce(&mut Coordinator, Now) -> T) -> T {
        let state = &mut *self.state.lock();
        let (metadata, now) = (Arc::clone(&node.applied.borrow()), clock::now());
        if std::mem::replace(&mut state.metadata_version, metadata.version) != metadata.version {
            state.coordinator.update(Catalog::of(&metadata), now);
        }

        let result = event(&mut state.coordinator, now);

        for (ticket, output) in state.coordinator.take_outputs() {
            if let Some(listener) = state.listeners.as_ref().and_then(|listeners| listeners.get(&ticket)) {
                // One that has gone away needs no answer.
                listener.send(output).ok();
            }
        }
        node.groups.metrics.add(state.coordinator.take_counts());
        if state.coordinator.unwritten().next().is_some() {
            self.has_records.notify_one();
        }
        let deadline = state.coordinator.next_deadline();
        let before = std::mem::replace(&mut state.deadline, deadline);
        if deadline.is_some_and(|deadline| before.is_none_or(|before| deadline < before)) {
            self.has_earlier_deadline.notify_one();
        }
        result
    }

    /// As [`Self::with`], for an event that is answered later.
    pub fn begin<T>(
        self: &Arc<Self>,
        node: &Node,
        event: impl FnOnce(&mut Coordinator, Ticket, Now) -> Result<T>,
    ) -> Result<(T, Listener)> {
        let (sender, outputs) = mpsc::unbounded_channel();
        let ticket = {
            let mut state = self.state.lock();
            state.last_ticket += 1;
            let ticket = Ticket(state.last_ticket);
            state.listeners.as_mut().ok_or_else(moved)?.insert(ticket, sender);
            ticket
        };
        let listener = Listener { shard: Arc::clone(self), ticket, outputs };
        Ok((self.with(node, |coordinator, now| event(coordinator, ticket, now))?, listener))
    }

    /// Makes a change, and waits until it is durable.
    pub async fn change(
        self: &Arc<Self>,
        node: &Node,
        event: impl FnOnce(&mut Coordinator, Ticket, Now) -> Result<()>,
    ) -> Result<()> {
        self.check_writable(node)?;
        self.begin(node, event)?.1.durable().await
    }

    pub fn attach(self: &Arc<Self>, node: &Node, attachment: Attachment) -> Result<Listener> {
        self.check_writable(node)?;
        Ok(self.begin(node, |coordinator, ticket, now| coordinator.attach(ticket, attachment, now))?.1)
    }

    /// Refuses, with the cause, what could only wait.
    pub fn check_writable(&self, node: &Node) -> Result<()> {
        if node.metadata()?.partition(self.id).is_some_and(|state| !state.has_min_isr()) {
            let message = format!(
                "{OFFSETS_TOPIC}/{}, which holds the group, has too few in-sync replicas; see `skidway cluster health`",
                self.id.index
            );
            return Err(Error::new(ErrorCode::NotEnoughReplicas, message));
        }
        self.state.lock().trouble.clone().map_or(Ok(()), Err)
    }

    pub fn set_trouble(&self, trouble: Option<Error>) {
        self.state.lock().trouble = trouble;
    }

    /// Ends every stream and call.
    pub fn close(&self) {
        self.state.lock().listeners = None;
    }
}

impl Listener {
    pub fn say(&self, node: &Node, message: Message) {
        self.shard.with(node, |coordinator, now| coordinator.hear(self.ticket, message, now));
    }

    pub async fn next(&mut self) -> Output {
        self.outputs.recv().await.unwrap_or_else(|| Output::Finished(Err(moved().with_unknown_outcome())))
    }

    /// Waits for the outcome of a change.
    pub async fn durable(mut self) -> Result<()> {
        if let Ok(Output::Finished(outcome)) = timeout(WRITE_PATIENCE, self.next()).await {
            return outcome;
        }
        let message = format!(
            "the write to {OFFSETS_TOPIC}/{} was not replicated in time, and may still be committed; see `skidway cluster \
             health`",
            self.shard.id.index
        );
        Err(Error::new(ErrorCode::Timeout, message).with_unknown_outcome())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = self.shard.state.lock();
        state.listeners.as_mut().map(|listeners| listeners.remove(&self.ticket));
        state.coordinator.detach(self.ticket);
    }
}

pub fn moved() -> Error {
    Error::new(ErrorCode::NotLeader, "the group's coordinator has moved to another broker")
}
