//! Evenness, and moving no more than must move.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use skidway_model::PartitionId;

use super::world::World;

fn owners(world: &World) -> BTreeMap<PartitionId, u32> {
    world.members.iter().flat_map(|(id, member)| member.held.keys().map(|partition| (*partition, *id))).collect()
}

fn loads(world: &World) -> Vec<usize> {
    let mut loads: Vec<_> = world.members.values().map(|member| member.held.len()).collect();
    loads.sort_unstable();
    loads
}

#[test]
fn only_what_must_move_moves_as_members_come_and_go() {
    for seed in 0..60 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let sizes = ["a", "b", "c"].map(|topic| (topic, random.random_range(1..14)));
        let total = sizes.iter().map(|(_, size)| *size as usize).sum::<usize>();
        let mut world = World::new(&sizes);
        world.join(100, &["a", "b", "c"]);
        world.settle();
        for _ in 0..25 {
            let (before, member) = (owners(&world), random.random_range(0..9));
            let needed = if world.members.contains_key(&member) {
                let freed = world.held(member).len();
                world.leave(member);
                freed
            } else {
                world.join(member, &["a", "b", "c"]);
                total / world.members.len()
            };
            world.settle();
            let (after, loads) = (owners(&world), loads(&world));
            assert_eq!(after.len(), total, "seed {seed}");
            assert!(loads[loads.len() - 1] - loads[0] <= 1, "seed {seed}: {loads:?}");
            assert_eq!(after.iter().filter(|(id, owner)| before[id] != **owner).count(), needed, "seed {seed}");
        }
    }
}

#[test]
fn differing_subscriptions_are_evened_out_where_they_overlap() {
    let mut world = World::new(&[("a", 4), ("b", 4), ("c", 1)]);
    world.join(1, &["a", "b", "c"]);
    world.settle();
    world.join(2, &["a"]);
    world.join(3, &["b"]);
    world.settle();
    assert_eq!(loads(&world), [3, 3, 3]);
    assert!(world.held(2).iter().all(|id| id.topic == world.id("a", 0).topic));
    assert!(world.held(3).iter().all(|id| id.topic == world.id("b", 0).topic));
}

#[test]
fn spare_members_wait_and_take_added_partitions() {
    let mut world = World::new(&[("a", 2)]);
    (1..=4).for_each(|member| world.join(member, &["a"]));
    world.settle();
    assert_eq!(loads(&world), [0, 0, 1, 1]);
    assert!(world.members.values().all(|member| member.pending == Some(0)));

    let before = owners(&world);
    world.set_topic("a", 4);
    world.flush();
    assert_eq!(loads(&world), [1, 1, 1, 1]);
    assert!(before.iter().all(|(id, owner)| owners(&world)[id] == *owner));
}

#[test]
fn a_topic_that_is_created_again_is_assigned_without_the_old_offsets() {
    let mut world = World::new(&[("a", 1)]);
    world.join(1, &["a"]);
    world.settle();
    let old = world.id("a", 0);
    world.commit(1, old, 7);
    world.flush();
    world.set_topic("a", 0);
    world.flush();
    assert_eq!(world.member(1).revoked, BTreeSet::from([old]));

    world.set_topic("a", 1);
    world.settle();
    assert_eq!(world.members[&1].held, BTreeMap::from([(world.id("a", 0), None)]));
    assert_eq!(world.replay().offsets("g").count(), 0);
}
