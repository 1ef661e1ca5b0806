//! One replica behind a lock, wired to the disk, the streams and the requests that wait on it.
//!
//! Every event goes through [`Partition::with`], which afterwards collects all that the replica wants done. Nothing
//! blocks while the lock is held.

use std::sync::Arc;
use std::time::Instant;

use hashbrown::HashMap;
use parking_lot::Mutex;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Now, Offset, PartitionId, Result};
use skidway_replica::{Ack, Reopen, Replica, Ticket, Turn, Write};
use skidway_storage::{Appended, Chore, Disk, Done, Log, Scheduler, Work};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};

use crate::clock;
use crate::control::ReportQueue;
use crate::metrics::Metrics;
use crate::ready::ReadyQueues;
use crate::usage::{Share, Usage};

/// Where the replicas' wishes go.
pub struct Wiring {
    pub disk: Arc<dyn Disk>,
    pub scheduler: Scheduler,
    pub runtime: Handle,
    pub for_followers: ReadyQueues,
    pub for_leaders: ReadyQueues,
    pub reports: ReportQueue,
    pub usage: Usage,
    pub metrics: Metrics,
}

pub struct Partition {
    pub id: PartitionId,
    pub topic: String,
    /// Held by the one task that may rewrite the log's segments.
    pub chore_turn: tokio::sync::Mutex<()>,
    wiring: Arc<Wiring>,
    state: Mutex<State>,
    /// The epoch in which this replica leads, if it does, and its watermark.
    committed: watch::Sender<Committed>,
    disk_finished: Notify,
}

type Committed = Option<(LeaderEpoch, Offset)>;
type Producers = HashMap<Ticket, oneshot::Sender<Result<Appended>>>;
pub type Acknowledgement = oneshot::Receiver<Result<Appended>>;

struct State {
    /// `None` once retired.
    replica: Option<Replica>,
    producers: Producers,
    share: Share,
    committed: Committed,
    full: bool,
    /// A disk thread is at work on the log's files.
    on_disk: bool,
    retiring: bool,
}

impl Partition {
    pub fn new(id: PartitionId, topic: String, replica: Replica, wiring: Arc<Wiring>) -> Arc<Self> {
        let state = Mutex::new(State {
            replica: Some(replica),
            producers: HashMap::new(),
            share: Share::default(),
            committed: None,
            full: false,
            on_disk: false,
            retiring: false,
        });
        let committed = watch::Sender::new(None);
        Arc::new(Self {
            id,
            topic,
            chore_turn: Default::default(),
            wiring,
            state,
            committed,
            disk_finished: Notify::new(),
        })
    }

    /// Gives the replica an event, and carries out what follows from it. `None` if it has been retired.
    pub fn with<T>(self: &Arc<Self>, event: impl FnOnce(&mut Replica, Now) -> T) -> Option<T> {
        self.handle(|replica, _, now| event(replica, now))
    }

    /// As [`Self::with`], on a thread that may block. It does a brief write itself, which is quicker than handing it over.
    pub fn with_blocking(self: &Arc<Self>, event: impl FnOnce(&mut Replica, Now)) {
        let driven = self.drive(&mut self.state.lock(), |replica, _, now| event(replica, now));
        match driven.and_then(|((), work)| work) {
            Some(work) if work.is_brief() => self.finish_work(Instant::now(), work.run()),
            work => self.submit(work),
        }
    }

    /// As [`Self::with`], for a client's request.
    pub fn request<T>(self: &Arc<Self>, event: impl FnOnce(&mut Replica, Now) -> Result<T>) -> Result<T> {
        self.with(event).unwrap_or_else(|| Err(self.retired()))
    }

    /// Looks at the replica without changing it.
    pub fn view<T>(&self, look: impl FnOnce(&Replica) -> T) -> Option<T> {
        self.state.lock().replica.as_ref().map(look)
    }

    /// Appends a batch. An error here is a refusal.
    pub fn produce(self: &Arc<Self>, write: &Write<'_>) -> Result<Acknowledgement> {
        let taken = self.handle(|replica, producers, now| {
            let (sender, receiver) = oneshot::channel();
            producers.insert(replica.produce(write, now)?, sender);
            Ok(receiver)
        });
        taken.unwrap_or_else(|| Err(self.retired()))
    }

    pub fn has_waiting_producers(&self) -> bool {
        !self.state.lock().producers.is_empty()
    }

    /// Returns when the record at `offset` is committed, or this replica no longer leads in `epoch`.
    pub async fn await_commit(&self, epoch: LeaderEpoch, offset: Offset) {
        let mut committed = self.committed.subscribe();
        let news = |state: &Committed| state.is_none_or(|(current, end)| current != epoch || end > offset);
        // `self` owns the sender, so the wait cannot fail.
        committed.wait_for(news).await.ok();
    }

    /// What to do next with a chore, once it has nothing to wait for.
    pub async fn continue_chore(self: &Arc<Self>, chore: &mut Chore) -> Turn {
        loop {
            let finished = self.disk_finished.notified();
            match self.with(|replica, now| replica.continue_chore(chore, now)).unwrap_or(Turn::Dropped) {
                Turn::Wait => finished.await,
                turn => return turn,
            }
        }
    }

    /// Takes the replica out of service, once the disk and the cleaner are done with it. Yields its log if that is sound.
    pub async fn retire(&self) -> Option<Log> {
        let log = self.take_log().await;
        self.disk_finished.notify_waiters();
        drop(self.chore_turn.lock().await);
        log
    }

    async fn take_log(&self) -> Option<Log> {
        loop {
            let finished = self.disk_finished.notified();
            {
                let mut state = self.state.lock();
                state.retiring = true;
                if !state.on_disk {
                    let (log, acks) = state.replica.take()?.into_log();
                    answer(&mut state.producers, acks);
                    self.wiring.usage.replace(&mut state.share, Share::default());
                    self.committed.send_replace(None);
                    return log;
                }
            }
            finished.await;
        }
    }

    fn handle<T>(self: &Arc<Self>, event: impl FnOnce(&mut Replica, &mut Producers, Now) -> T) -> Option<T> {
        let (result, work) = self.drive(&mut self.state.lock(), event)?;
        self.submit(work);
        Some(result)
    }

    /// The work that it yields is to be started once the lock is free, since the disk thread will soon want that.
    fn drive<T>(
        self: &Arc<Self>,
        state: &mut State,
        event: impl FnOnce(&mut Replica, &mut Producers, Now) -> T,
    ) -> Option<(T, Option<Work>)> {
        let replica = state.replica.as_mut()?;
        let (wiring, now) = (&self.wiring, clock::now());
        if state.full != wiring.usage.is_full() {
            let cause = wiring.usage.full_cause();
            state.full = cause.is_some();
            replica.set_full(cause);
        }

        let result = event(replica, &mut state.producers, now);

        replica.followers_to_serve().for_each(|follower| wiring.for_followers.of(follower).push(self.id));
        if let Some(leader) = replica.leader_to_tell() {
            wiring.for_leaders.of(leader).push(self.id);
        }
        let mut work = None;
        if !state.on_disk && !state.retiring {
            work = replica.take_work(now);
            if work.is_some() {
                state.on_disk = true;
            } else if let Some(reopen) = replica.take_reopen(now) {
                state.on_disk = true;
                self.run_reopen(reopen);
            }
        }
        let committed =
            replica.is_leader().then(|| (replica.assignment().state.leader_epoch, replica.log().high_watermark()));
        if std::mem::replace(&mut state.committed, committed) != committed {
            self.committed.send_replace(committed);
        }
        answer(&mut state.producers, replica.take_acks());
        wiring.reports.extend(replica.take_reports(now));
        if wiring.usage.cache_is_full() && replica.fault().is_none() && replica.log().is_settled() {
            replica.shed_cache();
        }
        wiring.usage.replace(&mut state.share, Share::of(replica.log(), replica.fault().is_none()));
        Some((result, work))
    }

    fn submit(self: &Arc<Self>, work: Option<Work>) {
        let Some(work) = work else { return };
        let (partition, began) = (Arc::clone(self), Instant::now());
        self.wiring.scheduler.submit(work, Box::new(move |done| partition.finish_work(began, done)));
    }

    fn finish_work(self: &Arc<Self>, began: Instant, done: Done) {
        self.wiring.metrics.disk_work_seconds.observe(began.elapsed().as_secs_f64());
        self.back_from_disk(|replica, now| replica.finish_work(done, now));
    }

    fn run_reopen(self: &Arc<Self>, reopen: Reopen) {
        let partition = Arc::clone(self);
        self.wiring.runtime.spawn_blocking(move || {
            let reopened = reopen.run(&partition.wiring.disk);
            partition.wiring.metrics.log_reopens.inc();
            partition.back_from_disk(|replica, now| replica.finish_reopen(reopened, now));
        });
    }

    fn back_from_disk(self: &Arc<Self>, event: impl FnOnce(&mut Replica, Now)) {
        let mut state = self.state.lock();
        state.on_disk = false;
        let driven = self.drive(&mut state, |replica, _, now| event(replica, now));
        drop(state);
        self.submit(driven.and_then(|((), work)| work));
        self.disk_finished.notify_waiters();
    }

    fn retired(&self) -> Error {
        Error::new(ErrorCode::NotLeader, format!("the broker no longer holds {}/{}", self.topic, self.id.index))
    }
}

fn answer(producers: &mut Producers, acks: impl IntoIterator<Item = Ack>) {
    for ack in acks {
        if let Some(producer) = producers.remove(&ack.ticket) {
            // A producer that has gone away needs no answer.
            producer.send(ack.result).ok();
        }
    }
}
