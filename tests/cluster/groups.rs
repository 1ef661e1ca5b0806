//! Consumer groups through the command line: `consume -g` processes that come, go, die and hang, and `skidway group`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io::Read;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use skidway_client::{Client, GroupEvent};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::harness::{Fixture, Process, column, eventually, skidway};

const PARTITIONS: u64 = 12;
const ROUND: u64 = 20;

/// A topic `t` to which rounds of records are written, and the group `g` that reads it.
struct Scene {
    cluster: Fixture,
    /// Of every partition.
    end: u64,
}

impl Scene {
    fn new(cluster: Fixture) -> Self {
        cluster.run(&format!("topic create t -p {PARTITIONS}")).ok();
        Self { cluster, end: 0 }
    }

    /// Adds a round of records to every partition. A value is its offset.
    fn write(&mut self) {
        let mut input = String::new();
        for (offset, partition) in (self.end..self.end + ROUND).flat_map(|n| (0..PARTITIONS).map(move |p| (n, p))) {
            writeln!(input, "{}", json!({"partition": partition, "value": offset.to_string()})).unwrap();
        }
        self.cluster.run_with_input("produce t --input jsonl --timeout 90s", input.as_bytes()).ok();
        self.end += ROUND;
    }

    fn member(&self) -> Process {
        self.cluster.spawn(r"consume t -g g -f %p:%o:%s\n --timeout 90s")
    }

    /// The group's description, once it meets a condition.
    fn group_when(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let is_there = |groups: &Value| groups.as_array().is_some_and(|groups| !groups.is_empty());
        eventually("the group", || self.cluster.run("group list --format json --timeout 90s").json(), is_there);
        eventually(what, || self.cluster.run("group describe g --format json --timeout 90s").json(), condition)
    }

    /// Waits until that many members share the partitions evenly, and gives the owner of each partition.
    fn owners(&self, members: u64) -> Vec<Value> {
        let group = self.group_when(&format!("{members} members with even shares"), |group| {
            let shares = column(&group["members"], "partitions");
            let is_even = |share: &Value| share.as_array().unwrap().len() as u64 == PARTITIONS / members;
            group["state"] == "stable" && shares.len() as u64 == members && shares.iter().all(is_even)
        });
        column(&group["partitions"], "member_id")
    }

    fn wait_for_commits(&self) -> Value {
        let all = vec![Value::from(self.end); PARTITIONS as usize];
        self.group_when("commits of everything", |group| column(&group["partitions"], "committed_offset") == all)
    }

    fn all_records(&self) -> BTreeSet<(u64, u64)> {
        (0..PARTITIONS).flat_map(|partition| (0..self.end).map(move |offset| (partition, offset))).collect()
    }
}

/// The partition and offset of each whole line that a member has printed.
fn records(output: &str) -> Vec<(u64, u64)> {
    let record = |line: &str| {
        let numbers: Vec<u64> = line.trim_end().split(':').map(|number| number.parse().unwrap()).collect();
        assert_eq!(numbers[1], numbers[2], "a value at another's offset: {line}");
        (numbers[0], numbers[1])
    };
    output.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(record).collect()
}

/// Sends SIGTERM, which must end a member cleanly and without a warning, and gives what it printed.
fn dismiss(member: Process) -> Vec<(u64, u64)> {
    assert_eq!(member.stderr(), "");
    member.signal(Signal::TERM);
    records(&member.finish().text())
}

#[test]
fn every_record_arrives_and_no_commit_is_lost_while_consumers_brokers_and_the_coordinator_are_killed() {
    let mut scene = Scene::new(Fixture::new());
    let mut members: Vec<_> = (0..3).map(|_| scene.member()).collect();
    scene.write();
    let mut coordinator = scene.wait_for_commits()["coordinator"].as_u64().unwrap() as u32;

    for (turn, victim) in ["a consumer", "the coordinator", "another broker"].into_iter().enumerate() {
        scene.owners(3);
        let committed = scene.end;
        let before: Vec<_> = members.iter().map(|member| member.stdout().len()).collect();
        // A member that does not run cannot commit, so it dies with records that it was sent.
        members[turn].signal(Signal::STOP);
        scene.write();
        match victim {
            "the coordinator" => scene.cluster.kill(coordinator),
            "another broker" => scene.cluster.kill(coordinator % 3 + 1),
            _ => {}
        }
        members[turn].signal(Signal::KILL);
        members.push(scene.member());
        scene.write();
        scene.wait_for_commits();
        scene.cluster.heal();
        coordinator = scene.wait_for_commits()["coordinator"].as_u64().unwrap() as u32;

        for (member, seen) in members.iter().zip(before.into_iter().chain([0])) {
            let mut next: BTreeMap<u64, u64> = BTreeMap::new();
            for (partition, offset) in records(&member.stdout()[seen..]) {
                assert!(offset >= committed, "{partition}:{offset} was committed, and came again after {victim} died");
                // A member goes back only to a commit, and says so.
                let went_back = next.insert(partition, offset + 1).is_some_and(|next| offset < next);
                assert!(!went_back || member.stderr().contains("lost t/"), "{partition}:{offset} is out of order");
            }
        }
        let printed: BTreeSet<_> = members.iter().flat_map(|member| records(&member.stdout())).collect();
        assert_eq!(printed, scene.all_records(), "after {victim} died");
    }
}

/// A member of the Rust client. It asks for nothing while the gate is locked, and closes once the gate holds false.
fn gated_member(cluster: &Fixture, gate: Arc<Mutex<bool>>) -> JoinHandle<Vec<(u64, u64)>> {
    let brokers = cluster.cluster.bootstrap();
    let member = async move {
        let builder = Client::connect(brokers).await.unwrap().group_consumer("g", ["t"]);
        let mut consumer = builder.stall_timeout(Duration::from_secs(3600)).build().await.unwrap();
        let mut records = Vec::new();
        while let is_open = gate.lock().await
            && *is_open
        {
            match timeout(Duration::from_millis(5), consumer.next()).await.map(Result::unwrap) {
                Ok(Some(GroupEvent::Record(record))) => records.push((record.partition.into(), record.offset)),
                Ok(Some(GroupEvent::Assigned(_) | GroupEvent::Revoked(_))) | Err(_) => {}
                Ok(other) => panic!("{other:?}"),
            }
        }
        consumer.close().await.unwrap();
        records
    };
    cluster.any_rpc().wait(async { Some(tokio::spawn(member)) }).unwrap()
}

#[test]
fn a_clean_join_or_leave_moves_only_the_partitions_that_must_move_and_repeats_nothing() {
    let mut scene = Scene::new(Fixture::one_broker());
    let moved = |before: &[Value], after: &[Value]| before.iter().zip(after).filter(|(was, is)| was != is).count();
    let gate = Arc::new(Mutex::new(true));
    let (first, second) = (gated_member(&scene.cluster, gate.clone()), scene.member());
    let two = scene.owners(2);
    scene.write();
    scene.wait_for_commits();

    // While the first cannot give anything up, the rebalance lasts, and the others must get their records all the same.
    let busy = gate.blocking_lock();
    let third = scene.member();
    let is_half_done = |group: &Value| {
        let shares = column(&group["members"], "partitions");
        group["state"] == "rebalancing" && shares.iter().any(|share| share.as_array().unwrap().len() == 2)
    };
    scene.group_when("the second to hand two partitions over", is_half_done);
    scene.write();
    let flowing = || {
        let printed = [&second, &third].into_iter().flat_map(|member| records(&member.stdout()));
        printed.filter(|(_, offset)| *offset + 1 == scene.end).count()
    };
    eventually("records of the partitions that the first does not hold", flowing, |count| *count == 6);
    drop(busy);
    let three = scene.owners(3);
    assert_eq!(moved(&two, &three), 4);

    scene.write();
    let mut printed = dismiss(second);
    scene.write();
    assert_eq!(moved(&three, &scene.owners(2)), 4);
    scene.wait_for_commits();
    *gate.blocking_lock() = false;
    printed.extend(scene.cluster.any_rpc().wait(first).unwrap());
    printed.extend(dismiss(third));
    printed.sort_unstable();
    assert_eq!(printed, Vec::from_iter(scene.all_records()));
}

/// A member whose stdout is a pipe that the test holds. Dropping it kills it.
struct Piped(Child);

impl Piped {
    fn spawn(cluster: &Fixture, words: &str) -> Self {
        let mut command = skidway(words);
        command.env("SKIDWAY_BROKERS", cluster.cluster.bootstrap().join(",")).stdin(Stdio::null());
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn close_pipe(mut self) {
        self.0.stdout = None;
        assert!(eventually("its end", || self.0.try_wait().unwrap(), Option::is_some).unwrap().success());
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn a_consumer_that_stops_reading_holds_nobody_up_and_commits_nothing_that_it_could_not_print() {
    let mut scene = Scene::new(Fixture::one_broker());
    // No pipe takes even one of these records whole.
    let mut input = String::new();
    for partition in (0..PARTITIONS).cycle().take(60) {
        writeln!(input, "{}", json!({"partition": partition, "value": "x".repeat(200_000)})).unwrap();
    }
    scene.cluster.run_with_input("produce t --input jsonl", input.as_bytes()).ok();
    scene.end = 60 / PARTITIONS;
    let blocked = |flags: &str| {
        let mut member = Piped::spawn(&scene.cluster, &format!("consume t {flags}"));
        member.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        member
    };
    let read_all = |group: &str| {
        let output = scene.cluster.run(&format!(r"consume t -g {group} -e -f %p:%o:%o\n --timeout 90s")).text();
        assert_eq!(BTreeSet::from_iter(records(&output)), scene.all_records(), "{group}");
    };

    // Another group is not slowed, for however long this one's member may stall.
    let patient = blocked("-g patient --stall-timeout 1h");
    read_all("other");
    patient.close_pipe();
    read_all("patient");

    // The member's own group takes its partitions from it.
    let stalled = blocked("-g g --stall-timeout 1s");
    scene.group_when("the stalled member to be dropped", |group| group["member_count"] == 0);
    read_all("g");
    stalled.close_pipe();
    scene.wait_for_commits();
}

#[test]
fn a_group_resumes_after_what_was_printed_and_can_be_described_moved_and_deleted() {
    let cluster = Fixture::one_broker();
    let text = |command: &str| cluster.run(command).text();
    let json = |command: &str| cluster.run(&format!("{command} --format json")).json();
    cluster.run("topic create t").ok();
    assert_eq!(json("group list"), json!([]));
    cluster.run_with_input("produce t", b"a\nb\nc\nd\ne\n").ok();

    assert_eq!(text("consume t -g g -n 2"), "a\nb\n");
    let partition = &json("group describe g")["partitions"][0];
    assert_eq!([&partition["committed_offset"], &partition["lag_records"]], [2, 3]);
    assert!(partition["lag_ms"].as_u64().unwrap() > 0, "{partition}");
    assert_eq!(text("consume t -g g -o end -n 1"), "c\n");
    assert_eq!(text("consume t -g g -e"), "d\ne\n");
    assert_eq!(text("consume t -g g -e"), "");

    // The end is where a new group stays, even if it reads nothing there.
    assert_eq!(text("consume t -g late -o end -e"), "");
    cluster.run_with_input("produce t", b"f\n").ok();
    let mut follower = cluster.spawn("consume t -g late -o end");
    follower.wait_for_lines(1);
    cluster.run("group seek late --to start").fails("member");
    cluster.run("group delete late --yes").fails("has 1 member");
    follower.signal(Signal::INT);
    assert_eq!(follower.finish().text(), "f\n");
    assert_eq!(column(&json("group list"), "lag_records"), [1, 0]);

    let moves = json!([{"topic": "t", "partition": 0, "from_offset": 5, "to_offset": 0}]);
    assert_eq!(json("group seek g --to start --dry-run")["moves"], moves);
    assert_eq!(json("group seek g --to @2001-01-01")["moves"], moves);
    text("group seek g --to 4");
    assert_eq!(text("consume t -g g -e"), "e\nf\n");

    // Three groups lose their place.
    for group in ["earliest", "latest", "fail"] {
        text(&format!("group seek {group} --topic t --to 1"));
    }
    cluster.run("topic trim t -p 0 --before 4 --yes").ok();
    let mut earliest = cluster.spawn("consume t -g earliest -e");
    earliest.wait_for("t/0: missed 3 offsets (1 to 3)");
    assert_eq!(earliest.finish().text(), "e\nf\n");
    assert_eq!(text("consume t -g latest --on-gap latest -e"), "");
    cluster.run("consume t -g fail --on-gap fail -e").fails("which now starts at 4");
    let partition = &json("group describe fail")["partitions"][0];
    assert_eq!([&partition["committed_offset"], &partition["missed_records"]], [1, 3]);

    let odd = "../\u{1b}[2J\"å";
    assert_eq!(text(&format!("consume t -g {odd} -n 1")), "e\n");
    assert_eq!(json(&format!("group describe {odd}"))["name"], odd);
    assert!(text("group list").contains("../\\x1b[2J\"å"));

    cluster.run("group delete g").fails("with its offsets in 1 partition");
    assert_eq!(text("group delete g --yes"), "deleted g\n");
    cluster.run("group describe g").fails("group");
    assert_eq!(text("consume t -g g -e"), "e\nf\n");

    cluster.run("consume nowhere -g g").fails("nowhere");
    cluster.run(&format!("consume t -g {}", "g".repeat(256))).fails("255");
    cluster.run("consume t -g g -p 0").fails_as_misuse("-p cannot be used with -g");
    cluster.run("consume t -g g -o -5").fails_as_misuse("skidway group seek");
    cluster.run("consume t --on-gap fail").fails_as_misuse("--group");
    cluster.run("group seek g --to -5").fails_as_misuse("write start, end, an offset or @TIME");

    let mut orphan = cluster.spawn("consume t -g orphan");
    orphan.wait_for_lines(2);
    cluster.run("topic delete t --yes").ok();
    orphan.finish().fails("the topic t has been deleted");
}
