//! Data directories are copied while their nodes are down, and later put back.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use skidway::local::{Cluster, Plan, Ports};
use skidway_proto::v1;
use tempfile::TempDir;

use crate::harness::{Fixture, Outcome, Process, Turn, eventually, lines, skidway};

/// Replaces `to` with a copy, by the command that the operator's manual gives.
fn copy(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).unwrap();
    }
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

fn back_up(fixture: &mut Fixture, id: u32, backup: &TempDir) {
    copy(fixture.node(id).data_dir(), &backup.path().join(id.to_string()));
}

fn restore(fixture: &mut Fixture, id: u32, backup: &TempDir) {
    copy(&backup.path().join(id.to_string()), fixture.node(id).data_dir());
}

/// Waits until all three controllers have a vote.
fn await_controllers(run: impl Fn(&str) -> Outcome) {
    let list = || run("controller list --timeout 80s").text();
    eventually("three voters", list, |list| list.matches("standby").count() == 2 && list.contains("active"));
}

/// Everything that is to come back, as the commands show it.
fn contents(fixture: &Fixture) -> Vec<String> {
    let commands = ["topic export", "cluster config get", "user list", "acl list", "consume people -e -f %k=%s;"];
    let mut shown: Vec<_> = commands.map(|command| fixture.run(&format!("{command} --timeout 80s")).text()).into();
    let group = fixture.run("group describe billing --format json --timeout 80s").json();
    shown.push(group["partitions"][0]["committed_offset"].to_string());
    shown
}

#[test]
fn a_cold_backup_brings_back_records_settings_offsets_and_users_here_or_elsewhere() {
    const NODES: [u32; 6] = [101, 102, 103, 1, 2, 3];
    let (backup, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut fixture = Fixture::with(3, 3, &[]);
    fixture.run("topic create orders -c retention.ms=30d").ok();
    fixture.run("topic create people").ok();
    fixture.run("cluster config set num.partitions=2").ok();
    fixture.run_with_input("produce orders", &lines(0..1000)).ok();
    fixture.run_with_input("produce people -K =", b"ann=1\nbob=2\n").ok();
    fixture.run("consume orders -g billing -n 400 --timeout 80s").ok();
    let rpc = fixture.any_rpc();
    let alice =
        v1::CreateUserRequest { name: "alice".into(), password: Some("timber yard".into()), if_not_exists: true };
    rpc.call(rpc.admin().create_user(alice)).unwrap();
    let before = contents(&fixture);
    assert!(before[2].contains("alice") && before[4] == "ann=1;bob=2;" && before[5] == "400", "{before:?}");
    fixture.cluster.stop_all().unwrap();
    NODES.into_iter().for_each(|id| back_up(&mut fixture, id, &backup));

    fixture.heal();
    fixture.run_with_input("produce orders", &lines(5000..5100)).ok();
    fixture.run("erase people --key ann --yes --timeout 80s").ok();
    fixture.run("topic create later").ok();
    fixture.cluster.stop_all().unwrap();

    // The controllers alone would give out epochs that the brokers' logs hold already.
    for id in [101, 102, 103] {
        restore(&mut fixture, id, &backup);
        fixture.node(id).start().unwrap();
    }
    fixture.node(1).start().unwrap();
    assert!(!eventually("the broker's exit", || fixture.node(1).poll_exit(), Option::is_some).unwrap().success());
    assert!(fixture.node(1).log_tail(5).contains("restored from an older backup"));
    fixture.cluster.stop_all().unwrap();

    let restore_all = |fixture: &mut Fixture| {
        NODES.into_iter().for_each(|id| restore(fixture, id, &backup));
        fixture.heal();
        assert_eq!(contents(fixture), before);
        fixture.run_with_input("produce orders", &lines(1000..1200)).ok();
        fixture.assert_holds("orders", &lines(0..1200));
        let rpc = fixture.any_rpc();
        let mut who = tonic::Request::new(v1::WhoAmIRequest {});
        who.metadata_mut().insert("authorization", "Basic YWxpY2U6dGltYmVyIHlhcmQ=".parse().unwrap());
        assert_eq!(rpc.call(rpc.admin().who_am_i(who)).unwrap().user, "alice");
        await_controllers(|command| fixture.run(command));
    };
    restore_all(&mut fixture);
    fixture.cluster.stop_all().unwrap();

    let plan = Plan {
        program: env!("CARGO_BIN_EXE_skidway").into(),
        data_dir: elsewhere.path().to_owned(),
        controllers: 3,
        brokers: 3,
        ports: Ports::free().unwrap(),
        settings: crate::harness::CALM_TIMERS.map(str::to_owned).into(),
    };
    // Kept, so that its ports go to no other test while the restored metadata names them.
    let _former = std::mem::replace(&mut fixture.cluster, Cluster::new(plan).unwrap());
    restore_all(&mut fixture);
    fixture.run("erase people --key ann --yes --timeout 80s").ok();
    fixture.assert_holds("people", b"2\n");
}

#[test]
fn a_broker_and_a_controller_that_are_restored_from_old_copies_catch_up() {
    let (mut fixture, backup) = (Fixture::with(3, 3, &[]), TempDir::new().unwrap());
    fixture.run("topic create orders").ok();
    fixture.run_with_input("produce orders", &lines(0..500)).ok();
    let (broker, followers) = fixture.leader_and_followers("orders");
    for id in [broker, 101] {
        fixture.stop(id);
        back_up(&mut fixture, id, &backup);
    }
    fixture.heal();
    await_controllers(|command| fixture.run(command));
    fixture.run_with_input("produce orders", &lines(500..1000)).ok();

    // From here on, 101 is in every majority.
    fixture.stop(102);
    fixture.run("topic create later").ok();
    fixture.node(102).start().unwrap();
    for id in [broker, 101] {
        fixture.stop(id);
        restore(&mut fixture, id, &backup);
    }
    fixture.heal();
    await_controllers(|command| fixture.run(command));
    assert!(fixture.node(101).log_tail(200).contains("an old copy"));

    fixture.kill(103);
    fixture.kill(followers[0]);
    fixture.run_with_input("produce orders --timeout 80s", &lines(1000..1500)).ok();
    fixture.run("topic describe later").ok();
    fixture.assert_holds("orders", &lines(0..1500));
    fixture.heal();
    fixture.wait_for_replicas("orders", 0, 1500);
    fixture.assert_replicas_equal(1500);
}

#[test]
fn a_node_with_both_roles_that_is_restored_from_an_old_copy_catches_up() {
    let (_turn, data, ports) = (Turn::take(), TempDir::new().unwrap(), Ports::free().unwrap());
    let address = |id: u16, listener: u16| format!("127.0.0.1:{}", ports.base() + 10 * id + listener);
    let controllers = [1, 2, 3].map(|id| format!("{id}@{}", address(id, 1))).join(",");
    let start = |id: u16| {
        let [client, cluster, http, kafka] = [0, 1, 2, 3].map(|listener| address(id, listener));
        let mut command = skidway(&format!(
            "serve --node-id {id} --exit-with-stdin --controllers {controllers} --listen {client} --cluster-listen \
             {cluster} --http-listen {http} --kafka-listen {kafka} --set {}",
            crate::harness::CALM_TIMERS.join(" --set ")
        ));
        Process::spawn(command.arg("--data-dir").arg(data.path().join(id.to_string())))
    };
    let stop = |node: Process| {
        node.signal(Signal::TERM);
        node.wait().ok();
    };
    let brokers = [1, 2, 3].map(|id| address(id, 0)).join(",");
    let run_with = |command: &str, input: &[u8]| {
        let process = Process::spawn(&mut skidway(&format!("{command} -b {brokers}")));
        process.send(input);
        process.finish()
    };
    let run = |command: &str| run_with(command, b"");
    let heal = || {
        let is_up = |list: &String| list.matches(" up ").count() == 3;
        run("cluster health --wait --timeout 80s").ok();
        eventually("three brokers", || run("broker list").text(), is_up);
        await_controllers(run);
        run("cluster health --wait --timeout 80s").ok();
    };

    let [first, second, _third] = [1, 2, 3].map(start);
    heal();
    run("topic create orders").ok();
    run_with("produce orders", &lines(0..500)).ok();
    stop(first);
    copy(&data.path().join("1"), &data.path().join("backup"));
    let first = start(1);
    heal();
    run("topic create later").ok();
    run_with("produce orders --timeout 80s", &lines(500..1000)).ok();

    stop(first);
    copy(&data.path().join("backup"), &data.path().join("1"));
    let mut first = start(1);
    first.wait_for("an old copy");
    heal();
    drop(second);
    run_with("produce orders --timeout 80s", &lines(1000..1500)).ok();
    run_with("produce later --timeout 80s", b"kept\n").ok();
    assert!(run("consume orders -e --timeout 80s").ok() == lines(0..1500));
}
