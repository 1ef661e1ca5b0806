//! One partition's way from the accumulator to its leader.
//!
//! A lane feeds its sequencer with encoded batches, finds a path, and sends what the sequencer allows. All attempts in
//! flight are on one path. When a better one appears they are let finish first, unless the leader has changed or their
//! broker has gone silent: then no answer is worth waiting for.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use skidway_proto::v1::ProduceRequest;
use skidway_record::{BatchHeader, ProducerSequence, set_producer};
use tokio::time::Instant;

use super::accumulator::{Accumulator, Front, OpenBatch};
use super::builder::Options;
use super::driver::new_identity;
use super::ledger::Ticket;
use super::sequencer::{GRACE, Identity, Sequencer, WINDOW};
use super::streams::Streams;
use crate::routing::{Path, Routes, TopicWatch};
use crate::{Client, Compression, Error, ErrorCode, Result};

/// A batch that is not full goes only while fewer than this are in the window. Otherwise it fills further.
const PARTIAL_WINDOW: usize = 2;
/// Compressing more than this would hold up the other partitions, so it is done on a blocking thread.
const INLINE_COMPRESSION_BYTES: usize = 16 << 10;
/// An attempt that has waited this long may be with a frozen broker, so the routes are watched closely.
const OVERDUE: Duration = Duration::from_millis(500);
/// How often a lane with unsettled batches is looked at.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// The longest that a leader is asked to work on one attempt, which is the most that the API allows.
const MAX_DIRECT_WAIT: Duration = Duration::from_secs(300);
/// A go-between is given less, since another may have a better view of the leader.
const MAX_RELAYED_WAIT: Duration = Duration::from_secs(10);

/// What all lanes share.
pub(super) struct Context {
    pub client: Client,
    pub options: Options,
    pub accumulator: Arc<Accumulator>,
    pub watch: TopicWatch,
    pub routes: Arc<Routes>,
    pub streams: Streams,
    pub jobs: FuturesUnordered<BoxFuture<'static, (u32, Job)>>,
}

/// The result of work that a lane had done on the side.
pub(super) enum Job {
    /// `None` if the runtime is shutting down.
    Encoded(Option<Bytes>),
    Identified(Result<Identity>),
}

struct Batch {
    bytes: Bytes,
    ticket: Ticket,
}

pub(super) struct Lane {
    partition: u32,
    sequencer: Sequencer<Batch>,
    /// The batch that is being compressed.
    encoding: Option<Ticket>,
    identifying: bool,
    /// Where the last attempt went, and the leader epoch that it was meant for.
    sent_by: Option<(Path, u32)>,
    /// Counts failures through a go-between, so that the next is tried.
    detour: usize,
}

impl Lane {
    pub fn new(partition: u32, options: Options, identity: Option<Identity>) -> Self {
        let sequencer = Sequencer::new(options, identity);
        Self { partition, sequencer, encoding: None, identifying: false, sent_by: None, detour: 0 }
    }

    /// Does all that can be done now. Returns when to call again, or `None` if the lane has no batches.
    pub fn advance(&mut self, context: &mut Context, now: Instant) -> Option<Instant> {
        let linger_end = loop {
            let linger_end = self.fill(context, now);
            let silence = || {
                let message = format!("the leader of {}/{} did not answer", context.routes.name, self.partition);
                Error::new(ErrorCode::Timeout, message)
            };
            self.sequencer.expire(now, silence);
            if !self.settle(context) {
                break linger_end;
            }
        };
        if self.sequencer.len() == 0 {
            return linger_end.or(self.encoding.as_ref().map(|_| now + CHECK_INTERVAL));
        }

        self.send(context, now);
        if self.sequencer.is_troubled() || self.sequencer.in_flight_since().is_some_and(|since| now - since > OVERDUE) {
            context.watch.nudge();
        }
        [linger_end, self.sequencer.next_timer(now), Some(now + CHECK_INTERVAL)].into_iter().flatten().min()
    }

    pub fn answer(&mut self, request: u64, result: Result<u64>, now: Instant) {
        let relay_failed = result.is_err() && self.sent_by.as_ref().is_some_and(|(path, _)| !path.direct);
        self.sequencer.answer(request, result, now);
        // A window of failures counts once, or it could lead round to the same broker.
        self.detour += usize::from(relay_failed && self.sequencer.in_flight_since().is_none());
    }

    pub fn finish_job(&mut self, job: Job, context: &Context, now: Instant) {
        match job {
            Job::Encoded(bytes) => {
                if bytes.is_none() {
                    self.terminate(Error::new(ErrorCode::Internal, "a batch could not be compressed"));
                }
                if let Some(ticket) = self.encoding.take() {
                    self.admit(bytes.unwrap_or_default(), ticket, context, now);
                }
            }
            Job::Identified(result) => {
                self.identifying = false;
                match result {
                    Ok(identity) => self.sequencer.set_identity(identity),
                    Err(error) => self.sequencer.blame(error),
                }
            }
        }
    }

    /// Fails whatever the attempts in flight do not get acknowledged.
    pub fn terminate(&mut self, error: Error) {
        self.sequencer.terminate(error);
    }

    /// Fails everything at once, for a driver that cannot go on. The accumulator must be closed.
    pub fn abort(&mut self, error: &Error, context: &Context) {
        let now = Instant::now();
        self.sequencer.abandon();
        self.sequencer.terminate(error.clone());
        self.sequencer.expire(now, || error.clone());
        self.settle(context);
        let queued = std::iter::from_fn(|| match context.accumulator.take(self.partition, now, true) {
            Front::Ready(batch) => Some(batch.ticket),
            Front::Waiting(_) | Front::Empty => None,
        });
        for ticket in self.encoding.take().into_iter().chain(queued) {
            context.accumulator.settle(&ticket, Err(error.clone()));
        }
    }

    /// Moves batches into the window while there is room. Returns the end of the linger that the next waits for.
    fn fill(&mut self, context: &mut Context, now: Instant) -> Option<Instant> {
        while self.encoding.is_none() && self.sequencer.len() < WINDOW {
            let OpenBatch { builder, ticket, .. } =
                match context.accumulator.take(self.partition, now, self.sequencer.len() < PARTIAL_WINDOW) {
                    Front::Ready(batch) => batch,
                    Front::Waiting(linger_end) => return linger_end,
                    Front::Empty => return None,
                };
            let limit = context.routes.max_message_bytes;
            if self.sequencer.is_stopped() || now >= deadline(&ticket, &context.options) {
                // It will never be sent, and only has to fail in its turn.
                self.admit(Bytes::new(), ticket, context, now);
            } else if context.options.compression == Compression::None
                || builder.size_bytes() <= INLINE_COMPRESSION_BYTES
            {
                self.admit(builder.finish_within(limit, None), ticket, context, now);
            } else {
                self.encoding = Some(ticket);
                let partition = self.partition;
                let encoded = tokio::task::spawn_blocking(move || builder.finish_within(limit, None));
                context.jobs.push(encoded.map(move |bytes| (partition, Job::Encoded(bytes.ok()))).boxed());
            }
        }
        None
    }

    fn admit(&mut self, bytes: Bytes, ticket: Ticket, context: &Context, now: Instant) {
        let (records, deadline) = (ticket.records, deadline(&ticket, &context.options));
        self.sequencer.admit(Batch { bytes, ticket }, records, deadline, now);
    }

    /// Reports the batches that are settled. Returns whether there were any.
    fn settle(&mut self, context: &Context) -> bool {
        let settled = self.sequencer.take_settled();
        let any = !settled.is_empty();
        for (batch, result) in settled {
            if result.is_err() {
                context.watch.nudge();
            }
            context.accumulator.settle(&batch.ticket, result);
        }
        any
    }

    fn send(&mut self, context: &mut Context, now: Instant) {
        if self.sequencer.needs_identity() && !std::mem::replace(&mut self.identifying, true) {
            let (client, partition) = (context.client.clone(), self.partition);
            context.jobs.push(async move { (partition, Job::Identified(new_identity(&client).await)) }.boxed());
        }
        let Some(path) = self.choose_path(context) else { return };
        let max_wait = if path.direct { MAX_DIRECT_WAIT } else { MAX_RELAYED_WAIT };
        while let Some(attempt) = self.sequencer.next_attempt(context.streams.next_request(), now) {
            if let Some(producer) = attempt.producer {
                number(&mut attempt.batch.bytes, producer);
            }
            let request = ProduceRequest {
                topic: context.routes.name.clone(),
                topic_id: context.routes.id.clone(),
                partition: Some(self.partition),
                batch: attempt.batch.bytes.clone(),
                acks: context.options.acks.to_wire().into(),
                // The broker then gives up, and says why, just before this side would.
                timeout_ms: (attempt.deadline - now).clamp(GRACE / 2, max_wait).as_millis() as u32,
                leader_only: path.direct,
                ..Default::default()
            };
            context.streams.send(&path.link, request);
        }
    }

    /// The path to send on, if there is one and no attempts are in flight on another.
    fn choose_path(&mut self, context: &Context) -> Option<Path> {
        let best = match context.routes.path(&context.client.pool, self.partition, self.detour) {
            Ok(best) => best?,
            Err(cause) => {
                self.sequencer.blame(cause);
                return None;
            }
        };
        let epoch = context.routes.leader_epoch(self.partition);
        if let Some((used, used_epoch)) = &self.sent_by {
            if epoch > *used_epoch || (*used != best && used.link.is_silent()) {
                self.sequencer.abandon();
            } else if *used != best && self.sequencer.in_flight_since().is_some() {
                return None;
            }
        }
        self.sent_by = Some((best.clone(), epoch));
        Some(best)
    }
}

fn deadline(ticket: &Ticket, options: &Options) -> Instant {
    ticket.opened + options.linger + options.delivery_timeout
}

/// Writes the producer's fields into a batch, in place unless an earlier attempt still holds its bytes.
fn number(batch: &mut Bytes, producer: ProducerSequence) {
    if BatchHeader::parse(batch).is_ok_and(|header| header.producer() != Some(producer)) {
        let mut bytes = BytesMut::from(std::mem::take(batch));
        set_producer(&mut bytes, producer.id, producer.epoch, producer.base_sequence);
        *batch = bytes.freeze();
    }
}
