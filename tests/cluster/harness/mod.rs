//! A cluster for one test, which prints its nodes' logs if the test fails.

mod certificates;
mod command;
mod rpc;

use std::fmt::Debug;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use skidway::local::{Cluster, Node, Plan, Ports, Role, State};
use skidway_model::NodeId;
use skidway_proto::v1::{self, PartitionDescription};
use tempfile::TempDir;

pub use self::certificates::Certificates;
pub use self::command::{Outcome, Process, column, skidway};
pub use self::rpc::{Rpc, fetch_request, produce_request};

/// How long anything may take before it counts as never. It is reached only by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A busy machine must not look like a fault. A killed broker is noticed at once whatever these are.
pub const CALM_TIMERS: [&str; 2] = ["broker.session.timeout.ms=60s", "replica.lag.time.max.ms=60s"];

/// The right to run a cluster. Few run at once, however many threads the test runner has.
pub struct Turn(());

static RUNNING: Mutex<usize> = Mutex::new(0);
static TURN_ENDED: Condvar = Condvar::new();

impl Turn {
    pub fn take() -> Self {
        let limit = thread::available_parallelism().map_or(1, usize::from).clamp(2, 4);
        let running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        *TURN_ENDED.wait_while(running, |running| *running >= limit).unwrap_or_else(PoisonError::into_inner) += 1;
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        TURN_ENDED.notify_one();
    }
}

pub struct Fixture {
    pub cluster: Cluster,
    /// Only in a cluster with TLS.
    certificates: Option<Certificates>,
    data: TempDir,
    _turn: Turn,
}

impl Fixture {
    /// One controller and three brokers.
    pub fn new() -> Self {
        Self::with(1, 3, &[])
    }

    /// One controller and one broker, whose topics have one replica.
    pub fn one_broker() -> Self {
        Self::with(1, 1, &["default.replication.factor=1"])
    }

    /// A setting given here replaces the harness's own of that name.
    pub fn with(controllers: u16, brokers: u16, settings: &[&str]) -> Self {
        let mut fixture = Self::laid_out(controllers, brokers, settings);
        fixture.heal();
        fixture
    }

    /// With TLS on every listener, and optional client certificates. Commands and [`Self::rpc`] trust its authority.
    pub fn secured(controllers: u16, brokers: u16, settings: &[&str]) -> Self {
        let mut fixture = Self::laid_out(controllers, brokers, settings);
        let certificates = Certificates::new(&fixture.data.path().join("certificates"));
        for node in fixture.cluster.nodes_mut() {
            certificates.equip(node);
            if !settings.iter().any(|setting| setting.starts_with("tls.client.certificates")) {
                node.add_arguments(["--set", "tls.client.certificates=optional"]);
            }
        }
        fixture.certificates = Some(certificates);
        fixture.heal();
        fixture
    }

    /// Nodes that are down, and will run in a copy of `source`, which holds their directories.
    pub fn on_copy_of(source: &Path, controllers: u16, brokers: u16, settings: &[&str]) -> Self {
        let mut fixture = Self::laid_out(controllers, brokers, settings);
        let copy = fixture.data.path();
        assert!(Command::new("cp").arg("-R").arg(source.join(".")).arg(copy).status().unwrap().success());
        fixture.cluster.nodes_mut().iter_mut().for_each(|node| node.set_working_dir(copy));
        fixture
    }

    /// Holds the nodes' directories and log files.
    pub fn data_dir(&self) -> &Path {
        self.data.path()
    }

    pub fn certificates(&self) -> &Certificates {
        self.certificates.as_ref().expect("the cluster has no TLS")
    }

    pub fn ca_file(&self) -> PathBuf {
        self.certificates().ca_file()
    }

    /// A user's certificate and its key.
    pub fn user_certificate(&self, name: &str) -> (PathBuf, PathBuf) {
        self.certificates().files("user", name)
    }

    fn laid_out(controllers: u16, brokers: u16, settings: &[&str]) -> Self {
        let name = |setting: &str| setting.split('=').next().map(str::to_owned);
        let timers = CALM_TIMERS.iter().filter(|timer| settings.iter().all(|setting| name(setting) != name(timer)));
        let (turn, data) = (Turn::take(), TempDir::new().unwrap());
        let plan = Plan {
            program: env!("CARGO_BIN_EXE_skidway").into(),
            data_dir: data.path().to_owned(),
            controllers,
            brokers,
            ports: Ports::free().unwrap(),
            settings: timers.chain(settings).map(ToString::to_string).collect(),
        };
        Self { cluster: Cluster::new(plan).unwrap(), certificates: None, data, _turn: turn }
    }

    pub fn node(&mut self, id: u32) -> &mut Node {
        self.cluster.node(NodeId(id)).unwrap()
    }

    pub fn kill(&mut self, id: u32) {
        self.node(id).kill().unwrap();
    }

    /// Stops a node with SIGTERM, which must end it cleanly.
    pub fn stop(&mut self, id: u32) {
        self.node(id).terminate().unwrap();
        self.node(id).wait_stopped().unwrap();
    }

    /// Starts whatever is down, and waits until every broker is up and every ISR is whole in every broker's eyes.
    pub fn heal(&mut self) {
        self.cluster.start_all().unwrap();
        self.cluster.wait_ready(PATIENCE, || false).unwrap();
        for node in self.running_brokers() {
            let rpc = self.rpc(node.id().0);
            let health = || rpc.call(rpc.admin().check_health(v1::CheckHealthRequest {}));
            eventually("a healthy cluster", health, |health| health.as_ref().is_ok_and(|health| health.healthy))
                .unwrap();
        }
    }

    fn running_brokers(&self) -> impl Iterator<Item = &Node> {
        self.cluster.nodes().iter().filter(|node| node.role() == Role::Broker && node.state() == State::Running)
    }

    /// Starts a client command, whose words are split at spaces.
    pub fn spawn(&self, command: &str) -> Process {
        let mut command = skidway(command);
        command.envs(self.certificates.iter().map(|certificates| ("SKIDWAY_TLS_CA", certificates.ca_file())));
        Process::spawn(command.env("SKIDWAY_BROKERS", self.cluster.bootstrap().join(",")))
    }

    pub fn run(&self, command: &str) -> Outcome {
        self.spawn(command).finish()
    }

    pub fn run_with_input(&self, command: &str, input: &[u8]) -> Outcome {
        let process = self.spawn(command);
        process.send(input);
        process.finish()
    }

    /// Plain gRPC to one broker.
    pub fn rpc(&self, broker: u32) -> Rpc {
        let node = self.cluster.nodes().iter().find(|node| node.id() == NodeId(broker));
        let address = node.and_then(Node::client_address).expect("no such broker");
        match &self.certificates {
            Some(certificates) => Rpc::over_tls(broker, address, certificates.connector(None)),
            None => Rpc::new(address),
        }
    }

    /// Plain gRPC to some running broker.
    pub fn any_rpc(&self) -> Rpc {
        self.rpc(self.running_brokers().next().expect("no broker is running").id().0)
    }

    /// A topic's first partition, once it meets a condition.
    pub fn partition_when(
        &self,
        topic: &str,
        what: &str,
        condition: impl Fn(&PartitionDescription) -> bool,
    ) -> PartitionDescription {
        let rpc = self.any_rpc();
        let describe = || {
            let reply = rpc.call(rpc.admin().describe_topic(v1::DescribeTopicRequest { name: topic.to_owned() }));
            reply.map(|mut topic| topic.partitions.remove(0))
        };
        eventually(what, describe, |partition| partition.as_ref().is_ok_and(&condition)).unwrap()
    }

    /// The leader of a topic's first partition, and then the other replicas.
    pub fn leader_and_followers(&self, topic: &str) -> (u32, Vec<u32>) {
        let partition = self.partition_when(topic, "a leader", |partition| partition.high_watermark.is_some());
        let leader = partition.leader.unwrap();
        (leader, partition.replicas.into_iter().filter(|replica| *replica != leader).collect())
    }

    /// Waits until every replica of a topic's first partition holds exactly these offsets, and knows them committed.
    pub fn wait_for_replicas(&self, topic: &str, start: u64, end: u64) {
        self.partition_when(topic, &format!("offsets {start}..{end} on every replica"), |partition| {
            let mut logs = partition.logs.iter().map(|log| (log.start_offset, log.high_watermark, log.end_offset));
            logs.len() == partition.replicas.len() && logs.all(|offsets| offsets == (start, end, end))
        });
    }

    /// Checks that the topic holds these lines and no others.
    #[track_caller]
    pub fn assert_holds(&self, topic: &str, text: &[u8]) {
        let read = self.run(&format!("consume {topic} -e --timeout 60s")).ok();
        let same = read.iter().zip(text).take_while(|(a, b)| a == b).count();
        assert!(read == text, "{topic} has {} bytes for {}; they differ from byte {same}", read.len(), text.len());
    }

    /// Checks the files themselves: each broker's are intact, and hold the same records in the same epochs.
    pub fn assert_replicas_equal(&mut self, records: usize) {
        self.cluster.stop_all().unwrap();
        let brokers = self.cluster.nodes().iter().filter(|node| node.role() == Role::Broker);
        let dumps: Vec<_> = brokers
            .map(|node| {
                Process::spawn(skidway("log verify").arg(node.data_dir())).finish().ok();
                Process::spawn(skidway("log dump --records --comparable").arg(node.data_dir())).finish().ok()
            })
            .collect();
        assert!(line_count(&dumps[0]) >= records, "the dump lacks records");
        assert!(dumps.iter().all(|dump| *dump == dumps[0]), "the replicas differ");
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let crash = self.cluster.nodes_mut().iter_mut().try_for_each(Node::check_alive);
        if !thread::panicking() {
            return crash.unwrap();
        }
        for node in self.cluster.nodes() {
            eprintln!("--- {node} ({:?})\n{}", node.state(), node.log_tail(40));
        }
    }
}

/// Observes until the condition holds, and returns that observation.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut observe: impl FnMut() -> T, condition: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = observe();
        if condition(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}; last saw {seen:#?}");
        thread::sleep(Duration::from_millis(30));
    }
}

/// Numbered lines of differing lengths, with some that are not UTF-8.
pub fn lines(numbers: std::ops::Range<usize>) -> Vec<u8> {
    let mut text = Vec::new();
    for number in numbers {
        write!(text, "{number} {}", "timber på skidway ".repeat(number * 7 % 23)).unwrap();
        text.extend(if number % 97 == 0 { &b"\xff\x00\n"[..] } else { b"\n" });
    }
    text
}

pub fn line_count(text: &[u8]) -> usize {
    text.iter().filter(|byte| **byte == b'\n').count()
}
