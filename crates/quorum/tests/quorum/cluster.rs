//! Controllers that can be killed. Each has a runtime of its own, and dropping that is a crash.
//!
//! A controller's port stays bound while it is down, so that no other test can take it.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skidway_model::metadata::{Change, ControllerChange, Metadata, PartitionState, Record, Topic};
use skidway_model::versions::Versions;
use skidway_model::{NodeId, Result, TopicId};
use skidway_proto::cluster::quorum_service_client::QuorumServiceClient;
use skidway_proto::cluster::{QuorumProbeRequest, QuorumProbeResponse};
use skidway_proto::transport;
use skidway_quorum::{Quorum, QuorumConfig, Role};
use skidway_storage::{DataDir, KnownCluster};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tonic::service::RoutesBuilder;
use tonic::transport::Channel;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Dropped in this order: the tasks die before the handle could ask them for a clean stop.
struct Running {
    server: Option<Runtime>,
    runtime: Runtime,
    quorum: Quorum,
}

pub struct Cluster {
    running: BTreeMap<u32, Running>,
    listeners: BTreeMap<u32, TcpListener>,
    former_listeners: Vec<TcpListener>,
    /// This and the next three are what a controller is started with.
    pub controllers: BTreeMap<NodeId, String>,
    pub versions: Versions,
    pub listen_first: Duration,
    pub snapshot_every: u64,
    /// For the test's own calls.
    pub runtime: Runtime,
    dir: TempDir,
}

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn topic(name: &str) -> Record {
    let partitions = vec![PartitionState::default(); 3];
    Record::TopicCreated(Topic { id: TopicId::random(), name: name.into(), settings: BTreeMap::new(), partitions })
}

impl Cluster {
    /// Controllers 1 to `size`, none of them started.
    pub fn new(size: u32) -> Self {
        let mut cluster = Self {
            running: BTreeMap::new(),
            listeners: BTreeMap::new(),
            former_listeners: Vec::new(),
            controllers: BTreeMap::new(),
            versions: Versions::current(),
            listen_first: Duration::ZERO,
            snapshot_every: 1000,
            runtime: runtime(),
            dir: tempfile::tempdir().unwrap(),
        };
        (1..=size).for_each(|id| cluster.give_address(id));
        cluster
    }

    /// Starts all the controllers, and commits a topic named `first` on all of them.
    pub fn founded(mut self) -> Self {
        self.start_all();
        self.commit(topic("first"));
        self.agreed();
        self
    }

    /// Gives a controller a new port, and lists it there.
    pub fn give_address(&mut self, id: u32) {
        self.bind(id);
        self.controllers.insert(NodeId(id), self.address(id));
    }

    /// Gives a controller a new port, and tells no other.
    pub fn bind(&mut self, id: u32) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        self.former_listeners.extend(self.listeners.insert(id, listener));
    }

    pub fn address(&self, id: u32) -> String {
        self.listeners[&id].local_addr().unwrap().to_string()
    }

    pub fn path(&self, id: u32) -> PathBuf {
        self.dir.path().join(id.to_string())
    }

    pub fn try_start(&mut self, id: u32) -> Result<()> {
        let data_dir = Arc::new(DataDir::open(&self.path(id), NodeId(id)).unwrap());
        let known = KnownCluster::open(&data_dir, self.controllers.clone(), &self.address(id), self.versions.clone())?;
        let config = QuorumConfig {
            data_dir,
            known: Arc::new(known),
            dialer: Default::default(),
            listen_first: self.listen_first,
            snapshot_every: self.snapshot_every,
        };
        let runtime = runtime();
        let quorum = runtime.block_on(Quorum::start(config))?;
        self.running.insert(id, Running { server: None, runtime, quorum });
        self.listen(id);
        Ok(())
    }

    pub fn start(&mut self, id: u32) {
        self.try_start(id).unwrap();
    }

    pub fn start_all(&mut self) {
        self.listeners.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.start(id));
    }

    pub fn listen(&mut self, id: u32) {
        let mut routes = RoutesBuilder::default();
        self.quorum(id).add_routes(&mut routes);
        let (server, listener) = (runtime(), self.listeners[&id].try_clone().unwrap());
        server.spawn(async move {
            let incoming = transport::incoming(tokio::net::TcpListener::from_std(listener).unwrap());
            transport::server().add_routes(routes.routes()).serve_with_incoming(incoming).await.unwrap();
        });
        self.running.get_mut(&id).unwrap().server = Some(server);
    }

    /// The controller gets no more requests, but can still make its own.
    pub fn deafen(&mut self, id: u32) {
        self.running.get_mut(&id).unwrap().server = None;
    }

    pub fn kill(&mut self, id: u32) {
        self.running.remove(&id).unwrap();
    }

    pub fn stop(&mut self, id: u32) {
        let node = self.running.remove(&id).unwrap();
        node.runtime.block_on(node.quorum.shutdown());
    }

    pub fn wipe(&mut self, id: u32) {
        self.kill(id);
        std::fs::remove_dir_all(self.path(id)).unwrap();
    }

    pub fn quorum(&self, id: u32) -> &Quorum {
        &self.running[&id].quorum
    }

    pub fn metadata(&self, id: u32) -> Arc<Metadata> {
        self.quorum(id).metadata().borrow().clone()
    }

    pub fn role(&self, id: u32) -> Role {
        *self.quorum(id).role().borrow()
    }

    /// Waits for an active controller, and returns it and the other running ones.
    pub fn active(&self) -> (u32, Vec<u32>) {
        let ids = || self.running.keys().copied();
        let is_active = |&id: &u32| matches!(self.role(id), Role::Active { .. });
        let active = eventually("a controller is active", || ids().find(is_active));
        (active, ids().filter(|&id| id != active).collect())
    }

    pub fn try_commit(&self, id: u32, record: Record) -> Result<bool> {
        let change = Change { version: self.metadata(id).version.next(), records: vec![record] };
        self.runtime.block_on(self.quorum(id).commit(change))
    }

    pub fn commit(&self, record: Record) {
        let attempt = || (self.try_commit(self.active().0, record.clone()) == Ok(true)).then_some(());
        eventually("the change is committed", attempt);
    }

    /// Waits until all running controllers hold what the active one holds.
    pub fn agreed(&self) -> Arc<Metadata> {
        eventually("the controllers agree", || {
            let (active, others) = self.active();
            let metadata = self.metadata(active);
            others.iter().all(|&id| self.metadata(id) == metadata).then_some(metadata)
        })
    }

    /// Waits until `id`, as it runs now, is a voter and the swap is over.
    pub fn await_vote(&self, id: u32) {
        let is_voter =
            |viewer: u32| self.quorum(viewer).status().controllers.iter().any(|it| it.id.0 == id && it.voter);
        eventually("the controller has a vote", || (is_voter(id) && is_voter(self.active().0)).then_some(()));
        // The entry that ends the swap follows the joint one at once, so the second commit comes after both.
        (0..2).for_each(|_| self.commit(Record::Overrides(BTreeMap::new())));
    }

    pub fn client(&self, id: u32) -> QuorumServiceClient<Channel> {
        let endpoint = transport::endpoint(&self.address(id)).unwrap();
        QuorumServiceClient::new(self.runtime.block_on(endpoint.connect()).unwrap())
    }

    pub fn probe(&self, id: u32) -> QuorumProbeResponse {
        self.probe_as(id, None)
    }

    pub fn probe_as(&self, id: u32, introduction: Option<QuorumProbeResponse>) -> QuorumProbeResponse {
        let sender = introduction.as_ref().and_then(|it| it.member.as_ref()).map_or(0, |member| member.node);
        let request = QuorumProbeRequest { sender, introduction, recipient: id };
        self.runtime.block_on(self.client(id).quorum_probe(request)).unwrap().into_inner()
    }

    /// Asks for a change of the controllers, as the active one does for an operator.
    pub fn wish(&self, add: &[u32], remove: &[u32]) -> ControllerChange {
        let add = add.iter().map(|&id| (NodeId(id), self.address(id))).collect();
        let change = ControllerChange { add, remove: remove.iter().copied().map(NodeId).collect(), cancelled: false };
        self.commit(Record::ControllerChange(Some(change.clone())));
        change
    }

    /// Makes a change of the controllers, and returns the voters.
    pub fn change(&self, add: &[u32], remove: &[u32]) -> Vec<u32> {
        self.wish(add, remove);
        self.settled()
    }

    /// The voters, once no change is under way.
    pub fn settled(&self) -> Vec<u32> {
        eventually("the change is done", || self.metadata(self.active().0).controller_change.is_none().then_some(()));
        self.voters()
    }

    pub fn voters(&self) -> Vec<u32> {
        self.metadata(self.active().0).controllers.keys().map(|id| id.0).collect()
    }

    pub fn assert_nobody_is_active(&self, ids: &[u32]) {
        self.watch(|cluster| ids.iter().for_each(|&id| assert!(matches!(cluster.role(id), Role::Standby { .. }))));
    }

    /// For what must not happen: fails if `check` does within longer than an election takes.
    pub fn watch(&self, check: impl Fn(&Self)) {
        let started = Instant::now();
        eventually("the watch is over", || {
            check(self);
            (started.elapsed() > Duration::from_secs(2)).then_some(())
        });
    }
}
