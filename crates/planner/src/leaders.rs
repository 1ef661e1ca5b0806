//! Which of its replicas each partition prefers as its leader.
//!
//! A seat can hand a leadership only to one that holds the partition. So the cluster is levelled along chains: a busy
//! seat hands one to a neighbour, which hands another on, until one reaches a seat that has at least two fewer. With no
//! such chain left, no choice of leaders is more even. Topics are levelled by the steps that do not undo that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::board::Board;

/// How many topics are compared for one link of a chain. A poor choice is mended by the next pass over the topics.
const TOPICS_COMPARED: usize = 16;

/// The parts that one seat could hand to another, by topic. No set is empty.
type Offers = BTreeMap<usize, BTreeSet<usize>>;

pub fn even_out(board: &mut Board) {
    let mut leaders =
        Leaders { board, in_cluster: BTreeMap::new(), in_topic: BTreeMap::new(), offers: BTreeMap::new() };
    for part in leaders.board.all() {
        leaders.enter(part);
    }
    loop {
        let mut has_changed = false;
        for part in leaders.board.all() {
            has_changed |= leaders.level_topic(part);
        }
        while let Some(chain) = leaders.chain() {
            leaders.follow(&chain);
            has_changed = true;
        }
        if !has_changed {
            return;
        }
    }
}

struct Leaders<'a, 'b> {
    board: &'a mut Board<'b>,
    in_cluster: BTreeMap<usize, isize>,
    /// By topic and seat.
    in_topic: BTreeMap<(usize, usize), isize>,
    /// By the seat that leads and the one that could. None is empty.
    offers: BTreeMap<(usize, usize), Offers>,
}

impl Leaders<'_, '_> {
    /// Hands the part over if that levels its topic, in exchange for another where the cluster would be less even.
    fn level_topic(&mut self, part: usize) -> bool {
        let topic = self.board.topic_of(part);
        let mut links = self.links(part);
        links.retain(|&(from, to)| self.topic_gap(topic, from, to) > 1);
        links.sort_by_key(|&(from, to)| (Reverse(self.topic_gap(topic, from, to)), self.led(to)));
        for (from, to) in links {
            if self.led(from) <= self.led(to) {
                let back = self.offers(to, from).find(|(topic, _)| self.topic_gap(*topic, to, from) > 0);
                let Some((_, other)) = back else { continue };
                self.hand_over(other, from);
            }
            self.hand_over(part, to);
            return true;
        }
        false
    }

    /// The links from a busy seat to the idlest that it can reach, last link first.
    fn chain(&self) -> Option<Vec<(usize, usize)>> {
        let mut starts: Vec<_> = self.board.open_seats().collect();
        starts.sort_by_key(|seat| Reverse(self.led(*seat)));
        // What a busier seat could reach to no avail is of no use to a later one, so the searches share this.
        let mut came_from = BTreeMap::new();
        for start in starts {
            if came_from.contains_key(&start) {
                continue;
            }
            came_from.insert(start, start);
            let (mut queue, mut idlest) = (VecDeque::from([start]), start);
            while let Some(from) = queue.pop_front() {
                if self.led(from) < self.led(idlest) {
                    idlest = from;
                }
                for (&(_, to), _) in self.offers.range((from, 0)..(from + 1, 0)) {
                    came_from.entry(to).or_insert_with(|| {
                        queue.push_back(to);
                        from
                    });
                }
            }
            if self.led(start) - self.led(idlest) > 1 {
                let link_into = |to: usize| (to != start).then(|| (came_from[&to], to));
                return Some(std::iter::successors(link_into(idlest), |(from, _)| link_into(*from)).collect());
            }
        }
        None
    }

    fn follow(&mut self, chain: &[(usize, usize)]) {
        for &(from, to) in chain {
            let gap = |(topic, _): &(usize, usize)| self.topic_gap(*topic, from, to);
            let best = self.offers(from, to).take(TOPICS_COMPARED).max_by_key(gap);
            if let Some((_, part)) = best {
                self.hand_over(part, to);
            }
        }
    }

    /// One part of each topic that `from` could hand to `to`.
    fn offers(&self, from: usize, to: usize) -> impl Iterator<Item = (usize, usize)> {
        let topics = self.offers.get(&(from, to)).into_iter().flatten();
        topics.filter_map(|(topic, parts)| Some((*topic, *parts.first()?)))
    }

    fn led(&self, seat: usize) -> isize {
        self.in_cluster.get(&seat).copied().unwrap_or(0)
    }

    fn topic_gap(&self, topic: usize, from: usize, to: usize) -> isize {
        let led = |seat| self.in_topic.get(&(topic, seat)).copied().unwrap_or(0);
        led(from) - led(to)
    }

    /// The part's leader, with each seat to which it could hand it.
    fn links(&self, part: usize) -> Vec<(usize, usize)> {
        let board = &*self.board;
        match board.replicas(part) {
            [leader, followers @ ..] if board.is_free(part) && board.is_open(*leader) => {
                followers.iter().filter(|seat| board.is_open(**seat)).map(|seat| (*leader, *seat)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn hand_over(&mut self, part: usize, to: usize) {
        self.withdraw(part);
        self.board.prefer(part, to);
        self.enter(part);
    }

    fn enter(&mut self, part: usize) {
        self.count(part, 1);
        for link in self.links(part) {
            self.offers.entry(link).or_default().entry(self.board.topic_of(part)).or_default().insert(part);
        }
    }

    fn withdraw(&mut self, part: usize) {
        self.count(part, -1);
        let topic = self.board.topic_of(part);
        for link in self.links(part) {
            let offers = self.offers.entry(link).or_default();
            let parts = offers.entry(topic).or_default();
            parts.remove(&part);
            if parts.is_empty() {
                offers.remove(&topic);
            }
            if offers.is_empty() {
                self.offers.remove(&link);
            }
        }
    }

    fn count(&mut self, part: usize, change: isize) {
        if let Some(&leader) = self.board.replicas(part).first() {
            *self.in_cluster.entry(leader).or_default() += change;
            *self.in_topic.entry((self.board.topic_of(part), leader)).or_default() += change;
        }
    }
}
