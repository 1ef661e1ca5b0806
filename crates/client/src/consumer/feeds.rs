//! The consumer's streams, and keeping every partition on the right one.
//!
//! A *feed* is one `Consume` stream on one path, for all the partitions that the path leads to. A stream's partitions
//! are fixed, so a feed that is to gain or lose one is replaced, from the cursors. Nothing is read ahead here: the
//! transport's window does that, and holds the broker back when it is full.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use skidway_proto::v1::consume_response::Event as WireEvent;
use skidway_proto::v1::{ConsumeRequest, ConsumeResponse, RecordFormat};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_stream::StreamMap;
use tonic::Status;

use super::Gap;
use super::cursor::Cursor;
use super::run::Run;
use crate::retry::{Backoff, gave_up, may_pass};
use crate::routing::{Path, Pool, Routes, TopicWatch};
use crate::{Client, Error, ErrorCode, Result};

/// A stream from a frozen leader looks like one from an idle leader, so only the routes can tell them apart.
const ROUTE_REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// How often the feeds are checked when nothing has happened.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// What ends a wait for the feeds.
pub(super) enum Arrival {
    Run(Run),
    Gap(Gap),
    /// A partition could not be read for the client's timeout. The feeds go on trying.
    Stalled(Error),
    Finished,
}

pub(super) struct Feeds {
    client: Client,
    /// Not the client's: streams that are not being read would fill a shared connection's window and block it.
    pool: Arc<Pool>,
    links: watch::Receiver<()>,
    watch: TopicWatch,
    topic: Arc<str>,
    routes: Arc<Routes>,
    takes_new_partitions: bool,
    partitions: BTreeMap<u32, Partition>,
    unfinished: usize,
    /// Both by a number of the feed's own.
    feeds: BTreeMap<u64, Feed>,
    /// Each ends with a `None`.
    streams: StreamMap<u64, BoxStream<'static, Option<std::result::Result<ConsumeResponse, Status>>>>,
    last_feed: u64,
    /// Counts failures through a go-between, so that the next is tried.
    detour: usize,
    backoff: Backoff,
    last_check: Instant,
    next_check: Instant,
}

struct Feed {
    path: Path,
    /// Whether it has brought anything since the last check.
    busy: bool,
}

struct Partition {
    cursor: Cursor,
    feed: Option<u64>,
    /// The leader epoch that its feed was opened for.
    feed_epoch: u32,
    /// Whether its feed has answered for it.
    served: bool,
    /// How long the consumer has waited for it to be served, and the last reason why it was not.
    stalled: Duration,
    cause: Option<Error>,
}

impl Partition {
    fn new(cursor: Cursor) -> Self {
        Self { cursor, feed: None, feed_epoch: 0, served: false, stalled: Duration::ZERO, cause: None }
    }

    fn detach(&mut self) {
        self.feed = None;
        self.served = false;
    }
}

impl Feeds {
    pub fn new(
        client: Client,
        routes: Arc<Routes>,
        cursors: BTreeMap<u32, Cursor>,
        takes_new_partitions: bool,
    ) -> Self {
        let pool = client.pool.fork();
        let now = Instant::now();
        Self {
            client,
            links: pool.changes(),
            watch: TopicWatch::start(pool.clone(), routes.clone(), ROUTE_REFRESH_INTERVAL),
            pool,
            topic: routes.name.as_str().into(),
            routes,
            takes_new_partitions,
            unfinished: cursors.len(),
            partitions: cursors.into_iter().map(|(index, cursor)| (index, Partition::new(cursor))).collect(),
            feeds: BTreeMap::new(),
            streams: StreamMap::new(),
            last_feed: 0,
            detour: 0,
            backoff: Backoff::quick(),
            last_check: now,
            next_check: now,
        }
    }

    pub fn topic(&self) -> &str {
        &self.topic
    }

    pub fn cursors(&self) -> impl Iterator<Item = (u32, &Cursor)> {
        self.partitions.iter().map(|(&index, partition)| (index, &partition.cursor))
    }

    /// Waits for the next arrival. An error is final. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Arrival> {
        while self.unfinished > 0 {
            let now = Instant::now();
            if now >= self.next_check {
                self.next_check = now + CHECK_INTERVAL;
                self.reconcile();
                if let Some(error) = self.find_stall(now) {
                    return Ok(Arrival::Stalled(error));
                }
            }
            tokio::select! {
                Some((feed, item)) = self.streams.next() => match item {
                    Some(Ok(response)) => {
                        if let Some(arrival) = self.receive(feed, response)? {
                            return Ok(arrival);
                        }
                    }
                    Some(Err(status)) => self.feed_ended(feed, Some(&status))?,
                    None => self.feed_ended(feed, None)?,
                },
                routes = self.watch.changed() => self.set_routes(routes?),
                _ = self.links.changed() => self.next_check = now,
                () = sleep_until(self.next_check) => {}
            }
        }
        Ok(Arrival::Finished)
    }

    fn set_routes(&mut self, routes: Arc<Routes>) {
        if self.takes_new_partitions {
            for index in self.partitions.len() as u32..routes.partition_count() {
                self.partitions.insert(index, Partition::new(Cursor::new(index, None, 0, None)));
                self.unfinished += 1;
            }
        }
        self.routes = routes;
        self.backoff.reset();
        self.next_check = Instant::now();
    }

    fn receive(&mut self, feed: u64, response: ConsumeResponse) -> Result<Option<Arrival>> {
        self.feeds.entry(feed).and_modify(|feed| feed.busy = true);
        let index = response.partition();
        let Some(partition) = self.partitions.get_mut(&index).filter(|partition| partition.feed == Some(feed)) else {
            return Ok(None);
        };
        let Cursor { position, leader_epoch, .. } = partition.cursor;
        let arrival = match response.event {
            Some(WireEvent::RecordSet(set)) => {
                let offsets = partition.cursor.accept(&self.routes.name, &set)?;
                Some(Arrival::Run(Run::new(self.topic.clone(), index, offsets, set.batches)))
            }
            Some(WireEvent::Gap(gap)) => partition.cursor.skip(&gap).map(Arrival::Gap),
            Some(WireEvent::Error(error)) => {
                partition.detach();
                partition.cause = Some(error.into());
                self.retry_soon();
                return Ok(None);
            }
            None => return Ok(None),
        };

        let cursor = &partition.cursor;
        if cursor.leader_epoch > leader_epoch {
            self.client.epochs.raise(&self.routes, index, cursor.leader_epoch);
        }
        partition.served = true;
        // On the way to a known end, a leader that answers but has nothing to give is no better than none.
        if cursor.end.is_none() || cursor.position != position {
            partition.stalled = Duration::ZERO;
            partition.cause = None;
        }
        if cursor.is_finished() {
            partition.detach();
            self.unfinished -= 1;
        }
        Ok(arrival)
    }

    fn feed_ended(&mut self, id: u64, status: Option<&Status>) -> Result<()> {
        let Some(Feed { path, .. }) = self.feeds.get(&id) else { return Ok(()) };
        let mut cause = status.map_or_else(
            || path.link.error(&format!("it has no more of {} to give yet", self.routes.name)),
            |status| path.link.failure(status),
        );
        cause.outcome_unknown = false;
        if !may_pass(&cause) {
            return Err(cause);
        }
        self.detour += usize::from(!path.direct && status.is_some());
        for partition in self.partitions.values_mut().filter(|partition| partition.feed == Some(id)) {
            partition.cause = Some(cause.clone());
        }
        self.close(id);
        self.retry_soon();
        Ok(())
    }

    fn retry_soon(&mut self) {
        self.watch.nudge();
        self.next_check = self.next_check.min(Instant::now() + self.backoff.pause());
    }

    fn close(&mut self, id: u64) {
        self.feeds.remove(&id);
        self.streams.remove(&id);
        self.partitions.values_mut().filter(|partition| partition.feed == Some(id)).for_each(Partition::detach);
    }

    /// Puts every unfinished partition on the feed of its best path, if it has one.
    fn reconcile(&mut self) {
        let mut wanted: Vec<(Path, Vec<u32>)> = Vec::new();
        let mut stranded = false;
        for (&index, partition) in self.partitions.iter_mut().filter(|(_, one)| !one.cursor.is_finished()) {
            match self.routes.path(&self.pool, index, self.detour) {
                Ok(Some(path)) => match wanted.iter_mut().find(|(other, _)| *other == path) {
                    Some((_, indexes)) => indexes.push(index),
                    None => wanted.push((path, vec![index])),
                },
                Ok(None) => stranded |= partition.feed.is_none(),
                Err(cause) => {
                    // A stream that it is still on can only be as quiet as an idle one.
                    partition.detach();
                    partition.cause = Some(cause);
                    stranded = true;
                }
            }
        }

        // A feed goes if a partition on it belongs elsewhere or has a new leader, or if one is to join it.
        let mut stale = BTreeSet::new();
        for (path, indexes) in &wanted {
            let current = self.feed_on(path);
            for (index, partition) in indexes.iter().map(|index| (*index, &self.partitions[index])) {
                let deposed = self.routes.leader_epoch(index) > partition.feed_epoch.max(partition.cursor.leader_epoch);
                if partition.feed != current || deposed {
                    stale.extend(partition.feed.into_iter().chain(current));
                }
            }
        }
        let in_use: BTreeSet<u64> = self.partitions.values().filter_map(|partition| partition.feed).collect();
        stale.extend(self.feeds.keys().filter(|id| !in_use.contains(id)));
        stale.into_iter().for_each(|id| self.close(id));

        for (path, indexes) in wanted {
            if self.feed_on(&path).is_none() {
                self.open(path, &indexes);
            }
        }
        if stranded {
            self.retry_soon();
        } else if self.partitions.values().all(|partition| partition.cause.is_none()) {
            self.backoff.reset();
        }
    }

    fn feed_on(&self, path: &Path) -> Option<u64> {
        self.feeds.iter().find(|(_, feed)| feed.path == *path).map(|(id, _)| *id)
    }

    fn open(&mut self, path: Path, indexes: &[u32]) {
        self.last_feed += 1;
        let mut request = ConsumeRequest {
            topic: self.routes.name.clone(),
            topic_id: self.routes.id.clone(),
            format: RecordFormat::Batches.into(),
            leader_only: path.direct,
            ..Default::default()
        };
        for index in indexes {
            let Some(partition) = self.partitions.get_mut(index) else { continue };
            partition.feed = Some(self.last_feed);
            partition.feed_epoch = self.routes.leader_epoch(*index);
            request.partitions.push(partition.cursor.to_wire(partition.feed_epoch));
            // The cursors decide where to stop. This only spares the broker sending much more.
            request.stop_at_end = partition.cursor.end.is_some();
        }
        let mut service = path.link.records();
        let call = async move { service.consume(request).await.map(tonic::Response::into_inner) };
        let responses = stream::once(call).try_flatten().map(Some).chain(stream::once(ready(None)));
        self.streams.insert(self.last_feed, responses.boxed());
        self.feeds.insert(self.last_feed, Feed { path, busy: false });
    }

    /// Charges the time since the last check to the partitions that are not being served. Returns the error for one
    /// that has waited for the client's timeout.
    fn find_stall(&mut self, now: Instant) -> Option<Error> {
        // A longer gap is the application's, which was not asking for records.
        let waited = (now - std::mem::replace(&mut self.last_check, now)).min(CHECK_INTERVAL * 2);
        let mut stall = None;
        for (index, partition) in &mut self.partitions {
            // On a busy feed, a partition may just not have had its turn.
            let feed_is_busy = partition.feed.and_then(|id| self.feeds.get(&id)).is_some_and(|feed| feed.busy);
            if partition.served || feed_is_busy || partition.cursor.is_finished() {
                continue;
            }
            partition.stalled += waited;
            if partition.stalled >= self.client.timeout {
                partition.stalled = Duration::ZERO;
                let silence = || format!("the leader of {}/{index} did not answer", self.routes.name);
                stall = Some(partition.cause.clone().unwrap_or_else(|| Error::new(ErrorCode::Timeout, silence())));
            }
        }
        self.feeds.values_mut().for_each(|feed| feed.busy = false);
        stall.map(|cause| gave_up(cause, self.client.timeout))
    }
}
