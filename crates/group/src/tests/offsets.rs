//! Offsets from outside a group, expiry, the stored format, and sharing a group's name with Kafka's protocol.

use std::time::Duration;

use bytes::Bytes;
use skidway_model::ErrorCode;

use super::world::{GROUP, RETENTION, World, offset};
use crate::classic::{self, Identity, Refusal, Reply, Request};
use crate::limits::{MAX_GROUPS, SILENCE};
use crate::{GroupOffset, Ledger, Output, StoredRecord};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn an_offset_is_seen_and_acknowledged_only_once_it_is_committed() {
    let mut world = World::new(&[("a", 1)]);
    let first = world.store(&[offset("a", 0, 5)]).unwrap();
    let second = world.store(&[offset("a", 0, 6)]).unwrap();
    assert!(world.committed().is_empty() && world.answers.is_empty());
    world.write(1);
    assert_eq!(world.committed(), [offset("a", 0, 5)]);
    assert!(world.answers.contains_key(&first) && !world.answers.contains_key(&second));
}

#[test]
fn offsets_expire_a_retention_after_the_last_member_whoever_coordinates() {
    let mut world = World::new(&[("a", 1)]);
    world.store(&[offset("a", 0, 5)]).unwrap();
    world.join(1, &["a"]);
    world.flush();
    // The commit is old, and the member's end is noticed by another coordinator.
    world.now.wall = world.now.wall.plus(2 * RETENTION);
    world.fail_over(0);
    world.pass(SILENCE);
    world.flush();
    world.pass(RETENTION / 2);
    world.fail_over(0);
    world.pass(RETENTION / 2 - SECOND);
    world.flush();
    assert_eq!(world.committed(), [offset("a", 0, 5)]);

    world.pass(SECOND);
    world.flush();
    assert_eq!(world.replay(), Ledger::default());
    assert!(world.coordinator.groups.is_empty() && world.coordinator.next_deadline().is_none());
}

#[test]
fn a_commit_in_flight_puts_expiry_off() {
    let mut world = World::new(&[("a", 2)]);
    world.store(&[offset("a", 0, 5)]).unwrap();
    world.flush();
    world.pass(RETENTION - SECOND);
    world.store(&[offset("a", 1, 1)]).unwrap();
    world.pass(2 * SECOND);
    world.flush();
    assert_eq!(world.committed().len(), 2);
}

#[test]
fn deleting_needs_an_empty_group_and_takes_unwritten_offsets_too() {
    let mut world = World::new(&[("a", 1)]);
    let (ticket, now) = (world.ticket(), world.now);
    assert_eq!(world.coordinator.delete(ticket, GROUP, now).unwrap_err().code, ErrorCode::UnknownGroup);
    world.join(1, &["a"]);
    assert_eq!(world.coordinator.delete(ticket, GROUP, now).unwrap_err().code, ErrorCode::GroupInUse);
    assert_eq!(world.store(&[offset("a", 0, 1)]).unwrap_err().code, ErrorCode::GroupInUse);
    let in_use = world.coordinator.delete_offsets(ticket, GROUP, &[("a".to_owned(), 0)], now);
    assert_eq!(in_use.unwrap_err().code, ErrorCode::GroupInUse);

    world.leave(1);
    world.store(&[offset("a", 0, 1)]).unwrap();
    world.coordinator.delete(ticket, GROUP, now).unwrap();
    world.flush();
    assert_eq!(world.replay(), Ledger::default());
}

#[test]
fn a_bad_commit_is_refused_whole() {
    let mut world = World::new(&[("a", 1)]);
    for (bad, code) in [
        (offset("b", 0, 1), ErrorCode::UnknownTopic),
        (offset("a", 1, 1), ErrorCode::UnknownPartition),
        (offset("a", 0, u64::MAX), ErrorCode::InvalidRequest),
        (GroupOffset { metadata: "x".repeat(4097), ..offset("a", 0, 1) }, ErrorCode::InvalidRequest),
    ] {
        assert_eq!(world.store(&[offset("a", 0, 1), bad]).unwrap_err().code, code);
    }
    assert!(world.coordinator.unwritten().next().is_none() && world.coordinator.groups.is_empty());
}

#[test]
fn a_full_coordinator_refuses_new_groups_and_serves_the_old() {
    let mut world = World::new(&[("a", 1)]);
    let mut commit = |group: usize| {
        let ticket = world.ticket();
        world.coordinator.commit(ticket, &group.to_string(), &[offset("a", 0, 1)], world.now)
    };
    (0..MAX_GROUPS).for_each(|group| commit(group).unwrap());
    assert_eq!(commit(MAX_GROUPS).unwrap_err().code, ErrorCode::LimitReached);
    assert_eq!(commit(0), Ok(()));
}

#[test]
fn the_stored_format_is_fixed_and_a_newer_or_damaged_one_is_refused() {
    let mut world = World::new(&[("a", 3)]);
    world.store(&[GroupOffset { metadata: "m".to_owned(), ..offset("a", 2, 5) }]).unwrap();
    world.flush();
    let key = [&[1, 2, 0, 1, b'g'][..], &1_u128.to_be_bytes(), &[0, 0, 0, 2]].concat();
    let value = b"\x01{\"position\":{\"offset\":5,\"metadata\":\"m\"},\"time\":1700000000000}";
    let record =
        |key: &[u8], value: &[u8]| StoredRecord { key: key.to_vec().into(), value: Some(value.to_vec().into()) };
    assert_eq!(world.log, [record(&key, value)]);

    for newer in [record(&key, b"\x02{}"), record(&[2, 2], value), record(&[1, 9, 0, 0], value)] {
        assert!(Ledger::default().replay(&newer).unwrap_err().message.contains("newer Skidway"));
    }
    for length in 0..key.len() {
        assert!(Ledger::default().replay(&record(&key[..length], value)).is_err(), "{length}");
    }
}

fn ask(world: &mut World, request: Request) -> Reply {
    let ticket = world.ticket();
    world.coordinator.classic(ticket, GROUP, request, world.now).unwrap();
    world.deliver();
    for _ in 0..10 {
        if let Some(Output::Classic(reply)) = world.answers.remove(&ticket) {
            return reply;
        }
        world.pass(SECOND);
        world.flush();
    }
    panic!("there is no reply");
}

#[test]
fn a_classic_group_is_stored_fences_commits_and_keeps_the_other_protocol_out() {
    let mut world = World::new(&[("a", 1)]);
    let join = Request::Join(Box::new(classic::Join {
        member_id: String::new(),
        fresh_id: "k".to_owned(),
        instance_id: None,
        client_id: "c".to_owned(),
        host: "h".to_owned(),
        session_timeout: 30 * SECOND,
        rebalance_timeout: 30 * SECOND,
        protocol_type: classic::CONSUMER.to_owned(),
        protocols: vec![classic::Protocol { name: "range".to_owned(), metadata: Bytes::new() }],
        id_required: false,
        can_skip_assignment: false,
    }));
    let Reply::Joined(joined) = ask(&mut world, join.clone()) else { panic!("the join was refused") };
    let identity = Identity { member_id: joined.member_id, instance_id: None, generation: joined.generation };
    let assignments = vec![("k".to_owned(), classic::encode_assignment(&[("a".to_owned(), 0)]))];
    let sync = classic::SyncRequest { identity: identity.clone(), protocol_type: None, protocol: None, assignments };
    assert!(matches!(ask(&mut world, Request::Sync(sync)), Reply::Assigned(_)));

    world.fail_over(0);
    assert_eq!(ask(&mut world, Request::Heartbeat(identity.clone())), Reply::Alive);
    world.member(1).topics = ["a".to_owned()].into();
    assert_eq!(world.attach(1).unwrap_err().code, ErrorCode::GroupInUse);
    let mut commit = |identity: &Identity| {
        let ticket = world.ticket();
        world.coordinator.commit_classic(ticket, GROUP, identity, &[offset("a", 0, 4)], world.now).unwrap()
    };
    assert_eq!(commit(&Identity { generation: 99, ..identity.clone() }), Err(Refusal::IllegalGeneration));
    assert_eq!(commit(&identity), Ok(()));

    world.pass(31 * SECOND);
    world.join(1, &["a"]);
    world.flush();
    assert_eq!(world.members[&1].held[&world.id("a", 0)], Some(4));
    assert_eq!(world.replay().groups[GROUP].classic, None);
    let ticket = world.ticket();
    assert_eq!(world.coordinator.classic(ticket, GROUP, join, world.now).unwrap_err().code, ErrorCode::GroupInUse);
}
