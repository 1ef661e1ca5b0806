//! The seeded simulation: one number decides the cluster, the faults, and the time that every event takes.
//!
//! A run has two parts. During the first, clients work while faults come and go. Then the faults stop, and the cluster
//! has a limited time to settle every write and bring every replica back, with no operator.

mod consumers;
mod faults;
mod moves;
mod network;
mod plan;
mod producers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use skidway_model::{Moment, NodeId, PartitionId, Result};
use skidway_storage::Appended;

use crate::cluster::{Answer, Attempt, CONTROLLER, Cluster, Event};
use crate::counters::Counters;
use consumers::Consumer;
use faults::Troubles;
use network::Network;
use plan::Plan;
use producers::Producer;

const BROKER_TICK_MS: u64 = 200;
const CONTROLLER_TICK_MS: u64 = 100;
const AUDIT_MS: u64 = 500;

/// How long the cluster has to converge. A replica that has failed again and again pauses for up to 30 s each time.
const HEALING_MS: u64 = 120_000;

/// What came of one seed.
#[derive(Debug)]
pub struct Run {
    /// The invariant that was broken, if one was.
    pub violation: Option<String>,
    pub counters: Counters,
    /// A hash of every step.
    pub digest: u64,
}

pub fn replay_command(seed: u64) -> String {
    format!("cargo run --release -p skidway-simulation -- --seed {seed} --trace")
}

/// Runs one seed. With `tracing`, it prints every step.
pub fn run(seed: u64, tracing: bool) -> Run {
    let mut simulation = Simulation::new(seed, tracing);
    let violation = simulation.play().err().map(|fault| format!("at {} ms, {fault}", simulation.cluster.now.0));
    Run { violation, digest: simulation.cluster.digest(), counters: simulation.cluster.counters }
}

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn within(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0.random_range(range)
    }

    fn percent(&mut self, chance: u64) -> bool {
        self.within(0..=99) < chance
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() as u64 - 1) as usize].clone()
    }
}

enum Step {
    Event(Event),
    /// The timers of a broker or of the controller.
    Tick(NodeId),
    Fault,
    /// Looks at what has been repaired and, once faults have stopped, at whether the cluster has converged.
    Audit,
    Produce(usize),
    Write(NodeId, PartitionId, Attempt),
    Written(u64, Result<Appended>),
    Consume(usize),
}

struct Simulation {
    plan: Plan,
    dice: Dice,
    cluster: Cluster,
    /// By time, and then in the order of scheduling.
    agenda: BTreeMap<(u64, u64), Box<Step>>,
    scheduled: u64,
    network: Network,
    troubles: BTreeMap<NodeId, Troubles>,
    store_trouble_ends: u64,
    producers: Vec<Producer>,
    consumers: Vec<Consumer>,
    /// The source of producer ids, attempt ids and values.
    last_id: u64,
}

impl Simulation {
    fn new(seed: u64, tracing: bool) -> Self {
        let mut dice = Dice(Xoshiro256PlusPlus::seed_from_u64(seed));
        let plan = Plan::draw(&mut dice);
        let mut cluster = Cluster::new(plan.config.clone(), dice.within(0..=u64::MAX));
        cluster.tracing = tracing;
        cluster.trace(format_args!("{plan:#?}"));
        let troubles = cluster.nodes().chain([CONTROLLER]).map(|node| (node, Troubles::default())).collect();
        let (agenda, network, producers, consumers) = Default::default();
        let mut simulation = Self {
            plan,
            dice,
            cluster,
            agenda,
            scheduled: 0,
            network,
            troubles,
            store_trouble_ends: 0,
            producers,
            consumers,
            last_id: 0,
        };
        for node in simulation.cluster.nodes().chain([CONTROLLER]) {
            simulation.after(0..=BROKER_TICK_MS, Step::Tick(node));
        }
        for id in simulation.cluster.partitions() {
            simulation.add_producers(id);
            simulation.add_consumers(id);
        }
        simulation.after(600..=1500, Step::Fault);
        simulation.after(0..=0, Step::Audit);
        simulation
    }

    fn play(&mut self) -> std::result::Result<(), String> {
        while let Some(((time, _), step)) = self.agenda.pop_first() {
            self.cluster.now = Moment(time);
            match *step {
                Step::Event(event) => self.arrive(event),
                Step::Tick(node) => self.tick(node),
                Step::Fault => self.strike(),
                Step::Audit => match self.audit() {
                    Ok(()) => return Ok(()),
                    Err(fault) if time > self.plan.stormy_ms + HEALING_MS => {
                        return Err(format!("no recovery: {fault}"));
                    }
                    Err(_) => self.after(AUDIT_MS..=AUDIT_MS, Step::Audit),
                },
                Step::Produce(producer) => self.produce(producer),
                Step::Write(node, id, attempt) => match self.paused_until(node) {
                    Some(time) => self.at(time, Step::Write(node, id, attempt)),
                    None => self.cluster.produce(node, id, attempt),
                },
                Step::Written(attempt, result) => self.hear_answer(attempt, result),
                Step::Consume(consumer) => self.consume(consumer),
            }
            for answer in std::mem::take(&mut self.cluster.answers) {
                match answer {
                    Answer::Write(attempt, result) => self.send_for_client(Step::Written(attempt.id, result)),
                    Answer::Read(reader, outcome) => self.take_records(reader, outcome),
                }
            }
            for event in std::mem::take(&mut self.cluster.outbox) {
                self.dispatch(event);
            }
            self.cluster.oracle.violation.take().map_or(Ok(()), Err)?;
        }
        unreachable!("the ticks go on for ever")
    }

    fn tick(&mut self, node: NodeId) {
        if let Some(time) = self.paused_until(node) {
            return self.at(time, Step::Tick(node));
        }
        if node == CONTROLLER {
            self.cluster.run_round();
            return self.after(CONTROLLER_TICK_MS..=CONTROLLER_TICK_MS, Step::Tick(node));
        }
        self.tend(node);
        self.cluster.tick(node);
        if self.dice.percent(if self.is_stormy() { self.plan.scrub_percent } else { 100 }) {
            self.cluster.partitions().for_each(|id| self.cluster.scrub(node, id));
        }
        self.after(BROKER_TICK_MS..=BROKER_TICK_MS + 5, Step::Tick(node));
    }

    /// `Ok` once the faults have stopped and the cluster has converged.
    fn audit(&mut self) -> std::result::Result<(), String> {
        if self.cluster.metadata().topics.is_empty() {
            self.cluster.administer(self.plan.config.create_topic());
        }
        self.cluster.note_repairs();
        let converged = if self.is_stormy() { Err(String::new()) } else { self.cluster.check_converged() };
        // After an unclean election a producer's retry can store an erased value again.
        if !self.plan.config.promise.unclean
            && let Err(violation) = self.cluster.check_erased_bytes(converged.is_ok())
        {
            self.cluster.oracle.violation.get_or_insert(violation);
            return Err(String::new());
        }
        converged?;
        self.check_producers_done()?;
        self.check_consumers_done()
    }

    fn now(&self) -> u64 {
        self.cluster.now.0
    }

    fn is_stormy(&self) -> bool {
        self.now() < self.plan.stormy_ms
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn at(&mut self, time: u64, step: Step) {
        self.scheduled += 1;
        self.agenda.insert((time, self.scheduled), Box::new(step));
    }

    fn after(&mut self, delay_ms: RangeInclusive<u64>, step: Step) {
        let time = self.now() + self.dice.within(delay_ms);
        self.at(time, step);
    }

    /// Where a client with a view of its own might look for the leader: at one that believes it leads, rightly or not.
    fn find_leader(&mut self, id: PartitionId) -> NodeId {
        let nodes: Vec<_> = self.cluster.nodes().collect();
        let leads = |node: &NodeId| self.cluster.replica(*node, id).is_some_and(|replica| replica.is_leader());
        let leaders: Vec<_> = nodes.iter().copied().filter(leads).collect();
        self.dice.pick(if leaders.is_empty() { &nodes } else { &leaders })
    }
}
