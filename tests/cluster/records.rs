//! Writing and reading on a cluster without faults.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use skidway_model::ErrorCode;
use skidway_proto::v1::{self, consume_response::Event};

use crate::harness::{Fixture, PATIENCE, eventually, fetch_request, lines, produce_request};

fn values(set: &v1::RecordSet) -> Vec<&[u8]> {
    set.records.iter().map(v1::StoredRecord::value).collect()
}

#[test]
fn every_codec_and_every_acks_level_round_trips() {
    let fixture = Fixture::new();
    for (topic, caching) in [("synced", false), ("cached", true)] {
        fixture.run(&format!("topic create {topic} -c write.caching={caching}")).ok();
        let mut end = 0;
        for codec in ["none", "lz4", "zstd", "gzip", "snappy"] {
            for acks in ["all", "1", "0"] {
                let command = format!("produce {topic} -z {codec} --acks {acks}");
                fixture.run_with_input(&command, &lines(end..end + 200)).ok();
                end += 200;
                fixture.wait_for_replicas(topic, 0, end as u64);
            }
        }
        fixture.assert_holds(topic, &lines(0..end));

        // A plain client gets them decompressed.
        let set = fixture.any_rpc().fetch(fetch_request(topic, 0)).unwrap();
        assert!([values(&set).join(&b'\n'), vec![b'\n']].concat() == lines(0..end));
    }
}

#[test]
fn a_follower_forwards_writes_and_reads_unless_told_not_to() {
    let fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    let (_, followers) = fixture.leader_and_followers("orders");
    let rpc = fixture.rpc(followers[0]);
    assert_eq!(rpc.produce(produce_request("orders", &["a", "b"])), Ok(0));
    assert_eq!(values(&rpc.fetch(fetch_request("orders", 1)).unwrap()), [b"b"]);

    let write = rpc.produce(v1::ProduceRequest { leader_only: true, ..produce_request("orders", &["c"]) });
    assert_eq!(write.unwrap_err().code, ErrorCode::NotLeader);
    let read = rpc.fetch(v1::FetchRequest { leader_only: true, ..fetch_request("orders", 0) });
    assert_eq!(read.unwrap_err().code, ErrorCode::NotLeader);
    fixture.assert_holds("orders", b"a\nb\n");
}

#[test]
fn plain_clients_and_the_command_line_put_a_key_in_the_same_partition() {
    let fixture = Fixture::new();
    fixture.run("topic create keyed -p 6").ok();
    let keys: Vec<_> = (0..30).map(|number| format!("key-{number}")).collect();
    let record =
        |key: &String| v1::Record { key: Some(key.clone().into()), value: Some("plain".into()), ..Default::default() };
    let request =
        v1::ProduceRequest { topic: "keyed".into(), records: keys.iter().map(record).collect(), ..Default::default() };
    let rpc = fixture.any_rpc();
    assert!(rpc.call(rpc.records().produce(request)).unwrap().results.len() > 1);
    let input: String = keys.iter().map(|key| format!("{key}=typed\n")).collect();
    fixture.run_with_input("produce keyed -K =", input.as_bytes()).ok();

    let read = fixture.run("consume keyed -e --format json").text();
    assert_eq!(read.lines().count(), 60);
    for record in read.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let key = record["key"].as_str().unwrap();
        assert_eq!(record["partition"], skidway_record::partition_for_key(key.as_bytes(), 6), "{key}");
    }
}

#[test]
fn a_waiting_read_is_answered_when_a_record_commits() {
    let fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    let rpc = fixture.rpc(followers[0]);

    let started = Instant::now();
    let nothing = rpc.fetch(v1::FetchRequest { max_wait_ms: 300, ..fetch_request("orders", 0) }).unwrap();
    assert!(nothing.records.is_empty() && started.elapsed() >= Duration::from_millis(300));

    let request = v1::ConsumeRequest { topic: "orders".into(), ..Default::default() };
    let mut stream = rpc.call(rpc.records().consume(request)).unwrap();
    thread::scope(|scope| {
        // These would outwait the harness, so only the write can end them in time.
        let max_wait_ms = 2 * PATIENCE.as_millis() as u32;
        let polls = [leader, followers[1]].map(|broker| {
            let rpc = fixture.rpc(broker);
            scope.spawn(move || rpc.fetch(v1::FetchRequest { max_wait_ms, ..fetch_request("orders", 0) }).unwrap())
        });
        fixture.run_with_input("produce orders", b"late\n").ok();
        polls.into_iter().for_each(|poll| assert_eq!(values(&poll.join().unwrap()), [b"late"]));
    });
    let mut sets = std::iter::from_fn(|| match rpc.wait(stream.message()).unwrap()?.event? {
        Event::RecordSet(set) => Some(set),
        other => panic!("the stream sent {other:?}"),
    });
    assert_eq!(values(&sets.find(|set| !set.records.is_empty()).unwrap()), [b"late"]);
}

#[test]
fn records_are_found_by_offset_and_by_time_with_all_their_fields() {
    const NEW_YEAR_2020: i64 = 1_577_836_800_000;
    let fixture = Fixture::with(1, 1, &[]);
    fixture.run("topic create events -r 1 -c retention.ms=-1").ok();
    let written = [
        json!({"timestamp": NEW_YEAR_2020, "key": "k", "value": "a", "headers": [{"key": "h", "value": "v"}]}),
        json!({"timestamp": NEW_YEAR_2020 + 60_000, "key": "k", "value": null}),
        json!({"timestamp": NEW_YEAR_2020 + 30_000, "value": ""}),
        json!({"timestamp": NEW_YEAR_2020 + 120_000, "value_base64": "/wA="}),
    ];
    let input: String = written.iter().map(|record| format!("{record}\r\n")).collect();
    fixture.run_with_input("produce events --input jsonl", input.as_bytes()).ok();

    let read = |from: &str| -> Vec<Value> {
        let text = fixture.run(&format!("consume events -e --format json -o {from}")).text();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let all = read("start");
    assert_eq!(all.len(), written.len());
    for (read, written) in all.iter().zip(&written) {
        written.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&read[field], value, "{field}"));
    }
    for (from, first) in [
        ("2", 2),
        ("-1", 3),
        ("end", 4),
        ("@2020-01-01T00:00:20Z", 1),
        ("@2020-01-01T00:01:01Z", 3),
        ("@2021-01-01T00:00:00Z", 4),
    ] {
        assert_eq!(read(from), all[first..], "-o {from}");
    }
}

#[test]
fn a_record_as_large_as_its_topic_allows_reaches_every_replica() {
    let fixture = Fixture::new();
    fixture.run("topic create large -c max.message.bytes=8MiB").ok();
    let line = [vec![b'x'; 6 << 20], vec![b'\n']].concat();
    fixture.run_with_input("produce large", &line).ok();
    fixture.wait_for_replicas("large", 0, 1);
    fixture.assert_holds("large", &line);
}

#[test]
fn writes_that_wait_for_a_leader_are_bounded_and_leave_room_for_other_topics() {
    let mut fixture = Fixture::with(1, 2, &["queued.max.request.bytes=80MiB"]);
    fixture.run("topic create stranded --replicas 1 -c max.message.bytes=32MiB").ok();
    let (leader, _) = fixture.leader_and_followers("stranded");
    fixture.stop(leader);
    fixture.run("topic create healthy --replicas 1").ok();

    // One fits in half of the limit, and two do not.
    let (rpc, value) = (fixture.rpc(3 - leader), "x".repeat(21 << 20));
    let write = || rpc.produce(produce_request("stranded", &[&value])).unwrap_err();
    let is_hurried = |error: &skidway_model::Error| error.message.contains("queued.max.request.bytes");
    let round = || {
        thread::scope(|scope| {
            let writers = [scope.spawn(write), scope.spawn(write)];
            eventually("an answer", || writers.iter().any(|writer| writer.is_finished()), |any| *any);
            rpc.produce(produce_request("healthy", &["a"])).unwrap();
            writers.map(|writer| writer.join().unwrap())
        })
    };
    let errors = eventually("two writes that overlap", round, |errors| errors.iter().any(is_hurried));
    assert!(errors.iter().all(|error| error.code == ErrorCode::NotLeader && !error.outcome_unknown), "{errors:?}");
    assert!(!errors.iter().all(is_hurried), "{errors:?}");
}
