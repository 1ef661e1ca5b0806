//! Which brokers hold each partition.
//!
//! A step takes one replica from one seat to another. It lowers the sum of the squared counts by rack, or keeps that
//! and lowers the sum by topic, or keeps both and lowers the sum over the cluster. So the steps come to an end.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::Obstacle;
use crate::board::Board;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copying {
    Allowed,
    /// A step may redirect a copy that is planned, or keep another of the existing replicas, but adds no copy.
    NoMore,
}

/// The replicas that are counted.
#[derive(Clone, Copy)]
enum Scope {
    Topic(usize),
    Cluster,
}

/// Gives a part that many more replicas.
pub fn add(board: &mut Board, part: usize, count: usize) -> Result<(), Obstacle> {
    let id = board.source(part).id;
    let mut others: Vec<_> = board.open_seats().filter(|seat| !board.replicas(part).contains(seat)).collect();
    if others.len() < count {
        return Err(Obstacle::NoBroker(id));
    }
    others.retain(|seat| board.has_room(part, *seat));
    for _ in 0..count {
        let best = *others.iter().min_by_key(|seat| crowding(board, part, **seat)).ok_or(Obstacle::NoRoom(id))?;
        others.retain(|seat| *seat != best);
        board.add(part, best);
    }
    Ok(())
}

/// A replica on a broker that is down or leaving goes first. Among equals the last one does, which is not the leader.
pub fn drop_one(board: &mut Board, part: usize) {
    let replicas = board.replicas(part).iter().copied();
    if let Some(seat) = replicas.max_by_key(|seat| (!board.is_open(*seat), crowding(board, part, *seat))) {
        board.remove(part, seat);
    }
}

/// The lower, the better a seat is for the part.
fn crowding(board: &Board, part: usize, seat: usize) -> (usize, usize, usize) {
    (board.in_rack(part, seat), board.in_topic(board.topic_of(part), seat), board.in_cluster(seat))
}

pub fn even_out(board: &mut Board, copying: Copying) {
    let mut steps = Steps { seats: board.open_seats().collect(), board, copying, taken: 0 };
    loop {
        let before = steps.taken;
        for part in steps.board.all() {
            steps.spread_over_racks(part);
        }
        for topic in 0..steps.board.topic_count() {
            // No seat has two replicas of a lone partition.
            if steps.board.parts_of(topic).len() > 1 {
                steps.level(Scope::Topic(topic));
            }
        }
        steps.level(Scope::Cluster);
        if steps.taken == before {
            return;
        }
    }
}

struct Steps<'a, 'b> {
    board: &'a mut Board<'b>,
    /// The open ones.
    seats: Vec<usize>,
    copying: Copying,
    taken: usize,
}

impl Steps<'_, '_> {
    fn spread_over_racks(&mut self, part: usize) {
        while let Some((from, to)) = self.step_out_of_rack(part) {
            self.take(part, from, to);
        }
    }

    fn step_out_of_rack(&self, part: usize) -> Option<(usize, usize)> {
        let board = &*self.board;
        let crowded = board.replicas(part).iter().filter(|seat| board.in_rack(part, **seat) > 1);
        let steps = crowded.flat_map(|from| self.seats.iter().map(move |to| (*from, *to)));
        steps
            .filter(|&(from, to)| board.in_rack(part, to) + 1 < board.in_rack(part, from))
            .filter(|&(from, to)| self.is_allowed(part, from, to))
            .min_by_key(|&(from, to)| (crowding(board, part, to), Reverse(crowding(board, part, from))))
    }

    /// Takes replicas from the fullest seat to the emptiest, and from the next where those two can trade nothing.
    fn level(&mut self, scope: Scope) {
        let mut exhausted = BTreeSet::new();
        while let Some((from, to)) = self.widest_gap(scope, &exhausted) {
            // This many take neither seat past the mean, and they spare a search for each single step.
            let batch = (self.count(scope, from) - self.count(scope, to)) / (2 * self.seats.len());
            if !self.shift(scope, from, to, batch.max(1)) {
                exhausted.insert((from, to));
            }
        }
    }

    fn widest_gap(&self, scope: Scope, exhausted: &BTreeSet<(usize, usize)>) -> Option<(usize, usize)> {
        let rank = |seat: &usize| (self.count(scope, *seat), self.board.in_cluster(*seat), *seat);
        let mut ranked: Vec<_> = self.seats.iter().map(rank).collect();
        ranked.sort_unstable();
        ranked.iter().rev().find_map(|&(most, _, from)| {
            let emptier = ranked.iter().take_while(|(count, ..)| count + 1 < most);
            emptier.map(|&(.., to)| (from, to)).find(|pair| !exhausted.contains(pair))
        })
    }

    /// Takes the cheapest steps between two seats, up to `batch` of them. Returns whether there was one.
    fn shift(&mut self, scope: Scope, from: usize, to: usize, batch: usize) -> bool {
        let among = match scope {
            Scope::Topic(topic) => self.board.parts_of(topic),
            Scope::Cluster => self.board.all(),
        };
        let helpful = self.board.held(from, among).filter(|part| self.helps(*part, from, to));
        let mut parts: Vec<_> = helpful.map(|part| (self.cost(part, from, to), part)).collect();
        if batch < parts.len() {
            parts.select_nth_unstable(batch);
            parts.truncate(batch);
        }
        parts.sort_unstable();
        for (_, part) in &parts {
            // An earlier step of the batch may have used up the room, or levelled this topic.
            if self.helps(*part, from, to) {
                self.take(*part, from, to);
            }
        }
        !parts.is_empty()
    }

    /// Whether a step makes neither the part's racks nor its topic less even.
    fn helps(&self, part: usize, from: usize, to: usize) -> bool {
        let (board, topic) = (&*self.board, self.board.topic_of(part));
        self.is_allowed(part, from, to)
            && (board.share_rack(from, to) || board.in_rack(part, to) < board.in_rack(part, from))
            && board.in_topic(topic, to) < board.in_topic(topic, from)
    }

    fn is_allowed(&self, part: usize, from: usize, to: usize) -> bool {
        let board = &*self.board;
        board.is_free(part)
            && !board.replicas(part).contains(&to)
            && board.has_room(part, to)
            && (self.copying == Copying::Allowed || self.cost(part, from, to) <= 0)
    }

    /// The bytes that a step adds to the plan. An empty partition is not quite free.
    fn cost(&self, part: usize, from: usize, to: usize) -> i128 {
        let copy = |seat| if self.board.had(part, seat) { 0 } else { i128::from(self.board.source(part).bytes) + 1 };
        copy(to) - copy(from)
    }

    fn count(&self, scope: Scope, seat: usize) -> usize {
        match scope {
            Scope::Topic(topic) => self.board.in_topic(topic, seat),
            Scope::Cluster => self.board.in_cluster(seat),
        }
    }

    /// A leader's replica takes its leadership along, since a seat that is short of one is mostly short of both.
    fn take(&mut self, part: usize, from: usize, to: usize) {
        let led = self.board.replicas(part).first() == Some(&from);
        self.board.remove(part, from);
        self.board.add(part, to);
        if led {
            self.board.prefer(part, to);
        }
        self.taken += 1;
    }
}
