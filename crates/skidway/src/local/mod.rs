//! A cluster of `skidway serve` processes on this machine, as children of the caller.
//!
//! Brokers have the ids 1, 2, ... and controllers 101, 102, ... Each node keeps its ports, its directory and its log
//! file across restarts. Nothing here runs in the background: the caller acts on a [`Node`], and asks what became of
//! it.

mod node;
mod ports;
mod probe;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use skidway_model::NodeId;

pub use node::{Node, Role, State, shell_word};
pub use ports::{MAX_BROKERS, Ports};
pub use probe::http_get;

const FIRST_CONTROLLER_ID: u32 = 101;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What cluster to make.
pub struct Plan {
    /// The `skidway` binary.
    pub program: PathBuf,
    /// Gets a directory and a log file for each node.
    pub data_dir: PathBuf,
    pub controllers: u16,
    pub brokers: u16,
    pub ports: Ports,
    /// `NAME=VALUE`, for every node.
    pub settings: Vec<String>,
}

/// The nodes of one cluster. Dropping it kills them.
pub struct Cluster {
    nodes: Vec<Node>,
    /// Counts every node that there ever was. Its ports are held, so that those of a node that is down go to no other
    /// cluster.
    plan: Plan,
}

impl Cluster {
    /// Lays the cluster out, and starts nothing.
    pub fn new(plan: Plan) -> Result<Self> {
        ensure!(matches!(plan.controllers, 1 | 3 | 5), "a cluster has 1, 3 or 5 controllers, not {}", plan.controllers);
        ensure!(plan.brokers <= MAX_BROKERS, "a local cluster has at most {MAX_BROKERS} brokers, not {}", plan.brokers);

        let quorum = quorum(&plan, (0..plan.controllers).map(controller_id));
        let controllers = (0..plan.controllers)
            .map(|index| Node::new(&plan, controller_id(index), plan.ports.controller(index), &quorum));
        let brokers =
            (0..plan.brokers).map(|index| Node::new(&plan, broker_id(index), plan.ports.broker(index), &quorum));
        let nodes = controllers.chain(brokers).collect();
        Ok(Self { nodes, plan })
    }

    /// Lays out one more node, with the next id of its role, and does not start it. Its `--controllers` names those
    /// that have not been removed, and never itself.
    pub fn add(&mut self, role: Role) -> Result<&mut Node> {
        let plan = &mut self.plan;
        let count = if role == Role::Broker { &mut plan.brokers } else { &mut plan.controllers };
        let index = *count;
        ensure!(index < MAX_BROKERS, "a local cluster has ports for {MAX_BROKERS} nodes of each role");
        *count += 1;
        let (id, addresses) = match role {
            Role::Broker => (broker_id(index), plan.ports.broker(index)),
            Role::Controller => (controller_id(index), plan.ports.controller(index)),
        };
        let controllers = self.nodes.iter().filter(|node| node.role() == Role::Controller).map(Node::id);
        let quorum = quorum(plan, controllers);
        self.nodes.push(Node::new(plan, id, addresses, &quorum));
        self.node(id)
    }

    /// Kills a node if it runs, and forgets it. Its files stay, and its id and ports go to no other.
    pub fn remove(&mut self, id: NodeId) {
        self.nodes.retain(|node| node.id() != id);
    }

    /// The controllers, then the brokers, then the nodes that were added.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn nodes_mut(&mut self) -> &mut [Node] {
        &mut self.nodes
    }

    pub fn node(&mut self, id: NodeId) -> Result<&mut Node> {
        let ids: Vec<_> = self.nodes.iter().map(|node| node.id().to_string()).collect();
        let node = self.nodes.iter_mut().find(|node| node.id() == id);
        node.with_context(|| format!("there is no node {id}; the nodes are {}", ids.join(", ")))
    }

    /// The brokers' client addresses.
    pub fn bootstrap(&self) -> Vec<String> {
        self.nodes.iter().filter_map(Node::client_address).map(|address| address.to_string()).collect()
    }

    /// The brokers' addresses for Kafka's clients.
    pub fn kafka_bootstrap(&self) -> Vec<String> {
        self.nodes.iter().filter_map(Node::kafka_address).map(|address| address.to_string()).collect()
    }

    /// Starts every node that is down, or none if one of their ports is taken.
    pub fn start_all(&mut self) -> Result<()> {
        self.nodes.iter().filter(|node| node.state() == State::Down).try_for_each(Node::check_ports)?;
        let is_new = self.nodes.iter().all(|node| node.state() == State::Down && !node.data_dir().exists());
        let flag = is_new.then_some("--new-cluster");
        self.nodes.iter_mut().filter(|node| node.state() == State::Down).try_for_each(|node| node.start_with(flag))
    }

    /// Waits until every running node is ready, or until `is_cancelled`. A node that exits meanwhile is an error that
    /// quotes its log.
    pub fn wait_ready(&mut self, timeout: Duration, is_cancelled: impl Fn() -> bool) -> Result<()> {
        let deadline = Instant::now() + timeout;
        while !is_cancelled() {
            self.nodes.iter_mut().try_for_each(Node::check_alive)?;
            let mut running = self.nodes.iter().filter(|node| node.state() == State::Running);
            let Some((node, reason)) = running.find_map(|node| Some((node, node.readiness().err()?))) else { break };
            ensure!(
                Instant::now() < deadline,
                "{node} is not ready after {}: {reason:#}; its log is {}",
                humantime::format_duration(timeout),
                node.log_path().display()
            );
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Stops every node gracefully: brokers first, since they need the controllers to hand over. The error is that of
    /// the first node that did not stop cleanly; all are down even then.
    pub fn stop_all(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for role in [Role::Broker, Role::Controller] {
            let mut stopping: Vec<_> = self.nodes.iter_mut().filter(|node| node.role() == role).collect();
            stopping.retain_mut(|node| node.terminate().is_ok());
            for node in stopping {
                outcome = outcome.and(node.wait_stopped());
            }
        }
        outcome
    }
}

fn broker_id(index: u16) -> NodeId {
    NodeId(u32::from(index) + 1)
}

fn controller_id(index: u16) -> NodeId {
    NodeId(FIRST_CONTROLLER_ID + u32::from(index))
}

/// The value of `--controllers`.
fn quorum(plan: &Plan, controllers: impl Iterator<Item = NodeId>) -> String {
    let entry = |id: NodeId| format!("{id}@{}", plan.ports.controller((id.0 - FIRST_CONTROLLER_ID) as u16).cluster);
    controllers.map(entry).collect::<Vec<_>>().join(",")
}
