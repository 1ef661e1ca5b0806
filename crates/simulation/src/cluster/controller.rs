//! The real decisions, over a model of the quorum: one log, in which a change may land late, or after its author has
//! been deposed, or never.

use std::sync::Arc;

use skidway_decisions::{Command, Decider, Draft, check_epoch};
use skidway_model::metadata::{self, AuditEdit, Change, Metadata, OrderKind, PartitionState, Record, ReplicaEvent};
use skidway_model::{BrokerEpoch, ClusterId, Moment, NodeId, Now, Offset, Timestamp};

use super::{Action, CONTROLLER, Cluster, Event, Message, Pid, Settings, WALL_ORIGIN_MS};
use crate::counters::Counter;

pub(super) struct Controller {
    pub committed: Arc<Metadata>,
    decider: Decider,
    /// Counts failovers.
    term: u64,
    inbox: Vec<Input>,
    /// The round whose change is on its way to the log.
    proposed: Option<Round>,
}

enum Input {
    Message(NodeId, Pid, Message),
    Dead(Vec<(NodeId, BrokerEpoch)>),
    Command(Command),
}

struct Round {
    inputs: Vec<Input>,
    /// Given out only once the change is committed.
    registered: Vec<(NodeId, Pid, BrokerEpoch)>,
    has_forced_election: bool,
}

impl Controller {
    pub fn new(overrides: &Settings) -> Self {
        let cluster = Some(ClusterId::from_u128(1));
        let committed = Arc::new(Metadata { cluster, overrides: overrides.clone(), ..Metadata::default() });
        Self { decider: Decider::new(&committed, Moment(0)), committed, term: 0, inbox: Vec::new(), proposed: None }
    }

    /// A refused input adds nothing to the draft. Its sender repeats it, or learns from the metadata.
    fn decide(&mut self, draft: &mut Draft, inputs: Vec<Input>) -> Round {
        let (decider, mut registered, mut has_forced_election) = (&mut self.decider, Vec::new(), false);
        for input in &inputs {
            match input {
                Input::Message(node, pid, Message::Register(registration)) => {
                    registered.extend(decider.register(draft, registration).map(|epoch| (*node, *pid, epoch)));
                }
                Input::Message(_, _, Message::Heartbeat(heartbeat)) => drop(decider.heartbeat(draft, *heartbeat)),
                Input::Message(node, _, Message::Reports(epoch, reports)) => {
                    drop(decider.reports(draft, *node, *epoch, reports));
                }
                Input::Message(..) => unreachable!("brokers send the controller nothing else"),
                Input::Dead(dead) => decider.found_dead(draft, dead),
                Input::Command(command) => {
                    let has_changed = decider.administer(draft, command, None).is_ok_and(|outcome| outcome.changed);
                    has_forced_election |= has_changed && matches!(command, Command::Elect { .. });
                }
            }
        }
        Round { inputs, registered, has_forced_election }
    }
}

impl Cluster {
    /// Another controller takes over, knowing only what is committed.
    pub fn fail_over(&mut self) {
        self.trace(format_args!("the controller fails over"));
        self.counters.count(Counter::Failover);
        let controller = &mut self.controller;
        controller.decider = Decider::new(&controller.committed, self.now);
        controller.term += 1;
        controller.inbox.clear();
        controller.proposed = None;
    }

    pub fn administer(&mut self, command: Command) {
        self.trace(format_args!("{command:?}"));
        self.controller.inbox.push(Input::Command(command));
    }

    /// The controller finds that nothing listens at these brokers' ports, and fences them at once.
    pub fn find_dead(&mut self, nodes: &[NodeId]) {
        let brokers = nodes.iter().filter_map(|node| self.controller.committed.brokers.get(node));
        self.controller.inbox.push(Input::Dead(brokers.map(|broker| (broker.id, broker.epoch)).collect()));
    }

    /// Decides on all that has arrived and all that is due, unless the last change is still being committed.
    pub fn run_round(&mut self) {
        let controller = &mut self.controller;
        if controller.proposed.is_some() {
            return;
        }
        let now = Now { moment: self.now, wall: Timestamp(WALL_ORIGIN_MS + self.now.0.cast_signed()) };
        let mut draft = controller.decider.draft(Arc::clone(&controller.committed), now);
        let inputs = std::mem::take(&mut controller.inbox);
        let round = controller.decide(&mut draft, inputs);
        controller.decider.tick(&mut draft);
        let Some(change) = draft.finish() else { return self.conclude(round) };
        controller.proposed = Some(round);
        let action = Action::Commit { term: controller.term, change: Arc::new(change) };
        self.outbox.push(Event { from: CONTROLLER, to: CONTROLLER, pid: 0, action });
    }

    pub(super) fn tell_controller(&mut self, node: NodeId, pid: Pid, message: Message) {
        let metadata = Arc::clone(self.metadata());
        let mut is_urgent = true;
        if let Message::Heartbeat(heartbeat) = message {
            if check_epoch(&metadata, node, heartbeat.epoch).is_err() {
                return self.send(CONTROLLER, node, pid, Message::Dismissed);
            }
            is_urgent = heartbeat.stopping || !metadata.is_active(node);
            if heartbeat.applied < metadata.version {
                self.send(CONTROLLER, node, pid, Message::Snapshot(metadata));
            }
        }
        self.counters
            .count_if(Counter::RetiredCameBack, matches!(message, Message::Register(_)) && self.is_retired(node));
        self.controller.inbox.push(Input::Message(node, pid, message));
        if is_urgent {
            self.run_round();
        }
    }

    pub(super) fn commit(&mut self, term: u64, change: &Arc<Change>) {
        let before = Arc::clone(self.metadata());
        let applied = Arc::make_mut(&mut self.controller.committed).apply(change);
        let is_own = term == self.controller.term;
        self.counters.count_if(Counter::ChangeSkipped, !applied);
        self.counters.count_if(Counter::LateChangeApplied, applied && !is_own);
        if applied {
            self.publish(&before, change);
        }
        match self.controller.proposed.take_if(|_| is_own) {
            Some(round) if applied => self.conclude(round),
            Some(round) => drop(self.controller.inbox.splice(..0, round.inputs)),
            None => {}
        }
        if !self.controller.inbox.is_empty() {
            self.run_round();
        }
    }

    fn conclude(&mut self, round: Round) {
        self.counters.count_if(Counter::ElectedByOperator, round.has_forced_election);
        for (node, pid, epoch) in round.registered {
            self.send(CONTROLLER, node, pid, Message::Registered(epoch, self.metadata().version));
        }
    }

    fn publish(&mut self, before: &Metadata, change: &Arc<Change>) {
        for record in &change.records {
            match record {
                Record::Partition { partition, state } => {
                    self.trace(format_args!("p{} is now {state:?}", partition.index));
                    if let Some(before) = before.partition(*partition) {
                        self.count_transition(before, state);
                    }
                }
                Record::Order(order) => match order.kind {
                    OrderKind::Trim { before } => {
                        self.counters.count(Counter::Trim);
                        self.oracle.note_trim(order.partition, before);
                    }
                    OrderKind::Erase(erasure) => self.oracle.note_erasure(order.partition, order.id, erasure, false),
                    OrderKind::Delete | OrderKind::Drop => {}
                },
                Record::Broker(broker)
                    if before.retired.get(&broker.id).is_some_and(|old| old.contains(&broker.directory)) =>
                {
                    self.oracle.violation.get_or_insert(format!("broker {} is back with a retired disk", broker.id));
                }
                Record::Audit(AuditEdit::Entry(entry)) => self.count_event(&entry.event),
                _ => {}
            }
        }
        for order in before.orders.values().filter(|order| !self.controller.committed.orders.contains_key(&order.id)) {
            match order.kind {
                OrderKind::Trim { before } => self.oracle.note_trim_confirmed(order.partition, before),
                OrderKind::Erase(erasure) => {
                    self.counters.count(Counter::ErasureConfirmed);
                    self.oracle.note_erasure(order.partition, order.id, erasure, true);
                }
                OrderKind::Delete | OrderKind::Drop => {}
            }
        }
        for id in self.partitions() {
            let [old, new] = [before, self.metadata()].map(|metadata| metadata.partition(id)?.remote.clone());
            if old != new || before.orders.len() > self.metadata().orders.len() {
                let [old, new] = [old, new].map(|log| log.map_or(Offset(0), |log| log.span.end_offset));
                self.counters.count_if(Counter::Uploaded, new > old);
                self.check_remote(id);
            }
            self.check_holders(id);
        }
        for node in self.nodes() {
            if let Some(pid) = self.process(node).map(|process| process.pid) {
                self.send(CONTROLLER, node, pid, Message::Change(Arc::clone(change)));
            }
        }
    }

    fn count_event(&mut self, event: &metadata::Event) {
        let metadata::Event::Replicas(event) = event else { return };
        self.counters.count(match event {
            ReplicaEvent::MovesOrdered { .. } => Counter::MoveOrdered,
            ReplicaEvent::MovesCancelled { .. } => Counter::MoveCancelled,
            ReplicaEvent::CountChanged { .. } => Counter::CountChanged,
            ReplicaEvent::DecommissionCancelled { .. } => Counter::DecommissionCancelled,
            ReplicaEvent::BrokerRemoved { is_dead: false, .. } => Counter::Decommissioned,
            ReplicaEvent::BrokerRemoved { is_dead: true, .. } => Counter::WrittenOff,
            _ => return,
        });
    }

    fn count_transition(&mut self, before: &PartitionState, after: &PartitionState) {
        let has_moved = after.moving.is_none() && after.replicas.iter().any(|node| before.is_adding(*node));
        self.counters.count_if(Counter::Moved, has_moved);
        let is_retargeted =
            before.moving.is_some() && !after.is_cancelling() && before.destination() != after.destination();
        self.counters.count_if(Counter::MoveRetargeted, is_retargeted);
        self.counters.count_if(Counter::IsrShrunk, !before.isr.is_subset(&after.isr));
        self.counters.count_if(Counter::IsrGrown, !after.isr.is_subset(&before.isr));
        self.counters.count_if(Counter::MinIsrChanged, before.min_isr != after.min_isr);
        let Some(leader) = after.leader.filter(|_| after.leader != before.leader) else { return };
        self.counters.count(if after.unclean_epoch != before.unclean_epoch && self.config.promise.unclean {
            Counter::ElectedUnclean
        } else if before.handover == Some(leader) {
            Counter::HandedOver
        } else if before.candidates.contains(&leader) {
            Counter::ElectedCandidate
        } else if before.eligible.contains(&leader) {
            Counter::ElectedEligible
        } else if before.leader.is_some_and(|former| after.isr.contains(&former)) {
            Counter::ElectedPreferred
        } else {
            Counter::ElectedFromIsr
        });
    }
}
