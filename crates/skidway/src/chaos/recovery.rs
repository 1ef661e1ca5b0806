//! Waiting for a cluster to be whole: every node up, and every ISR complete.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use skidway_client::Admin;
use skidway_client::admin::TopicDescription;

use super::target::Target;
use super::{REPLICAS, Scene};

/// Long enough for a wiped broker to copy all that the topic can hold.
const TIMEOUT: Duration = Duration::from_secs(120);
/// Leadership goes back to the preferred replicas by itself. That belongs to the fault before, and not to the next.
const BALANCE_TIMEOUT: Duration = Duration::from_secs(15);
pub const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Asks until `test` passes. It fails with the last reason if that takes too long, and at once if a node dies.
pub fn wait_for<T>(target: &mut dyn Target, what: &str, mut test: impl FnMut(&dyn Target) -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        target.check_alive()?;
        match test(target) {
            Ok(value) => return Ok(value),
            Err(reason) if Instant::now() > deadline => bail!("{what} after {} s: {reason:#}", TIMEOUT.as_secs()),
            Err(_) => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

pub async fn check_health(admin: &Admin) -> Result<()> {
    // A broker that has never registered is missed by nobody.
    let brokers = admin.routes(&[]).await?.brokers.len();
    ensure!(brokers == REPLICAS as usize, "the cluster knows {brokers} brokers, and should know {REPLICAS}");
    let health = admin.check_health().await?;
    let absent_controllers = health.warnings.iter().filter(|warning| warning.kind == "controller_down");
    match health.problems.iter().chain(absent_controllers).next() {
        Some(finding) => bail!("{}", finding.message),
        None => Ok(()),
    }
}

impl Scene<'_> {
    /// Waits until the cluster is whole. `meanwhile` is called each time that it is found not to be.
    pub fn wait_whole(&self, target: &mut dyn Target, meanwhile: impl Fn() -> Result<()>) -> Result<()> {
        wait_for(target, "the cluster is not whole", |_| {
            self.runtime.block_on(check_health(&self.admin)).or_else(|reason| meanwhile().and(Err(reason)))
        })
    }

    pub fn wait_balanced(&self) {
        let deadline = Instant::now() + BALANCE_TIMEOUT;
        let is_balanced = |topic: TopicDescription| {
            topic.partitions.iter().all(|partition| partition.leader.as_ref() == partition.replicas.first())
        };
        while Instant::now() < deadline && !self.stop.is_cancelled() && !self.describe().is_ok_and(is_balanced) {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Waits until every replica has the whole log and knows it to be committed. Nothing may be writing.
    pub fn wait_level(&self, target: &mut dyn Target) -> Result<()> {
        wait_for(target, "the replicas have not drawn level", |_| {
            for partition in self.describe()?.partitions {
                let ends: Vec<_> = partition.logs.iter().map(|log| log.end_offset).collect();
                let is_level = ends.iter().all(|end| Some(*end) == partition.high_watermark);
                ensure!(
                    is_level && ends.len() == partition.replicas.len(),
                    "partition {} has the high watermark {}, and its logs end at {ends:?}",
                    partition.partition,
                    partition.high_watermark.unwrap_or_default()
                );
            }
            Ok(())
        })
    }

    /// Does what an operator must after a loss that the promise does not cover: elects the best log that is left.
    pub fn elect_survivors(&self) -> Result<()> {
        let partitions = self.describe()?.partitions;
        for stuck in
            partitions.iter().filter(|found| found.leader.is_none() && found.logs.len() == found.replicas.len())
        {
            let election = self.admin.elect_leader(&self.topic, stuck.partition, &stuck.replicas);
            let leader = self.runtime.block_on(election)?.leader;
            self.timeline
                .note("heal", format_args!("elect broker {leader} for partition {} by force", stuck.partition));
        }
        Ok(())
    }

    /// The broker that coordinates the group, which has the topic's name.
    pub fn coordinator(&self) -> Option<u32> {
        self.runtime.block_on(self.admin.describe_group(&self.topic)).ok().map(|group| group.coordinator)
    }

    pub fn describe(&self) -> Result<TopicDescription> {
        Ok(self.runtime.block_on(self.admin.describe_topic(&self.topic))?)
    }
}
