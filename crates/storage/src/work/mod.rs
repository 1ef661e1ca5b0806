//! The file operations of one log, taken out of it to run on a disk thread.
//!
//! Work has two halves. The first carries out the queued steps in order, which mostly means writing frames. The second
//! makes them durable with one sync, and then stores the checkpoint and unlinks what lies below it. A scheduler may do
//! other logs' work between the two.

mod pages;
mod replace;
mod swap;
mod truncate;
mod writer;

use bytes::Bytes;
use skidway_model::{Offset, Timestamp};

pub(crate) use replace::{begin_restart, complete_restart};
pub(crate) use swap::Swap;
pub(crate) use truncate::{Truncation, cut_segment};
pub(crate) use writer::Writer;

use crate::checkpoint::Checkpoint;
use crate::error::{Result, StorageError};
use crate::plan::StartProbe;
use crate::segment::{Segment, Waypoint, index};

#[derive(Debug)]
pub(crate) enum Step {
    /// Appends frames to the active segment.
    Write {
        chunks: Vec<Bytes>,
        end_offset: Offset,
    },
    /// Stores the active segment's summary and its latest index entries.
    Index {
        segment: Segment,
        entries: Vec<index::Entry>,
    },
    Roll {
        base_offset: Offset,
        header: Bytes,
    },
    Truncate(Truncation),
    Restart {
        base_offset: Offset,
        header: Bytes,
    },
    Swap(Swap),
}

/// What follows the steps.
#[derive(Debug)]
pub(crate) struct Ending {
    /// The log's marks when the work was taken. The writer stores no more of them than is synced.
    pub marks: Checkpoint,
    pub sync: bool,
    pub checkpoint: bool,
    pub close: bool,
    pub has_readers: bool,
    pub waypoint: Option<Waypoint>,
    pub doomed: Vec<Offset>,
    pub probe: Option<StartProbe>,
}

/// Everything that one log had queued. The log has no more work until this has run and been finished.
#[derive(Debug)]
#[must_use]
pub struct Work {
    generation: u64,
    steps: Vec<Step>,
    ending: Ending,
    outcome: Result<Box<Outcome>>,
}

/// What [`crate::Log::finish`] needs to know of work that has run.
#[derive(Debug)]
#[must_use]
pub struct Done {
    pub(crate) generation: u64,
    pub(crate) outcome: Result<Box<Outcome>>,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub writer: Box<Writer>,
    /// The end that the last step left, if that was a truncation.
    pub tip: Option<Waypoint>,
    pub start_time: Option<(Offset, Timestamp)>,
}

impl Done {
    pub fn error(&self) -> Option<&StorageError> {
        self.outcome.as_ref().err()
    }
}

impl Work {
    pub(crate) fn new(writer: Box<Writer>, generation: u64, steps: Vec<Step>, ending: Ending) -> Self {
        let outcome = Ok(Box::new(Outcome { writer, tip: None, start_time: None }));
        Self { generation, steps, ending, outcome }
    }

    /// Does all that is left to do. Blocks.
    pub fn run(mut self) -> Done {
        self.write();
        let outcome = self.outcome.and_then(|mut outcome| {
            outcome.writer.conclude(&self.ending)?;
            outcome.start_time = self.ending.probe.and_then(StartProbe::run);
            Ok(outcome)
        });
        Done { generation: self.generation, outcome }
    }

    /// Does only the first half, which leaves the frames written but unsynced. Blocks.
    pub fn write(&mut self) {
        let Ok(outcome) = &mut self.outcome else { return };
        let marks = self.ending.marks;
        if let Err(error) = self.steps.drain(..).try_for_each(|step| outcome.perform(step, marks)) {
            self.outcome = Err(error);
        }
    }

    /// Whether it only appends to an open file, and waits for no device unless the system is short of cache.
    pub fn is_brief(&self) -> bool {
        let ([Step::Write { chunks, .. }], Ok(outcome)) = (&self.steps[..], &self.outcome) else { return false };
        let Ending { marks, sync, checkpoint, doomed, has_readers, .. } = &self.ending;
        let stores_more = *sync || *checkpoint || !doomed.is_empty() || marks.must_replace(&outcome.writer.stored());
        !stores_more && outcome.writer.only_has_to_write(chunks.iter().map(Bytes::len).sum(), *has_readers)
    }

    /// Does the first half, and has the device start on what the second will wait for. False if it will not wait.
    pub(crate) fn start_writeback(&mut self) -> bool {
        self.write();
        self.ending.sync && self.outcome.as_ref().is_ok_and(|outcome| outcome.writer.start_writeback())
    }
}

impl Outcome {
    fn perform(&mut self, step: Step, marks: Checkpoint) -> Result<()> {
        let writer = &mut self.writer;
        match step {
            Step::Write { chunks, end_offset } => writer.append(&chunks, end_offset),
            Step::Index { segment, entries } => writer.store_index(&segment, &entries),
            Step::Roll { base_offset, header } => writer.roll(base_offset, &header),
            Step::Truncate(truncation) => writer.truncate(truncation, marks).map(|tip| self.tip = Some(tip)),
            Step::Restart { base_offset, header } => {
                writer.restart(base_offset, &header, marks).map(|()| self.tip = None)
            }
            Step::Swap(swap) => swap.commit(&writer.home),
        }
    }
}
