//! Bounds the memory of gRPC requests that are still arriving.
//!
//! A call is counted only while the node waits for its sender, and only for the bytes that have come. So a claimed
//! length costs nothing, and a message that arrives whole takes no lock. Nobody waits for room, which could deadlock
//! the calls that share a connection's window. When the total passes the limit, calls are failed instead: the slowest
//! ones, from those addresses that hold more than an equal share.

mod metered;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub(crate) use self::metered::Inlet;

pub struct Arrivals {
    limit_bytes: usize,
    state: Mutex<State>,
    held: Gauge,
    evicted: Counter,
}

#[derive(Default)]
struct State {
    total_bytes: usize,
    tickets_issued: u64,
    waits: HashMap<Ticket, (Instant, Wait)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Ticket(u64);

/// A call that waits for its sender.
struct Wait {
    address: IpAddr,
    held_bytes: usize,
    /// Of the message that is on its way.
    arrived_bytes: usize,
    waker: Waker,
}

impl Arrivals {
    pub fn new(limit_bytes: usize, registry: &mut Registry) -> Arc<Self> {
        let (held, evicted) = (Gauge::default(), Counter::default());
        registry.register("skidway_arriving_request_bytes", "Held for gRPC requests that are arriving", held.clone());
        registry.register("skidway_evicted_requests", "gRPC calls failed to free that memory", evicted.clone());
        Arc::new(Self { limit_bytes, state: Mutex::default(), held, evicted })
    }

    /// Counts a call, or counts it anew. `None` if it has been evicted, at which its waker is woken.
    fn hold(&self, ticket: Option<Ticket>, wait: Wait) -> Option<Ticket> {
        let mut state = self.state.lock();
        let (ticket, since) = match ticket {
            Some(ticket) => (ticket, state.remove(ticket)?.0),
            None => {
                state.tickets_issued += 1;
                (Ticket(state.tickets_issued), Instant::now())
            }
        };
        state.total_bytes += wait.held_bytes;
        state.waits.insert(ticket, (since, wait));
        if state.total_bytes > self.limit_bytes {
            // Going well below the limit pays for the sorting.
            self.evicted.inc_by(state.evict_down_to(self.limit_bytes / 8 * 7));
        }
        self.held.set(state.total_bytes as i64);
        Some(ticket)
    }

    fn release(&self, ticket: Ticket) {
        let mut state = self.state.lock();
        state.remove(ticket);
        self.held.set(state.total_bytes as i64);
    }
}

impl State {
    fn remove(&mut self, ticket: Ticket) -> Option<(Instant, Wait)> {
        self.waits.remove(&ticket).inspect(|(_, wait)| self.total_bytes -= wait.held_bytes)
    }

    /// Returns how many calls it took.
    fn evict_down_to(&mut self, target_bytes: usize) -> u64 {
        let now = Instant::now();
        let mut by_address = HashMap::<IpAddr, usize>::new();
        let mut by_speed = Vec::with_capacity(self.waits.len());
        for (ticket, (since, wait)) in &self.waits {
            *by_address.entry(wait.address).or_default() += wait.held_bytes;
            let speed = wait.arrived_bytes as f64 / (now - *since).as_secs_f64().max(1e-6);
            by_speed.push((speed, *ticket, wait.address));
        }
        by_speed.sort_by(|a, b| a.0.total_cmp(&b.0));

        let (share_bytes, mut count) = (target_bytes / by_address.len(), 0);
        for (_, ticket, address) in by_speed {
            let of_address = by_address.entry(address).or_default();
            if self.total_bytes > target_bytes
                && *of_address > share_bytes
                && let Some((_, wait)) = self.remove(ticket)
            {
                *of_address -= wait.held_bytes;
                wait.waker.wake();
                count += 1;
            }
        }
        count
    }
}
