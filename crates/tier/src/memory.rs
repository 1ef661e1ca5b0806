//! A store in memory that never fails. Tests and the simulation put their faults in front of it.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use futures::{Stream, stream};
use parking_lot::{Mutex, MutexGuard};
use skidway_model::Result;

use crate::Store;

#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<BTreeMap<String, Bytes>>);

impl MemoryStore {
    /// Every object by its key, to look at or to harm.
    pub fn objects(&self) -> MutexGuard<'_, BTreeMap<String, Bytes>> {
        self.0.lock()
    }

    /// The names in a folder.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let prefix = format!("{folder}/");
        self.objects().keys().filter_map(|key| key.strip_prefix(&prefix)).map(str::to_owned).collect()
    }
}

impl Store for MemoryStore {
    fn locate(&self, key: &str) -> String {
        key.to_owned()
    }

    async fn check(&self) -> Result<()> {
        Ok(())
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.objects().insert(key.to_owned(), bytes);
        Ok(())
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        Ok(self.objects().get(key).map(|bytes| {
            let within = |position: u64| position.min(bytes.len() as u64) as usize;
            bytes.slice(within(range.start)..within(range.end))
        }))
    }

    async fn delete(&self, keys: Vec<String>) -> Result<()> {
        let mut objects = self.objects();
        for key in keys {
            objects.remove(&key);
        }
        Ok(())
    }

    fn list(&self, folder: &str) -> impl Stream<Item = Result<String>> {
        stream::iter(self.names(folder).into_iter().map(Ok))
    }
}
