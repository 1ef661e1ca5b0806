//! One partition's objects in a store, checked as they are read.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use skidway_model::{Error, ErrorCode, PartitionId, Result};
use skidway_storage::{Frames, StorageError};

use crate::encoding::Listing;
use crate::{Extent, Manifest, Name, Page, Source, Store};

/// Far above the manifest of a petabyte's partition, so that a stranger in its place is not read without bound.
const MAX_LISTING_BYTES: u64 = 128 << 20;

/// As many as S3 deletes in one request.
const DELETIONS_AT_ONCE: usize = 1000;

pub struct Folder<'a, S> {
    pub(crate) store: &'a S,
    pub(crate) partition: PartitionId,
}

impl<'a, S: Store> Folder<'a, S> {
    pub fn new(store: &'a S, partition: PartitionId) -> Self {
        Self { store, partition }
    }

    /// `TOPIC_ID/PARTITION`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.partition.topic, self.partition.index)
    }

    pub fn key(&self, name: Name) -> String {
        format!("{}/{name}", self.path())
    }

    /// Deletes the objects whose names `doomed` accepts.
    pub(crate) async fn delete_listed(&self, mut doomed: impl FnMut(&str) -> bool) -> Result<()> {
        self.store.check().await?;
        let path = self.path();
        let mut names = pin!(self.store.list(&path));
        let mut keys = Vec::new();
        while let Some(name) = names.try_next().await? {
            if doomed(&name) {
                keys.push(format!("{path}/{name}"));
            }
            if keys.len() == DELETIONS_AT_ONCE {
                self.store.delete(std::mem::take(&mut keys)).await?;
            }
        }
        if !keys.is_empty() {
            self.store.delete(keys).await?;
        }
        // A mount that went away meanwhile would have listed nothing.
        self.store.check().await
    }

    async fn fetch(&self, name: Name, range: Range<u64>) -> Result<Bytes> {
        if let Some(bytes) = self.store.get(&self.key(name), range).await? {
            return Ok(bytes);
        }
        self.store.check().await?;
        Err(self.damaged(name, "is missing"))
    }

    async fn listing<T: Listing>(&self, name: Name) -> Result<Arc<T>> {
        let bytes = self.fetch(name, 0..MAX_LISTING_BYTES).await?;
        T::decode(&bytes, self.partition, name).map(Arc::new).map_err(|error| self.unreadable(name, &error))
    }

    fn unreadable(&self, name: Name, error: &StorageError) -> Error {
        match error {
            StorageError::NewerFormat { found, newest, .. } => {
                let place = self.store.locate(&self.key(name));
                let message = format!(
                    "object {place} has format version {found}, and this Skidway reads up to {newest}: run a newer Skidway"
                );
                Error::new(ErrorCode::RemoteDamaged, message)
            }
            StorageError::Damaged { problem, .. } | StorageError::Refused { problem } => {
                self.damaged(name, &format!("is corrupt: {problem}"))
            }
            other => self.damaged(name, &format!("is corrupt: {other}")),
        }
    }
}

impl<S: Store> Source for Folder<'_, S> {
    async fn manifest(&self, name: Name) -> Result<Arc<Manifest>> {
        self.listing(name).await
    }

    async fn page(&self, name: Name) -> Result<Arc<Page>> {
        self.listing(name).await
    }

    async fn block(&self, extent: Extent, _following: &[Extent]) -> Result<Frames> {
        let Extent { part, position, block } = extent;
        let end = position + u64::from(block.size_bytes);
        let bytes = self.fetch(part, position..end).await?;
        if bytes.len() != extent.size_bytes() {
            return Err(self.damaged(part, &format!("is corrupt: it ends before byte {end}")));
        }
        if crc32c::crc32c(&bytes) != block.crc {
            return Err(self.damaged(part, &format!("is corrupt: bytes {position} to {end} fail their checksum")));
        }
        Frames::verify(vec![bytes]).map_err(|error| self.unreadable(part, &error))
    }

    fn damaged(&self, name: Name, problem: &str) -> Error {
        let place = self.store.locate(&self.key(name));
        Error::new(ErrorCode::RemoteDamaged, format!("object {place} {problem}; restore it, or trim past its records"))
    }
}

/// Deletes all that a store holds of a partition whose topic has been deleted.
pub async fn purge(store: &impl Store, partition: PartitionId) -> Result<()> {
    Folder::new(store, partition).delete_listed(|_| true).await
}
