//! The narrow interface to an object store.

use std::ops::Range;

use bytes::Bytes;
use futures::Stream;
use skidway_model::Result;

/// One cluster's share of an object store. A key is `TOPIC_ID/PARTITION/NAME`.
///
/// Every call ends in bounded time, and fails with `RemoteUnavailable`. A write that has failed may still take effect,
/// also later. Reads and listings show every write that has succeeded.
pub trait Store {
    /// Where an operator finds the object.
    fn locate(&self, key: &str) -> String;

    /// Fails unless this is the store that the other brokers use. An empty mount point answers every other call too.
    fn check(&self) -> impl Future<Output = Result<()>>;

    /// Durably stores an object.
    fn put(&self, key: &str, bytes: Bytes) -> impl Future<Output = Result<()>>;

    /// As much of the range as the object has, or `None` if there is no such object.
    fn get(&self, key: &str, range: Range<u64>) -> impl Future<Output = Result<Option<Bytes>>>;

    /// Durably deletes objects. One that is not there is no error.
    fn delete(&self, keys: Vec<String>) -> impl Future<Output = Result<()>>;

    /// The names under `TOPIC_ID/PARTITION`, in any order. What a write has left unfinished is among them as its name,
    /// a `#` and anything.
    fn list(&self, folder: &str) -> impl Stream<Item = Result<String>>;
}
