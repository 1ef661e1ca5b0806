//! Three replicas and `min.insync.replicas=2`, as brokers go and come back.

use skidway_model::ErrorCode;
use skidway_proto::v1;

use crate::harness::{Fixture, fetch_request, lines, produce_request};

#[test]
fn r7_writes_stop_below_the_minimum_and_reads_go_on() {
    let mut fixture = Fixture::new();
    fixture.run("topic create orders -r 3 -c min.insync.replicas=2").ok();
    fixture.run_with_input("produce orders", &lines(0..100)).ok();

    let (first, _) = fixture.leader_and_followers("orders");
    fixture.kill(first);
    fixture.run_with_input("produce orders --acks all", &lines(100..200)).ok();
    fixture.run("cluster health").fails("");

    // The survivor is to be a follower, which knows the watermark only from its leader.
    let partition = fixture.partition_when("orders", "the watermark on both replicas", |partition| {
        partition.isr.len() == 2 && partition.logs.iter().filter(|log| log.high_watermark == 200).count() == 2
    });
    let second = partition.leader.unwrap();
    fixture.kill(second);
    let alone = |partition: &v1::PartitionDescription| partition.isr.len() == 1 && partition.high_watermark.is_some();
    fixture.partition_when("orders", "a lone leader", alone);

    fixture.run_with_input("produce orders --timeout 3s", b"refused\n").fails("min.insync.replicas");
    let rpc = fixture.any_rpc();
    let refusal = rpc.produce(v1::ProduceRequest { timeout_ms: 1000, ..produce_request("orders", &["refused"]) });
    let refusal = refusal.unwrap_err();
    assert_eq!((refusal.code, refusal.outcome_unknown), (ErrorCode::NotEnoughReplicas, false));
    fixture.assert_holds("orders", &lines(0..200));

    // A weaker write is taken, and stays unreadable until it has been copied.
    fixture.run_with_input("produce orders --acks 1", &lines(200..201)).ok();
    assert_eq!(rpc.fetch(fetch_request("orders", 200)).unwrap().records, []);

    fixture.heal();
    fixture.run("cluster health --wait").ok();
    fixture.partition_when("orders", "a whole ISR", |partition| partition.isr.len() == 3);
    fixture.wait_for_replicas("orders", 0, 201);
    fixture.assert_holds("orders", &lines(0..201));
    fixture.assert_replicas_equal(201);
}

#[test]
fn r5_a_follower_that_hangs_leaves_the_isr_and_returns() {
    let mut fixture = Fixture::with(1, 3, &["replica.lag.time.max.ms=2s"]);
    fixture.run("topic create orders").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    fixture.node(followers[0]).freeze().unwrap();

    // The session outlasts this write's 30 seconds, so only the leader can have dropped the follower.
    assert_eq!(fixture.rpc(leader).produce(produce_request("orders", &["a"])), Ok(0));
    fixture.partition_when("orders", "a smaller ISR", |partition| !partition.isr.contains(&followers[0]));

    fixture.node(followers[0]).resume().unwrap();
    fixture.partition_when("orders", "a whole ISR", |partition| partition.isr.len() == 3);
    fixture.wait_for_replicas("orders", 0, 1);
}
