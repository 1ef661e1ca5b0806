//! An object store whose every call takes two turns: one to get there, and one to come back.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::Range;
use std::task::Poll;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use skidway_model::{Error, ErrorCode, Result};
use skidway_tier::{MemoryStore, Store};

/// What the store does with a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weather {
    #[default]
    Fine,
    Down,
    /// Calls take effect, and their answers are lost.
    Mute,
    /// Writes fail, and land once the weather is fine again.
    Late,
}

#[derive(Default)]
pub struct SimStore {
    pub objects: MemoryStore,
    pub weather: Cell<Weather>,
    /// How many calls have failed, and how many objects were deleted, since anybody last took these.
    pub failures: Cell<u64>,
    pub deletions: Cell<u64>,
    late: RefCell<Vec<(String, Bytes)>>,
}

/// Returns at the next poll.
pub async fn next_turn() {
    let mut has_waited = false;
    poll_fn(|_| if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

impl SimStore {
    /// Ends the trouble, and returns how many writes land only now.
    pub fn recover(&self) -> usize {
        self.weather.set(Weather::Fine);
        let late = self.late.take();
        let count = late.len();
        self.objects.objects().extend(late);
        count
    }

    async fn call<T>(&self, effect: impl Future<Output = Result<T>>) -> Result<T> {
        next_turn().await;
        let weather = self.weather.get();
        let outcome = if weather == Weather::Down { None } else { Some(effect.await) };
        next_turn().await;
        outcome.filter(|_| weather != Weather::Mute).unwrap_or_else(|| Err(self.failure()))
    }

    fn failure(&self) -> Error {
        self.failures.update(|count| count + 1);
        Error::new(ErrorCode::RemoteUnavailable, "the store does not answer")
    }
}

impl Store for SimStore {
    fn locate(&self, key: &str) -> String {
        key.to_owned()
    }

    async fn check(&self) -> Result<()> {
        self.call(self.objects.check()).await
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let write = async {
            if self.weather.get() != Weather::Late {
                return self.objects.put(key, bytes).await;
            }
            self.late.borrow_mut().push((key.to_owned(), bytes));
            Err(self.failure())
        };
        self.call(write).await
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.call(self.objects.get(key, range)).await
    }

    async fn delete(&self, keys: Vec<String>) -> Result<()> {
        self.call(async {
            self.deletions.update(|count| count + keys.len() as u64);
            self.objects.delete(keys).await
        })
        .await
    }

    fn list(&self, folder: &str) -> impl Stream<Item = Result<String>> {
        stream::once(self.call(async { Ok(self.objects.names(folder)) })).flat_map(|listed| match listed {
            Ok(names) => stream::iter(names.into_iter().map(Ok).collect::<Vec<_>>()),
            Err(error) => stream::iter(vec![Err(error)]),
        })
    }
}
