//! Watching the cluster as any client can: who leads, who is in sync, and which controller is active.
//!
//! It polls, so it can miss an ISR that changes and changes back. Leader epochs and the metadata version only rise, so
//! the counts that come from those miss nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::Serialize;
use skidway_client::admin::{ClusterRoutes, PartitionDescription, PartitionRoute};
use skidway_client::{Admin, Client};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::timeline::Timeline;
use super::workload::Shared;
use crate::commands::output::{counted, ids};

const LEADER_INTERVAL: Duration = Duration::from_millis(50);
const DESCRIBE_INTERVAL: Duration = Duration::from_millis(400);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// Above the time for which a broker waits for a silent node before it describes the cluster without it.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const PARTITIONS_NAMED: usize = 6;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Changes {
    /// New leader epochs, over all partitions.
    pub elections: u64,
    pub isr_changes: u64,
    pub controller_changes: u64,
    pub metadata_changes: u64,
}

#[derive(Default)]
struct View {
    metadata_version: u64,
    leaders: Vec<PartitionRoute>,
    isrs: Vec<Vec<u32>>,
    active_controller: Option<u32>,
    changes: Changes,
}

#[derive(Clone)]
struct Watcher {
    admin: Admin,
    topic: String,
    timeline: Timeline,
    view: Arc<Mutex<View>>,
}

/// Dropping it stops the watching.
pub struct Watch {
    view: Arc<Mutex<View>>,
    tasks: JoinSet<()>,
}

impl Watch {
    pub async fn start(client: &Client, topic: &str, timeline: &Timeline) -> Result<Self> {
        let admin = client.admin();
        let active_controller = admin.describe_cluster().await?.active_controller;
        let mut routes = admin.routes(&[topic]).await?;
        let leaders = routes.topics.pop().context("the cluster gave no routes")?.partitions;
        let isrs = admin.describe_topic(topic).await?.partitions.into_iter().map(|partition| partition.isr).collect();
        let view =
            View { metadata_version: routes.metadata_version, leaders, isrs, active_controller, ..View::default() };

        let view = Arc::new(Mutex::new(view));
        let admin = client.with_timeout(CALL_TIMEOUT).admin();
        let watcher = Watcher { admin, topic: topic.to_owned(), timeline: timeline.clone(), view: view.clone() };
        let mut tasks = JoinSet::new();
        tasks.spawn(watcher.clone().leaders());
        tasks.spawn(watcher.clone().isrs());
        tasks.spawn(watcher.controller());
        Ok(Self { view, tasks })
    }

    /// Adds the workload's progress to the timeline. Call this within a runtime.
    pub fn report_progress(&mut self, workload: Arc<Shared>, timeline: Timeline) {
        self.tasks.spawn(async move {
            let mut before = 0;
            loop {
                sleep(PROGRESS_INTERVAL).await;
                let now = workload.progress();
                let rate = (now.acknowledged - before) / PROGRESS_INTERVAL.as_secs();
                timeline
                    .note("load", format_args!("{} acknowledged ({rate}/s), {} failed", now.acknowledged, now.failed));
                before = now.acknowledged;
            }
        });
    }

    pub fn leader(&self, partition: u32) -> Option<u32> {
        self.view.lock().leaders.get(partition as usize)?.leader
    }

    /// The last that was seen to be active.
    pub fn active_controller(&self) -> Option<u32> {
        self.view.lock().active_controller
    }

    pub fn changes(&self) -> Changes {
        self.view.lock().changes
    }
}

impl Watcher {
    async fn leaders(self) {
        loop {
            sleep(LEADER_INTERVAL).await;
            if let Ok(routes) = self.admin.routes(&[&self.topic]).await {
                let moved = self.view.lock().take_routes(routes);
                self.note("leader", moved, |leader| leader.map_or("nobody".to_owned(), |id| format!("broker {id}")));
            }
        }
    }

    /// A description is costly with many partitions, so one is asked for only when the metadata has changed.
    async fn isrs(self) {
        let mut described = self.view.lock().metadata_version;
        loop {
            sleep(DESCRIBE_INTERVAL).await;
            let version = self.view.lock().metadata_version;
            if version > described
                && let Ok(topic) = self.admin.describe_topic(&self.topic).await
            {
                described = version;
                let changed = self.view.lock().take_isrs(topic.partitions);
                self.note("isr", changed, |isr| ids(isr));
            }
        }
    }

    async fn controller(self) {
        loop {
            sleep(DESCRIBE_INTERVAL).await;
            let Ok(Some(active)) = self.admin.describe_cluster().await.map(|cluster| cluster.active_controller) else {
                continue;
            };
            if self.view.lock().active_controller.replace(active) != Some(active) {
                self.view.lock().changes.controller_changes += 1;
                self.timeline.note("quorum", format_args!("controller {active} is active"));
            }
        }
    }

    /// One line, however many partitions have changed.
    fn note<K>(&self, label: &str, groups: BTreeMap<K, Vec<u32>>, name: impl Fn(&K) -> String) {
        let describe = |(key, partitions): (&K, &Vec<u32>)| match partitions.len() {
            1 => format!("{} for partition {}", name(key), ids(partitions)),
            2..=PARTITIONS_NAMED => format!("{} for partitions {}", name(key), ids(partitions)),
            many => format!("{} for {}", name(key), counted(many as u64, "partition")),
        };
        if !groups.is_empty() {
            self.timeline.note(label, groups.iter().map(describe).collect::<Vec<_>>().join("; "));
        }
    }
}

impl View {
    /// Gives the partitions that have a new leader epoch, by leader.
    fn take_routes(&mut self, routes: ClusterRoutes) -> BTreeMap<Option<u32>, Vec<u32>> {
        let mut moved: BTreeMap<_, Vec<_>> = BTreeMap::new();
        if routes.metadata_version <= self.metadata_version {
            return moved;
        }
        self.changes.metadata_changes += routes.metadata_version - self.metadata_version;
        self.metadata_version = routes.metadata_version;
        let routes = routes.topics.into_iter().flat_map(|topic| topic.partitions);
        for (partition, (known, route)) in (0..).zip(self.leaders.iter_mut().zip(routes)) {
            if route != *known {
                self.changes.elections += u64::from(route.leader_epoch.saturating_sub(known.leader_epoch));
                moved.entry(route.leader).or_default().push(partition);
                *known = route;
            }
        }
        moved
    }

    /// Gives the partitions whose ISR has changed, by their new ISR.
    fn take_isrs(&mut self, partitions: Vec<PartitionDescription>) -> BTreeMap<Vec<u32>, Vec<u32>> {
        let mut changed: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (known, described) in self.isrs.iter_mut().zip(partitions) {
            if described.isr != *known {
                self.changes.isr_changes += 1;
                known.clone_from(&described.isr);
                changed.entry(described.isr).or_default().push(described.partition);
            }
        }
        changed
    }
}
