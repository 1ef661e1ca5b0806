//! The threads that do all logs' work on one disk.
//!
//! There is one queue, served in order. Work that finds the queue empty is written and synced at once, which is the
//! least latency there can be. Work that has others behind it is written, its writeback is started, and it goes to the
//! back of the queue for its sync. So under load a whole round of logs is written before the first of them is synced:
//! the device gets their blocks together, and one commit of the file system's journal serves them all.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::work::{Done, Work};

/// The threads mostly wait for the device, which takes several syncs at once about as fast as one.
const THREADS: usize = 8;

/// A handle to the threads. When the last clone is dropped, they finish what is queued and end.
#[derive(Clone)]
pub struct Scheduler(Arc<Owner>);

struct Owner(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    idle_threads: usize,
    stopping: bool,
}

struct Job {
    work: Work,
    is_written: bool,
    on_done: Box<dyn FnOnce(Done) + Send>,
}

impl Scheduler {
    /// # Panics
    /// If the system has no threads left.
    pub fn start() -> Self {
        let shared = Arc::new(Shared::default());
        for number in 0..THREADS {
            let shared = shared.clone();
            let thread = std::thread::Builder::new().name(format!("disk-{number}"));
            thread.spawn(move || shared.serve()).expect("cannot start a disk thread");
        }
        Self(Arc::new(Owner(shared)))
    }

    /// Runs `work`, and then `on_done` on the same thread, which may submit more. The queue needs no bound of its own:
    /// each log has at most one piece of work out.
    pub fn submit(&self, work: Work, on_done: Box<dyn FnOnce(Done) + Send>) {
        self.0.0.push(Job { work, is_written: false, on_done });
    }
}

impl std::fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scheduler").field("queued", &self.0.0.state.lock().jobs.len()).finish()
    }
}

impl Drop for Owner {
    /// The threads are not joined, because the last handle may be dropped on one of them.
    fn drop(&mut self) {
        self.0.state.lock().stopping = true;
        self.0.wake.notify_all();
    }
}

impl Shared {
    fn push(&self, job: Job) {
        self.state.lock().jobs.push_back(job);
        self.wake.notify_one();
    }

    fn next_job(&self) -> Option<Job> {
        let mut state = self.state.lock();
        while state.jobs.is_empty() && !state.stopping {
            state.idle_threads += 1;
            self.wake.wait(&mut state);
            state.idle_threads -= 1;
        }
        state.jobs.pop_front()
    }

    fn has_backlog(&self) -> bool {
        let state = self.state.lock();
        state.jobs.len() > state.idle_threads
    }

    fn serve(&self) {
        while let Some(mut job) = self.next_job() {
            if !job.is_written {
                job.work.write();
                job.is_written = true;
                if self.has_backlog() && job.work.start_writeback() {
                    self.push(job);
                    continue;
                }
            }
            (job.on_done)(job.work.run());
        }
    }
}
