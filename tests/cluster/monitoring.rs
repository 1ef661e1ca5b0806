//! What a node tells its operator: metrics and logs. `tests/monitoring.sh` has the dashboard and the alerts.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use rustix::process::Signal;
use serde_json::Value;
use skidway::local::http_get;
use skidway_proto::v1;
use tempfile::TempDir;
use tonic::codegen::http::uri::PathAndQuery;
use tonic_prost::ProstCodec;

use crate::harness::{Fixture, Process, Turn, eventually, fetch_request, lines, produce_request, skidway};
use crate::kafka;
use crate::serve::node_command;

#[derive(Clone, Copy)]
struct Scraper(SocketAddr);

impl Scraper {
    fn of(fixture: &mut Fixture, node: u32) -> Self {
        Self(fixture.node(node).http_address())
    }

    fn page(self) -> String {
        http_get(self.0, "/metrics").unwrap().1
    }

    /// The series is written without `skidway_`.
    fn get(self, series: &str) -> Option<f64> {
        let start = format!("skidway_{series} ");
        self.page().lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }

    #[track_caller]
    fn wait(self, series: &str, condition: impl Fn(f64) -> bool) -> f64 {
        eventually(series, || self.get(series), |value| value.is_some_and(&condition)).unwrap()
    }
}

#[test]
fn the_page_of_metrics_lists_what_is_exported_and_nothing_else() {
    let mut fixture = Fixture::secured(1, 1, &["tls.listeners=client,cluster"]);
    let (broker, controller) = (Scraper::of(&mut fixture, 1), Scraper::of(&mut fixture, 101));
    // Some counters appear with their first event.
    fixture.run("topic create small -r 1 -c max.message.bytes=1KiB").ok();
    let mut client = kafka::Client::new(&mut fixture, 1);
    assert!(client.write("small", 0, kafka::batch(&"x".repeat(5000), None)).is_err());
    drop(client);
    let address = fixture.node(1).client_address().unwrap();
    Process::spawn(&mut skidway(&format!("topic list -b {address}"))).finish().fails("this port needs TLS");

    let rows = include_str!("../../docs/metrics.md").lines();
    let mut documented: BTreeSet<_> = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    documented.retain(|name| cfg!(target_os = "linux") || !name.starts_with("process_"));
    assert!(documented.len() > 100, "{documented:?}");
    let differences = || {
        let pages = broker.page() + &controller.page();
        let names = pages.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        let exported: BTreeSet<_> =
            names.filter(|it| cfg!(target_os = "linux") || !it.starts_with("process_")).collect();
        let undocumented = exported.difference(&documented).map(|name| format!("docs/metrics.md lacks {name}"));
        let missing = documented.difference(&exported).map(|name| format!("no node exports {name}"));
        undocumented.chain(missing).collect::<Vec<_>>()
    };
    eventually("the page and the nodes to agree", differences, Vec::is_empty);
}

#[test]
fn calls_are_counted_by_method_and_code_and_a_made_up_method_makes_no_series() {
    let mut fixture = Fixture::with(1, 1, &[]);
    fixture.run("topic create orders -r 1").ok();
    fixture.leader_and_followers("orders");
    let (broker, rpc) = (Scraper::of(&mut fixture, 1), fixture.rpc(1));
    rpc.produce(produce_request("orders", &["a"])).unwrap();
    rpc.fetch(fetch_request("orders", 0)).unwrap();
    rpc.fetch(fetch_request("nowhere", 0)).unwrap_err();
    let consume = v1::ConsumeRequest { topic: "orders".to_owned(), ..Default::default() };
    drop(rpc.call(rpc.records().consume(consume)).unwrap());
    let mut grpc = tonic::client::Grpc::new(rpc.channel.clone());
    rpc.wait(grpc.ready()).unwrap();
    let path = PathAndQuery::from_static("/skidway.v1.RecordService/MadeUp");
    rpc.call(grpc.unary(tonic::Request::new(()), path, ProstCodec::<(), ()>::default())).unwrap_err();

    let service = r#"service="skidway.v1.RecordService""#;
    for (method, code) in [("Produce", "ok"), ("Fetch", "ok"), ("Fetch", "not_found"), ("Consume", "cancelled")] {
        broker.wait(&format!(r#"grpc_requests_total{{{service},method="{method}",code="{code}"}}"#), |it| it == 1.0);
    }
    broker.wait(r#"grpc_requests_total{service="other",method="other",code="unimplemented"}"#, |it| it == 1.0);
    let timed = |method: &str| format!(r#"grpc_request_duration_seconds_count{{{service},method="{method}"}}"#);
    broker.wait(&timed("Fetch"), |count| count == 2.0);
    assert!(broker.get(&timed("Consume")).is_none() && !broker.page().contains("MadeUp"));
    assert!(broker.get("disk_sync_duration_seconds_count") > Some(0.0));
}

#[test]
fn a_young_topic_is_told_from_one_that_its_size_limit_cuts_short_and_a_group_from_one_that_loses_records() {
    let mut fixture = Fixture::with(1, 1, &["storage.max.bytes=64MiB", "default.replication.factor=1"]);
    let broker = Scraper::of(&mut fixture, 1);
    for (topic, limit) in [("roomy", "4MiB"), ("tight", "64KiB")] {
        let settings = format!("-c retention.ms=1h -c retention.bytes={limit} -c segment.bytes=16KiB");
        fixture.run(&format!("topic create {topic} {settings}")).ok();
        fixture.run_with_input(&format!("produce {topic}"), b"first\n").ok();
        fixture.run(&format!("consume {topic} -g {topic} -e")).ok();
        for _ in 0..3 {
            fixture.run_with_input(&format!("produce {topic}"), &lines(0..1000)).ok();
        }
    }
    let window = |kind: &str, topic: &str| broker.get(&format!(r#"topic_{kind}_window_seconds{{topic="{topic}"}}"#));
    assert_eq!([window("wanted", "roomy"), window("wanted", "tight")], [Some(3600.0); 2]);
    assert!(window("held", "roomy").is_some() && window("size_limited", "roomy").is_none());
    assert!(window("size_limited", "tight").is_some_and(|held| held < 3600.0));
    let start = broker.wait(r#"partition_start_offset{topic="tight",partition="0"}"#, |start| start > 1.0);
    broker.wait(r#"retention_removed_records_total{rule="size"}"#, |removed| removed == start);
    assert_eq!(broker.get(r#"retention_removed_records_total{rule="time"}"#), Some(0.0));

    let of_group = |name: &str, group: &str| format!(r#"group_{name}{{group="{group}",topic="{group}"}}"#);
    broker.wait(&of_group("retention_used_ratio", "tight"), |used| used >= 1.0);
    let size = broker.get(r#"partition_size_bytes{topic="roomy",partition="0"}"#).unwrap();
    broker.wait(&of_group("retention_used_ratio", "roomy"), |used| (used - size / f64::from(4 << 20)).abs() < 0.02);
    broker.wait(&of_group("lag_seconds", "roomy"), |age| age > 0.0);

    let storage = |name: &str| broker.get(&format!("storage_{name}"));
    assert_eq!((storage("capacity_bytes"), storage("unbounded_topics")), (Some(f64::from(64 << 20)), Some(0.0)));
    assert!(storage("used_bytes") > Some(size) && storage("worst_case_bytes") > Some(f64::from(4 << 20)));
    assert_eq!(storage("time_to_full_seconds"), None, "the size limits hold the logs first");
    fixture.run("topic alter roomy -c retention.bytes=-1 -c retention.ms=-1 --yes").ok();
    broker.wait("storage_unbounded_topics", |count| count == 1.0);
    broker.wait("storage_time_to_full_seconds", |seconds| seconds > 0.0);
}

#[test]
fn only_the_active_controller_speaks_for_the_cluster_and_a_leader_for_its_followers() {
    let mut fixture = Fixture::with(3, 2, &[]);
    fixture.run("topic create orders -r 2 -c min.insync.replicas=1").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    let (broker, follower) = (Scraper::of(&mut fixture, leader), followers[0]);
    fixture.run_with_input("produce orders", b"a\n").ok();
    let lag = |unit: &str| format!(r#"replication_lag_{unit}{{follower="{follower}"}}"#);
    broker.wait(&lag("seconds"), |seconds| seconds == 0.0);
    fixture.kill(follower);
    fixture.run_with_input("produce orders", b"b\nc\n").ok();
    broker.wait(&lag("records"), |records| records == 2.0);
    broker.wait(&lag("seconds"), |seconds| seconds > 0.0);

    let controllers = [101, 102, 103].map(|id| (id, Scraper::of(&mut fixture, id)));
    let find_active = || controllers.iter().copied().find(|(_, it)| it.get("controller_active") == Some(1.0));
    let id = eventually("an active controller", || find_active().map(|(id, _)| id), Option::is_some).unwrap();
    let (standby, scraper) = controllers.into_iter().find(|(other, _)| *other != id).unwrap();
    scraper.wait("quorum_voters", |voters| voters == 3.0);
    assert_eq!(scraper.get("controller_topics"), None);
    fixture.kill(standby);
    // Elections come and go on a busy machine.
    let of_active = |series: &str| {
        controllers.iter().filter(|(id, _)| *id != standby).find_map(|(_, controller)| controller.get(series))
    };
    for (series, value) in [
        (format!(r#"quorum_member_up{{controller="{standby}"}}"#), 0.0),
        (format!(r#"controller_broker_up{{broker="{follower}"}}"#), 0.0),
        (format!(r#"controller_broker_up{{broker="{leader}"}}"#), 1.0),
        ("controller_topics".to_owned(), 1.0),
    ] {
        eventually(&series, || of_active(&series), |seen| *seen == Some(value));
    }
    let active = controllers[id as usize - 101].1;
    assert!(active.get("quorum_elections_won_total") >= Some(1.0) && active.get("quorum_term") >= Some(1.0));
}

#[test]
fn a_log_in_json_has_nothing_else_from_a_wrong_flag_to_the_stop() {
    let (_turn, data) = (Turn::take(), TempDir::new().unwrap());
    let messages = |log: &str| -> Vec<String> {
        let parse = |line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("{line:?} is no JSON"));
        log.lines().map(|line| parse(line)["message"].as_str().unwrap().to_owned()).collect()
    };
    let in_json = |flags: &[&str]| {
        let mut command = node_command(data.path());
        command.env("SKIDWAY_LOG_FORMAT", "json").env("SKIDWAY_LOG", "debug").args(flags);
        Process::spawn(&mut command)
    };
    let refused = |mut process: Process, cause: &str| {
        process.wait_until("a whole line", |process| process.stderr().ends_with('\n'));
        let log = process.stderr();
        process.wait().refuses(cause);
        assert!(matches!(&messages(&log)[..], [only] if only.contains(cause)), "{log}");
    };
    refused(in_json(&["--no-such-flag"]), "--no-such-flag");
    refused(in_json(&["--roles", "worker"]), "is no role");
    refused(Process::spawn(&mut skidway("serve --no-such-flag --log-format=json")), "--no-such-flag");
    in_json(&["--log-format", "xml"]).wait().fails_as_misuse("write text or json");

    let mut node = in_json(&[]);
    node.wait_for("serving");
    refused(in_json(&[]), "in use");
    node.signal(Signal::TERM);
    node.wait_for("\"stopped\"}\n");
    let log = node.stderr();
    let logged = messages(&log[..log.rfind('\n').unwrap()]);
    assert!(["starting", "serving", "stopped"].iter().all(|word| logged.iter().any(|it| it == word)), "{logged:?}");
    node.wait().ok();
}
