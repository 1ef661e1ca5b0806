//! The threads that do all logs' work on one disk.
//!
//! There is one queue, served in order. Work that finds the queue empty is written and synced at once, which is the
//! least latency there can be. Work that has others behind it is written, its writeback is started, and it goes to the
//! back of the queue for its sync. So under load a whole round of logs is written before the first of them is synced:
//! the device gets their blocks together, and one commit of the file system's journal serves them all.
//!
//! Waking a thread costs more than a small write. So none is woken for work that one which is finishing will take, and
//! the one that rested last, whose memory is still warm, goes first.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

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
    wakes: [Condvar; THREADS],
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// The numbers of the threads that sleep, the latest last.
    resting: Vec<usize>,
    /// Threads that will look at the queue before they next touch the disk.
    coming: usize,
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
            thread.spawn(move || shared.serve(number)).expect("cannot start a disk thread");
        }
        Self(Arc::new(Owner(shared)))
    }

    /// Runs `work`, and then `on_done` on the same thread, which may submit more but must not wait. The queue needs no
    /// bound of its own: each log has at most one piece of work out.
    pub fn submit(&self, work: Work, on_done: Box<dyn FnOnce(Done) + Send>) {
        let shared = &self.0.0;
        let mut state = shared.state.lock();
        state.jobs.push_back(Job { work, is_written: false, on_done });
        if state.jobs.len() > state.coming
            && let Some(number) = state.resting.pop()
        {
            state.coming += 1;
            drop(state);
            shared.wakes[number].notify_one();
        }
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
        let state = &mut *self.0.state.lock();
        state.stopping = true;
        for number in state.resting.drain(..) {
            state.coming += 1;
            self.0.wakes[number].notify_one();
        }
    }
}

impl Shared {
    fn serve(&self, number: usize) {
        let mut state = self.state.lock();
        loop {
            let Some(mut job) = state.jobs.pop_front() else {
                if state.stopping {
                    return;
                }
                state.resting.push(number);
                self.wakes[number].wait_while(&mut state, |state| state.resting.contains(&number));
                state.coming -= 1;
                continue;
            };
            if !job.is_written && state.jobs.len() > state.coming {
                job.is_written = true;
                if MutexGuard::unlocked(&mut state, || job.work.start_writeback()) {
                    state.jobs.push_back(job);
                    continue;
                }
            }
            let done = MutexGuard::unlocked(&mut state, || job.work.run());
            state.coming += 1;
            MutexGuard::unlocked(&mut state, || (job.on_done)(done));
            state.coming -= 1;
        }
    }
}
