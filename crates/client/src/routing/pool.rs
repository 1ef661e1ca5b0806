//! The links to one cluster, and the choice among them.
//!
//! Every address, given or advertised, has a slot. Asking for a path or for links starts whatever dials are due and
//! answers at once from what is there; [`Pool::changes`] says when it is worth asking again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_proto::v1::{BrokerRoute, GetRoutesResponse};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::User;
use super::link::{DialFailure, Link};
use crate::retry::Backoff;
use crate::tls::LoadedTls;
use crate::{Error, ErrorCode, Result};

/// How long a dial is waited for before another way is tried beside it. An address that has failed gets none.
pub(super) const PATIENCE: Duration = Duration::from_millis(250);
/// The shortest time between two dials of one address, and so how often a waiting caller looks again.
pub(super) const REDIAL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_REDIAL_INTERVAL: Duration = Duration::from_secs(1);
const REFUSED_INTERVAL: Duration = Duration::from_secs(3);
/// How many brokers are asked a question at once.
const FAN_OUT: usize = 3;

/// A way to a partition's leader.
#[derive(Clone, Debug)]
pub(crate) struct Path {
    pub link: Arc<Link>,
    /// False if the link's broker has to forward.
    pub direct: bool,
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.link.serial == other.link.serial && self.direct == other.direct
    }
}

pub(crate) struct Pool {
    given: Vec<String>,
    pub(super) tls: Option<LoadedTls>,
    pub(super) user: User,
    state: Mutex<State>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// Empty until the first broker answers.
    cluster_id: String,
    metadata_version: u64,
    brokers: Vec<BrokerRoute>,
    slots: BTreeMap<String, Slot>,
    turn: usize,
}

struct Slot {
    link: Option<Arc<Link>>,
    dialing_since: Option<Instant>,
    failure: Option<DialFailure>,
    next_dial: Instant,
    backoff: Backoff,
}

impl Slot {
    fn new(failure: Option<DialFailure>) -> Self {
        let backoff = Backoff::new(REDIAL_INTERVAL, MAX_REDIAL_INTERVAL);
        Self { link: None, dialing_since: None, failure, next_dial: Instant::now(), backoff }
    }

    fn open_link(&self) -> Option<&Arc<Link>> {
        self.link.as_ref().filter(|link| !link.is_closed())
    }

    /// Whether it is being dialled, with no failure before.
    fn is_first_dial(&self) -> bool {
        self.failure.is_none() && self.dialing_since.is_some()
    }

    fn is_worth_waiting_for(&self) -> bool {
        self.failure.is_none() && self.dialing_since.is_some_and(|since| since.elapsed() < PATIENCE)
    }
}

impl State {
    fn open_links(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.slots.values().filter_map(Slot::open_link)
    }

    /// One link for each broker that is answering, by broker id.
    fn answering(&self) -> Vec<Arc<Link>> {
        let mut links: Vec<_> = self.open_links().filter(|link| !link.is_silent()).cloned().collect();
        links.sort_by_key(|link| (link.broker, link.serial));
        links.dedup_by_key(|link| link.broker);
        links
    }

    /// A refusal of the login, unless some broker has taken it or is about to answer: one broker may have yet to hear
    /// of the user. Only the `given` addresses count, since an advertised one may lead anywhere.
    fn refusal(&self, given: &[String]) -> Option<Error> {
        if self.slots.values().any(|slot| slot.open_link().is_some() || slot.is_first_dial()) {
            return None;
        }
        let slots = given.iter().filter_map(|address| self.slots.get(address));
        slots.filter(|slot| slot.dialing_since.is_none()).find_map(|slot| slot.failure.as_ref()?.refusal.clone())
    }

    fn learn(&mut self, answer: &GetRoutesResponse) {
        if answer.metadata_version >= self.metadata_version {
            self.metadata_version = answer.metadata_version;
            self.brokers.clone_from(&answer.brokers);
        }
    }
}

impl Pool {
    pub fn new(given: Vec<String>, tls: Option<LoadedTls>, user: User) -> Arc<Self> {
        Arc::new(Self { given, tls, user, state: Mutex::default(), changes: watch::Sender::new(()) })
    }

    /// Returns once a broker answers at one of the given addresses.
    pub async fn connect(self: &Arc<Self>, limit: Duration, wait_for_cluster: bool) -> Result<()> {
        let attempts = async {
            let mut changes = self.changes();
            while self.keep_connecting(wait_for_cluster) {
                let _ = timeout(REDIAL_INTERVAL, changes.changed()).await;
            }
        };
        let _ = timeout(limit, attempts).await;
        let connected = self.state.lock().open_links().next().is_some();
        if connected { Ok(()) } else { Err(self.unreachable()) }
    }

    fn keep_connecting(self: &Arc<Self>, wait_for_cluster: bool) -> bool {
        let mut state = self.state.lock();
        if state.open_links().next().is_some() {
            return false;
        }
        // One after another, so that the first address decides should they belong to different clusters.
        for address in &self.given {
            if self.dial(&mut state, address).is_worth_waiting_for() {
                return true;
            }
        }
        let is_pending = |slot: &Slot| slot.failure.as_ref().is_none_or(|failed| failed.starting);
        state.refusal(&self.given).is_none() && (wait_for_cluster || state.slots.values().any(is_pending))
    }

    /// A pool that knows what this one does, and makes connections of its own.
    pub fn fork(&self) -> Arc<Self> {
        let state = self.state.lock();
        let slots = state.slots.iter().map(|(address, slot)| (address.clone(), Slot::new(slot.failure.clone())));
        let state = State {
            cluster_id: state.cluster_id.clone(),
            brokers: state.brokers.clone(),
            slots: slots.collect(),
            ..*state
        };
        let (given, user) = (self.given.clone(), self.user.clone());
        Arc::new(Self { given, tls: self.tls.clone(), user, state: Mutex::new(state), changes: watch::Sender::new(()) })
    }

    pub fn cluster_id(&self) -> String {
        self.state.lock().cluster_id.clone()
    }

    /// The newest version of the metadata that any broker has shown.
    pub(super) fn metadata_version(&self) -> u64 {
        self.state.lock().metadata_version
    }

    /// Fires when a dial ends, and when a link closes or stops being silent.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(super) fn learn(&self, answer: &GetRoutesResponse) {
        self.state.lock().learn(answer);
    }

    /// The best way to `leader` now, or `None` while a direct one is about to open. If it takes a go-between, each
    /// value of `detour` gives the next.
    pub fn path(self: &Arc<Self>, leader: u32, detour: usize) -> Result<Option<Path>> {
        let mut state = self.state.lock();
        let direct = state.open_links().filter(|link| link.broker == leader);
        let direct = direct.min_by_key(|link| (link.is_silent(), link.serial)).cloned();
        let direct = direct.map(|link| Path { link, direct: true });
        if direct.as_ref().is_some_and(|path| !path.link.is_silent()) {
            return Ok(direct);
        }

        let advertised = state.brokers.iter().find(|broker| broker.id == leader).map(|broker| broker.address.clone());
        if advertised.is_some_and(|address| self.dial(&mut state, &address).is_worth_waiting_for()) {
            return Ok(None);
        }
        // The leader may be at one of the given addresses.
        if self.given.iter().filter(|address| self.dial(&mut state, address).is_worth_waiting_for()).count() > 0 {
            return Ok(None);
        }

        let mut relays = self.enough_links(&mut state);
        let is_up = |link: &Arc<Link>| state.brokers.iter().any(|broker| broker.id == link.broker && broker.up);
        if relays.iter().any(is_up) {
            relays.retain(is_up);
        }
        drop(state);
        match relays.len() {
            0 => direct.map(Some).ok_or_else(|| self.unreachable()),
            count => Ok(Some(Path { link: relays.swap_remove(detour % count), direct: false })),
        }
    }

    /// A few of the answering brokers that `wanted` accepts. They take turns.
    pub(super) fn sample(self: &Arc<Self>, wanted: impl Fn(&Link) -> bool) -> Vec<Arc<Link>> {
        let mut state = self.state.lock();
        let mut links = self.enough_links(&mut state);
        links.retain(|link| wanted(link));
        state.turn = state.turn.wrapping_add(1);
        let first = state.turn % links.len().max(1);
        links.rotate_left(first);
        links.truncate(FAN_OUT);
        links
    }

    /// The links that are answering. If they are few, more are dialled for next time.
    fn enough_links(self: &Arc<Self>, state: &mut State) -> Vec<Arc<Link>> {
        let links = state.answering();
        if links.len() < FAN_OUT {
            let unlinked = state.brokers.iter().filter(|broker| links.iter().all(|link| link.broker != broker.id));
            let advertised: Vec<String> = unlinked.map(|broker| broker.address.clone()).collect();
            for address in self.given.iter().chain(&advertised) {
                self.dial(state, address);
            }
        }
        links
    }

    /// Why no broker takes the login, if that is so.
    pub(super) fn refusal(&self) -> Option<Error> {
        self.state.lock().refusal(&self.given)
    }

    /// The error for having no broker to talk to.
    pub fn unreachable(&self) -> Error {
        let state = self.state.lock();
        if let Some(refusal) = state.refusal(&self.given) {
            return refusal;
        }
        let causes = state.slots.iter().map(|(address, slot)| match (&slot.failure, &slot.link) {
            (Some(failure), _) => format!("{address}: {}", failure.cause),
            (None, Some(link)) if link.is_closed() => format!("{address}: the connection was closed"),
            (None, _) => format!("{address}: no answer"),
        });
        let causes = causes.collect::<Vec<_>>().join("\n  ");
        Error::new(ErrorCode::Unavailable, format!("no broker can be reached:\n  {causes}"))
    }

    /// Starts to dial `address` if it has no link and is due.
    fn dial<'a>(self: &Arc<Self>, state: &'a mut State, address: &str) -> &'a Slot {
        let slot = state.slots.entry(address.to_owned()).or_insert_with(|| Slot::new(None));
        let now = Instant::now();
        if slot.open_link().is_none() && slot.dialing_since.is_none() && now >= slot.next_dial {
            slot.dialing_since = Some(now);
            let (pool, address) = (self.clone(), address.to_owned());
            tokio::spawn(async move {
                let dialed = Link::dial(&address, pool.tls.as_ref(), pool.user.clone(), pool.changes.clone()).await;
                pool.finish_dial(&address, dialed);
            });
        }
        slot
    }

    fn finish_dial(&self, address: &str, dialed: std::result::Result<(Link, GetRoutesResponse), DialFailure>) {
        let mut state = self.state.lock();
        let dialed = dialed.and_then(|(link, greeting)| {
            if state.cluster_id.is_empty() {
                state.cluster_id.clone_from(&greeting.cluster_id);
            }
            if greeting.cluster_id != state.cluster_id {
                let (theirs, ours) = (&greeting.cluster_id, &state.cluster_id);
                return Err(DialFailure::new(format!("the broker there belongs to cluster {theirs}, not {ours}")));
            }
            state.learn(&greeting);
            Ok(Arc::new(link))
        });
        if let Some(slot) = state.slots.get_mut(address) {
            match &dialed {
                Ok(_) => slot.backoff.reset(),
                Err(failure) => tracing::debug!(address, cause = failure.cause, "could not connect"),
            }
            slot.dialing_since = None;
            // Failed logins count against this host at the broker.
            let is_refused = dialed.as_ref().is_err_and(|failure| failure.refusal.is_some());
            slot.next_dial = Instant::now() + if is_refused { REFUSED_INTERVAL } else { slot.backoff.pause() };
            slot.failure = dialed.as_ref().err().cloned();
            slot.link = dialed.ok();
        }
        self.changes.send_replace(());
    }
}
