//! Single moves and what is refused. A throttle of a few bytes a second holds a move for as long as a test needs.

use kafka_protocol::messages::{BrokerId, ListPartitionReassignmentsRequest};
use rustix::process::Signal;
use serde_json::{Value, json};
use skidway_proto::v1;

use super::count_logs;
use crate::harness::{Fixture, column, eventually, lines};
use crate::kafka;

/// Some megabytes, so that more than a first reply's worth has to be copied.
const RECORDS: usize = 20_000;

fn await_move(fixture: &Fixture, state: &str) -> Value {
    let moves = || fixture.ask("partition moves")["moves"][0].clone();
    eventually(&format!("a move that is {state}"), moves, |running| running["state"] == state)
}

#[test]
fn r20_a_throttled_move_outlasts_its_command_its_target_and_its_controller() {
    let mut fixture = Fixture::with(3, 3, &[]);
    fixture.run("topic create t -r 2").ok();
    fixture.run_with_input("produce t", &lines(0..RECORDS)).ok();
    let (leader, followers) = fixture.leader_and_followers("t");
    let (follower, spare) = (followers[0], 6 - leader - followers[0]);
    let relocate = format!("partition move t -p 0 --to {spare},{follower}");

    let plan = fixture.ask(&format!("{relocate} --throttle 1000 --dry-run"));
    assert!(plan["copy_bytes"].as_u64().unwrap() > lines(0..RECORDS).len() as u64, "{plan:#}");
    assert!(plan["estimate_ms"].as_u64().unwrap().abs_diff(plan["copy_bytes"].as_u64().unwrap()) <= 1, "{plan:#}");
    assert_eq!(fixture.ask("partition moves")["moves"], json!([]));

    let command = fixture.spawn(&format!("{relocate} --throttle 1KiB"));
    let running = await_move(&fixture, "copying");
    assert!(running["copied_bytes"].as_u64() < running["total_bytes"].as_u64(), "{running:#}");
    command.signal(Signal::INT);
    command.finish().fails("interrupted");
    assert_eq!(column(&fixture.ask("cluster health")["warnings"], "kind"), ["moving"]);
    assert_eq!(fixture.ask("topic describe t")["partitions"][0]["moving_to"], json!([spare, follower]));
    let everything = ListPartitionReassignmentsRequest::default().with_topics(None);
    let mut tool = kafka::Client::new(&mut fixture, leader);
    let listed = eventually("the move", || tool.call(0, &everything).topics, |topics| !topics.is_empty());
    let listed = &listed[0].partitions[0];
    assert_eq!(listed.adding_replicas, [BrokerId(spare.cast_signed())]);
    assert_eq!((listed.replicas.len(), &listed.removing_replicas[..]), (3, &[BrokerId(leader.cast_signed())][..]));
    fixture.run(&format!("{relocate} --timeout 3s")).fails("the moves go on");

    assert_eq!(fixture.ask("partition cancel-move t")["cancelled_moves"], 1);
    fixture.ask("partition moves --wait");
    eventually("the old replicas", || fixture.placement("t"), |it| *it == [[leader, follower].map(u64::from)]);
    eventually("the copy's deletion", || count_logs(fixture.node(spare).data_dir()), |logs| *logs == 0);

    let command = fixture.spawn(&relocate);
    await_move(&fixture, "copying");
    fixture.ask("partition cancel-move --all");
    command.finish().fails("cancelled");

    let mut command = fixture.spawn(&relocate);
    await_move(&fixture, "copying");
    fixture.kill(spare);
    command.wait_for(&format!("stuck: t/0 cannot move to broker {spare}, which is down"));
    fixture.heal();
    await_move(&fixture, "copying");
    let active = fixture.ask("cluster info")["active_controller"].as_u64().unwrap();
    fixture.kill(active as u32);
    let needed = if active == 101 { 102 } else { 101 };
    fixture.run(&format!("broker can-stop {needed}")).fails("cannot stop");
    fixture.ask("partition moves --throttle unlimited");
    assert!(command.finish().text().ends_with(&format!("t/0 is on {spare},{follower}\n")));
    fixture.assert_holds("t", &lines(0..RECORDS));
    eventually("the old log's deletion", || count_logs(fixture.node(leader).data_dir()), |logs| *logs == 0);

    assert_eq!(fixture.ask(&format!("partition transfer-leader t -p 0 --to {leader},{follower}"))["leader"], follower);
    assert_eq!(fixture.placement("t"), [[follower, spare].map(u64::from)]);
    let events = column(&fixture.ask("audit --topic t")["entries"], "event");
    assert!(
        ["move", "cancel_move", "moves_ended", "transfer_leader"].iter().all(|event| events.contains(&json!(event)))
    );

    // One controller is down, so the others are needed.
    fixture.ask(&format!("broker can-stop {active} --wait"));
    fixture.run(&format!("broker can-stop {needed}")).fails("the quorum would be lost");
}

#[test]
fn plans_follow_racks_and_room_and_what_cannot_work_is_refused() {
    let mut fixture = Fixture::with(1, 0, &[]);
    fixture.add_broker(&["broker.rack=a"]);
    fixture.add_broker(&["broker.rack=a"]);
    fixture.run("topic create t -p 4 -r 2").ok();
    for partition in 0..4 {
        fixture.run_with_input(&format!("produce t -p {partition}"), &lines(0..RECORDS / 2)).ok();
    }
    fixture.run("broker decommission 1").fails("no other broker could hold it");
    fixture.run("broker can-stop 1").fails("t/3 would keep 1 of the 2 in-sync replicas");
    fixture.run("broker can-stop 101").fails("the quorum would be lost");

    fixture.add_broker(&["broker.rack=b", "storage.max.bytes=1MiB"]);
    fixture.run("broker decommission 1").fails("no other broker has room");
    assert_eq!(column(&fixture.ask("cluster rebalance")["warnings"], "kind"), ["short_of_room"]);
    for (command, cause) in [
        ("partition move t -p 0 --to 1,3", "broker 3 would get"),
        ("partition move t -p 0 --to 1,9", "broker 9, which is not in the cluster"),
        ("partition move t -p 0 --to 1,1", "2 different brokers"),
        ("partition move t -p 0 --to 1", "2 different brokers"),
        ("partition move t -p 4 --to 1,2", "no partition 4"),
        ("partition transfer-leader t -p 0 --to 3", "no replica on broker 3"),
        ("topic set-replicas t -r 4", "cannot have 4 replicas: no other broker could hold it"),
        ("topic set-replicas t -r 0", "at least 1 replica"),
        ("topic set-replicas t -r 1", "--yes"),
        ("broker decommission 9", "not in the cluster"),
        ("broker can-stop 9", "no node 9"),
    ] {
        fixture.run(command).fails(cause);
    }

    fixture.add_broker(&["broker.rack=b"]);
    assert_eq!(column(&fixture.ask("broker list"), "rack"), ["a", "a", "b", "b"]);
    let rpc = fixture.any_rpc();
    let moves = rpc.call(rpc.admin().plan_rebalance(v1::PlanRebalanceRequest {})).unwrap().plan.unwrap().moves;
    let before = fixture.placement("t");
    fixture.ask(&format!("partition transfer-leader t -p 3 --to {}", before[3][1]));
    let stale = rpc.call(rpc.admin().move_partitions(v1::MovePartitionsRequest { moves, dry_run: false }));
    assert!(stale.unwrap_err().message.contains("t/3 has changed since the plan was made"));
    fixture.run("cluster rebalance").fails("--yes");
    assert_eq!(fixture.placement("t")[..3], before[..3]);

    let targets = column(&fixture.ask("cluster rebalance --yes")["moves"], "to");
    assert_eq!(json!(fixture.placement("t")), json!(targets));
    assert_eq!(column(&fixture.ask("broker list"), "replicas"), [2, 2, 0, 4]);
    assert_eq!(fixture.ask("cluster rebalance")["move_count"], 0);

    fixture.ask("broker decommission 1 --throttle 1KiB --no-wait");
    assert_eq!(column(&fixture.ask("broker list"), "leaving"), [true, false, false, false]);
    assert_eq!(fixture.ask("broker decommission 1 --cancel")["cancelled_moves"], 2);
    assert_eq!(fixture.ask("partition moves --throttle unlimited --wait")["leaving_brokers"], json!([]));
    eventually("the old replicas", || json!(fixture.placement("t")), |placement| *placement == json!(targets));

    let file = b"topics: [{name: t, replicas: 3, config: {min.insync.replicas: 3}}]";
    let applied = fixture.run_with_input("topic apply -f -", file).text();
    assert!(applied.contains("replicas: 2 -> 3"), "{applied}");
    fixture.ask("partition moves t --wait");
    assert_eq!(column(&fixture.ask("broker list"), "replicas"), [4, 4, 0, 4]);
    fixture.run("topic set-replicas t -r 2 --yes").fails("min.insync.replicas");
    fixture.ask("topic alter t --unset min.insync.replicas");
    fixture.ask("broker can-stop 1");

    fixture.kill(2);
    fixture.run("broker can-stop 1").fails("it waits for broker 2");
    let waiting = fixture.spawn("broker can-stop 1 --wait --timeout 80s");
    fixture.heal();
    waiting.finish().ok();

    fixture.ask("topic set-replicas t -r 1 --yes");
    assert!(fixture.placement("t").iter().all(|replicas| replicas.len() == 1));
    fixture.run(&format!("broker can-stop {}", fixture.placement("t")[0][0])).fails("t/0 would go offline");
    assert!(fixture.run("consume t -p 3 -e").ok() == lines(0..RECORDS / 2));
}
