//! What an operator sees of tiering: metrics, and findings for `cluster health`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use skidway_model::ErrorCode;
use skidway_proto::v1::Finding;
use skidway_tier::View;

use super::tending::Post;
use crate::metrics::{Page, at_each_scrape, labels_of};
use crate::node::Node;

/// A backlog that has not been cleared for this long is a finding, even if nothing fails.
const LONG_BEHIND: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Metrics {
    pub uploaded_bytes: Counter,
    pub downloaded_bytes: Counter,
    pub deleted_objects: Counter,
    pub failed_requests: Counter,
    pub failed_chores: Counter,
    pub damaged_reads: Counter,
    pub cache_hits: Counter,
    pub cache_misses: Counter,
}

pub fn register_metrics(node: &Arc<Node>, registry: &mut Registry) {
    let m = &node.tiering.metrics;
    for (name, counter, help) in [
        ("uploaded_bytes", &m.uploaded_bytes, "Bytes written to the object store"),
        ("downloaded_bytes", &m.downloaded_bytes, "Bytes read from the object store"),
        ("deleted_objects", &m.deleted_objects, "Objects deleted from the object store"),
        ("failed_requests", &m.failed_requests, "Calls to the object store that failed after their retries"),
        ("failed_chores", &m.failed_chores, "Uploads, rewrites and deletions that failed and will be tried again"),
        ("damaged_reads", &m.damaged_reads, "Reads that met a missing or corrupt object"),
        ("cache_hits", &m.cache_hits, "Cold reads whose block was in the cache, or on its way"),
        ("cache_misses", &m.cache_misses, "Cold reads that had to ask the object store"),
    ] {
        registry.register(format!("skidway_remote_{name}"), help, counter.clone());
    }
    at_each_scrape(node, registry, write_gauges);
}

/// A gauge's name, its help, and its value for one partition led here.
type Reading = (&'static str, &'static str, fn(&View) -> u64);

const OF_EACH_PARTITION: [Reading; 2] = [
    ("skidway_remote_size_bytes", "Size of the partition's records in the object store.", |view| {
        view.duty.remote.as_ref().map_or(0, |log| log.span.size_bytes)
    }),
    ("skidway_remote_backlog_bytes", "Size of the closed segments that wait to be uploaded.", |view| {
        view.local.backlog_bytes
    }),
];

fn write_gauges(node: &Node, page: &mut Page<'_>) -> fmt::Result {
    let posts = node.tiering.posts.all();
    let views: Vec<_> = posts.iter().filter_map(|post| Some((&post.partition, post.view()?))).collect();
    for (name, help, read) in OF_EACH_PARTITION {
        page.gauges(name, help, views.iter().map(|(partition, view)| (labels_of(partition), read(view))))?;
    }
    page.gauge("skidway_remote_cache_bytes", "Memory taken by cold reads.", node.tiering.cache.size_bytes())
}

/// What is wrong with this broker's uploads and its store.
pub fn findings(node: &Node) -> Vec<Finding> {
    let (tiering, mut findings) = (&node.tiering, Vec::new());
    if let Some(error) = &*tiering.store_trouble.lock() {
        findings.push(finding(node, "remote_unavailable", format!("on broker {}, {error}", node.id)));
    }
    if let Some(error) = &*tiering.purge_trouble.lock() {
        let message = format!("broker {} cannot delete the objects of a deleted topic: {error}", node.id);
        findings.push(finding(node, "remote_unavailable", message));
    }
    findings.extend(tiering.posts.all().iter().filter_map(|post| about_partition(node, post)));
    findings
}

fn about_partition(node: &Node, post: &Post) -> Option<Finding> {
    let (backlog, progress) = (post.view()?.local.backlog_bytes, post.progress.lock().clone());
    let waiting = format!("has {backlog} bytes waiting to be uploaded, which stay on the brokers' disks");
    let (kind, what) = match progress.trouble {
        Some(error) if error.code == ErrorCode::RemoteDamaged => ("remote_damaged", format!("is damaged: {error}")),
        Some(error) if backlog > 0 => ("upload_backlog", format!("{waiting}: {error}")),
        Some(error) => ("remote_unavailable", format!("cannot keep its objects up to date: {error}")),
        None if backlog > 0 && progress.caught_up.elapsed() > LONG_BEHIND => (
            "upload_backlog",
            format!("{waiting}; it has been behind for {} s", progress.caught_up.elapsed().as_secs()),
        ),
        None => return None,
    };
    let (topic, index) = (post.partition.topic.clone(), post.partition.id.index);
    let message = format!("{topic}/{index} {what}");
    Some(Finding { topic, partition: Some(index), ..finding(node, kind, message) })
}

fn finding(node: &Node, kind: &str, message: String) -> Finding {
    Finding { kind: kind.to_owned(), message, nodes: vec![node.id.0], ..Default::default() }
}
