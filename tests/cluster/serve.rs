//! One node by itself: its listeners, its health, and how it ends.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use skidway::local::{Ports, http_get};
use tempfile::TempDir;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::{Fixture, Outcome, Process, Rpc, Turn, eventually, skidway};
use crate::kafka;

/// A node that picks its own ports, and dies with the test.
pub fn node_command(data_dir: &Path) -> Command {
    let mut command = skidway("serve --node-id 7 --exit-with-stdin --listen 127.0.0.1:0 --cluster-listen 127.0.0.1:0");
    command.env("SKIDWAY_HTTP_LISTEN", "127.0.0.1:0").env("SKIDWAY_KAFKA_LISTEN", "127.0.0.1:0");
    command.arg("--data-dir").arg(data_dir);
    command
}

pub struct LoneNode {
    process: Process,
    pub client: SocketAddr,
    http: SocketAddr,
}

impl LoneNode {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        process.wait_for("serving");
        let log = process.stderr();
        let address = |field| log.split_whitespace().find_map(|word| word.strip_prefix(field)?.parse().ok()).unwrap();
        Self { client: address("client="), http: address("http="), process }
    }

    pub fn run(&self, command: &str, input: &[u8]) -> Outcome {
        let process = Process::spawn(&mut skidway(&format!("{command} -b {}", self.client)));
        process.send(input);
        process.finish()
    }

    fn probe(&self) -> Outcome {
        Process::spawn(&mut skidway(&format!("probe {}", self.http))).finish()
    }

    fn stop(self, signal: Signal) {
        self.process.signal(signal);
        self.process.wait().ok();
    }
}

fn wait_ready(http: SocketAddr) {
    eventually("readiness", || http_get(http, "/readyz"), |page| matches!(page, Ok((200, _)))).unwrap();
}

#[test]
fn a_cluster_of_one_needs_no_settings_and_keeps_its_records_on_new_ports() {
    let (_turn, data) = (Turn::take(), TempDir::new().unwrap());
    let node = LoneNode::start(&mut node_command(data.path()));
    wait_ready(node.http);
    node.probe().ok();
    node.run("topic create orders", b"").ok();
    node.run("produce orders", b"a\r\nb").ok();
    node.stop(Signal::TERM);

    let node = LoneNode::start(&mut node_command(data.path()));
    wait_ready(node.http);
    node.run("produce orders", b"c\n").ok();
    assert_eq!(node.run("consume orders -e", b"").text(), "a\nb\nc\n");
    node.stop(Signal::INT);
}

#[test]
fn a_kafka_client_is_told_the_address_of_the_listener_that_it_came_through() {
    let (_turn, data, ports) = (Turn::take(), TempDir::new().unwrap(), Ports::free().unwrap());
    let [near, far] = [0, 1].map(|offset| SocketAddr::from(([127, 0, 0, 1], ports.base() + offset)));
    let flags = ["--kafka-listen", &format!("near={near},far={far}"), "--kafka-advertise", "far=[::1]:19092"];
    let node = LoneNode::start(node_command(data.path()).args(flags));
    wait_ready(node.http);
    for (address, told) in [(near, ("127.0.0.1", near.port().into())), (far, ("::1", 19092))] {
        let brokers = kafka::Client::at(address).call(12, &kafka::metadata(&[])).brokers;
        assert_eq!((brokers[0].host.as_str(), brokers[0].port), told);
    }
    node.stop(Signal::TERM);
}

#[test]
fn a_decommissioned_broker_ends_for_good_but_leaves_its_nodes_controller_running() {
    let (_turn, data, ports) = (Turn::take(), TempDir::new().unwrap(), Ports::free().unwrap());
    let quorum = format!("127.0.0.1:{}", ports.base());
    let command = |id: u32, roles: &str, cluster: &str| {
        let mut command = skidway(&format!(
            "serve --node-id {id} --roles {roles} --controllers 1@{quorum} --cluster-listen {cluster} --exit-with-stdin \
             --listen 127.0.0.1:0 --set broker.session.timeout.ms=60s"
        ));
        command.env("SKIDWAY_HTTP_LISTEN", "127.0.0.1:0").env("SKIDWAY_KAFKA_LISTEN", "127.0.0.1:0");
        command.arg("--data-dir").arg(data.path().join(id.to_string()));
        command
    };
    let mut both = LoneNode::start(&mut command(1, "broker,controller", &quorum));
    let [leaving, staying] = [2, 3].map(|id| LoneNode::start(&mut command(id, "broker", "127.0.0.1:0")));
    [&both, &leaving, &staying].into_iter().for_each(|node| wait_ready(node.http));
    staying.run("topic create orders --partitions 3 --replicas 1", b"").ok();

    staying.run("broker decommission 2", b"").ok();
    leaving.process.wait().fails_as_misuse("has been decommissioned");
    Process::spawn(&mut command(2, "broker", "127.0.0.1:0")).wait().fails_as_misuse("start it on an empty one");

    staying.run("broker decommission 1", b"").ok();
    both.process.wait_for("goes on as a controller only");
    wait_ready(both.http);
    staying.run("topic create later --replicas 1", b"").ok();
    staying.stop(Signal::TERM);
    both.stop(Signal::TERM);
}

#[test]
fn a_broker_without_a_controller_is_alive_but_not_ready() {
    let (data, unused) = (TempDir::new().unwrap(), Ports::free().unwrap());
    let controllers = format!("1@127.0.0.1:{}", unused.base());
    let node = LoneNode::start(node_command(data.path()).args(["--roles", "broker", "--controllers", &controllers]));
    assert_eq!(http_get(node.http, "/healthz").unwrap().0, 200);
    let (status, reason) = http_get(node.http, "/readyz").unwrap();
    assert!(status == 503 && reason.contains("controller"), "{status} {reason}");
    node.probe().fails("controller");

    let rpc = Rpc::new(node.client);
    let health = rpc.call(HealthClient::new(rpc.channel.clone()).check(HealthCheckRequest::default())).unwrap();
    assert_eq!(health.status(), ServingStatus::NotServing);

    // Anybody may ask, and so may hold little.
    let watch =
        |service: String| rpc.call(HealthClient::new(rpc.channel.clone()).watch(HealthCheckRequest { service }));
    assert!(watch("x".repeat(2000)).is_err_and(|error| error.message.contains("too large")));
    let mut watches: Vec<_> = (0..4).map(|_| watch(String::new()).unwrap()).collect();
    assert!(watch(String::new()).is_err_and(|error| error.message.contains("4 watches")));
    watches.pop();
    eventually("room for a watch", || watch(String::new()).is_ok(), |is_admitted| *is_admitted);
    node.stop(Signal::TERM);
}

#[test]
fn only_a_misspelt_variable_is_warned_of() {
    let data = TempDir::new().unwrap();
    let node = LoneNode::start(node_command(data.path()).envs([
        ("SKIDWAY_LOG_RETENTION_HOUR", "1"),
        ("SKIDWAY_BROKERS", "broker-1:7400"),
        ("SKIDWAY_SERVICE_HOST", "10.0.0.1"),
        ("SKIDWAY_BROKER_PORT", "tcp://10.0.0.1:7400"),
        ("SKIDWAY_PORT_7400_TCP_PROTO", "tcp"),
    ]));
    let log = node.process.stderr();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("SKIDWAY_")).collect();
    assert!(matches!(warnings[..], [only] if only.contains("did you mean SKIDWAY_LOG_RETENTION_HOURS?")), "{log}");
    assert!(!log.contains('\u{1b}'), "a log that is no terminal has colours");
}

#[test]
fn a_node_runs_on_when_nobody_reads_its_log() {
    let (data, ports) = (TempDir::new().unwrap(), Ports::free().unwrap());
    let http = SocketAddr::from(([127, 0, 0, 1], ports.base()));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = node_command(data.path());
    command.args(["--http-listen", &http.to_string()]).stdin(Stdio::piped()).stderr(writer);
    let mut child = command.spawn().unwrap();
    wait_ready(http);
    // Waiting closes its input, which is the sign that its parent has gone.
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_second_signal_ends_a_stop_that_waits_for_the_controller() {
    let mut fixture = Fixture::with(1, 1, &[]);
    fixture.node(101).freeze().unwrap();
    let broker = fixture.node(1);
    broker.terminate().unwrap();
    eventually("the stop to begin", || broker.log_tail(50), |log| log.contains("a second signal exits"));
    broker.terminate().unwrap();
    let error = broker.wait_stopped().unwrap_err().to_string();
    assert!(error.contains("exiting at once"), "{error}");
}

#[test]
fn metrics_and_health_follow_the_cluster() {
    let mut fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    fixture.run_with_input("produce orders", b"a\n").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    let http = fixture.node(leader).http_address();
    let sample = |name: &str| -> Option<f64> {
        let (_, page) = http_get(http, "/metrics").unwrap();
        page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    };
    let of_partition = |name: &str| sample(&format!("skidway_partition_{name}{{topic=\"orders\",partition=\"0\"}}"));
    assert_eq!(of_partition("isr_size"), Some(3.0));
    assert!(of_partition("size_bytes") > Some(0.0) && of_partition("oldest_record_age_seconds").is_some());
    assert_eq!(sample("skidway_under_min_isr_partitions"), Some(0.0));
    assert_eq!(sample(concat!("skidway_build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"}")), Some(1.0));
    if cfg!(target_os = "linux") {
        assert!(sample("process_resident_memory_bytes") > Some(0.0) && sample("process_open_fds") > Some(0.0));
        assert!(sample("process_cpu_seconds_total").is_some());
    }
    assert_eq!(http_get(http, "/nowhere").unwrap().0, 404);

    followers.into_iter().for_each(|follower| fixture.kill(follower));
    eventually("the alarm", || sample("skidway_under_min_isr_partitions"), |count| *count == Some(1.0));

    // A watcher that never hangs up hears of the stop, and does not hold it up.
    let rpc = fixture.rpc(leader);
    let mut watch = rpc.call(HealthClient::new(rpc.channel.clone()).watch(HealthCheckRequest::default())).unwrap();
    assert_eq!(rpc.wait(watch.message()).unwrap().unwrap().status(), ServingStatus::Serving);
    fixture.stop(leader);
    assert_eq!(rpc.wait(watch.message()).unwrap().unwrap().status(), ServingStatus::NotServing);
}
