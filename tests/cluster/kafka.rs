//! The Kafka listener, over raw sockets. Real clients and tools are tried by `tests/kafka.sh`.

mod bad_requests;
mod client;
mod logins;
mod permissions;
mod versions;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{FetchRequest, IncrementalAlterConfigsRequest, ProduceRequest, SyncGroupRequest};
use skidway_record::ProducerSequence;

pub use self::client::*;
use crate::harness::{Fixture, eventually};

#[test]
fn a_fetch_keeps_to_its_limits_and_waits_for_its_minimum() {
    let mut fixture = Fixture::with(1, 1, &[]);
    fixture.run("topic create orders -p 3 -r 1").ok();
    let (mut producer, mut consumer) = (Client::new(&mut fixture, 1), Client::new(&mut fixture, 1));

    // More writes than a connection has in flight, and among them those that get no reply.
    let acks = |number: i64| [-1, 1, 0][number as usize % 3];
    let write = |number| produce("orders", 0, batch(&format!("{number:03}"), None)).with_acks(acks(number));
    let sent: Vec<_> = (0..100).map(|number| (number, producer.send(11, &write(number)))).collect();
    for (number, id) in sent.into_iter().filter(|(number, _)| acks(*number) != 0) {
        assert_eq!(written(producer.receive::<ProduceRequest>(11, id)), Ok(number));
    }
    let large = "x".repeat(20_000);
    producer.write("orders", 1, batch(&large, None)).unwrap();

    let (size, everything) = (batch("000", None).len() as i32, fetch("orders", &[(0, 0), (1, 0), (2, 0)]));
    let mut counts =
        |request: &FetchRequest| fetched(consumer.call(12, request)).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(counts(&everything), [100, 1, 0]);
    assert_eq!(counts(&everything.clone().with_max_bytes(0)), [1, 0, 0]);
    assert_eq!(counts(&everything.clone().with_max_bytes(size * 10 + 5))[1..], [0, 0]);
    let mut narrow = everything.clone();
    narrow.topics[0].partitions.iter_mut().for_each(|partition| partition.partition_max_bytes = size * 3);
    assert!(matches!(counts(&narrow)[..], [1..=3, 0, 0]));
    narrow.topics[0].partitions[0].fetch_offset = 100;
    assert_eq!(counts(&narrow), [0, 1, 0], "the first batch goes out, whatever its size");

    let waiting = fetch("orders", &[(0, 100), (1, 1), (2, 0)]).with_max_wait_ms(60_000).with_min_bytes(size * 3);
    let id = consumer.send(12, &waiting);
    for (partition, value) in [(2, "one"), (0, "two"), (2, "six")] {
        producer.write("orders", partition, batch(value, None)).unwrap();
    }
    assert_eq!(fetched(consumer.receive::<FetchRequest>(12, id)), [vec!["two"], vec![], vec!["one", "six"]]);
    let too_little = fetch("orders", &[(2, 1)]).with_max_wait_ms(50).with_min_bytes(1 << 20);
    assert_eq!(fetched(consumer.call(12, &too_little)), [["six"]]);

    // A restart leaves nothing in memory, so these are read from the disk.
    fixture.stop(1);
    fixture.heal();
    let mut consumer = Client::new(&mut fixture, 1);
    for (partition, values) in [(1, vec![large.as_str()]), (2, vec!["one", "six"])] {
        let request = fetch("orders", &[(partition, 0)]).with_max_wait_ms(60_000);
        assert_eq!(fetched(consumer.call(4, &request)), [values]);
    }

    // A producer that takes no replies can be told of an error in one way only.
    consumer.send(11, &produce("missing", 0, batch("lost", None)).with_acks(0));
    consumer.assert_closed();
}

#[test]
fn only_committed_records_are_served_and_a_stop_hands_over_without_loss() {
    let mut fixture = Fixture::with(1, 3, &["offsets.topic.num.partitions=1"]);
    fixture.run("topic create orders").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    let mut client = Client::new(&mut fixture, leader);
    let elsewhere = Client::new(&mut fixture, followers[0]).write("orders", 0, batch("lost", None));
    assert_eq!(elsewhere, Err(Code::NotLeaderOrFollower));

    fixture.node(followers[0]).freeze().unwrap();
    assert_eq!(written(client.call(11, &produce("orders", 0, batch("0", None)).with_acks(1))), Ok(0));
    assert_eq!(fetched(client.call(12, &fetch("orders", &[(0, 0)]))), [[""; 0]]);
    let id = client.send(12, &fetch("orders", &[(0, 0)]).with_max_wait_ms(60_000));
    fixture.node(followers[0]).resume().unwrap();
    assert_eq!(fetched(client.receive::<FetchRequest>(12, id)), [["0"]]);

    let id = client.call(4, &init_producer()).producer_id.0;
    let numbered =
        |number: i32| batch(&number.to_string(), Some(ProducerSequence { id, epoch: 0, base_sequence: number - 1 }));
    let mut next: i32 = 1;
    while let Some(reply) = client.try_call(11, &produce("orders", 0, numbered(next))) {
        match written(reply) {
            Ok(offset) => assert_eq!(offset, i64::from(next)),
            Err(code) => {
                assert!(code.is_retriable(), "{code:?}");
                break;
            }
        }
        next += 1;
        if next == 10 {
            fixture.node(leader).terminate().unwrap();
        }
    }
    fixture.node(leader).wait_stopped().unwrap();
    let successor = fixture.partition_when("orders", "a new leader", |it| it.leader.is_some_and(|id| id != leader));
    let mut client = Client::new(&mut fixture, successor.leader.unwrap());
    for number in [next - 1, next] {
        let retry = || client.write("orders", 0, numbered(number));
        assert_eq!(
            eventually("the retry", retry, |it| !it.is_err_and(|code| code.is_retriable())),
            Ok(i64::from(number))
        );
    }
    let lines: String = (0..=next).map(|number| format!("{number}\n")).collect();
    fixture.assert_holds("orders", lines.as_bytes());

    let mut stale = fetch("orders", &[(0, 0)]);
    for (epoch, code) in [(successor.leader_epoch - 1, Code::FencedLeaderEpoch), (99, Code::UnknownLeaderEpoch)] {
        stale.topics[0].partitions[0].current_leader_epoch = epoch as i32;
        assert_eq!(client.call(12, &stale).responses[0].partitions[0].error_code, code.code());
    }
    let fresh_epoch = |epoch| batch("again", Some(ProducerSequence { id, epoch, base_sequence: 0 }));
    assert_eq!(client.write("orders", 0, fresh_epoch(1)), Ok(i64::from(next) + 1));
    assert_eq!(client.write("orders", 0, fresh_epoch(0)), Err(Code::InvalidProducerEpoch));
}

#[test]
fn a_stable_group_and_its_offsets_outlive_the_coordinator() {
    let mut fixture = Fixture::with(1, 3, &["offsets.topic.num.partitions=1"]);
    fixture.run("topic create orders").ok();
    fixture.run_with_input("produce orders", b"a\nb\n").ok();
    let coordinator = Client::new(&mut fixture, 1).coordinator("workers", |_| true);
    let mut client = Client::new(&mut fixture, coordinator);
    let member = client.enter("workers", 9, 5);
    assert_eq!(client.call(8, &member.commit("orders", 1)).topics[0].partitions[0].error_code, 0);
    let bystander = coordinator % 3 + 1;
    assert_eq!(
        Client::new(&mut fixture, bystander).call(4, &member.heartbeat()).error_code,
        Code::NotCoordinator.code()
    );

    fixture.kill(coordinator);
    let successor = Client::new(&mut fixture, bystander).coordinator("workers", |id| id != coordinator);
    let mut client = Client::new(&mut fixture, successor);
    let beat = || client.call(4, &member.heartbeat()).error_code;
    assert_eq!(eventually("the group to load", beat, |code| *code != Code::NotCoordinator.code()), 0);
    assert_eq!(client.call(2, &member.leave(2)).error_code, 0);
    assert_eq!(fixture.run("consume orders -g workers -n 1").text(), "b\n");
    assert_eq!(client.call(7, &committed("workers", "orders")).topics[0].partitions[0].committed_offset, 2);

    // With one replica left no assignment could be stored, and a member is told so rather than left waiting.
    fixture.kill(6 - coordinator - successor);
    let sync = || client.call(5, &SyncGroupRequest::default().with_group_id(name("workers"))).error_code;
    eventually("the refusal", sync, |code| *code == Code::CoordinatorNotAvailable.code());
}

#[test]
fn settings_are_honoured_or_refused_and_changes_are_audited() {
    let mut fixture = Fixture::with(1, 1, &["auto.create.topics.enable=true", "default.replication.factor=1"]);
    let mut client = Client::new(&mut fixture, 1);
    let mut look = |may_create| client.call(12, &metadata(&["orders"]).with_allow_auto_topic_creation(may_create));
    assert_eq!(look(false).topics[0].error_code, Code::UnknownTopicOrPartition.code());
    assert_eq!(look(true).topics[0].partitions.len(), 1);

    let (set, delete, append) = (0, 1, 2);
    let mut alter = |changes: &[(i8, &str, &str)]| {
        let configs = changes.iter().map(|(operation, name, value)| {
            let config = AlterableConfig::default().with_config_operation(*operation);
            config.with_name(text(name)).with_value(Some(text(value)))
        });
        let topic = AlterConfigsResource::default().with_resource_type(2).with_resource_name(text("orders"));
        let request =
            IncrementalAlterConfigsRequest::default().with_resources(vec![topic.with_configs(configs.collect())]);
        let result = client.call(1, &request).responses.remove(0);
        (Code::try_from_code(result.error_code), result.error_message.unwrap_or_default().to_string())
    };
    let changes = [
        (set, "retention.min.ms", "1h"),
        (set, "segment.index.bytes", "1024"),
        (set, "message.timestamp.type", "LogAppendTime"),
        (append, "cleanup.policy", "compact"),
    ];
    assert_eq!(alter(&changes), (None, String::new()));
    for (change, code, cause) in [
        ((delete, "retention.min.ms", ""), Code::PolicyViolation, "`skidway topic alter orders --release-hold`"),
        ((set, "compression.type", "zstd"), Code::InvalidConfig, "set it on the producer"),
        ((set, "retention.m", "1"), Code::InvalidConfig, "did you mean retention.ms?"),
        ((append, "retention.ms", "1"), Code::InvalidConfig, "not a list"),
    ] {
        let refusal = alter(&[change]);
        assert!(refusal.0 == Some(code) && refusal.1.contains(cause), "{refusal:?}");
    }
    let config = &fixture.run("topic describe orders --format json").json()["config"];
    assert_eq!((&config["retention.min.ms"], &config["cleanup.policy"]), (&"3600000".into(), &"compact,delete".into()));
    assert!(fixture.run("audit --topic orders --format json").text().contains(CLIENT_ID));

    let stamped = client.call(11, &produce("orders", 0, batch("a", None)));
    assert!(stamped.responses[0].partition_responses[0].log_append_time_ms > 0);
    let mut incomplete = batch("a", None).to_vec();
    skidway_record::set_max_timestamp(&mut incomplete, -1);
    assert_eq!(client.write("orders", 0, incomplete.into()), Ok(1));
    let mut damaged = batch("a", None).to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    assert_eq!(client.write("orders", 0, damaged.into()), Err(Code::CorruptMessage));
    assert_eq!(client.write("orders", 0, batch("a", None).slice(..70)), Err(Code::InvalidRecord));
}
