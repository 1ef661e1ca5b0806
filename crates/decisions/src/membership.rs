//! Which brokers are in the cluster and running: registration, heartbeats and fencing.
//!
//! A registered broker is fenced until a heartbeat shows that it knows so, and is then active until it falls silent,
//! is found dead, or asks to stop. Only an active broker is in any ISR.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use skidway_model::control::Registration;
use skidway_model::metadata::{Broker, BrokerState, Metadata, Record};
use skidway_model::{BrokerEpoch, Error, ErrorCode, IncarnationId, MetadataVersion, Moment, NodeId, Result};

use super::partition::{Log, revise_all, withdraw};
use super::{Draft, moves, upgrade};

/// The most brokers that a cluster registers.
pub const MAX_BROKERS: usize = 1000;

/// How many of a broker's earlier processes are recognized if their registrations turn up again.
const REMEMBERED_INCARNATIONS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub node: NodeId,
    pub epoch: BrokerEpoch,
    /// What the broker has applied to its replicas.
    pub applied: MetadataVersion,
    pub stopping: bool,
}

/// Refuses all but the broker's latest registration (R6).
pub fn check_epoch(metadata: &Metadata, node: NodeId, epoch: BrokerEpoch) -> Result<()> {
    let fault = match metadata.brokers.get(&node) {
        Some(broker) if broker.epoch == epoch => return Ok(()),
        Some(broker) => format!("has registered again, in epoch {}", broker.epoch),
        None if metadata.retired.contains_key(&node) => return Err(removed(node)),
        None => "is not registered".to_owned(),
    };
    Err(Error::new(ErrorCode::StaleBroker, format!("broker {node} called in epoch {epoch}, but {fault}")))
}

fn removed(node: NodeId) -> Error {
    let message = format!(
        "broker {node} has been decommissioned, and its data directory is of no more use to the cluster; to add the \
         broker again, start it on an empty one"
    );
    Error::new(ErrorCode::WrongIdentity, message)
}

#[derive(Clone, Debug)]
pub(super) struct Membership {
    /// When each broker was last heard. One that was found dead has no entry.
    heard: BTreeMap<NodeId, Moment>,
    /// For each fenced registration, a committed version in which it is fenced. A heartbeat from before that, which
    /// may be a dead process's last, does not make it active.
    fenced_in: BTreeMap<BrokerEpoch, MetadataVersion>,
    replaced: BTreeMap<NodeId, VecDeque<IncarnationId>>,
    /// The session timeout at the last look for silent brokers.
    timeout: Duration,
}

impl Membership {
    pub(super) fn new(metadata: &Metadata, now: Moment) -> Self {
        let heard = active(metadata).map(|node| (node, now)).collect();
        let timeout = metadata.cluster_settings().broker_session_timeout;
        Self { heard, fenced_in: BTreeMap::new(), replaced: BTreeMap::new(), timeout }
    }

    pub(super) fn note_fenced(&mut self, committed: &Metadata) {
        let fenced = committed.brokers.values().filter(|broker| broker.state == BrokerState::Fenced);
        let version = |epoch| self.fenced_in.get(&epoch).copied().unwrap_or(committed.version);
        self.fenced_in = fenced.map(|broker| (broker.epoch, version(broker.epoch))).collect();
    }

    pub(super) fn register(&mut self, draft: &mut Draft, new: &Registration, now: Moment) -> Result<BrokerEpoch> {
        let metadata = draft.metadata();
        let node = new.node;
        check_admission(metadata, new)?;
        let mut vouched = None;
        let is_emptied = metadata.brokers.get(&node).is_some_and(|old| old.directory != new.directory);
        if let Some(old) = metadata.brokers.get(&node) {
            if (old.incarnation, old.directory) == (new.incarnation, new.directory) {
                return Ok(old.epoch);
            }
            if self.heard_within(node, metadata.cluster_settings().broker_session_timeout, now) {
                self.check_succession(old, new)?;
            }
            // A marker speaks only of the directory and the registration that it was written in (R9).
            let marker = new.clean_shutdown.as_ref();
            vouched = marker.filter(|marker| marker.epoch == old.epoch && new.directory == old.directory);
            let replaced = self.replaced.entry(node).or_default();
            replaced.push_front(old.incarnation);
            replaced.truncate(REMEMBERED_INCARNATIONS);
        }

        let epoch = metadata.last_broker_epoch.next();
        self.heard.insert(node, now);
        draft.record(Record::Broker(Broker {
            id: node,
            epoch,
            directory: new.directory,
            incarnation: new.incarnation,
            client_address: new.client_address.clone(),
            cluster_address: new.cluster_address.clone(),
            kafka_addresses: new.kafka_addresses.clone(),
            console_url: new.console_url.clone(),
            rack: new.rack.clone(),
            state: BrokerState::Fenced,
            settings: new.settings.clone(),
            versions: new.versions.clone(),
        }));
        moves::note_alive(draft, node);
        revise_all(
            draft,
            |_, state| [&state.isr, &state.eligible, &state.candidates].iter().any(|nodes| nodes.contains(&node)),
            |id, state| {
                let is_intact = vouched.is_some_and(|marker| marker.intact.contains(&id));
                withdraw(state, node, if is_intact { Log::Intact } else { Log::Suspect });
                state.emptied.extend(is_emptied.then_some(node));
            },
        );
        Ok(epoch)
    }

    /// Whether `new` may replace a registration that was heard from lately. The refusals lapse with its session.
    ///
    /// In the same directory, the lock proves the older process dead. But the older one may be the sender, whose
    /// request was held up. The controller's service turns those away, and safety does not rest on it: the running
    /// process would be taken out of its ISRs, and stop when it heard that it had been replaced.
    fn check_succession(&self, old: &Broker, new: &Registration) -> Result<()> {
        let node = new.node;
        let is_outdated = self.replaced.get(&node).is_some_and(|replaced| replaced.contains(&new.incarnation))
            || new.clean_shutdown.as_ref().is_some_and(|marker| marker.epoch < old.epoch);
        let message = if old.directory != new.directory && old.state != BrokerState::Stopping {
            format!(
                "node id {node} is in use by a running broker at {}, with another data directory; stop that broker, \
                 or give this one its own --node-id",
                old.cluster_address
            )
        } else if is_outdated && old.state == BrokerState::Active {
            format!("broker {node} is running in epoch {}, and this registration is from before that", old.epoch)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorCode::Unavailable, message))
    }

    pub(super) fn heartbeat(&mut self, draft: &mut Draft, heartbeat: Heartbeat, now: Moment) -> Result<()> {
        let Heartbeat { node, epoch, applied, stopping } = heartbeat;
        check_epoch(draft.metadata(), node, epoch)?;
        self.heard.insert(node, now);
        match draft.metadata().brokers[&node].state {
            BrokerState::Stopping => {}
            _ if stopping => take_out(draft, &[node], BrokerState::Stopping),
            BrokerState::Fenced if self.fenced_in.get(&epoch).is_some_and(|version| applied >= *version) => {
                self.fenced_in.remove(&epoch);
                draft.record(Record::BrokerState { node, state: BrokerState::Active });
                moves::note_alive(draft, node);
                revise_all(draft, |_, state| state.leader.is_none() && state.eligible.contains(&node), |_, _| {});
            }
            BrokerState::Fenced | BrokerState::Active => {}
        }
        Ok(())
    }

    pub(super) fn end_sessions(&mut self, draft: &Draft, dead: &[(NodeId, BrokerEpoch)]) {
        for (node, _) in dead.iter().filter(|(node, epoch)| check_epoch(draft.metadata(), *node, *epoch).is_ok()) {
            self.heard.remove(node);
        }
    }

    pub(super) fn fence_silent(&mut self, draft: &mut Draft, now: Moment) {
        let timeout = draft.metadata().cluster_settings().broker_session_timeout;
        // The brokers have been pacing their heartbeats by the longer timeout.
        if timeout < std::mem::replace(&mut self.timeout, timeout) {
            self.heard.values_mut().for_each(|heard| *heard = now);
        }
        let silent: Vec<_> = active(draft.metadata()).filter(|node| !self.heard_within(*node, timeout, now)).collect();
        if !silent.is_empty() {
            take_out(draft, &silent, BrokerState::Fenced);
        }
    }

    /// The active brokers that show no sign of falling silent.
    pub(super) fn responsive(&self, metadata: &Metadata, now: Moment) -> BTreeSet<NodeId> {
        let lately = metadata.cluster_settings().broker_session_timeout / 2;
        active(metadata).filter(|node| self.heard_within(*node, lately, now)).collect()
    }

    fn heard_within(&self, node: NodeId, span: Duration, now: Moment) -> bool {
        self.heard.get(&node).is_some_and(|heard| now.since(*heard) < span)
    }
}

fn active(metadata: &Metadata) -> impl Iterator<Item = NodeId> {
    metadata.brokers.keys().copied().filter(|node| metadata.is_active(*node))
}

fn check_admission(metadata: &Metadata, new: &Registration) -> Result<()> {
    let node = new.node;
    let Some(cluster) = metadata.cluster else {
        return Err(Error::new(ErrorCode::NoController, "the controllers have not founded the cluster yet"));
    };
    if let Some(foreign) = new.cluster.filter(|claimed| *claimed != cluster) {
        let message = format!(
            "the data directory of broker {node} belongs to cluster {foreign}, and these controllers to cluster \
             {cluster}; check --controllers and --data-dir"
        );
        return Err(Error::new(ErrorCode::WrongIdentity, message));
    }
    if metadata.retired.get(&node).is_some_and(|directories| directories.contains(&new.directory)) {
        return Err(removed(node));
    }
    upgrade::check_fit(metadata, node, &new.versions)?;
    if metadata.brokers.len() >= MAX_BROKERS && !metadata.brokers.contains_key(&node) {
        let message = format!("broker {node} cannot join: the cluster has {MAX_BROKERS} brokers, which is the limit");
        return Err(Error::new(ErrorCode::LimitReached, message));
    }
    Ok(())
}

/// Moves everything off the brokers, all in one step, so that none of them is elected in another's place.
fn take_out(draft: &mut Draft, nodes: &[NodeId], state: BrokerState) {
    for &node in nodes {
        draft.record(Record::BrokerState { node, state });
    }
    revise_all(
        draft,
        |_, state| nodes.iter().any(|node| state.isr.contains(node)),
        |_, state| nodes.iter().for_each(|node| withdraw(state, *node, Log::Intact)),
    );
}
