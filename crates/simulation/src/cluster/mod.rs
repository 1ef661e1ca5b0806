//! Brokers and a controller, wired as the real ones are, but with every wait turned into an [`Event`].
//!
//! Nothing happens by itself. A driver moves the clock, calls the ticks, and takes the events from
//! [`Cluster::outbox`] to perform them in any order, or to lose them.

mod broker;
mod chores;
mod controller;
mod damage;
mod deletion;
mod disk;
mod event;
mod operator;
mod process;
mod requests;
mod store;
mod tiering;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use skidway_model::metadata::{Metadata, PartitionState};
use skidway_model::{DirectoryId, Moment, NodeId, Now, PartitionId, Timestamp, TopicId};
use skidway_replica::Replica;
use skidway_storage::SimDisk;

pub use damage::{Backup, Harm};
pub use event::{Action, CONTROLLER, Event, Job, Message, Pid, Reader};
pub use operator::{alter, replicas, trim};
pub use process::Death;
pub use requests::{Answer, Attempt, batch};
pub use store::{SimStore, Weather};

use crate::counters::{Counter, Counters};
use crate::oracle::{Oracle, Promise};
use controller::Controller;
use process::Process;

const TOPIC: &str = "orders";
const TOPIC_ID: TopicId = TopicId::from_u128(1);

/// The wall clock at the start, in 2030.
const WALL_ORIGIN_MS: i64 = 1_900_000_000_000;

pub type Settings = BTreeMap<String, String>;

pub fn settings<V: ToString>(pairs: &[(&str, V)]) -> Settings {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), value.to_string())).collect()
}

pub const fn partition(index: u32) -> PartitionId {
    PartitionId { topic: TOPIC_ID, index }
}

/// A cluster with one topic.
#[derive(Clone, Debug)]
pub struct Config {
    pub brokers: u32,
    pub partitions: u32,
    pub replicas: u32,
    pub cluster: Settings,
    pub topic: Settings,
    /// Stands in for `segment.bytes`, whose least value would need far more data for as many rolls.
    pub segment_bytes: u64,
    /// The most that one reply carries, besides its first batch.
    pub reply_bytes: usize,
    pub promise: Promise,
}

/// A broker's machine, which outlasts its processes.
pub struct Machine {
    pub disk: SimDisk,
    /// How far its wall clock is off.
    pub skew_ms: i64,
    /// Its free space is below `storage.min.free.bytes`.
    pub full: bool,
    /// What it means when the disk reaches the point set with [`SimDisk::crash_after`].
    pub armed: Death,
    pub directory: DirectoryId,
    /// Its disk was replaced by an old copy, and its replicas are not yet repaired.
    is_restored: bool,
    process: Option<Process>,
}

pub struct Cluster {
    pub config: Config,
    pub now: Moment,
    /// What has been set in motion since the driver last looked.
    pub outbox: Vec<Event>,
    /// For the clients.
    pub answers: Vec<Answer>,
    pub counters: Counters,
    pub oracle: Oracle,
    pub store: Rc<SimStore>,
    /// Whether to print every step.
    pub tracing: bool,
    machines: BTreeMap<NodeId, Machine>,
    controller: Controller,
    /// The source of process, directory and attempt ids.
    last_id: u64,
    digest: DefaultHasher,
}

impl Cluster {
    /// The brokers are numbered from 1, and are not started.
    pub fn new(config: Config, disk_seed: u64) -> Self {
        let machine = |node: u32| Machine {
            disk: SimDisk::new(disk_seed.wrapping_add(node.into())),
            skew_ms: 0,
            full: false,
            armed: Death::Crash,
            directory: DirectoryId::from_u128(0),
            is_restored: false,
            process: None,
        };
        Self {
            now: Moment(0),
            outbox: Vec::new(),
            answers: Vec::new(),
            counters: Counters::default(),
            oracle: Oracle::new(config.promise),
            store: Rc::default(),
            tracing: false,
            machines: (1..=config.brokers).map(|node| (NodeId(node), machine(node))).collect(),
            controller: Controller::new(&config.cluster),
            last_id: 0,
            digest: DefaultHasher::new(),
            config,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        (1..=self.config.brokers).map(NodeId)
    }

    pub fn partitions(&self) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.config.partitions).map(partition)
    }

    pub fn machine(&mut self, node: NodeId) -> &mut Machine {
        self.machines.get_mut(&node).expect("every broker has a machine")
    }

    /// What the metadata log has committed.
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.controller.committed
    }

    pub fn state(&self, id: PartitionId) -> Option<&PartitionState> {
        self.metadata().partition(id)
    }

    pub fn replica(&self, node: NodeId, id: PartitionId) -> Option<&Replica> {
        Some(&self.machines[&node].process.as_ref()?.slots.get(&id)?.replica)
    }

    pub fn is_running(&self, node: NodeId) -> bool {
        self.machines[&node].process.is_some()
    }

    /// Whether the broker has been removed, and still has the directory that it had then.
    pub fn is_retired(&self, node: NodeId) -> bool {
        self.metadata().retired.get(&node).is_some_and(|retired| retired.contains(&self.machines[&node].directory))
    }

    /// The clocks as a broker reads them.
    pub fn clock(&self, node: NodeId) -> Now {
        let wall = WALL_ORIGIN_MS + self.now.0.cast_signed() + self.machines[&node].skew_ms;
        Now { moment: self.now, wall: Timestamp(wall) }
    }

    /// Sums up every step so far. Two runs that differ anywhere differ in this.
    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }

    pub fn perform(&mut self, event: Event) {
        self.counters.count(Counter::Event);
        (self.now, event.from, event.to).hash(&mut self.digest);
        self.trace(format_args!("{event}"));
        match event.action {
            Action::Commit { term, change } => self.commit(term, &change),
            Action::Disconnect => self.break_stream(event.from, event.to),
            Action::Disk(id, job) => self.run_job(event.to, event.pid, id, *job),
            Action::Message(message) if event.to == CONTROLLER => self.tell_controller(event.from, event.pid, message),
            Action::Message(_) => self.receive(event),
        }
    }

    pub fn trace(&self, step: fmt::Arguments<'_>) {
        if self.tracing {
            println!("{:>6} {step}", self.now.0);
        }
    }

    /// Demands the last invariant: says what is not yet as it must be once faults have stopped.
    pub fn check_converged(&self) -> Result<(), String> {
        if let Some(order) = self.metadata().orders.values().next() {
            return Err(format!("{order:?} is not carried out"));
        }
        if let Some(node) = self.metadata().departures.keys().next() {
            return Err(format!("broker {node} has not left"));
        }
        for id in self.partitions() {
            let state = self.state(id).ok_or("the topic does not exist")?;
            if state.moving.is_some() || state.handover.is_some() {
                return Err(format!("p{} is still {:?} in {state:?}", id.index, self.metadata().move_stage(id)));
            }
            let mut others = self.nodes().filter(|node| !state.replicas.contains(node) && !self.is_retired(*node));
            if let Some(node) = others.find(|node| !self.files(*node, id).is_empty()) {
                return Err(format!("broker {node} keeps files of p{}, of which it has no replica", id.index));
            }
            let slot = |node: &NodeId| self.machines[node].process.as_ref()?.slots.get(&id);
            let slots: Option<Vec<_>> = state.replicas.iter().map(slot).collect();
            let slots = slots.ok_or_else(|| format!("p{} has a replica that is not running", id.index))?;
            if slots.iter().any(|slot| !slot.waiting.is_empty()) {
                return Err(format!("p{} has a write that is not answered", id.index));
            }
            let replicas: Vec<_> = slots.iter().map(|slot| &slot.replica).collect();
            let settled = self.oracle.check_converged(state, &replicas).and_then(|()| self.check_store_settled(id));
            settled.map_err(|fault| format!("p{}: {fault}", id.index))?;
        }
        Ok(())
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn send(&mut self, from: NodeId, to: NodeId, pid: Pid, message: Message) {
        self.outbox.push(Event { from, to, pid, action: Action::Message(message) });
    }
}
