//! The bound on failed logins.
//!
//! Failures count against the address that they come from, and never against a user as such, so nobody can lock a user
//! out from elsewhere. The logins of one address take turns, which also gives it one place at most in the queue for
//! hashing. An attempt is charged before it is checked and refunded if it succeeds, so giving up on it early gains nothing.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::recent::Recent;

const ADDRESSES: usize = 4096;

/// The failures of one address under one name, and under all names together.
pub(crate) const PER_NAME: Rate = Rate { burst: 10, interval: Duration::from_millis(500) };
pub(crate) const PER_ADDRESS: Rate = Rate { burst: 100, interval: Duration::from_millis(100) };

/// So many at once, and then one in each interval.
pub(crate) struct Rate {
    pub burst: u32,
    pub interval: Duration,
}

impl Rate {
    /// Adds one to a debt that is paid off at `clear`. Returns when it then is, or `None` if one more is too many.
    pub fn charge(&self, clear: Option<Instant>, now: Instant) -> Option<Instant> {
        let clear = clear.map_or(now, |clear| clear.max(now)) + self.interval;
        (clear - now <= self.interval * self.burst).then_some(clear)
    }
}

pub(crate) struct Throttle {
    addresses: parking_lot::Mutex<Recent<IpAddr, Arc<Mutex<Debts>>>>,
    names: RandomState,
}

/// When an address will have paid for its failures: all of them, and those under each name.
#[derive(Clone, Default)]
struct Debts {
    all: Option<Instant>,
    by_name: Vec<(u64, Instant)>,
}

/// One attempt's turn at its address.
pub(crate) struct Turn {
    debts: OwnedMutexGuard<Debts>,
    before: Debts,
    name: u64,
}

impl Throttle {
    pub fn new() -> Self {
        Self { addresses: parking_lot::Mutex::new(Recent::new(ADDRESSES)), names: RandomState::new() }
    }

    pub async fn turn(&self, address: IpAddr, name: &str) -> Turn {
        let debts = self.debts_of(network_of(address)).lock_owned().await;
        Turn { before: debts.clone(), debts, name: self.names.hash_one(name) }
    }

    fn debts_of(&self, network: IpAddr) -> Arc<Mutex<Debts>> {
        let mut addresses = self.addresses.lock();
        let debts = addresses.get(network).cloned().unwrap_or_default();
        addresses.insert(network, Arc::clone(&debts));
        debts
    }
}

impl Turn {
    /// Counts the attempt as a failure, or returns false if there have been too many for it to be made.
    pub fn charge(&mut self, now: Instant) -> bool {
        let (debts, name) = (&mut *self.debts, self.name);
        let own = debts.by_name.iter().find(|debt| debt.0 == name).map(|debt| debt.1);
        let Some((all, own)) = PER_ADDRESS.charge(debts.all, now).zip(PER_NAME.charge(own, now)) else { return false };
        debts.by_name.retain(|&(other, clear)| other != name && clear > now);
        debts.by_name.push((name, own));
        debts.all = Some(all);
        true
    }

    pub fn refund(mut self) {
        *self.debts = self.before;
    }
}

/// One host commonly has a whole /64 of IPv6 addresses.
fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into(),
        address => address,
    }
}
