//! A malformed, truncated, oversized or slow request costs its own connection, and nothing else.

use std::io::Write;
use std::net::Shutdown;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::{ApiVersionsRequest, JoinGroupRequest, MetadataRequest, ProduceRequest};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use skidway::local::http_get;

use super::client::*;
use crate::harness::{Fixture, eventually};

const LARGEST_FRAME: u32 = 65 << 20;
const DISPLACED: &str = "closed_connections_total{reason=\"in_the_way\"}";

pub fn sample(fixture: &mut Fixture, metric: &str) -> u64 {
    let (status, page) = http_get(fixture.node(1).http_address(), "/metrics").unwrap();
    assert_eq!(status, 200, "{page}");
    let value =
        page.lines().find_map(|line| line.strip_prefix("skidway_kafka_")?.strip_prefix(metric)?.strip_prefix(' '));
    value.map_or(0, |value| value.parse().unwrap())
}

fn await_nothing_held(fixture: &mut Fixture) {
    let pools = ["requests", "records", "replies"].map(|pool| format!("buffered_bytes{{pool=\"{pool}\"}}"));
    for metric in pools.iter().map(String::as_str).chain(["connections"]) {
        eventually(metric, || sample(fixture, metric), |held| *held == 0);
    }
}

/// A header without a client id, and a body.
fn frame(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    [&key.to_be_bytes()[..], &version.to_be_bytes(), &[0, 0, 0, 0, 0xff, 0xff], body].concat()
}

#[test]
fn a_bad_request_costs_only_its_own_connection() {
    let mut fixture = Fixture::with(1, 1, &[]);
    fixture.run("topic create orders -r 1 -c max.message.bytes=16MiB").ok();

    // Together they claim far more than the broker would hold.
    let mut slow: Vec<_> = (0..20).map(|_| Client::new(&mut fixture, 1)).collect();
    for client in &mut slow {
        client.socket.write_all(&[&LARGEST_FRAME.to_be_bytes()[..], &frame(0, 3, b"")].concat()).unwrap();
    }
    let held = eventually("the buffers", || sample(&mut fixture, "buffered_bytes{pool=\"requests\"}"), |it| *it > 0);
    assert!(held < 1 << 20, "{held}");

    let (huge_count, huge_varint) = ([0x7f, 0xff, 0xff, 0xff], [0, 0xff, 0xff, 0xff, 0xff, 0x0f]);
    let framed =
        [frame(3, 1, &huge_count), frame(3, 9, &huge_varint), frame(3, 1, &[0]), frame(26, 0, b""), frame(0, 2, b"")];
    for (bad, offset) in framed.into_iter().zip(0..) {
        let mut client = Client::new(&mut fixture, 1);
        let before = client.send(11, &produce("orders", 0, batch("before", None)));
        client.send_frame(bad);
        client.send(11, &produce("orders", 0, batch("after", None)));
        assert_eq!(written(client.receive::<ProduceRequest>(11, before)), Ok(offset));
        client.assert_closed();
    }
    let long_metadata = [&(9_u32 << 20).to_be_bytes()[..], &frame(3, 1, &[0; 40_000])].concat();
    for bad in [&(LARGEST_FRAME + 1).to_be_bytes()[..], &[0xff; 4], &[0; 4], b"GET / HTTP/1.1\r\n\r\n", &long_metadata]
    {
        let mut client = Client::new(&mut fixture, 1);
        client.socket.write_all(bad).unwrap();
        client.assert_closed();
    }
    assert_eq!(sample(&mut fixture, "closed_connections_total{reason=\"malformed\"}"), 8);

    let mut client = Client::new(&mut fixture, 1);
    client.send_frame(frame(18, 99, b"whatever"));
    let offered = client.receive::<ApiVersionsRequest>(0, 0);
    assert!(offered.error_code == Code::UnsupportedVersion.code() && !offered.api_keys.is_empty());
    let large = "x".repeat(10 << 20);
    assert_eq!(client.write("orders", 0, batch(&large, None)), Ok(5));
    assert!(fetched(client.call(12, &fetch("orders", &[(0, 5)]).with_max_wait_ms(60_000))) == [[large]]);

    let id = client.send(12, &metadata(&["orders"])) + 1;
    client.receive::<MetadataRequest>(12, id - 1);
    let mut again = client.sent.last().unwrap().clone();
    again[4..8].copy_from_slice(&id.to_be_bytes());
    for byte in (again.len() as u32).to_be_bytes().into_iter().chain(again) {
        client.socket.write_all(&[byte]).unwrap();
    }
    client.socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.receive::<MetadataRequest>(12, id).topics.len(), 1);

    for mut client in slow {
        client.socket.shutdown(Shutdown::Write).unwrap();
        client.assert_closed();
    }
    await_nothing_held(&mut fixture);
}

#[test]
fn requests_that_stall_and_fill_the_memory_make_way_for_others() {
    let mut fixture = Fixture::with(1, 1, &[]);
    fixture.run("topic create orders -r 1").ok();
    let mut stalled = Vec::new();
    // Each of the four is given a quarter of the pool, and the fifth the turn to go beyond it.
    for (sent, quarters) in [(9 << 20, 1), (9 << 20, 2), (9 << 20, 3), (9 << 20, 4), (40_000, 0)] {
        let mut client = Client::new(&mut fixture, 1);
        client.socket.write_all(&[&LARGEST_FRAME.to_be_bytes()[..], &frame(0, 3, &vec![0; sent])].concat()).unwrap();
        let look = || {
            let held = sample(&mut fixture, "buffered_bytes{pool=\"requests\"}");
            held >= quarters * (32 << 20) || sample(&mut fixture, DISPLACED) > 0
        };
        eventually("the buffer to grow", look, |has_grown| *has_grown);
        stalled.push(client);
    }
    assert_eq!(Client::new(&mut fixture, 1).write("orders", 0, batch(&"x".repeat(1_000_000), None)), Ok(0));
    eventually("a stalled request to be ended", || sample(&mut fixture, DISPLACED), |count| *count > 0);
    drop(stalled);
    await_nothing_held(&mut fixture);
}

#[test]
fn members_that_never_sync_cannot_fill_the_coordinator() {
    let mut fixture = Fixture::with(1, 1, &["default.replication.factor=1", "offsets.topic.num.partitions=1"]);
    let mut client = Client::new(&mut fixture, 1);
    client.coordinator("workers", |_| true);
    let member = client.enter("workers", 9, 5);
    let protocol =
        JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata(vec![0; 4_000_000].into());
    let join = JoinGroupRequest::default().with_protocol_type(text("consumer")).with_protocols(vec![protocol]);
    let join = join.with_session_timeout_ms(600_000).with_rebalance_timeout_ms(600_000);
    let mut codes = Vec::new();
    for round in 0..4 {
        let mut joiners: Vec<_> = (0..10).map(|_| Client::new(&mut fixture, 1)).collect();
        for (index, joiner) in joiners.iter_mut().enumerate() {
            joiner.send(3, &join.clone().with_group_id(name(&format!("group-{round}-{index}"))));
        }
        codes.extend(joiners.iter_mut().map(|joiner| joiner.receive::<JoinGroupRequest>(3, 0).error_code));
    }
    codes.sort_unstable();
    assert_eq!(codes, [vec![0; 34], vec![Code::GroupMaxSizeReached.code(); 6]].concat());
    assert_eq!(client.call(4, &member.heartbeat()).error_code, 0);
}

/// Sends each of some sound requests again with extreme values in it, which reach the code behind the decoder.
pub fn send_mutations(fixture: &mut Fixture, frames: Vec<Vec<u8>>) {
    let extremes: [&[u8]; 4] =
        [&[0; 4], &[0xff; 4], &[0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff], &[0x80, 0, 0, 0]];
    let (mut random, header_bytes) = (Xoshiro256PlusPlus::seed_from_u64(1), 10 + CLIENT_ID.len());
    for sound in frames.iter().filter(|frame| frame.len() > header_bytes) {
        for extreme in extremes {
            let mut mutated = sound.clone();
            let at = random.random_range(header_bytes..sound.len());
            mutated[at..].iter_mut().zip(extreme).for_each(|(byte, extreme)| *byte = *extreme);
            Client::new(fixture, 1).send_frame(mutated);
        }
        // Waiting for a reply keeps the connections from piling up unaccepted.
        Client::new(fixture, 1).call(0, &ApiVersionsRequest::default());
    }
    await_nothing_held(fixture);
    assert_eq!(sample(fixture, "closed_connections_total{reason=\"internal\"}"), 0);
}
