//! A layout that is being changed, with the counts that each step needs at hand.
//!
//! Brokers are numbered as *seats* and partitions as *parts*. A topic's parts are consecutive.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use skidway_model::NodeId;

use crate::{Host, Layout, Move, Partition};

struct Seat {
    node: NodeId,
    rack: usize,
    is_open: bool,
    /// What leaves it adds nothing to this, since that may leave last.
    room_bytes: u64,
    held: BTreeSet<usize>,
}

struct Part<'a> {
    source: &'a Partition,
    topic: usize,
    original: Vec<usize>,
    replicas: Vec<usize>,
    is_free: bool,
}

struct Topic {
    parts: Range<usize>,
    replicas_by_seat: BTreeMap<usize, usize>,
}

pub struct Board<'a> {
    seats: Vec<Seat>,
    parts: Vec<Part<'a>>,
    topics: Vec<Topic>,
}

impl<'a> Board<'a> {
    /// `limit` is how many bytes a broker may hold.
    pub fn new(layout: &'a Layout, limit: impl Fn(&Host) -> u64) -> Self {
        let holders = layout.partitions.values().flat_map(|partition| &partition.replicas);
        let nodes: BTreeSet<_> = layout.hosts.keys().chain(holders).copied().collect();
        let mut racks = BTreeMap::new();
        let seat = |node: NodeId| {
            let (host, unused) = (layout.hosts.get(&node), racks.len());
            Seat {
                node,
                rack: *racks.entry(layout.rack(node)).or_insert(unused),
                is_open: host.is_some_and(|host| host.is_open),
                room_bytes: host.map_or(0, |host| limit(host).saturating_sub(host.used_bytes)),
                held: BTreeSet::new(),
            }
        };
        let mut board = Self { seats: nodes.into_iter().map(seat).collect(), parts: Vec::new(), topics: Vec::new() };
        for (part, source) in layout.partitions.values().enumerate() {
            if board.parts.last().is_none_or(|last| last.source.id.topic != source.id.topic) {
                board.topics.push(Topic { parts: part..part, replicas_by_seat: BTreeMap::new() });
            }
            let topic = board.topics.len() - 1;
            board.topics[topic].parts.end += 1;
            let original: Vec<_> = source.replicas.iter().filter_map(|node| board.seat_of(*node)).collect();
            board.parts.push(Part { source, topic, original: original.clone(), replicas: Vec::new(), is_free: true });
            for seat in original {
                board.add(part, seat);
            }
        }
        board
    }

    pub fn seat_of(&self, node: NodeId) -> Option<usize> {
        self.seats.binary_search_by_key(&node, |seat| seat.node).ok()
    }

    pub fn is_open(&self, seat: usize) -> bool {
        self.seats[seat].is_open
    }

    pub fn open_seats(&self) -> impl Iterator<Item = usize> {
        (0..self.seats.len()).filter(|seat| self.is_open(*seat))
    }

    pub fn close(&mut self, seat: usize) {
        self.seats[seat].is_open = false;
    }

    pub fn all(&self) -> Range<usize> {
        0..self.parts.len()
    }

    pub fn topic_count(&self) -> usize {
        self.topics.len()
    }

    pub fn parts_of(&self, topic: usize) -> Range<usize> {
        self.topics[topic].parts.clone()
    }

    pub fn topic_of(&self, part: usize) -> usize {
        self.parts[part].topic
    }

    pub fn source(&self, part: usize) -> &'a Partition {
        self.parts[part].source
    }

    /// The preferred leader is first.
    pub fn replicas(&self, part: usize) -> &[usize] {
        &self.parts[part].replicas
    }

    pub fn held(&self, seat: usize, among: Range<usize>) -> impl Iterator<Item = usize> {
        self.seats[seat].held.range(among).copied()
    }

    pub fn in_cluster(&self, seat: usize) -> usize {
        self.seats[seat].held.len()
    }

    pub fn in_topic(&self, topic: usize, seat: usize) -> usize {
        self.topics[topic].replicas_by_seat.get(&seat).copied().unwrap_or(0)
    }

    /// How many of the part's replicas are in the seat's rack.
    pub fn in_rack(&self, part: usize, seat: usize) -> usize {
        self.replicas(part).iter().filter(|other| self.share_rack(**other, seat)).count()
    }

    pub fn share_rack(&self, one: usize, other: usize) -> bool {
        self.seats[one].rack == self.seats[other].rack
    }

    /// Whether evening out may change the part.
    pub fn is_free(&self, part: usize) -> bool {
        self.parts[part].is_free
    }

    pub fn free_only(&mut self, is_free: impl Fn(&Self, usize) -> bool) {
        for part in self.all() {
            self.parts[part].is_free = is_free(self, part);
        }
    }

    pub fn has_changed(&self, part: usize) -> bool {
        self.parts[part].replicas != self.parts[part].original
    }

    /// Whether the seat had the part before planning began.
    pub fn had(&self, part: usize, seat: usize) -> bool {
        self.parts[part].original.contains(&seat)
    }

    pub fn has_room(&self, part: usize, seat: usize) -> bool {
        self.bytes_to_copy(part, seat) <= self.seats[seat].room_bytes
    }

    fn bytes_to_copy(&self, part: usize, seat: usize) -> u64 {
        if self.had(part, seat) { 0 } else { self.source(part).bytes }
    }

    /// The seat must have the room.
    pub fn add(&mut self, part: usize, seat: usize) {
        self.seats[seat].room_bytes -= self.bytes_to_copy(part, seat);
        self.seats[seat].held.insert(part);
        self.parts[part].replicas.push(seat);
        *self.topics[self.parts[part].topic].replicas_by_seat.entry(seat).or_default() += 1;
    }

    /// The seat must hold the part.
    pub fn remove(&mut self, part: usize, seat: usize) {
        self.seats[seat].room_bytes += self.bytes_to_copy(part, seat);
        self.seats[seat].held.remove(&part);
        self.parts[part].replicas.retain(|other| *other != seat);
        *self.topics[self.parts[part].topic].replicas_by_seat.entry(seat).or_default() -= 1;
    }

    /// Makes one of the part's replicas the preferred leader.
    pub fn prefer(&mut self, part: usize, seat: usize) {
        self.parts[part].replicas.sort_by_key(|other| *other != seat);
    }

    /// Followers keep their order, so that a part which has come back to where it was is no move.
    pub fn moves(&self) -> Vec<Move> {
        let planned = |part: &Part| {
            let mut seats = part.replicas.clone();
            if let Some((_, followers)) = seats.split_first_mut() {
                followers.sort_by_key(|seat| part.original.iter().position(|had| had == seat).unwrap_or(usize::MAX));
            }
            (seats != part.original).then(|| Move {
                partition: part.source.id,
                from: part.source.replicas.clone(),
                to: seats.iter().map(|seat| self.seats[*seat].node).collect(),
            })
        };
        self.parts.iter().filter_map(planned).collect()
    }
}
