//! Deletion by size, by time and by a trim, on every replica.

pub mod evidence;

use skidway_model::ErrorCode;
use skidway_proto::v1;

use crate::harness::{Fixture, fetch_request, produce_request};

#[test]
fn size_and_idle_time_delete_the_same_records_on_every_replica() {
    let fixture = Fixture::new();
    fixture.run("topic create sized -c retention.bytes=2MiB -c segment.bytes=1MiB").ok();
    let rpc = fixture.any_rpc();
    // Thirty-two of these fit a segment, and thirty-three do not.
    let value = "x".repeat(32_000);
    let write = |offsets: std::ops::Range<u64>| {
        offsets.for_each(|offset| assert_eq!(rpc.produce(produce_request("sized", &[&value])), Ok(offset)));
    };
    write(0..88); // 2.7 MiB

    // Nothing more is written to this topic, so only a timer can roll its one segment.
    fixture.run("topic create idle -c retention.ms=2s").ok();
    assert_eq!(rpc.produce(produce_request("idle", &["a", "b", "c"])), Ok(0));
    fixture.wait_for_replicas("idle", 3, 3);
    fixture.assert_holds("idle", b"");
    assert_eq!(rpc.produce(produce_request("idle", &["d"])), Ok(3));

    // Retention has now been at work on every broker, and has left the other topic alone.
    fixture.wait_for_replicas("sized", 0, 88);
    write(88..104); // 3.2 MiB
    fixture.wait_for_replicas("sized", 32, 104);

    fixture.run("topic alter sized -c retention.bytes=1MiB --yes").ok();
    fixture.wait_for_replicas("sized", 64, 104);
}

#[test]
fn a_trim_inside_a_batch_reaches_a_replica_that_was_down() {
    let mut fixture = Fixture::new();
    fixture.run("topic create orders").ok();
    let (leader, followers) = fixture.leader_and_followers("orders");
    let rpc = fixture.rpc(leader);
    assert_eq!(rpc.produce(produce_request("orders", &["a", "b", "c", "d", "e"])), Ok(0));
    fixture.kill(followers[0]);

    fixture.run("topic trim orders -p 0 --before 2").refuses("--yes");
    fixture.run("topic trim orders -p 0 --before 6 --yes").refuses("6");
    fixture.assert_holds("orders", b"a\nb\nc\nd\ne\n");

    fixture.run("topic trim orders -p 0 --before 2 --yes").ok();
    fixture.assert_holds("orders", b"c\nd\ne\n");
    let deleted = rpc.fetch(fetch_request("orders", 1)).unwrap_err();
    assert_eq!((deleted.code, deleted.offset), (ErrorCode::OffsetDeleted, Some(2)));
    assert_eq!(fixture.run("consume orders -e -o @2001-01-01T00:00:00Z").text(), "c\nd\ne\n");

    // Nor do the trimmed records travel inside the batch that held them.
    let request = v1::FetchRequest { format: v1::RecordFormat::Batches.into(), ..fetch_request("orders", 2) };
    let records = skidway_record::decode(&rpc.fetch(request).unwrap().batches[0]).unwrap();
    assert_eq!(records.len(), 3);

    fixture.heal();
    fixture.wait_for_replicas("orders", 2, 5);
    fixture.cluster.nodes_mut().iter_mut().for_each(|node| node.kill().unwrap());
    fixture.heal();
    fixture.wait_for_replicas("orders", 2, 5);
    fixture.assert_holds("orders", b"c\nd\ne\n");
}
