//! The Raft log as openraft sees it.
//!
//! Reads come from memory. Writes change the memory at once and queue for one thread, which keeps their order and
//! covers all that have queued with one sync. So a slow disk delays acknowledgements, but not heartbeats or timers.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, OptionalSend, RaftLogReader};
use parking_lot::Mutex;
use skidway_proto::cluster::raft_log_record::Event;
use skidway_storage::{Disk, StorageError};
use tokio::sync::oneshot;

use super::log_file::{self, LogFile};
use super::log_state::LogState;
use crate::failure::Failure;
use crate::tallies::Tallies;
use crate::types::{Entry, Position, Types, Vote};
use crate::wire::Wire;

/// One request to a follower carries entries up to this size, or a single larger one.
const REQUEST_BYTES: usize = 1 << 20;

/// Is told whether the writes queued before it are durable.
type Waiter = Box<dyn FnOnce(io::Result<()>) + Send>;

enum Job {
    Append(Vec<Event>),
    Replace(Vec<Event>),
    Sync(Waiter),
    /// Ends the thread, which drops the sender once it has touched the file for the last time.
    Close(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Log {
    state: Arc<Mutex<LogState>>,
    tallies: Arc<Tallies>,
    writer: Arc<WriterHandle>,
}

struct WriterHandle {
    /// Bounded by its senders: a leader's proposals wait for their commit, and a follower's requests for their sync.
    jobs: mpsc::Sender<Job>,
    thread: Option<JoinHandle<()>>,
}

/// The thread must not outlive the log, or it could write over a successor's file. After `close` there is no wait.
impl Drop for WriterHandle {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Close(oneshot::channel().0));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Log {
    /// Writes `state` afresh, which cuts a torn tail and syncs what a crash left unsynced, and starts the writer.
    pub fn start(disk: Arc<dyn Disk>, dir: PathBuf, state: LogState, failure: Failure) -> Result<Self, StorageError> {
        let tallies = Arc::new(Tallies::new(state.owner, state.tallies.clone()));
        let file = LogFile::create(&*disk, &dir, [state.events(), vec![tallies.record(0)]].concat())?;
        let (jobs, queue) = mpsc::channel();
        let path = dir.join(log_file::NAME);
        let writer = Writer { disk, dir, file, tallies: tallies.clone(), failure };
        let thread = std::thread::Builder::new().name("raft-log".into()).spawn(move || writer.run(&queue));
        let thread = Some(thread.map_err(|error| StorageError::io("start the writer of", &path, error))?);
        Ok(Self { state: Arc::new(Mutex::new(state)), tallies, writer: Arc::new(WriterHandle { jobs, thread }) })
    }

    pub fn tallies(&self) -> Arc<Tallies> {
        self.tallies.clone()
    }

    /// Finishes the queued writes and refuses further ones.
    pub async fn close(&self) {
        let (closing, closed) = oneshot::channel();
        if self.queue(Job::Close(closing)).is_ok() {
            let _ = closed.await;
        }
    }

    fn queue(&self, job: Job) -> io::Result<()> {
        self.writer.jobs.send(job).map_err(|_| closed())
    }

    async fn write_durably(&self, event: Event) -> io::Result<()> {
        self.queue(Job::Append(vec![event]))?;
        self.sync().await
    }

    /// The last entry that has been cut. The file follows by the next [`Self::sync`].
    pub fn purged(&self) -> Option<Position> {
        self.state.lock().purged
    }

    /// Returns once all that is queued is durable.
    pub async fn sync(&self) -> io::Result<()> {
        let (done, outcome) = oneshot::channel();
        self.queue(Job::Sync(Box::new(|result| drop(done.send(result)))))?;
        outcome.await.map_err(|_| closed())?
    }
}

fn closed() -> io::Error {
    io::Error::other("the Raft log is closed")
}

struct Writer {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    file: LogFile,
    tallies: Arc<Tallies>,
    failure: Failure,
}

impl Writer {
    /// Ends at the first error: after a failed sync the kernel has dropped the pages, and a retry would lie (R16).
    fn run(mut self, queue: &mpsc::Receiver<Job>) {
        while let Ok(first) = queue.recv() {
            let (mut waiters, mut closing) = (Vec::new(), None);
            let mut outcome = Ok(());
            for job in std::iter::once(first).chain(queue.try_iter()).collect::<Vec<_>>() {
                match job {
                    Job::Append(events) => outcome = outcome.and_then(|()| self.file.append(events)),
                    Job::Replace(events) => outcome = outcome.and_then(|()| self.replace(events)),
                    Job::Sync(waiter) => waiters.push(waiter),
                    Job::Close(sender) => closing = Some(sender),
                }
            }
            if !waiters.is_empty() {
                outcome = outcome.and_then(|()| self.sync());
            } else if self.tallies.has_news() {
                outcome = outcome.and_then(|()| self.file.append(vec![self.tallies.record(0)]));
            }
            let failed = outcome.map_err(|error| self.failure.of_storage(error)).err();
            for waiter in waiters {
                waiter(failed.as_ref().map_or(Ok(()), |error| Err(io::Error::other(error.to_string()))));
            }
            if failed.is_some() || closing.is_some() {
                return;
            }
        }
    }

    fn sync(&mut self) -> Result<(), StorageError> {
        self.file.append(vec![self.tallies.record(1)])?;
        self.file.sync()?;
        self.tallies.count_sync();
        Ok(())
    }

    fn replace(&mut self, mut events: Vec<Event>) -> Result<(), StorageError> {
        events.push(self.tallies.record(0));
        self.file = LogFile::create(&*self.disk, &self.dir, events)?;
        Ok(())
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        // Open-ended, because `BTreeMap::range` panics on an end before the start.
        let from = (range.start_bound().cloned(), Bound::Unbounded);
        let state = self.state.lock();
        let entries = state.entries.range(from).take_while(|(index, _)| range.contains(index));
        Ok(entries.map(|(_, entry)| entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut entries = self.try_get_log_entries(start..end).await?;
        let mut total = 0;
        let too_many = entries.iter().position(|entry| {
            if let EntryPayload::Normal(proposal) = &entry.payload {
                total += proposal.0.len();
            }
            total > REQUEST_BYTES
        });
        entries.truncate(too_many.map_or(usize::MAX, |count| count.max(1)));
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<openraft::LogState<Types>> {
        let state = self.state.lock();
        Ok(openraft::LogState { last_purged_log_id: state.purged, last_log_id: state.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.state.lock().vote = Some(*vote);
        self.write_durably(Event::Ballot(vote.to_wire())).await
    }

    /// Not synced: it only lets a restart apply the log before a leader says how far that may go.
    async fn save_committed(&mut self, committed: Option<Position>) -> io::Result<()> {
        self.state.lock().committed = committed;
        self.queue(Job::Append(committed.iter().map(|position| Event::Committed(position.to_wire())).collect()))
    }

    async fn read_committed(&mut self) -> io::Result<Option<Position>> {
        Ok(self.state.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + OptionalSend,
        I::IntoIter: OptionalSend,
    {
        let mut events = Vec::new();
        let mut state = self.state.lock();
        for entry in entries {
            events.push(Event::Entry(entry.to_wire()));
            state.push(entry);
        }
        self.queue(Job::Append(events))?;
        self.queue(Job::Sync(Box::new(|result| callback.io_completed(result))))
    }

    async fn truncate_after(&mut self, last: Option<Position>) -> io::Result<()> {
        self.state.lock().truncate_from(last.next_index());
        self.write_durably(Event::TruncatedFrom(last.next_index())).await
    }

    /// Does not wait for the disk: the snapshot is durable already, and a crash merely brings the entries back.
    async fn purge(&mut self, through: Position) -> io::Result<()> {
        let mut state = self.state.lock();
        state.purge(through);
        self.queue(Job::Replace(state.events()))
    }
}
