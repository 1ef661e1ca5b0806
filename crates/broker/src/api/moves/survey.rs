//! The cluster as the planner needs it, and a plan as the caller gets it.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, NodeId, PartitionId, Result};
use skidway_planner::{self as planner, Host, Layout, Load, Move, Obstacle, Partition};
use skidway_proto::cluster::{PartitionKey, SizesQuestion};
use skidway_proto::v1::{self, Finding};

use super::{MAX_MOVES, label, topic_name};
use crate::api::describe::{self, numbers};
use crate::api::health::{brokers, finding};
use crate::api::inspection::{self, Question};
use crate::node::Node;

pub struct Survey {
    pub metadata: Arc<Metadata>,
    layout: Layout,
}

impl Survey {
    /// Fails unless a controller is active and every broker that is up answers, so that no plan rests on a guess.
    pub async fn take(node: &Node) -> Result<Self> {
        describe::quorum(node).await?;
        let metadata = node.metadata()?;
        let active = metadata.brokers.keys().copied().filter(|broker| metadata.is_active(*broker)).collect();
        let answers =
            inspection::ask(node, &metadata, active, inspection::PATIENCE, Question::Sizes(SizesQuestion {})).await;

        let mut hosts: BTreeMap<_, _> = (metadata.brokers.values())
            .map(|broker| (broker.id, Host { rack: broker.rack.clone(), ..Host::default() }))
            .collect();
        let mut sizes: BTreeMap<PartitionId, BTreeMap<NodeId, u64>> = BTreeMap::new();
        for (broker, answer) in answers {
            let (answer, host) = (answer?.sizes.unwrap_or_default(), hosts.entry(broker).or_default());
            (host.used_bytes, host.capacity_bytes) = (answer.used_bytes, answer.capacity_bytes);
            host.is_open = !metadata.is_leaving(broker);
            for replica in answer.replicas {
                let bytes = replica.disk_bytes.saturating_sub(replica.overhead_bytes);
                sizes.entry(PartitionKey::parse(replica.partition.as_ref())?).or_default().insert(broker, bytes);
            }
        }
        let mut partitions = BTreeMap::new();
        for (id, state) in metadata.partitions() {
            let held = sizes.remove(&id).unwrap_or_default();
            let bytes = held.values().copied().max().unwrap_or(0);
            for broker in state.destination().iter().filter(|broker| !state.isr.contains(broker)) {
                let to_come = bytes - held.get(broker).copied().unwrap_or(0);
                hosts.entry(*broker).and_modify(|host| host.used_bytes += to_come);
            }
            let is_settled = state.leader.is_some() && state.moving.is_none();
            partitions.insert(id, Partition { id, replicas: state.destination().to_vec(), bytes, is_settled });
        }
        Ok(Self { metadata, layout: Layout { hosts, partitions } })
    }

    /// Plans away from the async workers.
    pub async fn plan<T: Send + 'static>(
        self,
        node: &Node,
        plan: impl FnOnce(&Layout) -> T + Send + 'static,
    ) -> (Self, T) {
        let job = move || {
            let planned = plan(&self.layout);
            (self, planned)
        };
        node.blocking(job).await
    }

    /// For moves that a user has chosen. A broker that is not open is the controller's to refuse.
    pub fn check_room(&self, moves: &[Move]) -> Result<()> {
        for (broker, forecast) in self.layout.forecast(moves) {
            let Some(host) = self.layout.hosts.get(&broker).filter(|host| host.is_open) else { continue };
            let (needed, room) = (forecast.incoming_bytes, host.capacity_bytes.saturating_sub(host.used_bytes));
            if needed > room {
                let message = format!(
                    "broker {broker} would get {needed} bytes, and has room for {room} (storage.max.bytes, \
                     storage.min.free.bytes); nothing was moved\n  `skidway retention report` shows each broker's room"
                );
                return Err(Error::new(ErrorCode::LimitReached, message));
            }
        }
        Ok(())
    }

    /// `failure` goes on from the partition's name.
    pub fn refusal(&self, obstacle: Obstacle, failure: &str) -> Error {
        let (code, cause) = match obstacle {
            Obstacle::NoBroker(_) => {
                let open = self.layout.hosts.values().filter(|host| host.is_open).count();
                let cause = format!(
                    "no other broker could hold it (brokers that are up and not leaving: {open} of {})",
                    self.layout.hosts.len()
                );
                (ErrorCode::NotEnoughBrokers, cause)
            }
            Obstacle::NoRoom(id) => {
                (ErrorCode::LimitReached, format!("no other broker has room for its {} bytes", self.layout.bytes(id)))
            }
        };
        let name = label(&self.metadata, obstacle.partition());
        let advice = "start another broker, or have fewer replicas (`skidway topic set-replicas`)";
        Error::new(code, format!("{name} {failure}: {cause}; nothing was changed\n  {advice}"))
    }

    pub fn describe(&self, moves: &[Move]) -> v1::MovePlan {
        let mut to_send: BTreeMap<Option<NodeId>, u64> = BTreeMap::new();
        for planned in moves {
            let leader = self.metadata.partition(planned.partition).and_then(|state| state.leader);
            *to_send.entry(leader).or_default() +=
                self.layout.bytes(planned.partition) * planned.added().count() as u64;
        }
        let load = |Load { replicas, leaders, bytes }| Some(v1::BrokerLoad { replicas, leaders, bytes });
        let brokers = self.layout.forecast(moves).into_iter().map(|(broker, forecast)| v1::BrokerForecast {
            broker: broker.0,
            rack: self.layout.hosts.get(&broker).and_then(|host| host.rack.clone()).unwrap_or_default(),
            before: load(forecast.before),
            after: load(forecast.after),
            incoming_bytes: forecast.incoming_bytes,
        });
        let listed = moves.iter().take(MAX_MOVES).map(|planned| v1::PartitionMove {
            topic: topic_name(&self.metadata, planned.partition),
            topic_id: planned.partition.topic.to_string(),
            partition: Some(planned.partition.index),
            from_replicas: numbers(&planned.from),
            to_replicas: numbers(&planned.to),
        });
        let mut listed: Vec<_> = listed.collect();
        listed.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        v1::MovePlan {
            moves: listed,
            move_count: moves.len() as u32,
            copy_bytes: to_send.values().sum(),
            bottleneck_bytes: to_send.values().copied().max().unwrap_or(0),
            throttle_bytes_per_second: self.metadata.cluster_settings().move_bytes_per_second,
            brokers: brokers.collect(),
            warnings: self.rack_warning(moves).into_iter().collect(),
            metadata_version: self.metadata.version.0,
        }
    }

    fn rack_warning(&self, moves: &[Move]) -> Option<Finding> {
        let is_spread = self.layout.spread_test();
        let crowded: Vec<_> = moves.iter().filter(|planned| !is_spread(&planned.to)).collect();
        let first = label(&self.metadata, crowded.first()?.partition);
        Some(finding(
            "racks_shared",
            format!("{} will be in fewer racks than it could be", and_more(first, crowded.len())),
            [],
        ))
    }

    /// What a rebalancing with these moves does not mend.
    pub fn left_out(&self, moves: &[Move], postponed: usize) -> Vec<Finding> {
        let mut findings = Vec::new();
        let closed: Vec<_> = self.layout.hosts.iter().filter(|(_, host)| !host.is_open).map(|(id, _)| *id).collect();
        if !closed.is_empty() {
            let message = format!("left out as down or leaving, with the partitions there: {}", brokers(&closed));
            findings.push(finding("brokers_left_out", message, &closed));
        }
        let unsettled: Vec<_> = self.layout.partitions.values().filter(|partition| !partition.is_settled).collect();
        if let Some(first) = unsettled.first() {
            let names = and_more(label(&self.metadata, first.id), unsettled.len());
            findings.push(finding(
                "partitions_left_out",
                format!("left out as moving or without a leader: {names}"),
                [],
            ));
        }
        let cramped = planner::cramped(&self.layout, moves);
        if !cramped.is_empty() {
            let message = format!("short of room, and so perhaps of its share: {}", brokers(&cramped));
            findings.push(finding("short_of_room", message, &cramped));
        }
        if postponed > 0 {
            let message = format!("a plan has at most {MAX_MOVES} moves; rebalance again for the other {postponed}");
            findings.push(finding("plan_partial", message, []));
        }
        findings
    }

    pub fn departure_warnings(&self, broker: NodeId) -> Vec<Finding> {
        let mut findings = Vec::new();
        let awaiting = self.metadata.partitions().filter(|(_, state)| {
            state.leader.is_none() && (state.eligible.contains(&broker) || state.candidates.contains(&broker))
        });
        let awaiting: Vec<_> = awaiting.map(|(id, _)| id).collect();
        if let Some(first) = awaiting.first() {
            let names = and_more(label(&self.metadata, *first), awaiting.len());
            let message = format!("{names} has no leader, and broker {broker} may hold its only copy of some records");
            findings.push(finding("records_at_risk", message, [&broker]));
        }
        if self.metadata.controllers.contains_key(&broker) {
            let message = format!("node {broker} is a controller too, and stays one: see `skidway controller --help`");
            findings.push(finding("stays_controller", message, [&broker]));
        }
        findings
    }
}

/// The first of `count` partitions, for them all.
fn and_more(first: String, count: usize) -> String {
    if count > 1 { format!("{first} (and {} more)", count - 1) } else { first }
}
