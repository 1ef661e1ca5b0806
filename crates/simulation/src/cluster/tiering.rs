//! The real tenders and remote reads. Their futures are polled by hand, once for each event.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use skidway_model::control::{Report, ReportKind};
use skidway_model::metadata::RemoteLog;
use skidway_model::{ErrorCode, LeaderEpoch, NodeId, Now, Offset, PartitionId, Result};
use skidway_replica::RemoteRead;
use skidway_storage::Frames;
use skidway_tier::{Duty, Folder, Host, Limits, Tender, View};

use super::store::next_turn;
use super::{CONTROLLER, Cluster, Job, Message, Reader};
use crate::counters::Counter;

/// So that a few records make several blocks, parts and pages.
const LIMITS: Limits = Limits { block_bytes: 300, part_bytes: 900, page_parts: 2, chore_parts: 3 };

/// What passes between a tender and its broker at each poll.
#[derive(Default)]
pub struct Hatch {
    now: Cell<Now>,
    view: RefCell<Option<View>>,
    wanted: Cell<Option<(Offset, Offset, usize)>>,
    read: RefCell<Option<Result<Frames>>>,
    reports: RefCell<Vec<ReportKind>>,
}

impl Host for Hatch {
    fn now(&self) -> Now {
        self.now.get()
    }

    fn view(&self) -> Option<View> {
        self.view.borrow().clone()
    }

    async fn read(&self, from: Offset, below: Offset, max_bytes: usize) -> Result<Frames> {
        self.wanted.set(Some((from, below, max_bytes)));
        next_turn().await;
        self.read.take().unwrap_or_else(|| Ok(Frames::default()))
    }

    fn report(&self, kind: ReportKind) {
        self.reports.borrow_mut().push(kind);
    }
}

/// A tender at a chore. It comes back unless it has resigned.
pub struct Tending {
    epoch: LeaderEpoch,
    hatch: Rc<Hatch>,
    task: LocalBoxFuture<'static, Option<Tender>>,
}

pub struct ColdRead {
    reader: Reader,
    read: RemoteRead,
    revision: u64,
    task: LocalBoxFuture<'static, Result<Frames>>,
}

/// A replica's part in tiering.
#[derive(Default)]
pub(super) struct Post {
    pub duty: Option<Arc<Duty>>,
    /// The tender of an epoch; `None` while it is at a chore.
    tender: Option<(LeaderEpoch, Option<Tender>)>,
}

impl Cluster {
    /// Has the partition's tender begin its next chore, or resign if its epoch is over.
    pub(super) fn tend_remote(&mut self, node: NodeId, id: PartitionId) -> Option<()> {
        let store = Rc::clone(&self.store);
        let post = self.post(node, id)?;
        let current = post.duty.as_ref().map(|duty| duty.leader_epoch);
        let (epoch, tender) = match &mut post.tender {
            Some((epoch, tender)) => (*epoch, tender.take()?),
            None => (current?, Tender::new(id, current?, LIMITS)),
        };
        let hatch = Rc::new(Hatch::default());
        let task = if current == Some(epoch) {
            let mut tender = tender;
            let chore = self.at_hatch(node, id, epoch, &hatch, || tender.next_chore(&*hatch));
            let post = self.post(node, id)?;
            let Some(chore) = chore else { return post.tender.replace((epoch, Some(tender))).map(drop) };
            post.tender = Some((epoch, None));
            self.trace(format_args!("{node} p{} begins {chore:?}", id.index));
            let hatch = Rc::clone(&hatch);
            async move {
                // It is tried again after a backoff.
                tender.perform(chore, &*hatch, &*store).await.ok();
                Some(tender)
            }
            .boxed_local()
        } else {
            async move { tender.resign(&*store).await.ok().and(None) }.boxed_local()
        };
        self.submit(node, id, Job::Tend(Tending { epoch, hatch, task }));
        Some(())
    }

    pub(super) fn poll_tender(&mut self, node: NodeId, id: PartitionId, mut tending: Tending) -> Option<()> {
        let Tending { epoch, hatch, task } = &mut tending;
        let polled = self.at_hatch(node, id, *epoch, hatch, || task.now_or_never());
        self.counters.count_if(Counter::StoreFailure, self.store.failures.take() > 0);
        if self.store.deletions.take() > 0 {
            self.counters.count(Counter::ObjectsDeleted);
            self.check_remote(id);
        }
        let Some(tender) = polled else {
            self.submit(node, id, Job::Tend(tending));
            return None;
        };
        self.post(node, id)?.tender = tender.map(|tender| (tending.epoch, Some(tender)));
        self.tend_remote(node, id)
    }

    pub(super) fn begin_cold_read(&mut self, node: NodeId, id: PartitionId, reader: Reader, read: RemoteRead) {
        let log = self.replica(node, id).and_then(|replica| replica.assignment().state.remote.clone());
        let log = log.expect("a replica reads from the store only what its metadata shows there");
        let (store, from, revision) = (Rc::clone(&self.store), read.from, log.revision);
        let task =
            async move { skidway_tier::read(&Folder::new(&*store, id), &log, from, reader.request.max_bytes).await };
        self.submit(node, id, Job::ColdRead(ColdRead { reader, read, revision, task: task.boxed_local() }));
    }

    pub(super) fn poll_cold_read(&mut self, node: NodeId, id: PartitionId, mut cold: ColdRead) {
        let Some(outcome) = (&mut cold.task).now_or_never() else { return self.submit(node, id, Job::ColdRead(cold)) };
        let ColdRead { reader, read, revision, .. } = cold;
        let is_current = self.remote(id).is_some_and(|log| log.revision == revision);
        let outcome = match outcome {
            Err(error) if error.code == ErrorCode::RemoteDamaged && !is_current => None,
            Err(error) => Some(Err(error)),
            Ok(frames) => {
                self.counters.count(Counter::ColdRead);
                let finish = |slot: &mut super::process::Slot, now| {
                    slot.replica.finish_remote_read(&reader.request, read, frames, now)
                };
                self.drive(node, id, finish).and_then(Result::transpose)
            }
        };
        if let Some(outcome) = outcome {
            self.answer_read(node, id, reader, outcome);
        }
    }

    /// Reads all that the committed metadata says is in the store, and shows it to the oracle.
    pub(super) fn check_remote(&mut self, id: PartitionId) {
        let Some(log) = self.remote(id).cloned() else { return };
        let settings = self.metadata().topic_settings(&self.metadata().topics[&id.topic]);
        let frames = self.remote_frames(id, &log);
        self.oracle.check_remote(id, &log, &settings, frames);
    }

    /// Says how the store falls short of holding every closed segment, and no orphan.
    pub(super) fn check_store_settled(&self, id: PartitionId) -> std::result::Result<(), String> {
        let settings = self.metadata().topic_settings(&self.metadata().topics[&id.topic]);
        let Some(log) = self.remote(id) else {
            return if settings.tiering.is_some() { Err("tiering has not begun".to_owned()) } else { Ok(()) };
        };
        let leader = self.state(id).and_then(|state| self.replica(state.leader?, id)).ok_or("no replica leads")?.log();
        if settings.tiering.is_some() && leader.start_offset().max(log.span.end_offset) < leader.active_base_offset() {
            return Err(format!("the uploads end at {}", log.span.end_offset));
        }
        let folder = Folder::new(&self.store.objects, id);
        let reached = skidway_tier::reached(&folder, log).now_or_never().expect("the store answers at once");
        let mut orphans = self.store.objects.names(&folder.path());
        for name in reached.map_err(|error| error.message)? {
            orphans.retain(|listed| *listed != name.to_string());
        }
        if orphans.is_empty() { Ok(()) } else { Err(format!("the store has the orphans {orphans:?}")) }
    }

    fn remote(&self, id: PartitionId) -> Option<&RemoteLog> {
        self.state(id)?.remote.as_ref()
    }

    fn remote_frames(&self, id: PartitionId, log: &RemoteLog) -> Result<Vec<skidway_storage::Frame>> {
        let (folder, mut from, mut all) = (Folder::new(&self.store.objects, id), log.span.base_offset, Vec::new());
        loop {
            let frames = skidway_tier::read(&folder, log, from, usize::MAX)
                .now_or_never()
                .expect("the store answers at once")?;
            let Some(end) = frames.end_offset() else { return Ok(all) };
            all.extend(frames.iter());
            from = end;
        }
    }

    fn post(&mut self, node: NodeId, id: PartitionId) -> Option<&mut Post> {
        Some(&mut self.process(node).filter(|process| !process.halted)?.slots.get_mut(&id)?.post)
    }

    /// Shows a tender its broker as it is now, lets it act, and does what it has asked for.
    fn at_hatch<T>(
        &mut self,
        node: NodeId,
        id: PartitionId,
        epoch: LeaderEpoch,
        hatch: &Hatch,
        act: impl FnOnce() -> T,
    ) -> T {
        let duty = self.post(node, id).and_then(|post| post.duty.clone()).filter(|duty| duty.leader_epoch == epoch);
        let leader = self.replica(node, id).filter(|replica| replica.is_leader());
        let partition_epoch = duty.as_ref().map(|duty| duty.partition_epoch).unwrap_or_default();
        hatch.view.replace(duty.zip(leader).map(|(duty, leader)| View::new(duty, leader.log())));
        hatch.now.set(self.clock(node));
        self.oracle.note_clock(id, self.clock(node).wall);
        let outcome = act();
        if let Some((from, below, max_bytes)) = hatch.wanted.take() {
            let read = self.drive(node, id, |slot, now| {
                let loaded = slot.replica.read_stored(from, below, max_bytes)?.run();
                slot.replica.accept(loaded, now).transpose()
            });
            hatch.read.replace(read.flatten());
        }
        let reports: Vec<_> =
            hatch.reports.take().into_iter().map(|kind| Report { partition: id, partition_epoch, kind }).collect();
        let sender = self.process(node).and_then(|process| Some((process.pid, process.membership?.0)));
        if let Some((pid, broker_epoch)) = sender.filter(|_| !reports.is_empty()) {
            self.send(node, CONTROLLER, pid, Message::Reports(broker_epoch, reports));
        }
        outcome
    }
}
