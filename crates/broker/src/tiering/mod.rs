//! Tiered storage. The rules are in `skidway-tier`, and this drives them with a real store, real logs and the clock:
//!
//! - `bucket` is the store, on `s3` or in a `directory`, and `probe` makes sure that all brokers see the same one;
//! - `tending` runs a task for each partition that is led here and is or was tiered;
//! - `purging` empties the folders of deleted topics;
//! - `reading` serves cold reads through the `cache`;
//! - `status` has the metrics and the findings.
//!
//! All of it runs on threads of its own. Signing, checksums and a slow store thus never hold up the workers and the disk
//! permits that serve producers and readers at the tail.

mod bucket;
mod cache;
mod directory;
mod probe;
mod purging;
mod reading;
mod s3;
mod status;
mod tending;

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use skidway_model::{Error, PartitionId};
use tokio::runtime::{Builder, Runtime};

pub use probe::{add_cluster_routes, check_store};
pub use reading::{find_time, read, spans};
pub use status::{findings, register_metrics};

use self::bucket::Bucket;
use self::cache::Cache;
use self::status::Metrics;
use self::tending::Posts;
use crate::node::Node;

/// Started by the first use of a store.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = Builder::new_multi_thread().worker_threads(2).thread_name("tiering").enable_all().build();
    threads.expect("the system refuses the threads for tiering")
});

#[derive(Default)]
pub struct Tiering {
    bucket: Mutex<Option<Arc<Bucket>>>,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    posts: Posts,
    /// Why the store did not answer when it was last checked.
    store_trouble: Mutex<Option<Error>>,
    /// Why a deleted topic's objects are still there.
    purge_trouble: Mutex<Option<Error>>,
}

impl Tiering {
    /// Whether this broker may still write an object for the partition.
    pub fn is_tending(&self, partition: PartitionId) -> bool {
        self.posts.holds(partition)
    }
}

pub fn start(node: &Arc<Node>) {
    node.spawn(tending::assign(Arc::clone(node)));
    node.spawn(purging::run(Arc::clone(node)));
    node.spawn(probe::watch(Arc::clone(node)));
    node.spawn(Arc::clone(&node.tiering.cache).shed_idle());
}

/// The store that the cluster's settings name.
fn bucket(node: &Node) -> Arc<Bucket> {
    let url = node.applied.borrow().cluster_settings().remote_storage_url.unwrap_or_default();
    let mut current = node.tiering.bucket.lock();
    current.take_if(|bucket| bucket.url != url);
    Arc::clone(current.get_or_insert_with(|| Arc::new(open(node, &url))))
}

fn open(node: &Node, url: &str) -> Bucket {
    let cluster = node.membership().map(|membership| membership.cluster);
    Bucket::open(url, cluster, Arc::clone(&node.tiering.metrics))
}

/// Runs a job on the tiering threads. It runs to its end even if its caller goes away.
async fn apart<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> T {
    // Nothing cancels the job, and its runtime is never dropped.
    THREADS.spawn(job).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
