//! `skidway dev`, driven by what it prints.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use skidway::local::Ports;
use tempfile::TempDir;

use crate::harness::{Process, Turn, eventually, skidway};

const READY: &str = "The cluster is ready";
const END_OF_BANNER: &str = "as Ctrl-C does";

struct Playground {
    data: TempDir,
    ports: Ports,
    _turn: Turn,
}

impl Playground {
    fn new() -> Self {
        let data = TempDir::with_prefix("it's dev ").unwrap();
        Self { _turn: Turn::take(), data, ports: Ports::free().unwrap() }
    }

    fn spawn(&self, flags: &str) -> Process {
        let mut command = skidway(&format!("dev --base-port {} {flags}", self.ports.base()));
        // The client's variable of the same name as a flag must not be taken for it.
        Process::spawn(command.current_dir(&self.data).env("SKIDWAY_BROKERS", "127.0.0.1:1"))
    }

    fn start(&self, flags: &str) -> Process {
        let mut dev = self.spawn(flags);
        dev.wait_for(END_OF_BANNER);
        assert!(dev.stdout().contains(READY));
        assert!(dev.stdout().contains(&format!("bootstrap.servers=127.0.0.1:{}", self.ports.base() + 3)));
        dev
    }

    fn shell(&self, script: &str) -> Process {
        Process::spawn(Command::new("sh").args(["-ec", script]).current_dir(&self.data))
    }

    /// Runs the commands that the banner suggests, as they stand.
    fn try_suggestions(&self, dev: &Process) -> String {
        let banner = dev.stdout();
        let (script, _) = banner.split_once("try:\n").unwrap().1.split_once("\n\n").unwrap();
        self.shell(script).finish().text()
    }

    /// The ports of the brokers' clients and of the controller that take connections.
    fn open_ports(&self) -> Vec<u16> {
        let ports = [0, 10, 20, 5].map(|offset| self.ports.base() + offset);
        ports.into_iter().filter(|port| TcpStream::connect(("127.0.0.1", *port)).is_ok()).collect()
    }
}

fn pid_of(dev: &Process, node: &str) -> Pid {
    let table = dev.stdout();
    let row = table.lines().find_map(|line| line.trim().strip_prefix(node)).unwrap();
    Pid::from_raw(row.split_whitespace().nth(1).unwrap().parse().unwrap()).unwrap()
}

#[test]
fn nodes_are_killed_and_started_and_the_data_outlives_the_run() {
    let playground = Playground::new();
    let mut dev = playground.start("");
    assert_eq!(playground.try_suggestions(&dev).matches("hello\n").count(), 1);

    kill_process(pid_of(&dev, "broker 3"), Signal::KILL).unwrap();
    dev.wait_for("Type `start 3`");
    for (typed, answer) in [
        ("start 3", "broker 3 is up"),
        ("kill 2", "broker 2 was killed"),
        ("kill 2", "broker 2 is not running"),
        ("start 2", "broker 2 is up"),
        ("start 2", "broker 2 is already running"),
        ("stop 1", "broker 1 has stopped"),
        ("freeze 2", "broker 2 is frozen"),
        ("status", " frozen  "),
        ("resume 2", "broker 2 runs on"),
        ("kill 4", "there is no node 4"),
        ("dance", "type `help`"),
    ] {
        dev.send(format!("{typed}\n").as_bytes());
        dev.wait_for(answer);
    }
    dev.send(b"quit\n");
    dev.wait().ok();
    assert_eq!(playground.open_ports(), [0; 0]);

    // Without input it runs until a signal.
    let mut dev = playground.spawn("");
    dev.close_input();
    dev.wait_for(END_OF_BANNER);
    assert_eq!(playground.try_suggestions(&dev).matches("hello\n").count(), 2);
    dev.signal(Signal::INT);
    dev.wait().ok();
    assert_eq!(playground.open_ports(), [0; 0]);
}

#[test]
fn two_brokers_take_a_default_topic_and_die_with_their_parent() {
    let playground = Playground::new();
    let mut dev = playground.start("--brokers 2");
    assert!(playground.try_suggestions(&dev).contains("hello\n"));

    // The printed command really runs the node that died.
    kill_process(pid_of(&dev, "broker 2"), Signal::KILL).unwrap();
    dev.wait_until("the node's command", |dev| dev.stdout().contains(" serve ") && dev.stdout().ends_with('\n'));
    let command = dev.stdout().lines().find(|line| line.contains(" serve ")).unwrap().to_owned();
    let mut by_hand = playground.shell(&format!("exec {command}"));
    by_hand.wait_for("serving");
    drop(by_hand);

    dev.signal(Signal::KILL);
    eventually("the nodes to die", || playground.open_ports(), Vec::is_empty);
}

#[test]
fn with_tls_and_logins_the_suggestions_and_the_benchmark_of_groups_still_work() {
    let playground = Playground::new();
    Process::spawn(skidway("certificates --dir . --node 1").current_dir(&playground.data)).finish().ok();
    fs::write(playground.data.path().join("password"), "open sesame\n").unwrap();
    let settings = [
        "tls.listeners=client",
        "tls.certificate.file=node-1.crt",
        "tls.key.file=node-1.key",
        "tls.ca.file=ca.crt",
        "logins.admin.password.file=password",
    ];
    let dev = playground.start(&format!("--brokers 1 --set {}", settings.join(" --set ")));
    assert!(playground.try_suggestions(&dev).contains("hello\n"));

    let login =
        format!("-b 127.0.0.1:{} --tls-ca ca.crt --user admin --password-file password", playground.ports.base());
    let mut bench = skidway(&format!("{login} bench groups --handovers 1 --streams 2 --bytes 64KiB --duration 100ms"));
    assert!(Process::spawn(bench.current_dir(&playground.data)).finish().text().contains("2 subscribed"));

    // The HTTP listener, in place of the client's.
    let mut astray = skidway(&format!("topic list -b 127.0.0.1:{}", playground.ports.base() + 2));
    Process::spawn(&mut astray).finish().fails("a running broker's port for clients");
}

#[test]
fn a_cluster_that_cannot_start_says_why_and_leaves_nothing_running() {
    let playground = Playground::new();
    playground.spawn("--brokers 0").wait().fails_as_misuse("--brokers");
    playground.spawn("--set num.partition=2").wait().fails_as_misuse("did you mean num.partitions?");

    let broker_2 = playground.data.path().join("skidway-data/broker-2");
    fs::create_dir_all(&broker_2).unwrap();
    fs::write(broker_2.join("holiday.jpg"), "not Skidway's").unwrap();
    playground.spawn("").wait().fails("holiday.jpg");
    assert_eq!(playground.open_ports(), [0; 0]);

    let taken = TcpListener::bind(("127.0.0.1", playground.ports.base() + 21)).unwrap();
    playground.spawn("").wait().fails(&format!("{}: the port is already in use", taken.local_addr().unwrap()));
}
