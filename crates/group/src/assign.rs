//! Sharing partitions between members, evenly and with few moves.
//!
//! Everybody keeps what it may keep, and the rest goes to whoever has least. Then partitions move one at a time from the
//! member with most to the member with least that subscribes to them, for as long as the two differ by two or more.
//! Where subscriptions differ, that may take a chain: one member passes a partition on, and is given another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use skidway_model::{PartitionId, TopicId};

/// One member, as the assignment sees it.
pub(crate) struct Claim<'a> {
    pub topics: BTreeSet<TopicId>,
    /// Its part of the last assignment. No two overlap.
    pub share: &'a BTreeSet<PartitionId>,
    /// What it is reading, which is dearer to move than what it was only promised.
    pub owned: &'a BTreeSet<PartitionId>,
}

/// One member's partitions. Those that are cheapest to move come last.
#[derive(Default)]
struct Hand {
    partitions: BTreeMap<TopicId, Vec<u32>>,
    count: usize,
    /// How many it is not reading yet.
    promised: usize,
}

impl Hand {
    fn take(&mut self, claim: &Claim, id: PartitionId) {
        self.partitions.entry(id.topic).or_default().push(id.index);
        self.count += 1;
        self.promised += usize::from(!claim.owned.contains(&id));
    }

    fn give(&mut self, claim: &Claim, id: PartitionId) {
        self.partitions.get_mut(&id.topic).and_then(Vec::pop);
        self.count -= 1;
        self.promised -= usize::from(!claim.owned.contains(&id));
    }

    /// The partition to part with first. Taking from its largest topic tends to spread each topic evenly too.
    fn cheapest(&self, claim: &Claim, unwanted: &BTreeSet<TopicId>) -> Option<PartitionId> {
        let wanted = self.partitions.iter().filter(|(topic, _)| !unwanted.contains(topic));
        let last = wanted.filter_map(|(&topic, held)| Some((PartitionId { topic, index: *held.last()? }, held.len())));
        last.max_by_key(|(id, count)| (!claim.owned.contains(id), *count)).map(|(id, _)| id)
    }
}

/// Each member's new share of the topics, which are given with their numbers of partitions.
pub(crate) fn assign(sizes: &BTreeMap<TopicId, u32>, claims: &[Claim]) -> Vec<BTreeSet<PartitionId>> {
    let mut hands: Vec<Hand> = claims.iter().map(|_| Hand::default()).collect();
    let mut kept = BTreeSet::new();
    for (hand, claim) in hands.iter_mut().zip(claims) {
        let owned_first = claim.share.intersection(claim.owned).chain(claim.share.difference(claim.owned));
        for &id in owned_first.filter(|id| claim.topics.contains(&id.topic)) {
            hand.take(claim, id);
            kept.insert(id);
        }
    }
    for (&topic, &size) in sizes {
        let free: Vec<_> =
            (0..size).map(|index| PartitionId { topic, index }).filter(|id| !kept.contains(id)).collect();
        if !free.is_empty() {
            deal(topic, &free, claims, &mut hands);
        }
    }
    while level(claims, &mut hands) || relay(claims, &mut hands) {}
    let ids = |(topic, held): (TopicId, Vec<u32>)| held.into_iter().map(move |index| PartitionId { topic, index });
    hands.into_iter().map(|hand| hand.partitions.into_iter().flat_map(ids).collect()).collect()
}

fn deal(topic: TopicId, free: &[PartitionId], claims: &[Claim], hands: &mut [Hand]) {
    let subscribers = (0..claims.len()).filter(|&member| claims[member].topics.contains(&topic));
    let mut lightest: BinaryHeap<_> = subscribers.map(|member| Reverse((hands[member].count, member))).collect();
    for &id in free {
        let Some(Reverse((count, member))) = lightest.pop() else { return };
        hands[member].take(&claims[member], id);
        lightest.push(Reverse((count + 1, member)));
    }
}

/// One pass from the heaviest member down. Returns whether anything moved.
fn level(claims: &[Claim], hands: &mut [Hand]) -> bool {
    let rank = |hands: &[Hand], member: usize| (hands[member].count, hands[member].promised, member);
    let mut takers: BTreeSet<_> = (0..hands.len()).map(|member| rank(hands, member)).collect();
    let mut givers = takers.clone();
    // A topic that found no taker finds none for a lighter giver either.
    let mut unwanted = BTreeSet::new();
    let mut moved = false;
    while let Some(&(count, _, giver)) = givers.last() {
        let Some(id) = hands[giver].cheapest(&claims[giver], &unwanted) else {
            givers.pop_last();
            continue;
        };
        let mut lighter = takers.iter().take_while(|taker| taker.0 + 2 <= count);
        let Some(&(_, _, taker)) = lighter.find(|taker| claims[taker.2].topics.contains(&id.topic)) else {
            unwanted.insert(id.topic);
            continue;
        };
        for member in [giver, taker] {
            takers.remove(&rank(hands, member));
            givers.remove(&rank(hands, member));
        }
        hands[giver].give(&claims[giver], id);
        hands[taker].take(&claims[taker], id);
        for member in [giver, taker] {
            takers.insert(rank(hands, member));
            givers.insert(rank(hands, member));
        }
        moved = true;
    }
    moved
}

/// Looks, breadth first, for a chain from a member to one that is lighter by two. Returns whether it used one.
fn relay(claims: &[Claim], hands: &mut [Hand]) -> bool {
    let lightest = hands.iter().map(|hand| hand.count).min().unwrap_or(0);
    let mut sources: Vec<_> = (0..hands.len()).filter(|&member| hands[member].count >= lightest + 2).collect();
    sources.sort_by_key(|&member| Reverse(hands[member].count));
    // Who would give each member what. Whatever a heavier source reached in vain is no use to a lighter one.
    let mut links: BTreeMap<usize, Option<(usize, PartitionId)>> = BTreeMap::new();
    let mut offered = BTreeSet::new();
    for source in sources {
        links.entry(source).or_insert(None);
        let mut givers = VecDeque::from([source]);
        while let Some(giver) = givers.pop_front() {
            if hands[giver].count + 2 <= hands[source].count {
                let mut taker = giver;
                // From the far end, so that each gives the partition that was last in its hand when it was chosen.
                while let Some((giver, id)) = links[&taker] {
                    hands[giver].give(&claims[giver], id);
                    hands[taker].take(&claims[taker], id);
                    taker = giver;
                }
                return true;
            }
            while let Some(id) = hands[giver].cheapest(&claims[giver], &offered) {
                offered.insert(id.topic);
                for taker in (0..claims.len()).filter(|&taker| claims[taker].topics.contains(&id.topic)) {
                    links.entry(taker).or_insert_with(|| {
                        givers.push_back(taker);
                        Some((giver, id))
                    });
                }
            }
        }
    }
    false
}
