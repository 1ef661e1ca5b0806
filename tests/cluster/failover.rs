//! Nodes die while records flow, and every acknowledged record comes back once, in order.

use skidway_model::ErrorCode;
use skidway_proto::v1::{self, BrokerState};

use crate::harness::{Fixture, Process, eventually, lines, produce_request};

/// About 2 MB.
const PART: usize = 10_000;

/// A `produce` whose input arrives part by part, so that a test decides what happens in the middle of it.
struct Upload {
    process: Process,
    sent: usize,
}

impl Upload {
    fn start(fixture: &Fixture, topic: &str) -> Self {
        fixture.run(&format!("topic create {topic}")).ok();
        let process = fixture.spawn(&format!("produce {topic} --print-offsets --timeout 80s"));
        let mut upload = Self { process, sent: 0 };
        upload.send_part();
        upload.wait_acknowledged();
        upload
    }

    fn send_part(&mut self) {
        self.process.send(&lines(self.sent..self.sent + PART));
        self.sent += PART;
    }

    fn wait_acknowledged(&mut self) {
        self.process.wait_for_lines(self.sent);
    }

    /// Sends a last part, checks that line N was acknowledged at offset N, and gives all that was sent.
    fn finish(mut self) -> Vec<u8> {
        self.send_part();
        let expected: String = (0..self.sent).map(|offset| format!("0 {offset}\n")).collect();
        assert!(self.process.finish().text() == expected, "the offsets are not those of the lines");
        lines(0..self.sent)
    }
}

fn describe_cluster(
    fixture: &Fixture,
    condition: impl Fn(&v1::DescribeClusterResponse) -> bool,
) -> v1::DescribeClusterResponse {
    let rpc = fixture.any_rpc();
    let describe = || rpc.call(rpc.admin().describe_cluster(v1::DescribeClusterRequest {}));
    eventually("a change in the cluster", describe, |reply| reply.as_ref().is_ok_and(&condition)).unwrap()
}

#[test]
fn a_file_survives_the_leaders_death_with_writes_in_flight() {
    let mut fixture = Fixture::new();
    let mut upload = Upload::start(&fixture, "file");
    let (leader, followers) = fixture.leader_and_followers("file");

    // With one follower frozen nothing commits, so the leader dies with batches that are copied but unacknowledged.
    fixture.node(followers[1]).freeze().unwrap();
    upload.send_part();
    fixture.partition_when("file", "uncommitted records on a follower", |partition| {
        partition.logs.iter().any(|log| log.broker == followers[0] && log.end_offset > PART as u64)
    });
    fixture.kill(leader);
    fixture.node(followers[1]).resume().unwrap();

    let text = upload.finish();
    fixture.assert_holds("file", &text);
    fixture.heal();
    fixture.wait_for_replicas("file", 0, 3 * PART as u64);
    fixture.assert_replicas_equal(3 * PART);
}

#[test]
fn a_file_survives_the_active_controllers_death_and_restarts_of_every_node() {
    let mut fixture = Fixture::with(3, 3, &[]);
    let mut upload = Upload::start(&fixture, "file");
    let active = describe_cluster(&fixture, |cluster| cluster.active_controller.is_some()).active_controller.unwrap();
    upload.send_part();
    fixture.kill(active);

    // Only a new controller can replace the leader too.
    describe_cluster(&fixture, |cluster| cluster.active_controller.is_some_and(|successor| successor != active));
    let (leader, _) = fixture.leader_and_followers("file");
    upload.send_part();
    fixture.kill(leader);
    let text = upload.finish();
    fixture.assert_holds("file", &text);

    fixture.heal();
    fixture.cluster.stop_all().unwrap();
    fixture.heal();
    fixture.assert_holds("file", &text);

    fixture.cluster.nodes_mut().iter_mut().for_each(|node| node.kill().unwrap());
    fixture.heal();
    fixture.assert_holds("file", &text);
}

#[test]
fn a_rolling_restart_reaches_neither_producer_nor_consumer() {
    let mut fixture = Fixture::new();
    let mut upload = Upload::start(&fixture, "file");
    let consumer = fixture.spawn(&format!("consume file -n {} --timeout 80s", 5 * PART));
    for broker in 1..=3 {
        upload.send_part();
        fixture.stop(broker);
        // "Stopped" rather than "down": it handed over, and was not found dead.
        describe_cluster(&fixture, |cluster| cluster.brokers[broker as usize - 1].state() == BrokerState::Stopped);
        upload.wait_acknowledged();
        fixture.heal();
    }
    let text = upload.finish();
    assert!(consumer.finish().ok() == text, "the consumer skipped or repeated records");
}

#[test]
fn a_frozen_leader_is_replaced_and_follows_when_it_wakes() {
    let mut fixture = Fixture::with(1, 3, &["broker.session.timeout.ms=3s"]);
    let mut upload = Upload::start(&fixture, "file");
    let (leader, _) = fixture.leader_and_followers("file");
    fixture.node(leader).freeze().unwrap();
    upload.send_part();
    upload.wait_acknowledged();

    fixture.node(leader).resume().unwrap();
    let text = upload.finish();
    fixture.heal();
    fixture.wait_for_replicas("file", 0, 3 * PART as u64);
    fixture.assert_holds("file", &text);
}

#[test]
fn r13_a_retry_through_a_new_leader_gets_its_first_offset() {
    let mut fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    let rpc = fixture.rpc(followers[0]);
    let id = rpc.call(rpc.records().init_producer(v1::InitProducerRequest {})).unwrap();
    let write = |sequence, values: &[&str]| {
        let producer =
            v1::ProducerSequence { producer_id: id.producer_id, producer_epoch: id.producer_epoch, sequence };
        let request = v1::ProduceRequest { producer: Some(producer), ..produce_request("orders", values) };
        let is_final =
            |outcome: &skidway_model::Result<u64>| !outcome.as_ref().is_err_and(|error| error.is_retriable());
        eventually("an answer", || rpc.produce(request.clone()), is_final).map_err(|error| error.code)
    };
    assert_eq!(write(0, &["a", "b"]), Ok(0));
    assert_eq!(write(2, &["c"]), Ok(2));

    fixture.kill(leader);
    assert_eq!(write(2, &["c"]), Ok(2));
    assert_eq!(write(0, &["a", "b"]), Ok(0));
    assert_eq!(write(4, &["too early"]), Err(ErrorCode::OutOfOrderSequence));
    assert_eq!(write(3, &["d"]), Ok(3));
    fixture.assert_holds("orders", b"a\nb\nc\nd\n");
}

#[test]
fn a_stream_of_writes_that_a_stop_cuts_short_does_not_end_as_a_success() {
    let mut fixture = Fixture::new();
    let rpc = fixture.rpc(1);
    let silence = futures::stream::pending::<v1::ProduceStreamRequest>();
    let mut answers = rpc.call(rpc.records().produce_stream(silence)).unwrap();
    fixture.stop(1);
    assert!(rpc.wait(answers.message()).unwrap_err().message().contains("broker 1 is stopping"));
}

#[test]
fn r9_a_start_that_never_joined_leaves_the_logs_as_trusted_as_it_found_them() {
    let mut fixture = Fixture::new();
    let text = Upload::start(&fixture, "file").finish();
    [1, 2, 3, 101].into_iter().for_each(|node| fixture.stop(node));
    fixture.node(3).start().unwrap();
    let is_waiting =
        |readiness: &anyhow::Result<()>| readiness.as_ref().is_err_and(|error| format!("{error:#}").contains("joined"));
    eventually("a broker that waits for its controller", || fixture.node(3).readiness(), is_waiting).unwrap_err();
    fixture.stop(3);

    // As a candidate it would have to wait for a second one.
    [101, 3].into_iter().for_each(|node| fixture.node(node).start().unwrap());
    fixture.partition_when("file", "a leader", |partition| partition.leader == Some(3));
    fixture.heal();
    fixture.assert_holds("file", &text);
}

#[test]
fn without_a_controller_partitions_serve_and_a_broker_still_stops() {
    let mut fixture = Fixture::new();
    let upload = Upload::start(&fixture, "file");
    fixture.kill(101);
    let text = upload.finish();
    fixture.assert_holds("file", &text);
    fixture
        .spawn("topic create other --timeout 1h")
        .wait_for("waiting for up to 1h (--timeout): no controller is active");
    fixture.run("topic create other --timeout 3s").fails("controller");
    fixture.stop(1);
    fixture.heal();
    fixture.assert_holds("file", &text);
}
