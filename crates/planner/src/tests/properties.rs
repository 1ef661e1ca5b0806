//! What holds for the plans of any layout. [`Layout::after`] checks each move for open brokers and their room.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::*;
use crate::{evacuate, rebalance, resize};

const TOPICS: u128 = 4;
const NO_RACKS: &[&str] = &[""];
const RACKS: &[&str] = &["a", "a", "b", "b", "c", ""];

/// Topics that lie anyhow on open brokers with room to spare.
fn layouts(racks: &'static [&'static str]) -> impl Strategy<Value = Layout> {
    vec(select(racks), 1..8).prop_flat_map(|racks| {
        let ids: Vec<_> = (1..=racks.len() as u32).collect();
        let partitions =
            move |replicas: usize| vec((subsequence(ids.clone(), replicas).prop_shuffle(), 0..1000_u64), 1..12);
        vec((1..=racks.len().min(4)).prop_flat_map(partitions), 1..=TOPICS as usize).prop_map(move |topics| {
            let mut layout = brokers(&racks);
            for (number, partitions) in (0..).zip(topics) {
                for (replicas, bytes) in partitions {
                    layout.put(number, &replicas, bytes);
                }
            }
            layout
        })
    })
}

/// The same, with some brokers down or nearly full, and some partitions on the move.
fn troubled_layouts() -> impl Strategy<Value = Layout> {
    let hosts = vec((prop::bool::weighted(0.8), select(&[0, 500, 3000, ROOMY][..])), 8);
    (layouts(RACKS), hosts, vec(prop::bool::weighted(0.8), 48)).prop_map(|(mut layout, hosts, settled)| {
        for (host, (is_open, capacity_bytes)) in layout.hosts.values_mut().zip(hosts) {
            (host.is_open, host.capacity_bytes) = (is_open, capacity_bytes);
        }
        for (partition, is_settled) in layout.partitions.values_mut().zip(settled) {
            partition.is_settled = is_settled;
        }
        layout
    })
}

fn racks_spanned(layout: &Layout, replicas: &[NodeId]) -> usize {
    let rack = |node: &NodeId| layout.hosts[node].rack.clone().unwrap_or_else(|| node.to_string());
    replicas.iter().map(rack).collect::<std::collections::BTreeSet<_>>().len()
}

fn is_spread(layout: &Layout, replicas: &[NodeId]) -> bool {
    let all: Vec<_> = layout.hosts.keys().copied().collect();
    racks_spanned(layout, replicas) == racks_spanned(layout, &all).min(replicas.len())
}

proptest! {
    #[test]
    fn without_racks_every_topic_and_the_cluster_end_even(layout in layouts(NO_RACKS)) {
        let after = layout.after(&rebalance(&layout));
        prop_assert!(after.replica_gap() <= 1 && (0..TOPICS).all(|number| after.topic_gap(number) <= 1));
    }

    /// Topics of different replica counts can leave a broker too few partitions that it could lead.
    #[test]
    fn leaders_end_even_where_all_topics_have_one_replica_count(mut layout in layouts(NO_RACKS)) {
        let count = layout.partitions.values().map(|partition| partition.replicas.len()).min().unwrap();
        layout.partitions.values_mut().for_each(|partition| partition.replicas.truncate(count));
        prop_assert!(layout.after(&rebalance(&layout)).leader_gap() <= 1);
    }

    #[test]
    fn one_topic_is_levelled_with_the_fewest_copies(mut layout in layouts(NO_RACKS)) {
        layout.partitions.retain(|id, _| id.topic == topic(0));
        let mut held: Vec<_> = layout.forecast(&[]).values().map(|it| it.before.replicas as usize).collect();
        held.sort_unstable();
        let total: usize = held.iter().sum();
        let lacking = held.iter().enumerate().map(|(rank, count)| ((total + rank) / held.len()).saturating_sub(*count));
        prop_assert_eq!(copies(&rebalance(&layout)), lacking.sum::<usize>());
    }

    #[test]
    fn racks_are_repaired_and_their_brokers_end_even(layout in layouts(RACKS)) {
        let after = layout.after(&rebalance(&layout));
        prop_assert!(after.partitions.values().all(|partition| is_spread(&after, &partition.replicas)));
        for rack in ["a", "b", "c"] {
            let mut within = after.clone();
            within.hosts.retain(|_, host| host.rack.as_deref() == Some(rack));
            prop_assert!(within.replica_gap() <= 1 && (0..TOPICS).all(|number| within.topic_gap(number) <= 1));
        }
    }

    #[test]
    fn a_second_plan_is_empty_whatever_the_sizes_have_become(layout in layouts(RACKS), sizes in vec(0..9999_u64, 48)) {
        let mut after = layout.after(&rebalance(&layout));
        after.partitions.values_mut().zip(sizes).for_each(|(partition, bytes)| partition.bytes = bytes);
        prop_assert_eq!(rebalance(&after), []);
    }

    #[test]
    fn a_rebalancing_leaves_troubled_partitions_alone_and_loses_no_rack(layout in troubled_layouts()) {
        let moves = rebalance(&layout);
        layout.after(&moves);
        for Move { partition, from, to } in &moves {
            prop_assert!(layout.partitions[partition].is_settled && from.iter().all(|node| layout.hosts[node].is_open));
            prop_assert!(to.len() == from.len() && racks_spanned(&layout, to) >= racks_spanned(&layout, from));
        }
    }

    #[test]
    fn a_decommissioning_replaces_that_broker_and_no_other(layout in troubled_layouts()) {
        let Ok(moves) = evacuate(&layout, NodeId(1)) else { return Ok(()) };
        prop_assert!(layout.after(&moves).partitions.values().all(|it| !it.replicas.contains(&NodeId(1))));
        for planned in &moves {
            let dropped: Vec<_> = planned.from.iter().copied().filter(|node| !planned.to.contains(node)).collect();
            prop_assert_eq!((dropped, planned.added().count()), (nodes(&[1]), 1));
        }
    }

    #[test]
    fn a_decommissioning_works_given_brokers_enough_and_keeps_the_racks(layout in layouts(RACKS)) {
        let layout = layout.after(&rebalance(&layout));
        let is_possible = layout.partitions.values().all(|partition| partition.replicas.len() < layout.hosts.len());
        let moves = evacuate(&layout, NodeId(1));
        prop_assert_eq!(moves.is_ok(), is_possible);
        let mut remaining = layout.clone();
        remaining.hosts.remove(&NodeId(1));
        prop_assert!(moves.unwrap_or_default().iter().all(|planned| is_spread(&remaining, &planned.to)));
    }

    #[test]
    fn a_new_replica_count_only_adds_or_only_drops(layout in troubled_layouts(), count in 1..5_usize) {
        let Ok(moves) = resize(&layout, &[(topic(0), count)].into()) else { return Ok(()) };
        let after = layout.after(&moves);
        prop_assert!(after.partitions.values().all(|it| it.id.topic != topic(0) || it.replicas.len() == count));
        for planned in &moves {
            prop_assert_eq!(planned.partition.topic, topic(0));
            prop_assert_eq!(planned.added().count(), count.saturating_sub(planned.from.len()));
        }
    }

    #[test]
    fn a_new_replica_count_keeps_the_racks(layout in layouts(RACKS), count in 1..5_usize) {
        let layout = layout.after(&rebalance(&layout));
        let moves = resize(&layout, &[(topic(0), count)].into());
        prop_assert_eq!(moves.is_ok(), count <= layout.hosts.len());
        prop_assert!(moves.unwrap_or_default().iter().all(|planned| is_spread(&layout, &planned.to)));
    }
}
