//! A broker's process: how it starts, keeps its session, takes in metadata, and ends.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use skidway_decisions::Heartbeat;
use skidway_model::control::Registration;
use skidway_model::metadata::{BrokerState, Metadata};
use skidway_model::{BrokerEpoch, IncarnationId, MetadataVersion, Moment, NodeId, Offset, OrderId, PartitionId};
use skidway_replica::{Assignment, Replica, StoredLogs, Ticket};
use skidway_storage::{Chore, CleanMarker, Disk, Log, log_dir};
use skidway_tier::Duty;

use super::deletion::Deletion;
use super::tiering::Post;
use super::{Action, Attempt, CONTROLLER, Cluster, Event, Message, Pid, TOPIC};
use crate::counters::Counter;
use crate::oracle::Watch;

const DATA_DIR: &str = "/data";
const LOGS_DIR: &str = "/data/logs";

const TICKS_PER_SECOND: u64 = 5;

/// How long a stopping broker waits for the controller to take its partitions.
const HANDOVER: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    /// The page cache survives.
    Crash,
    PowerCut,
}

pub(super) struct Process {
    pub pid: Pid,
    registration: Arc<Registration>,
    /// Its epoch, and the first version of the metadata that shows it.
    pub membership: Option<(BrokerEpoch, MetadataVersion)>,
    pub received: Arc<Metadata>,
    applied: MetadataVersion,
    pub unclaimed: StoredLogs,
    pub slots: BTreeMap<PartitionId, Slot>,
    /// No order to delete a log is carried out twice (R20).
    pub deletions: BTreeMap<OrderId, Deletion>,
    /// The latest process of each follower that has fetched from it.
    pub callers: BTreeMap<NodeId, Pid>,
    /// The leaders whose streams have broken, and are opened again at the next tick.
    pub broken: BTreeSet<NodeId>,
    /// When it was asked to stop.
    stopping: Option<Moment>,
    /// It only waits for its disk, to close the logs.
    pub halted: bool,
}

/// A replica, and what its broker keeps beside it.
pub(super) struct Slot {
    pub replica: Replica,
    /// Tells it from a replica of the same partition that has moved away.
    pub life: Pid,
    pub waiting: BTreeMap<Ticket, Attempt>,
    pub on_disk: bool,
    /// It is to be deleted once the disk has finished its work.
    pub is_retiring: bool,
    pub scrubbed: Offset,
    /// It goes on when the disk has finished the replica's work.
    pub waiting_chore: Option<Chore>,
    pub post: Post,
    pub watch: Watch,
}

impl Process {
    /// Whether it acts on the metadata that it has received.
    pub fn is_serving(&self) -> bool {
        !self.halted && self.applied > MetadataVersion(0)
    }

    /// Whose the disk jobs of a partition are.
    pub fn owner_of(&self, id: PartitionId) -> Pid {
        self.slots.get(&id).map_or(self.pid, |slot| slot.life)
    }
}

pub(super) fn dir_of(id: PartitionId) -> PathBuf {
    log_dir(Path::new(LOGS_DIR), TOPIC, id)
}

impl Cluster {
    /// Starts a process, which may fail on a faulty disk.
    pub fn start(&mut self, node: NodeId) {
        self.trace(format_args!("{node} starts"));
        let pid = self.next_id();
        let stored_before = self.stored_bytes(node);
        let machine = self.machine(node);
        assert!(machine.process.is_none(), "broker {node} is running already");
        let disk: Arc<dyn Disk> = Arc::new(machine.disk.clone());
        let recovered = [DATA_DIR, LOGS_DIR]
            .into_iter()
            .try_for_each(|dir| disk.create_dir_all(Path::new(dir)))
            .and_then(|()| StoredLogs::recover(&disk, Path::new(DATA_DIR), Path::new(LOGS_DIR)));
        if self.died_on_disk(node) {
            return;
        }
        let Ok(unclaimed) = recovered else { return };
        let clean_shutdown = unclaimed.clean_shutdown();
        self.count_recovery(node, stored_before);
        // The cluster is born with its settings, so no change brings them.
        let received = Arc::new(Metadata { overrides: self.config.cluster.clone(), ..Metadata::default() });
        let machine = self.machine(node);
        let registration = Arc::new(Registration {
            node,
            cluster: None,
            directory: machine.directory,
            incarnation: IncarnationId::from_u128(pid.into()),
            client_address: String::new(),
            cluster_address: String::new(),
            settings: BTreeMap::new(),
            kafka_addresses: Default::default(),
            console_url: None,
            rack: None,
            versions: skidway_model::versions::Versions::current(),
            clean_shutdown,
        });
        machine.process = Some(Process {
            pid,
            registration,
            membership: None,
            received,
            applied: MetadataVersion(0),
            unclaimed,
            slots: BTreeMap::new(),
            deletions: BTreeMap::new(),
            callers: BTreeMap::new(),
            broken: BTreeSet::new(),
            stopping: None,
            halted: false,
        });
        self.beat(node);
    }

    /// Ends the process at once, if there is one. A power cut also hits a machine that has none.
    pub fn kill(&mut self, node: NodeId, death: Death) {
        self.trace(format_args!("{node} dies: {death:?}"));
        let disk = &self.machine(node).disk;
        match death {
            Death::Crash => disk.crash(),
            Death::PowerCut => disk.power_cut(),
        }
        self.counters.count(if death == Death::Crash { Counter::Crash } else { Counter::PowerCut });
        self.bury(node);
    }

    /// Begins a graceful stop, as SIGTERM does.
    pub fn stop(&mut self, node: NodeId) {
        self.trace(format_args!("{node} is asked to stop"));
        for id in self.partitions() {
            self.drive(node, id, |slot, _| slot.replica.stop_taking_writes());
        }
        let now = self.now;
        if let Some(process) = self.process(node) {
            process.stopping.get_or_insert(now);
        }
        self.beat(node);
    }

    /// A broker's timers. Call it five times a second.
    pub fn tick(&mut self, node: NodeId) {
        let now = self.now;
        let Some(process) = self.process(node) else { return };
        if process.stopping.is_some_and(|since| now.since(since) > HANDOVER) {
            return self.halt(node);
        }
        let broken = std::mem::take(&mut process.broken);
        let rate = process.received.cluster_settings().move_bytes_per_second;
        for id in self.partitions() {
            let was_paced = self.drive(node, id, |slot, now| {
                let was_paced = slot.replica.waiting_copies().next().is_some();
                slot.replica.allow_copying(rate.map_or(u64::MAX, |rate| rate / TICKS_PER_SECOND));
                if slot.replica.assignment().state.leader.is_some_and(|leader| broken.contains(&leader)) {
                    slot.replica.restart_fetching();
                }
                slot.replica.tick(now);
                was_paced
            });
            self.counters.count_if(Counter::CopyPaced, was_paced == Some(true));
            self.begin_chores(node, id);
            self.tend_remote(node, id);
        }
        self.begin_deletions(node);
        self.report_deletions(node);
        self.beat(node);
    }

    pub(super) fn process(&mut self, node: NodeId) -> Option<&mut Process> {
        self.machine(node).process.as_mut()
    }

    pub(super) fn beat(&mut self, node: NodeId) {
        let Some(process) = self.process(node).filter(|process| !process.halted) else { return };
        let message = match process.membership {
            None => Message::Register(Arc::clone(&process.registration)),
            Some((epoch, _)) => {
                let (applied, stopping) = (process.applied, process.stopping.is_some());
                Message::Heartbeat(Heartbeat { node, epoch, applied, stopping })
            }
        };
        let pid = process.pid;
        self.send(node, CONTROLLER, pid, message);
    }

    pub(super) fn take_in(&mut self, node: NodeId, metadata: Arc<Metadata>) {
        let (now, segment_bytes) = (self.clock(node), self.config.segment_bytes);
        let Some(process) = self.process(node) else { return };
        process.received = Arc::clone(&metadata);
        if process.membership.is_none_or(|(_, since)| metadata.version < since) {
            return self.beat(node);
        }
        process.applied = metadata.version;
        let stopping = process.stopping.is_some();
        let lag_limit = metadata.cluster_settings().replica_lag_time_max;
        for (id, mut assignment) in Assignment::of(&metadata, metadata.topics.values(), node, lag_limit) {
            Arc::make_mut(&mut assignment.settings).segment_bytes = segment_bytes;
            let life = self.next_id();
            let Some(process) = self.process(node) else { return };
            if process.slots.contains_key(&id) {
                self.drive(node, id, |slot, now| slot.replica.update(assignment, now));
                continue;
            }
            let replica = Replica::new(node, process.unclaimed.take(id, dir_of(id)), assignment, now);
            let is_outdated = replica.is_outdated();
            let is_outrun = !replica.log().is_settled() && replica.log().end_offset() == Offset(0);
            let (waiting, watch) = (BTreeMap::new(), Watch::default());
            process.slots.insert(
                id,
                Slot {
                    replica,
                    life,
                    waiting,
                    on_disk: false,
                    is_retiring: false,
                    scrubbed: Offset(0),
                    waiting_chore: None,
                    post: Post::default(),
                    watch,
                },
            );
            self.counters.count_if(Counter::MissedErasure, is_outdated);
            self.counters.count_if(Counter::MissedTombstones, is_outrun);
            self.drive(node, id, |slot, now| slot.replica.tick(now));
        }
        self.begin_deletions(node);
        let mut duties = Duty::all(&metadata, node);
        for (id, slot) in self.process(node).into_iter().flat_map(|process| &mut process.slots) {
            slot.post.duty = duties.remove(id).map(Arc::new);
        }
        self.beat(node);
        if stopping && metadata.brokers.get(&node).is_none_or(|broker| broker.state == BrokerState::Stopping) {
            self.halt(node);
        }
    }

    /// Stops serving and, once the disk is idle, closes the logs and leaves the marker.
    pub(super) fn halt(&mut self, node: NodeId) {
        let Some(process) = self.process(node) else { return };
        process.halted = true;
        if process.slots.values().any(|slot| slot.on_disk) {
            return;
        }
        let (membership, slots) = (process.membership, std::mem::take(&mut process.slots));
        let closed = slots.into_iter().filter_map(|(id, slot)| Some((id, close(slot.replica.into_log().0?)?.end())));
        let logs = closed.collect();
        let disk = &self.machine(node).disk;
        let marked =
            membership.is_some_and(|(epoch, _)| CleanMarker { epoch, logs }.write(disk, Path::new(DATA_DIR)).is_ok());
        if !self.died_on_disk(node) {
            self.trace(format_args!("{node} has stopped, cleanly: {marked}"));
            self.counters.count_if(Counter::CleanStop, marked);
            self.machine(node).disk.crash();
            self.bury(node);
        }
    }

    /// Kills the process if its disk has reached the point at which it was to die.
    pub(super) fn died_on_disk(&mut self, node: NodeId) -> bool {
        let machine = self.machine(node);
        let (died, death) = (machine.disk.has_crashed(), machine.armed);
        if died {
            self.counters.count(Counter::DeathInDiskWork);
            self.kill(node, death);
        }
        died
    }

    /// Forgets the process, and breaks its streams both ways.
    fn bury(&mut self, node: NodeId) {
        let Some(Process { pid, .. }) = self.machine(node).process.take() else { return };
        for peer in self.nodes() {
            if let Some(process) = self.process(peer) {
                process.broken.insert(node);
                self.outbox.push(Event { from: node, to: peer, pid, action: Action::Disconnect });
            }
        }
    }
}

fn close(mut log: Log) -> Option<Log> {
    log.close();
    while let Some(work) = log.take_work() {
        log.finish(work.run()).ok()?;
    }
    Some(log)
}
