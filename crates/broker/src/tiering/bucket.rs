//! The cluster's share of the object store: `PREFIX/CLUSTER_ID/`.
//!
//! A *marker* object lies there once every broker has been seen to use this store. Without it a broker takes the store
//! for the wrong one, such as an empty mount point.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use skidway_model::{ClusterId, Error, ErrorCode, Result};
use skidway_storage::versioned;
use skidway_tier::Store;
use tokio::time::timeout;

use super::directory;
use super::s3::{self, Secrets};
use super::status::Metrics;
use crate::node::unblock;

const MARKER: &str = "marker";
const MARKER_MAGIC: [u8; 4] = *b"SKTS";
const MARKER_VERSION: u16 = 1;
const MAX_MARKER_BYTES: u64 = 4096;

/// For one call with its retries. S3's own timeouts come sooner; a hung mount has none.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Bucket {
    pub url: String,
    /// A store that cannot be opened fails every call, so that what needs no store carries on.
    backend: Result<Backend>,
    metrics: Arc<Metrics>,
}

struct Backend {
    client: Box<dyn ObjectStore>,
    cluster: ClusterId,
    root: String,
    /// The same root, for `file://`.
    directory: Option<PathBuf>,
    secrets: Secrets,
}

impl Backend {
    fn open(url: &str, cluster: ClusterId) -> std::result::Result<Self, String> {
        let place = |prefix: &str| format!("{prefix}/{cluster}").trim_start_matches('/').to_owned();
        if let Some(path) = url.strip_prefix("file://").filter(|path| path.starts_with('/')) {
            let (client, root) = (Box::new(LocalFileSystem::new().with_fsync(true)), place(path));
            let directory = Some(format!("/{root}").into());
            Ok(Self { client, cluster, root, directory, secrets: Secrets::default() })
        } else if let Some(rest) = url.strip_prefix("s3://") {
            let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            let variables = std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.to_string_lossy().into_owned())));
            let (client, secrets) = s3::connect(name, variables)?;
            Ok(Self { client: Box::new(client), cluster, root: place(prefix), directory: None, secrets })
        } else {
            Err("remote.storage.url is not set".to_owned())
        }
    }

    fn path(&self, key: &str) -> object_store::Result<Path> {
        Ok(Path::parse(format!("{}/{key}", self.root))?)
    }

    async fn get(&self, key: &str, range: Range<u64>) -> object_store::Result<Option<Bytes>> {
        let path = self.path(key)?;
        match self.client.get_range(&path, range.clone()).await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            // A range that begins beyond the end is refused in words that do not set it apart from an outage.
            Err(error) => match self.client.head(&path).await {
                Ok(object) if object.size <= range.start => Ok(Some(Bytes::new())),
                _ => Err(error),
            },
        }
    }

    async fn delete(&self, keys: Vec<String>) -> object_store::Result<()> {
        if let Some(root) = self.directory.clone() {
            return unblock(move || directory::delete(&root, &keys)).await;
        }
        let paths: Vec<_> = keys.iter().map(|key| self.path(key)).collect();
        let mut deletions = self.client.delete_stream(stream::iter(paths).boxed());
        while let Some(deleted) = deletions.next().await {
            match deleted {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn list(&self, folder: &str) -> BoxStream<'static, object_store::Result<String>> {
        if let Some(root) = &self.directory {
            return directory::list(root.join(folder));
        }
        match self.path(folder) {
            Ok(path) => {
                let (objects, skipped) = (self.client.list(Some(&path)), path.as_ref().len() + 1);
                objects.map_ok(move |object| object.location.as_ref().get(skipped..).unwrap_or("").to_owned()).boxed()
            }
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}

impl Bucket {
    pub fn open(url: &str, cluster: Result<ClusterId>, metrics: Arc<Metrics>) -> Self {
        let backend = cluster.and_then(|cluster| Backend::open(url, cluster).map_err(|cause| unavailable(url, &cause)));
        Self { url: url.to_owned(), backend, metrics }
    }

    /// Declares this to be the cluster's store. A damaged marker is replaced, and one of a newer format is not.
    pub async fn mark(&self) -> Result<()> {
        if let Some(Err(error)) = self.read_marker().await?
            && error.is_newer_format()
        {
            return Err(unavailable(&self.url, &error.to_string()));
        }
        let marker = versioned::seal(MARKER_MAGIC, MARKER_VERSION, self.backend()?.cluster.as_bytes());
        self.put(MARKER, marker.into()).await
    }

    /// Whether the marker can be read, if there is one.
    async fn read_marker(&self) -> Result<Option<skidway_storage::Result<()>>> {
        let (place, bytes) = (self.locate(MARKER), self.get(MARKER, 0..MAX_MARKER_BYTES).await?);
        Ok(bytes.map(|bytes| versioned::unseal(&bytes, place.as_ref(), 0, MARKER_MAGIC, MARKER_VERSION).map(drop)))
    }

    pub fn too_slow(&self, patience: Duration) -> Error {
        unavailable(&self.url, &format!("it has not answered in {patience:?}"))
    }

    fn backend(&self) -> Result<&Backend> {
        self.backend.as_ref().map_err(Clone::clone)
    }

    async fn call<T>(&self, call: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        let outcome = match timeout(CALL_TIMEOUT, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => unavailable(&self.url, &self.backend()?.secrets.describe(&error)),
            Err(_) => self.too_slow(CALL_TIMEOUT),
        };
        self.metrics.failed_requests.inc();
        Err(outcome)
    }
}

impl Store for Bucket {
    fn locate(&self, key: &str) -> String {
        let cluster = self.backend.as_ref().map_or_else(|_| String::new(), |backend| backend.cluster.to_string());
        format!("{}/{cluster}/{key}", self.url)
    }

    async fn check(&self) -> Result<()> {
        let place = self.locate(MARKER);
        let cause = match self.read_marker().await? {
            Some(Ok(())) => return Ok(()),
            Some(Err(error)) => error.to_string(),
            None => format!(
                "{place} is missing, so this is not the cluster's store: check this broker's mount or endpoint. If \
                 they are right, turn tiering on for any topic, which writes it again"
            ),
        };
        Err(unavailable(&self.url, &cause))
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let (backend, size) = (self.backend()?, bytes.len() as u64);
        self.call(async { backend.client.put(&backend.path(key)?, bytes.into()).await }).await?;
        self.metrics.uploaded_bytes.inc_by(size);
        Ok(())
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let bytes = self.call(self.backend()?.get(key, range)).await?;
        self.metrics.downloaded_bytes.inc_by(bytes.as_ref().map_or(0, |bytes| bytes.len() as u64));
        Ok(bytes)
    }

    async fn delete(&self, keys: Vec<String>) -> Result<()> {
        let count = keys.len() as u64;
        self.call(self.backend()?.delete(keys)).await?;
        self.metrics.deleted_objects.inc_by(count);
        Ok(())
    }

    fn list(&self, folder: &str) -> impl Stream<Item = Result<String>> {
        let names = self.backend().map(|backend| backend.list(folder));
        let next = move |names: Result<BoxStream<'static, _>>| async move {
            let mut names = names?;
            Ok(self.call(names.try_next()).await?.map(|name| (name, Ok(names))))
        };
        stream::try_unfold(names, next).boxed()
    }
}

fn unavailable(url: &str, cause: &str) -> Error {
    let store = ["the object store", url].join(" ");
    Error::new(ErrorCode::RemoteUnavailable, format!("{} cannot be used: {cause}", store.trim_end()))
}
