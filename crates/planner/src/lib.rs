//! Chooses where replicas move, for a rebalancing, a decommissioning or a new replica count.
//!
//! A [`Layout`] goes in and [`Move`]s come out; the controller checks them and carries them out. All three plans weigh
//! the same things, in this order:
//!
//! 1. Only an open broker with the room gets a replica.
//! 2. A partition is spread over the racks as evenly as can be. A broker without a rack is a rack of its own.
//! 3. Each topic's replicas are even over the brokers, and then all replicas are.
//! 4. Of two ways to get there, the one that copies fewer bytes wins.
//! 5. Preferred leaders are even, over the cluster and then within each topic. That copies nothing.
//!
//! Every step of a plan improves the layout by these measures, and planning ends when no step can. Sizes decide which
//! step is taken, but never whether there is one. So a second plan is empty even though the logs have grown, unless the
//! first was short of room.
//!
//! This crate is internal.

mod board;
mod layout;
mod leaders;
mod replicas;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skidway_model::{NodeId, PartitionId, TopicId};

pub use layout::{Forecast, Host, Layout, Load, Move, Partition};

use board::Board;
use replicas::Copying;

/// A rebalancing is never urgent, so it leaves this share of each broker's capacity free.
const HEADROOM_DIVISOR: u64 = 10;

/// Why a partition cannot get one more replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Every open broker has it already.
    NoBroker(PartitionId),
    /// No other has the room for it.
    NoRoom(PartitionId),
}

impl Obstacle {
    pub fn partition(self) -> PartitionId {
        let (Self::NoBroker(partition) | Self::NoRoom(partition)) = self;
        partition
    }
}

/// The moves that even the cluster out. Partitions that are not settled, or that have a replica on a broker that is not
/// open, stay as they are.
pub fn rebalance(layout: &Layout) -> Vec<Move> {
    let mut board = Board::new(layout, comfortable_bytes);
    board.free_only(|board, part| {
        board.source(part).is_settled && board.replicas(part).iter().all(|seat| board.is_open(*seat))
    });
    replicas::even_out(&mut board, Copying::Allowed);
    leaders::even_out(&mut board);
    board.moves()
}

/// The open brokers that a rebalancing leaves too full for one more of the largest partition.
pub fn cramped(layout: &Layout, moves: &[Move]) -> Vec<NodeId> {
    let largest = layout.partitions.values().map(|partition| partition.bytes).max().unwrap_or(0);
    let forecasts = layout.forecast(moves);
    let is_cramped =
        |node, host: &Host| host.used_bytes + forecasts[node].incoming_bytes + largest > comfortable_bytes(host);
    layout.hosts.iter().filter(|(node, host)| host.is_open && is_cramped(*node, host)).map(|(node, _)| *node).collect()
}

fn comfortable_bytes(host: &Host) -> u64 {
    host.capacity_bytes - host.capacity_bytes / HEADROOM_DIVISOR
}

/// The moves that take every replica off a broker, and touch no other.
pub fn evacuate(layout: &Layout, broker: NodeId) -> Result<Vec<Move>, Obstacle> {
    let mut board = Board::new(layout, |host| host.capacity_bytes);
    let Some(seat) = board.seat_of(broker) else { return Ok(Vec::new()) };
    board.close(seat);
    for part in largest_first(&board, board.held(seat, board.all())) {
        board.remove(part, seat);
        replicas::add(&mut board, part, 1)?;
    }
    Ok(polish(board))
}

/// The moves that give every partition of these topics that many replicas, and otherwise keep those that it has.
pub fn resize(layout: &Layout, counts: &BTreeMap<TopicId, usize>) -> Result<Vec<Move>, Obstacle> {
    let mut board = Board::new(layout, |host| host.capacity_bytes);
    for part in largest_first(&board, board.all()) {
        let Some(&count) = counts.get(&board.source(part).id.topic) else { continue };
        while board.replicas(part).len() > count.max(1) {
            replicas::drop_one(&mut board, part);
        }
        let lacking = count.saturating_sub(board.replicas(part).len());
        replicas::add(&mut board, part, lacking)?;
    }
    Ok(polish(board))
}

/// The small ones then fill the gaps.
fn largest_first(board: &Board, parts: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by_key(|part| Reverse(board.source(*part).bytes));
    parts
}

/// Mends what choosing one replica at a time has left uneven, among the partitions that move anyway.
fn polish(mut board: Board) -> Vec<Move> {
    board.free_only(Board::has_changed);
    replicas::even_out(&mut board, Copying::NoMore);
    leaders::even_out(&mut board);
    board.moves()
}
