//! One owner for each partition, through hand-overs, silences and failovers.

use std::time::Duration;

use skidway_model::ErrorCode;

use super::world::{GROUP, World, host, offset};
use crate::limits::{PULSE_DELAY, SILENCE};
use crate::{Attachment, LEASE, Message, Position};

const INSTANT: Duration = Duration::from_millis(1);

/// Two members with two partitions each.
fn pair() -> World {
    let mut world = World::new(&[("a", 4)]);
    world.join(1, &["a"]);
    world.join(2, &["a"]);
    world.settle();
    world
}

/// Lets time pass while one member pings.
fn outlast(world: &mut World, member: u32, span: Duration) {
    for _ in 0..10 {
        world.ping(member);
        world.pass(span / 10);
        world.flush();
    }
}

#[test]
fn a_partition_moves_with_its_last_commit_and_then_its_former_owner_is_refused() {
    let mut world = World::new(&[("a", 2)]);
    world.join(1, &["a"]);
    assert!(world.held(1).is_empty(), "nothing is granted before it is stored");
    world.flush();
    world.join(2, &["a"]);
    world.flush();
    assert_eq!((world.held(2).len(), world.member(2).pending), (0, Some(1)));
    assert!(world.coordinator.view(GROUP).unwrap().rebalancing);

    let moving = *world.member(1).revoked.first().unwrap();
    world.commit(1, moving, 9);
    world.release(1);
    world.commit(1, moving, 3);
    world.flush();
    assert_eq!(world.member(2).held[&moving], Some(9));
    assert_eq!(world.member(1).refusals, [ErrorCode::MemberFenced]);
    assert_eq!(world.committed(), [offset("a", moving.index, 9)]);
}

#[test]
fn a_member_that_is_cut_off_keeps_its_partitions_until_its_lease_is_over() {
    let mut world = pair();
    let stale = world.attachment(1);
    world.cut(1);
    outlast(&mut world, 2, LEASE);
    assert_eq!(world.held(2).len(), 2);
    outlast(&mut world, 2, SILENCE - LEASE);
    assert_eq!(world.held(2).len(), 4);
    assert_eq!(world.attach_with(1, stale).unwrap_err().code, ErrorCode::MemberFenced);
}

#[test]
fn a_dead_brokers_members_go_at_once() {
    let mut world = pair();
    world.members.remove(&1);
    world.coordinator.host_died(host(1), world.now);
    world.flush();
    assert_eq!(world.held(2).len(), 4);
}

#[test]
fn a_lease_is_renewed_only_by_a_write_that_commits() {
    let mut world = pair();
    world.pass(Duration::from_secs(2));
    let before = world.member(1).lease_ends;
    world.ping(1);
    world.ping(2);
    world.pass(PULSE_DELAY);
    assert_eq!((world.member(1).lease_ends, world.coordinator.unwritten().count()), (before, 1));
    world.flush();
    assert_eq!(world.member(1).lease_ends, before.plus(Duration::from_secs(2)));
}

#[test]
fn a_new_coordinator_moves_nothing_and_gives_away_only_what_nobody_can_be_reading() {
    let mut world = pair();
    let (before, revocations) = (world.held(2), world.member(2).revocations);
    world.fail_over(0);
    world.attach(2).unwrap();
    world.flush();
    assert_eq!((world.held(2), world.member(2).revocations), (before, revocations));

    outlast(&mut world, 2, SILENCE - 10 * INSTANT);
    assert_eq!(world.held(2).len(), 2);
    outlast(&mut world, 2, 10 * INSTANT);
    assert_eq!(world.held(2).len(), 4);
}

#[test]
fn an_earlier_stream_can_neither_commit_nor_come_back_even_after_a_failover() {
    let mut world = pair();
    let late = Attachment { held: Default::default(), ..world.attachment(1) };
    let (old, id) = (world.member(1).ticket.unwrap(), *world.held(1).first().unwrap());
    world.attach(1).unwrap();
    world.commit(1, id, 8);
    world.coordinator.hear(old, Message::Commit(vec![(id, Position::default())]), world.now);
    world.flush();
    assert_eq!(world.committed(), [offset("a", id.index, 8)]);

    world.fail_over(0);
    assert_eq!(world.attach_with(1, late).unwrap_err().code, ErrorCode::Unavailable);
}

#[test]
fn a_client_takes_its_own_former_place_without_disturbing_the_others() {
    let mut world = pair();
    let (share, revocations) = (world.held(1), world.member(2).revocations);
    world.member(1).held.clear();
    world.member(3).topics = ["a".to_owned()].into();
    let attachment = Attachment { replaces: Some("1".to_owned()), ..world.attachment(3) };
    world.attach_with(3, attachment).unwrap();
    world.flush();
    assert_eq!((world.held(3), world.member(2).revocations), (share, revocations));
    assert_eq!(world.member(1).refusals, [ErrorCode::MemberFenced]);
}
