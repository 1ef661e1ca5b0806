//! The stages of one pass, and the steps that lead through them.

use std::sync::Arc;

use skidway_model::{Offset, Timestamp};

use super::input::{Input, Reader};
use super::run::{Context, Run};
use super::{ChoreKind, Rewritten, Shape, Sieve, Tally};
use crate::error::{Result, StorageError, if_present};
use crate::history::History;
use crate::layout::{self, Home};
use crate::segment::{Header, Segment, Waypoint};

/// What a log asks of a chore.
#[derive(Debug)]
pub(crate) struct Pass {
    pub kind: ChoreKind,
    pub sieve: Sieve,
    pub shape: Shape,
    /// The log's first segments. They are closed, synced and committed.
    pub segments: Vec<Segment>,
}

#[derive(Debug)]
pub(crate) enum Stage {
    Begin,
    /// Reading every segment, to learn what goes.
    Survey,
    /// Working out the latest offset of each key.
    Resolve,
    Copy,
    /// Waiting for the log to take the new segments.
    Ready(Rewritten),
    /// The staged files are the log's, until it has swapped them in.
    Swapping,
    /// Unlinking the segments that were replaced, or a copy that was given up.
    Tidy,
    Done,
}

/// One pass over a log's closed segments. See [`crate::Log::begin_chore`].
#[derive(Debug)]
#[must_use]
pub struct Chore {
    pub(crate) home: Home,
    /// The log's, when the chore began.
    pub(crate) generation: u64,
    pub(crate) began: Timestamp,
    pub(crate) pass: Pass,
    pub(crate) stage: Stage,
    pub(crate) failure: Option<StorageError>,
    pub(crate) tally: Tally,
    /// The header after the pass's last segment, if the log had not written it yet.
    unwritten_header: Option<Arc<Waypoint>>,
    last_history: History,
    rewrite_generation: u32,
    inputs: Vec<Input>,
    /// How many of the inputs retention has deleted.
    deleted: usize,
    /// The input that is being read, or is next.
    current: usize,
    reader: Option<Reader>,
    run: Option<Run>,
}

impl Chore {
    pub(crate) fn new(
        home: Home,
        generation: u64,
        began: Timestamp,
        pass: Pass,
        unwritten_header: Option<Arc<Waypoint>>,
    ) -> Self {
        let Pass { kind, sieve, segments, .. } = &pass;
        let input = |segment: &Segment| Input {
            segment: *segment,
            kept: if sieve.latest.is_some() { 0 } else { segment.records },
            has_keyless: false,
            is_marked: *kind == ChoreKind::Split || sieve.tombstones.is_some_and(|rule| rule.go_from(segment)),
        };
        let range = segments.first().zip(segments.last()).map(|(first, last)| (first.base_offset, last.end_offset));
        let (from, to) = range.unwrap_or((sieve.start, sieve.start));
        let newest = segments.iter().map(|segment| segment.rewrite_generation).max();
        Self {
            home,
            generation,
            began,
            stage: Stage::Begin,
            failure: None,
            tally: Tally { from: from.max(sieve.start), to, ..Tally::default() },
            unwritten_header,
            last_history: History::default(),
            rewrite_generation: newest.unwrap_or(0).wrapping_add(1),
            inputs: segments.iter().map(input).collect(),
            deleted: 0,
            current: 0,
            reader: None,
            run: None,
            pass,
        }
    }

    pub fn kind(&self) -> ChoreKind {
        self.pass.kind
    }

    /// Whether it has keys in files. Their size is not known ahead, so they are no part of [`super::Need::reserve_bytes`].
    pub fn is_spilling(&self) -> bool {
        self.pass.sieve.latest.as_ref().is_some_and(super::Latest::has_keys_on_disk)
    }

    /// Does about `max_bytes` of I/O, and at least one frame's. Returns the bytes read and written. Blocks.
    pub fn step(&mut self, max_bytes: usize) -> u64 {
        let (budget_bytes, mut moved) = (max_bytes.max(1) as u64, 0);
        while moved < budget_bytes && self.failure.is_none() {
            let advanced = match self.stage {
                Stage::Begin => self.begin(),
                Stage::Survey => self.survey(budget_bytes - moved),
                Stage::Resolve => self.resolve(),
                Stage::Copy => self.copy(budget_bytes - moved),
                Stage::Tidy => self.tidy(),
                Stage::Ready(_) | Stage::Swapping | Stage::Done => break,
            };
            match advanced {
                Ok(bytes) => moved += bytes,
                Err(error) => self.failure = Some(error),
            }
        }
        moved
    }

    /// Removes the chore's scratch files. Blocks. What it cannot remove goes with the next chore, or the next start.
    pub fn discard(self) {
        let suffixes: &[&str] = match self.stage {
            Stage::Done => return,
            Stage::Swapping => &[layout::SPILL_SUFFIX],
            _ => &layout::SCRATCH_SUFFIXES,
        };
        if let Err(error) = self.sweep(suffixes) {
            tracing::warn!(%error, "cannot remove the scratch files of a rewrite");
        }
    }

    /// Passes over the segments that retention has deleted, which are those below `base_offset`.
    pub(crate) fn forget_below(&mut self, base_offset: Offset) {
        self.deleted = self.inputs.partition_point(|input| input.segment.end_offset <= base_offset);
        let run_base = match &self.stage {
            Stage::Ready(rewritten) => Some(rewritten.old[0].base_offset),
            _ => self.run.as_ref().and_then(Run::base_offset),
        };
        let has_lost_run = run_base.is_some_and(|base| base < base_offset);
        if has_lost_run || self.current < self.deleted {
            (self.current, self.reader, self.run) = (self.deleted, None, None);
            // A file that retention has taken looks like damage.
            self.failure.take_if(|failure| failure.is_damage());
        }
        if has_lost_run {
            self.pass.sieve.latest.iter_mut().for_each(|latest| latest.rewind());
            self.stage = Stage::Tidy;
        }
    }

    fn sweep(&self, suffixes: &[&str]) -> Result<()> {
        self.home.sweep(suffixes)?;
        // Also if there was nothing: an earlier sweep may have failed before its sync.
        if_present(self.home.sync_dir()).map(drop)
    }

    fn begin(&mut self) -> Result<u64> {
        self.home.sweep(&layout::SCRATCH_SUFFIXES)?;
        if self.current < self.inputs.len() {
            self.last_history = match self.unwritten_header.take() {
                Some(header) => Arc::unwrap_or_clone(header).history,
                None => Header::read_with_history(&*self.home.read_segment(self.tally.to)?)?.1.history,
            };
        }
        self.stage = if self.pass.sieve.needs_survey() { Stage::Survey } else { Stage::Copy };
        Ok(0)
    }

    fn survey(&mut self, budget_bytes: u64) -> Result<u64> {
        let Some(input) = self.inputs.get_mut(self.current) else {
            (self.stage, self.current) = (Stage::Resolve, self.deleted);
            return Ok(0);
        };
        let Some(reader) = &mut self.reader else {
            self.reader = Some(Reader::open(&self.home, &input.segment)?.0);
            return Ok(input.segment.header_bytes);
        };
        let (is_compaction, history) = (self.pass.kind == ChoreKind::Compact, &self.last_history);
        let moved = reader.read(budget_bytes, |head, bytes| {
            let is_inner_husk = head.records() == 0 && head.end_offset < input.segment.end_offset;
            input.is_marked |=
                is_compaction && is_inner_husk && !history.needs(head) && !history.producers.is_greatest_expired(head);
            self.pass.sieve.survey(&self.home, input, &head.with_batch(bytes))
        })?;
        self.leave_finished_input();
        Ok(moved)
    }

    fn leave_finished_input(&mut self) {
        if self.reader.take_if(|reader| reader.is_at_end()).is_some() {
            self.current += 1;
        }
    }

    fn resolve(&mut self) -> Result<u64> {
        let count = |offsets: &[Offset]| {
            for Input { segment, kept, .. } in &mut self.inputs {
                let below = |bound| offsets.partition_point(|&offset| offset < bound) as u64;
                *kept += below(segment.end_offset) - below(segment.base_offset);
            }
        };
        let moved = self.pass.sieve.latest.as_mut().map(|latest| latest.resolve(count)).transpose()?.flatten();
        if moved.is_none() {
            self.stage = Stage::Copy;
        }
        Ok(moved.unwrap_or(0))
    }

    fn copy(&mut self, budget_bytes: u64) -> Result<u64> {
        let (Some(reader), Some(run)) = (&mut self.reader, &mut self.run) else { return self.choose_input() };
        let mut context = Context {
            home: &self.home,
            sieve: &mut self.pass.sieve,
            shape: self.pass.shape,
            last_history: &self.last_history,
            rewrite_generation: self.rewrite_generation,
        };
        let input = &self.inputs[self.current];
        let moved = reader.read(budget_bytes, |head, bytes| run.copy(&mut context, input, head, bytes))?;
        self.leave_finished_input();
        Ok(moved)
    }

    /// Between two inputs: the run ends, the next input is passed over or joins a run, or the pass ends.
    fn choose_input(&mut self) -> Result<u64> {
        let (shape, input) = (self.pass.shape, self.inputs.get(self.current));
        if let Some(run) = self.run.take_if(|run| input.is_none_or(|input| !run.takes(shape, input))) {
            self.stage = Stage::Ready(run.finish(&self.home)?);
            return Ok(0);
        }
        let Some(input) = input else {
            self.pass.sieve.latest.iter_mut().for_each(|latest| latest.close());
            self.sweep(&layout::SCRATCH_SUFFIXES)?;
            self.stage = Stage::Done;
            return Ok(0);
        };
        if self.run.is_none() && !shape.rewrites(input, self.inputs.get(self.current + 1)) {
            self.current += 1;
            return Ok(0);
        }
        let (reader, history) = Reader::open(&self.home, &input.segment)?;
        self.run.get_or_insert_default().enter(input.segment, history);
        self.reader = Some(reader);
        Ok(input.segment.header_bytes)
    }

    fn tidy(&mut self) -> Result<u64> {
        self.home.sweep(&[layout::OLD_SUFFIX, layout::NEW_SUFFIX])?;
        self.stage = Stage::Copy;
        Ok(0)
    }
}
