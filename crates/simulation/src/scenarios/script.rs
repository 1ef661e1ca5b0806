//! Drives a cluster by hand. Every event happens at once, unless the script holds it, and time passes only when told to.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;

use bytes::Bytes;
use skidway_decisions::{Command, ReplicaCommand};
use skidway_model::{NodeId, Offset, PartitionId, Result};
use skidway_record::ProducerSequence;
use skidway_replica::{Acks, Records};
use skidway_storage::{Appended, SimDisk};

use crate::cluster::{Action, Answer, Attempt, Cluster, Config, Death, Event, Harm, Job, Message};
use crate::cluster::{alter, batch, partition, replicas, settings, trim};
use crate::oracle::Promise;

pub const A: NodeId = NodeId(1);
pub const B: NodeId = NodeId(2);
pub const C: NodeId = NodeId(3);
pub const D: NodeId = NodeId(4);
pub const E: NodeId = NodeId(5);
pub const P: PartitionId = partition(0);
pub const NOTHING: [&str; 0] = [];

/// One broker's events of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    FetchesOf(NodeId),
    RepliesTo(NodeId),
    /// With its registrations.
    HeartbeatsOf(NodeId),
    ReportsOf(NodeId),
    MetadataTo(NodeId),
    WritesOf(NodeId),
    SyncsOf(NodeId),
    /// The news that disk work has finished.
    CompletionsOf(NodeId),
    ReopensOf(NodeId),
    ReadsOf(NodeId),
    ChoresOf(NodeId),
    StoreCallsOf(NodeId),
}

impl Flow {
    fn of(event: &Event) -> Option<Self> {
        Some(match &event.action {
            Action::Message(Message::Fetch(..)) => Self::FetchesOf(event.from),
            Action::Message(Message::Reply(..)) => Self::RepliesTo(event.to),
            Action::Message(Message::Register(_) | Message::Heartbeat(_)) => Self::HeartbeatsOf(event.from),
            Action::Message(Message::Reports(..)) => Self::ReportsOf(event.from),
            Action::Message(_) => Self::MetadataTo(event.to),
            Action::Disk(_, job) => match **job {
                Job::Write(_) => Self::WritesOf(event.to),
                Job::Sync(_) => Self::SyncsOf(event.to),
                Job::Done(_) => Self::CompletionsOf(event.to),
                Job::Reopen(_) | Job::Reopened(_) => Self::ReopensOf(event.to),
                Job::Chore(_) | Job::Stepped(_) | Job::Discard(_) => Self::ChoresOf(event.to),
                Job::Tend(_) => Self::StoreCallsOf(event.to),
                _ => Self::ReadsOf(event.to),
            },
            Action::Disconnect | Action::Commit { .. } => return None,
        })
    }
}

/// Names a write, to ask what became of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sent(u64);

pub struct Script {
    pub cluster: Cluster,
    /// The brokers whose timers stand still.
    pub frozen: BTreeSet<NodeId>,
    /// The script harms more than the promise covers, so the invariants cannot hold.
    pub is_beyond_promise: bool,
    pub(super) outcomes: BTreeMap<Sent, Result<Appended>>,
    pub(super) reading: Option<Result<Records>>,
    holds: BTreeSet<Flow>,
    held: Vec<Event>,
    writes: u64,
}

/// Three brokers and one partition, with segments of about three small batches.
pub fn config(topic: &[(&str, &str)]) -> Config {
    let promise = Promise::default();
    let (cluster, topic) = (BTreeMap::new(), settings(topic));
    Config { brokers: 3, partitions: 1, replicas: 3, cluster, topic, segment_bytes: 300, reply_bytes: 1 << 20, promise }
}

impl Script {
    pub fn new() -> Self {
        Self::with(&[])
    }

    pub fn with(topic: &[(&str, &str)]) -> Self {
        Self::build(config(topic), 0)
    }

    /// For a story in which an unclean election may lose records.
    pub fn unclean(topic: &[(&str, &str)]) -> Self {
        Self::build(Config { promise: Promise { unclean: true }, ..config(topic) }, 0)
    }

    /// With D and E as brokers that hold nothing.
    pub fn wide(topic: &[(&str, &str)]) -> Self {
        Self::build(Config { brokers: 5, ..config(topic) }, 0)
    }

    /// The seed decides what power cuts do to unsynced writes.
    pub fn build(config: Config, disk_seed: u64) -> Self {
        let create = config.create_topic();
        let mut cluster = Cluster::new(config, disk_seed);
        cluster.tracing = std::env::var_os("TRACE").is_some();
        let (frozen, outcomes, holds, held) = Default::default();
        let mut script =
            Self { cluster, frozen, is_beyond_promise: false, outcomes, reading: None, holds, held, writes: 0 };
        script.cluster.nodes().for_each(|node| script.start(node));
        script.administer(create);
        assert_eq!(script.leader(), Some(A));
        script
    }

    /// Performs every event that is not held, and all that follow from them.
    pub fn settle(&mut self) {
        let mut queue = VecDeque::from(std::mem::take(&mut self.held));
        for _ in 0..100_000 {
            queue.extend(self.cluster.outbox.drain(..));
            for answer in self.cluster.answers.drain(..) {
                match answer {
                    Answer::Write(attempt, result) => drop(self.outcomes.insert(Sent(attempt.id), result)),
                    Answer::Read(_, outcome) => self.reading = Some(outcome),
                }
            }
            assert_eq!(self.cluster.oracle.violation.take().filter(|_| !self.is_beyond_promise), None);
            match queue.pop_front() {
                Some(event) if Flow::of(&event).is_some_and(|flow| self.holds.contains(&flow)) => self.held.push(event),
                Some(event) => self.cluster.perform(event),
                None => return,
            }
        }
        panic!("the cluster never comes to rest");
    }

    pub fn hold(&mut self, flows: &[Flow]) {
        self.holds.extend(flows);
    }

    pub fn release(&mut self, flows: &[Flow]) {
        self.holds.retain(|flow| !flows.contains(flow));
        self.settle();
    }

    /// Takes held events out of the cluster, to lose them or to deliver them later.
    pub fn take(&mut self, flow: Flow) -> Vec<Event> {
        let taken: Vec<_> = self.held.extract_if(.., |event| Flow::of(event) == Some(flow)).collect();
        assert!(!taken.is_empty(), "nothing is held of {flow:?}");
        taken
    }

    /// Delivers copies of messages, whatever is held.
    pub fn deliver(&mut self, messages: &[Event]) {
        messages.iter().for_each(|event| self.cluster.perform(event.copy().expect("only a message can be repeated")));
        self.settle();
    }

    pub fn pass(&mut self, millis: u64) {
        for _ in 0..millis / 200 {
            self.cluster.now.0 += 200;
            self.cluster.nodes().filter(|node| !self.frozen.contains(node)).for_each(|node| self.cluster.tick(node));
            self.settle();
            self.cluster.run_round();
            self.settle();
        }
    }

    #[track_caller]
    pub fn pass_until(&mut self, reached: impl Fn(&Self) -> bool) {
        for _ in 0..300 {
            if reached(self) {
                return;
            }
            self.pass(200);
        }
        panic!("a minute has passed in vain: {:?}, {:?}", self.cluster.check_converged(), self.state());
    }

    /// Releases everything, starts what is down, and waits until all replicas are in sync and hold just these values.
    #[track_caller]
    pub fn heal_to(&mut self, values: &[&str]) {
        self.holds.clear();
        self.settle();
        for node in self.cluster.nodes() {
            if !self.cluster.is_running(node) {
                self.start(node);
            }
        }
        let replicas = self.state().destination().to_vec();
        let is_stored = |script: &Self| replicas.iter().all(|node| script.cluster.is_stored_intact(*node, P));
        self.pass_until(|script| script.cluster.check_converged().is_ok() && is_stored(script));
        self.cluster.note_repairs();
        for node in &replicas {
            assert_eq!(self.stored(*node), values, "on broker {node}");
        }
    }

    pub fn start(&mut self, node: NodeId) {
        self.cluster.start(node);
        self.settle();
    }

    /// Stops brokers cleanly, one after the other.
    pub fn stop(&mut self, nodes: &[NodeId]) {
        for &node in nodes {
            self.cluster.stop(node);
            self.settle();
            assert!(!self.cluster.is_running(node));
        }
    }

    /// Kills brokers all at once, and lets the controller find them dead.
    pub fn kill(&mut self, nodes: &[NodeId], death: Death) {
        nodes.iter().for_each(|node| self.cluster.kill(*node, death));
        self.cluster.find_dead(nodes);
        self.cluster.run_round();
        self.settle();
    }

    /// Holds a broker's heartbeats until it is fenced. It goes on running.
    pub fn fence(&mut self, node: NodeId) {
        self.hold(&[Flow::HeartbeatsOf(node)]);
        self.pass_until(|script| !script.cluster.metadata().is_active(node));
    }

    /// An operator's election, which loses nothing if the broker is in the ISR.
    pub fn elect(&mut self, leader: NodeId) {
        self.administer(self.cluster.elect(P, leader).expect("the topic exists"));
        assert_eq!(self.leader(), Some(leader));
    }

    pub fn trim(&mut self, before: u64) {
        self.administer(trim(P, Offset(before), self.state().leader_epoch));
    }

    pub fn erase(&mut self, key: &str) {
        let command = self.cluster.erase(key).expect("the leader knows its end");
        self.administer(command);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.administer(alter(settings(&[(name, value)])));
    }

    pub fn order(&mut self, command: ReplicaCommand) {
        self.administer(replicas(command));
    }

    #[track_caller]
    pub fn move_to(&mut self, target: &[NodeId]) {
        let moves = self.cluster.plan(|_| target.to_vec());
        self.order(ReplicaCommand::SetReplicas { topic: P.topic, replicas: target.len() as u32, moves });
        assert_eq!(self.state().destination(), target);
    }

    #[track_caller]
    pub fn finish_move_to(&mut self, target: &[NodeId]) {
        self.move_to(target);
        self.pass_until(|script| script.state().moving.is_none());
    }

    pub fn cancel_move(&mut self) {
        self.order(ReplicaCommand::CancelMoves { partitions: vec![P] });
    }

    fn administer(&mut self, command: Command) {
        self.cluster.administer(command);
        self.cluster.run_round();
        self.settle();
    }

    pub fn send(&mut self, node: NodeId, batch: &Bytes, acks: Acks) -> Sent {
        self.writes += 1;
        self.cluster.produce(node, P, Attempt { id: self.writes, batch: batch.clone(), acks });
        self.settle();
        Sent(self.writes)
    }

    /// A batch that is stamped with the time now.
    pub fn batch(&self, values: &[&str], producer: Option<ProducerSequence>) -> Bytes {
        batch(values, self.cluster.clock(A).wall, producer)
    }

    /// Sends one record with `acks=all`.
    pub fn write(&mut self, node: NodeId, value: &str) -> Sent {
        self.send(node, &self.batch(&[value], None), Acks::All)
    }

    /// Writes each value in a batch of its own, and demands that it is acknowledged.
    #[track_caller]
    pub fn commit(&mut self, values: &[&str]) {
        for value in values {
            let sent = self.write(self.leader().expect("the partition has a leader"), value);
            assert!(self.acked_at(sent).is_some(), "{value} is not acknowledged");
        }
    }

    /// Commits a value so that the follower holds it, but does not learn that it is committed.
    pub fn commit_unknown_to(&mut self, follower: NodeId, value: &str) {
        self.hold(&[Flow::SyncsOf(follower)]);
        let sent = self.write(A, value);
        self.hold(&[Flow::RepliesTo(follower)]);
        self.release(&[Flow::SyncsOf(follower)]);
        self.take(Flow::RepliesTo(follower));
        self.release(&[Flow::RepliesTo(follower)]);
        assert!(self.acked_at(sent) >= Some(self.watermark(follower)));
    }

    /// Leaves A with a record that nobody else gets, and makes B the leader. A's fetches are then held.
    pub fn strand_on_a(&mut self, batch: &Bytes) -> Sent {
        self.hold(&[Flow::RepliesTo(B), Flow::RepliesTo(C), Flow::FetchesOf(A)]);
        let sent = self.send(A, batch, Acks::All);
        self.elect(B);
        self.release(&[Flow::RepliesTo(B), Flow::RepliesTo(C)]);
        sent
    }

    pub fn disk(&mut self, node: NodeId) -> SimDisk {
        self.cluster.machine(node).disk.clone()
    }

    /// The files whose names end in `suffix`, oldest first, with their sizes.
    pub fn files(&self, node: NodeId, suffix: &str) -> Vec<(PathBuf, u64)> {
        let files = self.cluster.files(node, P).into_iter();
        files.filter(|(path, _)| path.to_string_lossy().ends_with(suffix)).collect()
    }

    /// Harms the file of that kind with that number. `harm` is given its size.
    pub fn harm(&mut self, node: NodeId, (suffix, number): (&str, usize), harm: impl Fn(u64) -> Harm) {
        let (path, size) = self.files(node, suffix).swap_remove(number);
        assert!(self.cluster.harm(node, P, &path, harm(size)));
    }
}

/// Tells a story once for each disk operation that broker A makes in it, cutting A's power at that operation. The story
/// gets a script that `prepare` has set up, and `check` gets it with A down.
pub fn cut_power_at_each_operation(prepare: fn(&mut Script), story: fn(&mut Script), check: fn(&mut Script)) {
    for operations in 0.. {
        let mut script = Script::build(config(&[]), operations);
        prepare(&mut script);
        script.cluster.machine(A).armed = Death::PowerCut;
        script.disk(A).crash_after(operations);
        story(&mut script);
        if script.cluster.is_running(A) {
            return assert!(operations > 3, "the story hardly touches the disk");
        }
        check(&mut script);
    }
}
