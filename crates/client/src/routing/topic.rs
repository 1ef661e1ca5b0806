//! One topic's leaders, kept fresh.
//!
//! A task asks a few brokers at a time, at an interval and whenever it is nudged, and publishes each answer that is
//! newer than the last. It is tied to the topic's id: once that is gone, or the login is, it publishes an error and ends.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use skidway_model::check_topic_name;
use skidway_proto::v1::{GetRoutesRequest, GetRoutesResponse, PartitionRoute};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{Effect, Link, Path, Pool};
use crate::{Client, Error, ErrorCode, Result};

/// However many partitions are in trouble, the brokers are asked no more often than this.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(15);

/// A topic as of one version of the metadata.
#[derive(Debug)]
pub(crate) struct Routes {
    pub name: String,
    pub id: String,
    pub max_message_bytes: usize,
    pub partitions: Vec<PartitionRoute>,
    pub version: u64,
}

impl Routes {
    fn parse(name: &str, answer: GetRoutesResponse) -> Result<Self> {
        let topic = answer.topics.into_iter().find(|topic| topic.name == name && !topic.partitions.is_empty());
        let missing = || Error::new(ErrorCode::Internal, format!("the broker gave no routes for the topic {name}"));
        let topic = topic.ok_or_else(missing)?;
        Ok(Self {
            name: topic.name,
            id: topic.id,
            max_message_bytes: topic.max_message_bytes as usize,
            partitions: topic.partitions,
            version: answer.metadata_version,
        })
    }

    pub fn partition_count(&self) -> u32 {
        self.partitions.len() as u32
    }

    pub fn check_partition(&self, partition: u32) -> Result<()> {
        if partition < self.partition_count() {
            return Ok(());
        }
        let last = self.partition_count() - 1;
        let message = format!("the topic {} has no partition {partition}; its partitions are 0 to {last}", self.name);
        Err(Error::new(ErrorCode::UnknownPartition, message))
    }

    /// The partitions in `chosen`, in order and once each, or all of them if it is empty.
    pub fn select(&self, chosen: &[u32]) -> Result<Vec<u32>> {
        chosen.iter().try_for_each(|&partition| self.check_partition(partition))?;
        let mut partitions = if chosen.is_empty() { (0..self.partition_count()).collect() } else { chosen.to_vec() };
        partitions.sort_unstable();
        partitions.dedup();
        Ok(partitions)
    }

    pub fn leader_epoch(&self, partition: u32) -> u32 {
        self.partitions.get(partition as usize).map_or(0, |route| route.leader_epoch)
    }

    pub fn leader(&self, partition: u32) -> Option<u32> {
        self.partitions.get(partition as usize)?.leader
    }

    /// The way to a partition's leader, as [`Pool::path`] gives it.
    pub fn path(&self, pool: &Arc<Pool>, partition: u32, detour: usize) -> Result<Option<Path>> {
        let leaderless = || {
            let message = format!("{}/{partition} has no leader; see `skidway cluster health`", self.name);
            Error::new(ErrorCode::NotLeader, message)
        };
        pool.path(self.leader(partition).ok_or_else(leaderless)?, detour)
    }
}

impl Client {
    /// The routes of the topic that has this name now.
    pub(crate) async fn routes(&self, deadline: Instant, topic: &str, for_writing: bool) -> Result<Routes> {
        check_topic_name(topic)?;
        let request = &GetRoutesRequest { topics: vec![topic.to_owned()], for_writing };
        let ask = |link: Arc<Link>| async move { link.admin().get_routes(request.clone()).await };
        let answer = self.call_until(deadline, Effect::None, ask).await?;
        self.pool.learn(&answer);
        Routes::parse(topic, answer)
    }
}

/// A view of one topic's routes. The task behind it ends when it is dropped.
pub(crate) struct TopicWatch {
    latest: watch::Receiver<Result<Arc<Routes>>>,
    nudges: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl TopicWatch {
    pub fn start(pool: Arc<Pool>, routes: Arc<Routes>, interval: Duration) -> Self {
        let (publisher, latest) = watch::channel(Ok(routes.clone()));
        let nudges = Arc::new(Notify::new());
        let task = tokio::spawn(refresh(pool, routes, interval, nudges.clone(), publisher));
        Self { latest, nudges, _task: AbortOnDropHandle::new(task) }
    }

    /// Asks for a refresh soon.
    pub fn nudge(&self) {
        self.nudges.notify_one();
    }

    /// Waits for routes that this view has not returned yet. After an error, there are none.
    pub async fn changed(&mut self) -> Result<Arc<Routes>> {
        if self.latest.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.latest.borrow_and_update().clone()
    }
}

async fn refresh(
    pool: Arc<Pool>,
    mut routes: Arc<Routes>,
    interval: Duration,
    nudges: Arc<Notify>,
    publisher: watch::Sender<Result<Arc<Routes>>>,
) {
    let name = routes.name.clone();
    let mut queries = FuturesUnordered::new();
    let mut busy = Vec::new();
    let mut last_round = Instant::now();
    let mut next_round = last_round + interval;
    loop {
        tokio::select! {
            () = nudges.notified() => next_round = last_round + MIN_REFRESH_INTERVAL,
            () = sleep_until(next_round) => {
                for link in pool.sample(|link| !busy.contains(&link.serial)) {
                    busy.push(link.serial);
                    let (pool, name) = (&pool, &name);
                    queries.push(async move { (link.serial, ask(pool, &link, name).await) });
                }
                if let Some(refusal) = pool.refusal() {
                    let _ = publisher.send(Err(refusal));
                    return;
                }
                last_round = Instant::now();
                next_round = last_round + interval;
            }
            Some((serial, answer)) = queries.next() => {
                busy.retain(|other| *other != serial);
                match answer {
                    Ok((version, _)) if version <= routes.version => {}
                    Ok((_, Some(newer))) if newer.id == routes.id => {
                        routes = Arc::new(newer);
                        let _ = publisher.send(Ok(routes.clone()));
                    }
                    Ok((_, successor)) => {
                        let fate = if successor.is_some() { "deleted and created again" } else { "deleted" };
                        let gone = Error::new(ErrorCode::UnknownTopic, format!("the topic {name} has been {fate}"));
                        let _ = publisher.send(Err(gone));
                        return;
                    }
                    Err(refusal) if refusal.code == ErrorCode::Unauthenticated => {
                        let _ = publisher.send(Err(refusal));
                        return;
                    }
                    Err(error) => tracing::debug!(topic = name, %error, "could not refresh the routes"),
                }
            }
        }
    }
}

/// What one broker knows of a topic, and a version that its metadata had reached.
async fn ask(pool: &Pool, link: &Arc<Link>, topic: &str) -> Result<(u64, Option<Routes>)> {
    let is_unknown = |answer: &Result<_>| answer.as_ref().is_err_and(|error| error.code == ErrorCode::UnknownTopic);
    let mut answer = link.routes(Some(topic)).await;
    if is_unknown(&answer) {
        // A refusal carries no version, so it may come from a broker that has yet to hear of the topic. A second one,
        // given after a version, is at least that new.
        let version = link.routes(None).await?.metadata_version;
        answer = link.routes(Some(topic)).await;
        if is_unknown(&answer) {
            return Ok((version, None));
        }
    }
    let answer = answer?;
    pool.learn(&answer);
    Ok((answer.metadata_version, Some(Routes::parse(topic, answer)?)))
}
