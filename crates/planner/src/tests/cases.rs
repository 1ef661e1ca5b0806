//! Layouts whose best plan is known.

use super::*;
use crate::{Forecast, Load, Obstacle, cramped, evacuate, rebalance, resize};

/// Topics of three replicas that lie evenly on the first brokers, with the others empty.
fn grown(from: u32, to: usize, topics: u128, partitions: u32) -> Layout {
    let mut layout = brokers(&vec![""; to]);
    for (turn, number) in (0..).zip((0..topics).flat_map(|number| (0..partitions).map(move |_| number))) {
        layout.put(number, &[0, 1, 2].map(|place| (turn + place) % from + 1), u64::from(turn % 97));
    }
    layout
}

#[test]
fn new_brokers_get_their_share_and_no_more_is_copied() {
    for (from, to, topics, partitions) in [(3, 5, 1, 10_000), (3, 5, 10_000, 1), (3, 5, 100, 100), (20, 30, 200, 50)] {
        let layout = grown(from, to, topics, partitions);
        let moves = rebalance(&layout);
        let after = layout.after(&moves);
        assert_eq!((after.replica_gap(), after.topic_gap(0).max(1), after.leader_gap().max(1)), (0, 1, 1));
        assert_eq!(copies(&moves), 30_000 / to * (to - from as usize), "{topics} topics on {to} brokers");
        assert_eq!(rebalance(&after), []);
    }
}

#[test]
fn the_smallest_partitions_move() {
    let mut layout = brokers(&["", ""]);
    let ids = [900, 5, 800, 7].map(|bytes| layout.put(1, &[1], bytes));
    let moves = rebalance(&layout);
    assert_eq!(moves.iter().map(|planned| planned.partition).collect::<Vec<_>>(), [ids[1], ids[3]]);
    let load = |replicas, bytes| Load { replicas, leaders: replicas, bytes };
    let first = Forecast { before: load(4, 1712), after: load(2, 1700), incoming_bytes: 0 };
    let second = Forecast { before: load(0, 0), after: load(2, 12), incoming_bytes: 12 };
    assert_eq!(layout.forecast(&moves).into_values().collect::<Vec<_>>(), [first, second]);
}

#[test]
fn a_topic_is_spread_even_where_the_totals_are_even_already() {
    let mut layout = brokers(&["", ""]);
    for broker in [1, 1, 2, 2] {
        layout.put(broker.into(), &[broker], 10);
    }
    let after = layout.after(&rebalance(&layout));
    assert_eq!((after.topic_gap(1), after.topic_gap(2)), (0, 0));
}

#[test]
fn leaders_are_levelled_through_a_broker_in_between_without_a_copy() {
    let mut layout = brokers(&["", "", ""]);
    for (number, replicas) in [(1, &[1][..]), (2, &[1, 2]), (3, &[2, 3])] {
        layout.put(number, replicas, 10);
    }
    let targets: Vec<_> = rebalance(&layout).into_iter().map(|planned| planned.to).collect();
    assert_eq!(targets, [nodes(&[2, 1]), nodes(&[3, 2])]);
}

#[test]
fn leaders_are_swapped_to_spread_each_topic() {
    let mut layout = brokers(&["", ""]);
    for (number, replicas) in [(1, [1, 2]), (1, [1, 2]), (2, [2, 1]), (2, [2, 1])] {
        layout.put(number, &replicas, 10);
    }
    let after = layout.after(&rebalance(&layout));
    assert_eq!(after.leader_gap(), 0);
    assert_eq!(after.gap(|partition, node| partition.id.topic == topic(1) && partition.replicas[0] == node), 0);
}

#[test]
fn racks_come_before_even_counts() {
    let mut layout = brokers(&["a", "a", "a", "b"]);
    for replicas in [[1, 2], [2, 3], [3, 1]] {
        layout.put(1, &replicas, 10);
    }
    assert!(!layout.spread_test()(&nodes(&[1, 2])));
    let moves = rebalance(&layout);
    assert_eq!(copies(&moves), 3);
    assert_eq!(layout.forecast(&moves).values().map(|it| it.after.replicas).collect::<Vec<_>>(), [1, 1, 1, 3]);
}

#[test]
fn a_rebalancing_leaves_headroom_that_a_decommissioning_may_use() {
    let mut layout = brokers(&["", ""]);
    let ids = [95, 96].map(|bytes| layout.put(1, &[1], bytes));
    layout.host(2).capacity_bytes = 100;
    assert_eq!((rebalance(&layout), cramped(&layout, &[])), (vec![], nodes(&[2])));
    assert_eq!(evacuate(&layout, NodeId(1)), Err(Obstacle::NoRoom(ids[0])));
    layout.host(2).capacity_bytes = 191;
    assert_eq!(evacuate(&layout, NodeId(1)).map(|moves| copies(&moves)), Ok(2));
}

#[test]
fn a_broker_cannot_leave_without_another_to_take_its_place() {
    let mut layout = brokers(&["", "", ""]);
    let id = layout.put(1, &[1, 2], 10);
    layout.host(3).is_open = false;
    assert_eq!(evacuate(&layout, NodeId(1)), Err(Obstacle::NoBroker(id)));
    assert_eq!(resize(&layout, &[(topic(1), 3)].into()), Err(Obstacle::NoBroker(id)));
}

#[test]
fn a_leaving_brokers_partitions_are_shared_out_evenly() {
    let layout = grown(3, 6, 2, 9);
    let moves = evacuate(&layout, NodeId(1)).unwrap();
    let held: Vec<_> = layout.forecast(&moves).values().map(|it| it.after.replicas).collect();
    assert_eq!(held, [0, 18, 18, 6, 6, 6]);
}

#[test]
fn fewer_replicas_drop_the_one_that_is_down_and_keep_the_racks() {
    let mut layout = brokers(&["a", "a", "b", "c"]);
    layout.put(1, &[4, 1, 2, 3], 10);
    layout.host(4).is_open = false;
    assert_eq!(resize(&layout, &[(topic(1), 2)].into()).unwrap()[0].to, nodes(&[1, 3]));
}
