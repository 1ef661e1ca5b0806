//! Random events from a seed. The world checks each grant: nobody else is reading, and no acknowledged commit is lost.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use skidway_model::ErrorCode;

use super::world::{GROUP, World, host};
use crate::limits::SILENCE;

const TOPICS: [&str; 3] = ["a", "b", "c"];

#[test]
fn every_history_keeps_one_owner_and_ends_even() {
    for seed in 0..140 {
        println!("seed {seed}");
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut world = World::new(&[("a", 5), ("b", 3), ("c", 1)]);
        for step in 0..400 {
            act(&mut world, &mut random, step);
        }
        assert_eq!(world.replay(), world.coordinator.ledger);
        recover(&mut world);
        check_evenness(&world);

        let before = world.coordinator.view(GROUP);
        world.fail_over(0);
        assert_eq!(world.coordinator.view(GROUP), before);
        assert_eq!(world.coordinator.unwritten().count(), 0);
    }
}

fn act(world: &mut World, random: &mut Xoshiro256PlusPlus, step: u64) {
    let id = world.members.keys().copied().choose(random);
    match (random.random_range(0..100), id) {
        (0..25, _) => world.write(random.random_range(1..8)),
        (25..35, _) => world.pass(Duration::from_millis(random.random_range(0..2500))),
        (35..37, _) => world.fail_over(random.random_range(0..4)),
        (37..39, _) => {
            let topic = TOPICS[random.random_range(0..3)];
            let grown = world.topics.get(topic).map_or(1, |(_, size)| size + 2);
            world.set_topic(topic, if random.random_ratio(1, 3) { 0 } else { grown });
        }
        (39..43, _) | (_, None) => {
            let topics: Vec<_> = TOPICS.into_iter().filter(|_| random.random_ratio(3, 4)).collect();
            world.join(step as u32, &topics);
        }
        (43..45, Some(id)) => world.leave(id),
        (45..46, Some(id)) => {
            world.members.remove(&id);
            world.coordinator.host_died(host(id), world.now);
        }
        (46..48, Some(id)) => world.cut(id),
        (48..60, Some(id)) => come_back(world, id),
        (60..72, Some(id)) => world.release(id),
        (72..86, Some(id)) => world.ping(id),
        (_, Some(id)) => {
            if let Some(partition) = world.held(id).into_iter().choose(random) {
                world.commit(id, partition, step);
            }
        }
    }
}

fn come_back(world: &mut World, id: u32) {
    if let Err(error) = world.attach(id) {
        panic!("member {id} was refused within its lease: {error}");
    }
    assert!(!world.member(id).refusals.contains(&ErrorCode::MemberFenced), "member {id} was fenced within its lease");
}

/// Lets those that have gone time out, while the others stay in touch.
fn recover(world: &mut World) {
    let ids: Vec<_> = world.members.keys().copied().collect();
    for _ in 0..4 {
        ids.iter().for_each(|id| come_back(world, *id));
        world.settle();
        world.pass(SILENCE / 3);
    }
    world.settle();
}

fn check_evenness(world: &World) {
    for (name, (_, size)) in &world.topics {
        let subscribers = || world.members.values().filter(|member| member.topics.contains(name));
        let Some(lightest) = subscribers().map(|member| member.held.len()).min() else { continue };
        for id in (0..*size).map(|index| world.id(name, index)) {
            let owner = subscribers().find(|member| member.held.contains_key(&id));
            assert!(owner.is_some_and(|owner| owner.held.len() <= lightest + 1), "{name}/{}", id.index);
        }
    }
    assert!(world.members.values().all(|member| member.pending == Some(0)));
}
