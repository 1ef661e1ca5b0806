//! Cold reads on a partition's leader.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use skidway_model::metadata::RemoteLog;
use skidway_model::retention::Span;
use skidway_model::{Error, ErrorCode, Offset, PartitionId, Result, Timestamp};
use skidway_replica::Replica;
use skidway_storage::{Frames, TimeMatch};
use skidway_tier::{Extent, Folder, Manifest, Name, Page, Source};
use tokio::time::timeout;

use super::bucket::Bucket;
use super::cache::{Cache, Item, Request};
use super::status::Metrics;
use super::{apart, bucket};
use crate::api::describe;
use crate::node::Node;
use crate::partition::Partition;

/// How long a reader waits for the store. It is well within what a forwarding broker waits for the leader.
const PATIENCE: Duration = Duration::from_secs(5);

/// How many blocks are fetched ahead of a reader that is found to read on. Any other gets one.
const READ_AHEAD: usize = 8;

/// How often a read begins again because an object has been replaced under it.
const ATTEMPTS: usize = 4;

/// Whole frames from the one that holds `from`. None at all if a change has overtaken the read: plan it again.
pub async fn read(node: &Node, partition: &Arc<Partition>, from: Offset, max_bytes: usize) -> Result<Frames> {
    consult(node, partition, |source, log| {
        async move { skidway_tier::read(&source, &log, from, max_bytes).await }.boxed()
    })
    .await
}

/// The first record in the object store, from `from` on, whose timestamp is at least `target`.
pub async fn find_time(
    node: &Node,
    partition: &Arc<Partition>,
    target: Timestamp,
    from: Offset,
) -> Result<Option<TimeMatch>> {
    let search =
        |source: Cached, log| async move { skidway_tier::find_time(&source, &log, target, from).await }.boxed();
    consult(node, partition, search).await
}

/// The segments that a partition led here has in the object store, oldest first.
pub async fn spans(node: &Node, partition: &Arc<Partition>) -> Result<Vec<Span>> {
    consult(node, partition, |source, log| async move { skidway_tier::spans(&source, &log).await }.boxed()).await
}

/// Puts a question to the current `RemoteLog`. Without one, the answer is the empty one.
///
/// A later revision, of which this broker may not have heard, deletes what it replaces. So an object is damaged only if
/// it fails again under metadata that the controller has vouched for after the first failure.
async fn consult<T: Default + Send + 'static>(
    node: &Node,
    partition: &Partition,
    ask: impl Fn(Cached, RemoteLog) -> BoxFuture<'static, Result<T>>,
) -> Result<T> {
    let about = |code, cause: &str| {
        Error::new(code, format!("broker {} cannot read {}/{}: {cause}", node.id, partition.topic, partition.id.index))
    };
    let mut suspicion = None;
    for _ in 0..ATTEMPTS {
        let Some(log) = partition.view(remote_log).flatten() else { return Ok(T::default()) };
        let source = Cached::new(node, partition.id);
        let (bucket, answer) = (Arc::clone(&source.bucket), ask(source, log));
        let answer = apart(async move { timeout(PATIENCE, answer).await }).await;
        let error = match answer.unwrap_or_else(|_| Err(bucket.too_slow(PATIENCE))) {
            Ok(answer) => return Ok(answer),
            Err(error) if error.code != ErrorCode::RemoteDamaged => return Err(about(error.code, &error.message)),
            Err(error) => error,
        };
        if suspicion.as_ref() == Some(&error) {
            node.tiering.metrics.damaged_reads.inc();
            let error = about(error.code, &error.message);
            tracing::error!("{error}");
            return Err(error);
        }
        let quorum = describe::quorum(node).await;
        if !quorum.is_ok_and(|quorum| node.applied.borrow().version.0 >= quorum.metadata_version) {
            let cause = format!("no controller can say whether this is out of date: {error}");
            return Err(about(ErrorCode::RemoteUnavailable, &cause));
        }
        suspicion = Some(error);
    }
    Err(about(ErrorCode::RemoteUnavailable, "its objects are replaced faster than they are read; try again"))
}

fn remote_log(replica: &Replica) -> Option<RemoteLog> {
    replica.assignment().state.remote.clone().filter(|log| log.continues_into(replica.log().start_offset()))
}

/// One partition's objects, through the cache.
struct Cached {
    partition: PartitionId,
    bucket: Arc<Bucket>,
    cache: Arc<Cache>,
    capacity: usize,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Copy)]
enum Wanted {
    Manifest(Name),
    Page(Name),
    Block(Extent),
}

impl Cached {
    fn new(node: &Node, partition: PartitionId) -> Self {
        Self {
            partition,
            bucket: bucket(node),
            cache: Arc::clone(&node.tiering.cache),
            capacity: node.config.settings.remote_cache_bytes,
            metrics: Arc::clone(&node.tiering.metrics),
        }
    }

    fn request(&self, wanted: Wanted) -> Request {
        let (bucket, partition) = (Arc::clone(&self.bucket), self.partition);
        let fetch = async move {
            let folder = Folder::new(&*bucket, partition);
            Ok(match wanted {
                Wanted::Manifest(name) => Item::Manifest(folder.manifest(name).await?),
                Wanted::Page(name) => Item::Page(folder.page(name).await?),
                Wanted::Block(extent) => Item::Block(folder.block(extent, &[]).await?),
            })
        };
        let (name, position, size_bytes) = match wanted {
            Wanted::Manifest(name) | Wanted::Page(name) => (name, 0, 0),
            Wanted::Block(extent) => (extent.part, extent.position, extent.size_bytes()),
        };
        Request { key: (partition, name, position), size_bytes, fetch: fetch.boxed() }
    }

    async fn get(&self, wanted: Wanted, following: &[Extent]) -> Result<Item> {
        let (slot, was_there) = self.cache.claim(self.request(wanted), self.capacity).await;
        if matches!(wanted, Wanted::Block(_)) {
            if was_there { &self.metrics.cache_hits } else { &self.metrics.cache_misses }.inc();
        }
        let depth = if was_there { READ_AHEAD } else { 1 };
        let ahead = following.iter().take(depth);
        self.cache.read_ahead(ahead.map(|extent| self.request(Wanted::Block(*extent))), self.capacity);
        slot.wait().await.clone()
    }
}

/// An object's kind is part of its name, and so of its key in the cache.
const SAME_KIND: &str = "an entry is of the kind that its name says";

impl Source for Cached {
    async fn manifest(&self, name: Name) -> Result<Arc<Manifest>> {
        let Item::Manifest(manifest) = self.get(Wanted::Manifest(name), &[]).await? else {
            unreachable!("{SAME_KIND}")
        };
        Ok(manifest)
    }

    async fn page(&self, name: Name) -> Result<Arc<Page>> {
        let Item::Page(page) = self.get(Wanted::Page(name), &[]).await? else { unreachable!("{SAME_KIND}") };
        Ok(page)
    }

    async fn block(&self, extent: Extent, following: &[Extent]) -> Result<Frames> {
        let Item::Block(frames) = self.get(Wanted::Block(extent), following).await? else {
            unreachable!("{SAME_KIND}")
        };
        Ok(frames)
    }

    fn damaged(&self, name: Name, problem: &str) -> Error {
        Folder::new(&*self.bucket, self.partition).damaged(name, problem)
    }
}
