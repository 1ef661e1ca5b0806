//! The producer's one task: it waits for anything to happen, and advances the lanes that it concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use skidway_proto::v1::InitProducerRequest;
use tokio::time::{Instant, sleep_until};

use super::accumulator::Accumulator;
use super::builder::Options;
use super::clock::DISCARD_INTERVAL;
use super::lane::{Context, Lane};
use super::sequencer::Identity;
use super::streams::Streams;
use crate::routing::{Effect, Link, Routes, TopicWatch};
use crate::{Client, Error, ErrorCode, Result};

pub(super) async fn new_identity(client: &Client) -> Result<Identity> {
    let ask = |link: Arc<Link>| async move { link.records().init_producer(InitProducerRequest {}).await };
    let issued = client.call(Effect::None, ask).await?;
    Ok(Identity { id: issued.producer_id, epoch: i16::try_from(issued.producer_epoch).unwrap_or(i16::MAX) })
}

pub(super) struct Driver {
    context: Context,
    /// What a partition starts with. Each then raises the epoch by itself.
    identity: Option<Identity>,
    lanes: Vec<Lane>,
    /// The lanes that have batches, and when each wants to be advanced.
    timers: BTreeMap<u32, Instant>,
    /// No timer is earlier than this.
    next_timer: Option<Instant>,
    /// The lanes to advance now.
    due: BTreeSet<u32>,
}

impl Driver {
    pub fn new(
        client: Client,
        options: Options,
        accumulator: Arc<Accumulator>,
        watch: TopicWatch,
        identity: Option<Identity>,
    ) -> Self {
        let routes = accumulator.routes();
        let (streams, jobs) = (Streams::default(), FuturesUnordered::new());
        let context = Context { client, options, accumulator, watch, routes: routes.clone(), streams, jobs };
        let mut driver = Self {
            context,
            identity,
            lanes: Vec::new(),
            timers: BTreeMap::new(),
            next_timer: None,
            due: BTreeSet::new(),
        };
        driver.set_routes(routes);
        driver
    }

    pub async fn run(mut self) {
        let mut links = self.context.client.pool.changes();
        loop {
            let news = self.context.accumulator.news();
            self.due.extend(news.touched);
            if news.hurried || !Arc::ptr_eq(&news.routes, &self.context.routes) {
                self.set_routes(news.routes);
                self.wake_all();
            }
            if news.finished {
                return;
            }
            let now = Instant::now();
            self.advance(now);

            let wake_at = self.next_timer.into_iter().chain(news.bursting.then(|| now + DISCARD_INTERVAL)).min();
            let context = &mut self.context;
            tokio::select! {
                () = context.accumulator.work.notified() => {}
                answers = context.streams.answers() => {
                    let now = Instant::now();
                    for answer in answers {
                        self.lanes[answer.partition as usize].answer(answer.request, answer.result, now);
                        self.due.insert(answer.partition);
                    }
                }
                Some((partition, job)) = context.jobs.next() => {
                    self.lanes[partition as usize].finish_job(job, context, Instant::now());
                    self.due.insert(partition);
                }
                routes = context.watch.changed() => match routes {
                    Ok(routes) => context.accumulator.set_routes(routes),
                    Err(gone) => self.terminate(&gone),
                },
                _ = links.changed() => self.wake_all(),
                () = sleep_until(wake_at.unwrap_or(now)), if wake_at.is_some() => {}
            }
        }
    }

    fn advance(&mut self, now: Instant) {
        if self.next_timer.is_some_and(|at| at <= now) {
            self.due.extend(self.timers.iter().filter(|(_, at)| **at <= now).map(|(partition, _)| partition));
            self.next_timer = self.timers.values().copied().filter(|&at| at > now).min();
        }
        while let Some(partition) = self.due.pop_first() {
            match self.lanes[partition as usize].advance(&mut self.context, now) {
                Some(at) => {
                    self.timers.insert(partition, at);
                    self.next_timer = Some(self.next_timer.map_or(at, |next| next.min(at)));
                }
                None => drop(self.timers.remove(&partition)),
            }
        }
    }

    fn wake_all(&mut self) {
        self.due.extend(self.timers.keys());
    }

    fn set_routes(&mut self, routes: Arc<Routes>) {
        let added = self.lanes.len() as u32..routes.partition_count();
        self.lanes.extend(added.map(|partition| Lane::new(partition, self.context.options, self.identity)));
        self.context.routes = routes;
    }

    fn terminate(&mut self, error: &Error) {
        self.context.accumulator.refuse(error.clone());
        self.lanes.iter_mut().for_each(|lane| lane.terminate(error.clone()));
        self.wake_all();
    }
}

impl Drop for Driver {
    /// When the runtime shuts down, nobody on another thread may be left waiting.
    fn drop(&mut self) {
        let error = Error::new(ErrorCode::Unavailable, "the producer's runtime has shut down");
        self.context.accumulator.refuse(error.clone());
        self.context.accumulator.close();
        self.set_routes(self.context.accumulator.routes());
        self.lanes.iter_mut().for_each(|lane| lane.abort(&error, &self.context));
    }
}
