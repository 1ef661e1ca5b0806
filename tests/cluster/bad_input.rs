//! Bad input gets an error that names its cause. Nothing is stored, and the nodes keep running.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use skidway::local::Ports;
use skidway_model::ErrorCode;
use skidway_proto::v1;
use skidway_record::{BatchBuilder, Codec};
use tempfile::TempDir;

use crate::harness::{Fixture, Outcome, Process, fetch_request, produce_request, skidway};

#[test]
fn wrong_names_settings_and_offsets_are_refused() {
    let fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    fixture.run_with_input("produce orders", b"kept\n").ok();
    let long_name = format!("topic create {}", "n".repeat(250));
    for (command, cause) in [
        ("topic create a/b", "a/b"),
        ("topic create ..", ".."),
        (&long_name, "249"),
        ("topic create bad -c retention.mss=1", "did you mean retention.ms?"),
        ("topic create bad -c retention.ms=soon", "soon"),
        ("topic create bad -c min.insync.replicas=4", "min.insync.replicas"),
        ("topic create bad -r 4", "brokers"),
        ("topic create bad -p 0", "partition"),
        ("topic create bad -p 4000000000", "partition"),
        ("topic alter orders -c retention.ms=1d -c segment.bytes=1", "segment.bytes"),
        ("cluster config set num.partition=2", "did you mean num.partitions?"),
        ("topic describe nowhere", "nowhere"),
        ("produce nowhere", "nowhere"),
        ("produce orders -p 7", "7"),
        ("consume orders -e -o soon", "soon"),
        ("consume orders -e -o 99", "99"),
    ] {
        fixture.run_with_input(command, b"lost\n").refuses(cause);
    }
    let rpc = fixture.any_rpc();
    assert_eq!(rpc.fetch(fetch_request("orders", u64::MAX)).unwrap_err().code, ErrorCode::OffsetOutOfRange);

    let topics = rpc.call(rpc.admin().list_topics(v1::ListTopicsRequest {})).unwrap().topics;
    assert_eq!(topics.iter().map(|topic| &topic.name).collect::<Vec<_>>(), ["orders"]);
    assert_eq!(fixture.run("topic describe orders --format json").json()["config"]["retention.ms"], "604800000");
    fixture.assert_holds("orders", b"kept\n");
}

fn batch_of(codec: Codec, value: &[u8]) -> Vec<u8> {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let mut builder = BatchBuilder::new(codec);
    builder.push(now, None, Some(value), &[]);
    builder.finish(None).to_vec()
}

#[test]
fn oversized_corrupt_and_inflating_batches_are_refused() {
    let mut fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    let good = batch_of(Codec::None, b"kept");
    let mut flipped = good.clone();
    *flipped.last_mut().unwrap() ^= 1;
    let batches = [
        (flipped, ErrorCode::InvalidBatch, "CRC"),
        (good[..good.len() - 1].to_vec(), ErrorCode::InvalidBatch, "cut short"),
        (b"no batch at all".to_vec(), ErrorCode::InvalidBatch, "batch"),
        (batch_of(Codec::None, &vec![0; 2 << 20]), ErrorCode::TooLarge, "max.message.bytes"),
        (batch_of(Codec::Zstd, &vec![0; 40 << 20]), ErrorCode::TooLarge, "inflates"),
    ];
    let request = |batch: &[u8]| v1::ProduceRequest { batch: batch.to_vec().into(), ..produce_request("orders", &[]) };
    for rpc in [fixture.rpc(leader), fixture.rpc(followers[0])] {
        for (batch, code, cause) in &batches {
            let error = rpc.produce(request(batch)).unwrap_err();
            assert!(error.code == *code && error.message.contains(cause) && !error.outcome_unknown, "{error:?}");
        }
        let mut in_seconds = produce_request("orders", &["lost"]);
        in_seconds.records[0].timestamp = Some(1_700_000_000);
        let error = rpc.produce(in_seconds).unwrap_err();
        assert!(error.code == ErrorCode::InvalidTimestamp && error.message.contains("seconds"), "{error:?}");
    }
    fixture.run_with_input("produce orders", &vec![b'x'; 2 << 20]).fails("max.message.bytes");

    // Nor does a caller who speaks another protocol disturb a listener.
    let node = fixture.node(leader);
    for address in [node.client_address().unwrap(), node.http_address()] {
        TcpStream::connect(address).unwrap().write_all(&[0xff; 100]).unwrap();
    }
    assert_eq!(fixture.rpc(leader).produce(request(&good)), Ok(0));
    fixture.wait_for_replicas("orders", 0, 1);
}

#[test]
fn a_wrong_address_and_a_cluster_that_is_not_there_are_named() {
    let run = |words: &str| Process::spawn(&mut skidway(words)).finish();
    run("topic list -b localhost").refuses("HOST:PORT");
    run("topic list -b 127.0.0.1:99999").refuses("99999");

    let unused = Ports::free().unwrap();
    let address = format!("127.0.0.1:{}", unused.base());
    for command in ["topic list", "cluster health", "consume orders", "produce orders"] {
        run(&format!("{command} -b {address} --timeout 1s")).fails(&address);
    }
}

/// Runs a node that must refuse to start. Its listeners are on free ports unless `flags` say otherwise.
fn serve(data_dir: &std::path::Path, flags: &str) -> Outcome {
    let listeners = ["SKIDWAY_LISTEN", "SKIDWAY_CLUSTER_LISTEN", "SKIDWAY_HTTP_LISTEN", "SKIDWAY_KAFKA_LISTEN"]
        .map(|name| (name, "127.0.0.1:0"));
    Process::spawn(skidway(&format!("serve {flags}")).envs(listeners).env("SKIDWAY_DATA_DIR", data_dir)).finish()
}

#[test]
fn a_wrong_configuration_is_refused_before_anything_is_created() {
    let scratch = TempDir::new().unwrap();
    let (data, file) = (scratch.path().join("data"), scratch.path().join("node.properties"));
    let from_file = format!("--config {}", file.display());
    serve(&data, &from_file).fails_as_misuse("node.properties");
    for (line, cause) in [
        ("what is this", "node.properties line 3"),
        ("log.retention.hour = 1", "did you mean log.retention.hours?"),
        ("log.segment.bytes = big", "line 3: log.segment.bytes"),
        ("advertise = 7400", "has no port"),
    ] {
        fs::write(&file, format!("# A node\r\nnode.id = 1\r\n{line}\r\n")).unwrap();
        serve(&data, &from_file).fails_as_misuse(cause);
    }
    serve(&data, "").fails_as_misuse("--node-id");
    assert!(!data.exists());
}

#[test]
fn r17_a_port_or_a_directory_in_use_is_refused() {
    let mut fixture = Fixture::with(1, 1, &[]);
    fixture.run("topic create orders -r 1").ok();
    fixture.run_with_input("produce orders", b"kept\n").ok();
    let (address, directory) = (fixture.cluster.bootstrap().remove(0), fixture.node(1).data_dir().to_owned());

    let scratch = TempDir::new().unwrap();
    let fresh = scratch.path().join("data");
    for flag in ["--listen", "--cluster-listen", "--http-listen", "--kafka-listen"] {
        serve(&fresh, &format!("--node-id 2 {flag} {address}"))
            .fails(&format!("{address}: the port is already in use"));
    }
    assert!(!fresh.exists());
    serve(&directory, "--node-id 1").fails(&format!("{} is in use", directory.display()));

    fixture.stop(1);
    serve(&directory, "--node-id 2").fails("node 1");
    fixture.heal();
    fixture.assert_holds("orders", b"kept\n");
}
