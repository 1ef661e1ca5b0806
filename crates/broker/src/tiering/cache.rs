//! One cache for all cold readers, of blocks and of the lists that lead to them.
//!
//! An entry is charged from the moment that its fetch begins, so the capacity also bounds what is in flight. Readers of
//! one entry share its fetch, which carries on if they give up: a retry finds it further along. What is read ahead takes
//! at most half of the room, and is evicted last, so many readers get less of it rather than waste it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use skidway_model::{PartitionId, Result};
use skidway_storage::Frames;
use skidway_tier::{Manifest, Name, Page};
use tokio::sync::{Notify, SetOnce};

/// An entry that nobody has used for this long is dropped.
const IDLE: Duration = Duration::from_secs(10);

/// What an entry is charged at least, which keeps them few enough to be searched one by one.
const MIN_ENTRY_BYTES: usize = 32 << 10;

/// An object, and a position in it.
pub type Key = (PartitionId, Name, u64);

#[derive(Clone)]
pub enum Item {
    Manifest(Arc<Manifest>),
    Page(Arc<Page>),
    Block(Frames),
}

impl Item {
    fn size_bytes(&self) -> usize {
        match self {
            Self::Manifest(manifest) => manifest.size_bytes(),
            Self::Page(page) => page.size_bytes(),
            Self::Block(frames) => frames.size_bytes(),
        }
    }
}

pub struct Request {
    pub key: Key,
    /// A guess, until the item is there.
    pub size_bytes: usize,
    pub fetch: BoxFuture<'static, Result<Item>>,
}

pub type Slot = Arc<SetOnce<Result<Item>>>;

struct Entry {
    slot: Slot,
    size_bytes: usize,
    used: Instant,
    /// No reader has asked for it yet.
    ahead: bool,
}

type Entries = HashMap<Key, Entry>;

#[derive(Default)]
pub struct Cache {
    entries: Mutex<Entries>,
    fetch_ended: Notify,
}

impl Cache {
    /// Where the item is or will be, and whether it had been asked for before. It waits while all room is in flight.
    pub async fn claim(self: &Arc<Self>, request: Request, capacity: usize) -> (Slot, bool) {
        loop {
            let fetch_ended = self.fetch_ended.notified();
            {
                let mut entries = self.entries.lock();
                if let Some(entry) = entries.get_mut(&request.key) {
                    (entry.used, entry.ahead) = (Instant::now(), false);
                    return (Arc::clone(&entry.slot), true);
                }
                // An item that is larger than the cache has it to itself.
                if make_room(&mut entries, capacity.saturating_sub(charge(request.size_bytes)), true) {
                    return (self.begin(&mut entries, request, false), false);
                }
            }
            fetch_ended.await;
        }
    }

    /// Fetches these in turn for as long as there is room to spare.
    pub fn read_ahead(self: &Arc<Self>, requests: impl Iterator<Item = Request>, capacity: usize) {
        let mut entries = self.entries.lock();
        for request in requests {
            if entries.contains_key(&request.key) {
                continue;
            }
            let needed = charge(request.size_bytes);
            let unread: usize = entries.values().filter(|entry| entry.ahead).map(|entry| entry.size_bytes).sum();
            if unread + needed > capacity / 2 || !make_room(&mut entries, capacity - needed, false) {
                return;
            }
            self.begin(&mut entries, request, true);
        }
    }

    pub fn size_bytes(&self) -> usize {
        total(&self.entries.lock())
    }

    pub async fn shed_idle(self: Arc<Self>) {
        loop {
            tokio::time::sleep(IDLE / 2).await;
            self.entries.lock().retain(|_, entry| !entry.slot.initialized() || entry.used.elapsed() < IDLE);
        }
    }

    fn begin(self: &Arc<Self>, entries: &mut Entries, request: Request, ahead: bool) -> Slot {
        let Request { key, size_bytes, fetch } = request;
        let slot = Slot::default();
        entries.insert(key, Entry { slot: slot.clone(), size_bytes: charge(size_bytes), used: Instant::now(), ahead });
        let (cache, filled) = (Arc::clone(self), Arc::clone(&slot));
        tokio::spawn(async move {
            let outcome = fetch.await;
            let mut entries = cache.entries.lock();
            match (&outcome, entries.get_mut(&key)) {
                (Ok(item), Some(entry)) => (entry.size_bytes, entry.used) = (charge(item.size_bytes()), Instant::now()),
                _ => drop(entries.remove(&key)),
            }
            filled.set(outcome).ok();
            cache.fetch_ended.notify_waiters();
        });
        slot
    }
}

fn charge(size_bytes: usize) -> usize {
    size_bytes.max(MIN_ENTRY_BYTES)
}

fn total(entries: &Entries) -> usize {
    entries.values().map(|entry| entry.size_bytes).sum()
}

/// Evicts what was used longest ago until at most `limit` is left. Returns whether that was possible.
fn make_room(entries: &mut Entries, limit: usize, evict_unread: bool) -> bool {
    while total(entries) > limit {
        let idle = entries.iter().filter(|(_, entry)| entry.slot.initialized() && (evict_unread || !entry.ahead));
        let Some((&key, _)) = idle.min_by_key(|(_, entry)| (entry.ahead, entry.used)) else { return false };
        entries.remove(&key);
    }
    true
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use skidway_model::{Error, ErrorCode, TopicId};
    use tokio::sync::oneshot;

    use super::*;

    const CAPACITY: usize = 4 * MIN_ENTRY_BYTES;

    /// Its fetch succeeds when the sender is used, and fails when it is dropped.
    fn request(position: u64) -> (oneshot::Sender<()>, Request) {
        let (sender, answer) = oneshot::channel();
        let failure = |_| Error::new(ErrorCode::RemoteUnavailable, "down");
        let fetch = answer.map(move |answer| answer.map(|()| Item::Block(Frames::default())).map_err(failure)).boxed();
        let key = (PartitionId { topic: TopicId::from_u128(1), index: 0 }, Name::parse("1-1.part").unwrap(), position);
        (sender, Request { key, size_bytes: 1, fetch })
    }

    #[tokio::test]
    async fn fetches_in_flight_count_against_the_capacity_and_failures_are_not_kept() {
        let cache = Arc::new(Cache::default());
        let (mut answers, requests): (Vec<_>, Vec<_>) = (0..4).map(request).unzip();
        cache.read_ahead(requests.into_iter(), CAPACITY);
        assert_eq!(cache.size_bytes(), CAPACITY / 2);

        let (shared, was_there) = cache.claim(request(0).1, CAPACITY).await;
        assert!(was_there);
        for position in [10, 11] {
            let (answer, request) = request(position);
            assert!(!cache.claim(request, CAPACITY).await.1);
            answers.push(answer);
        }
        let (_answer, one_too_many) = request(12);
        let mut waiting = cache.claim(one_too_many, CAPACITY).boxed();
        assert!((&mut waiting).now_or_never().is_none());

        answers.remove(0).send(()).unwrap();
        assert!(shared.wait().await.is_ok());
        waiting.await;
        assert_eq!(cache.size_bytes(), CAPACITY);

        let (failing, _) = cache.claim(request(11).1, CAPACITY).await;
        answers.pop();
        assert!(failing.wait().await.is_err());
        assert!(!cache.claim(request(11).1, CAPACITY).await.1);
    }
}
