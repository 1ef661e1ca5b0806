//! What consumers may see: the committed records of a leader, from its start offset on.

use skidway_model::metadata::Erasure;
use skidway_model::retention::Rule;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Now, Offset, OrderId, Result, Timestamp};
use skidway_storage::{Frames, Read, TimeMatch};

use crate::leader::Leader;
use crate::replica::Role;
use crate::{Load, Loaded, Replica};

/// The readable range of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub start: Offset,
    pub high_watermark: Offset,
    /// An earlier leader may have committed more than `high_watermark` says (R12).
    pub provisional: bool,
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Copy, Debug)]
pub struct ReadRequest {
    /// `None` is the start offset.
    pub offset: Option<Offset>,
    /// The highest leader epoch that the reader has seen.
    pub leader_epoch: LeaderEpoch,
    /// The epoch of the record before `offset`, as the reader saw it.
    pub last_epoch: Option<LeaderEpoch>,
    pub max_bytes: usize,
}

/// Committed batches. The first ones may lie before the offset asked for, and before the start offset. That is above the
/// offset asked for if the ceiling passed it during this very read: a reader who was refused then would chase it for ever.
pub struct Records {
    pub frames: Frames,
    pub bounds: Bounds,
    /// What [`Self::erased`] has to remove before anybody sees the frames.
    pub erasures: Vec<(OrderId, Erasure)>,
}

impl Records {
    /// Filters the frames. That takes a while, unless `erasures` is empty.
    pub fn erased(self) -> Result<Self> {
        let unreadable = |error| Error::new(ErrorCode::Internal, format!("a stored batch cannot be read: {error}"));
        let (frames, _) = self.frames.without(&self.erasures).map_err(unreadable)?;
        Ok(Self { frames, bounds: self.bounds, erasures: Vec::new() })
    }
}

/// A read from the object store.
#[derive(Clone, Debug)]
pub struct RemoteRead {
    pub from: Offset,
    leader_epoch: LeaderEpoch,
    /// These may be carried out and confirmed before the read returns with what they erase.
    erasures: Vec<(OrderId, Erasure)>,
}

pub enum ReadStep {
    Ready(Records),
    /// Run it, and pass the result to [`Replica::finish_read`].
    Load(Load<Frames>),
    /// Fetch the frames, and pass them to [`Replica::finish_remote_read`].
    Remote(RemoteRead),
}

impl Replica {
    pub(crate) fn leader(&self) -> Result<&Leader> {
        if let Role::Leader(leader) = &self.role {
            return Ok(leader);
        }
        let (node, label) = (self.node, &self.assignment.label);
        Err(Error::new(
            ErrorCode::NotLeader,
            match (self.fault(), self.assignment.state.leader) {
                (Some(fault), _) => format!("broker {node} cannot serve {label}: {fault}"),
                (None, Some(leader)) if leader == node => format!("broker {node} is not yet ready to lead {label}"),
                (None, Some(leader)) => format!("broker {leader} leads {label}, not broker {node}"),
                (None, None) => format!("{label} has no leader; see `skidway cluster health`"),
            },
        ))
    }

    /// The readable range, for a reader that has seen `seen_epoch`. An older leader refuses, so that the end never goes
    /// backwards.
    pub fn bounds(&self, seen_epoch: LeaderEpoch) -> Result<Bounds> {
        let epoch_start = self.leader()?.epoch_start;
        let leader_epoch = self.assignment.state.leader_epoch;
        if seen_epoch > leader_epoch {
            let (node, label) = (self.node, &self.assignment.label);
            let message = format!("broker {node} leads {label} in epoch {leader_epoch}, but {seen_epoch} has begun");
            return Err(Error::new(ErrorCode::NotLeader, message));
        }
        let high_watermark = self.log.high_watermark();
        let provisional = high_watermark < epoch_start;
        Ok(Bounds { start: self.start_offset(), high_watermark, provisional, leader_epoch })
    }

    /// `None` if events have overtaken the read, which should be made again.
    pub fn read(&mut self, request: &ReadRequest, now: Now) -> Result<Option<ReadStep>> {
        let bounds = self.check_read(request)?;
        let from = request.offset.unwrap_or(bounds.start);
        let nothing = || Some(ReadStep::Ready(Records { frames: Frames::default(), bounds, erasures: Vec::new() }));
        if from >= bounds.high_watermark {
            return Ok(nothing());
        }
        if from < self.log.start_offset() {
            let erasures = self.assignment.erasures.clone();
            return Ok(Some(ReadStep::Remote(RemoteRead { from, leader_epoch: bounds.leader_epoch, erasures })));
        }
        Ok(match self.log.read(from, bounds.high_watermark, request.max_bytes) {
            Read::Ready(frames) if frames.is_empty() => nothing(),
            Read::Ready(frames) => {
                self.screen(request, frames, self.unfinished_erasures().collect(), now)?.map(ReadStep::Ready)
            }
            Read::Disk(plan) => Some(ReadStep::Load(self.load(move || plan.run()))),
        })
    }

    /// `None` if the read should be made again.
    pub fn finish_read(&mut self, request: &ReadRequest, loaded: Loaded<Frames>, now: Now) -> Result<Option<Records>> {
        let Some(frames) = self.accept(loaded, now)? else { return Ok(None) };
        self.screen(request, frames, self.unfinished_erasures().collect(), now)
    }

    /// `None` if the read should be made again.
    pub fn finish_remote_read(
        &mut self,
        request: &ReadRequest,
        RemoteRead { leader_epoch, mut erasures, .. }: RemoteRead,
        frames: Frames,
        now: Now,
    ) -> Result<Option<Records>> {
        if leader_epoch != self.assignment.state.leader_epoch {
            return Ok(None);
        }
        let newest = erasures.last().map(|(order, _)| *order);
        erasures.extend(self.assignment.erasures.iter().filter(|(order, _)| Some(*order) > newest));
        self.screen(request, frames, erasures, now)
    }

    /// Plans a search for the first committed record at or after a time. Pass its result to [`Self::accept`].
    pub fn find_time(
        &self,
        timestamp: Timestamp,
        seen_epoch: LeaderEpoch,
    ) -> Result<(Bounds, Load<Option<TimeMatch>>)> {
        let bounds = self.bounds(seen_epoch)?;
        let plan = self.log.find_time(timestamp, bounds.high_watermark);
        Ok((bounds, self.load(move || plan.run())))
    }

    /// Plans a check of the stored bytes from an offset on, in any role. It yields the offset at which to go on.
    pub fn scrub(&self, from: Offset, max_bytes: usize) -> Option<Load<Offset>> {
        if !self.is_steady() {
            return None;
        }
        let plan = self.log.scrub(from.max(self.log.base_offset()), max_bytes)?;
        Some(self.load(move || plan.run()))
    }

    /// The greatest epoch not above `epoch`, and the offset at which it ends. The current one ends with the log.
    pub fn epoch_end(&self, epoch: LeaderEpoch) -> Result<Option<(LeaderEpoch, Offset)>> {
        let current = self.bounds(LeaderEpoch(0))?.leader_epoch;
        Ok(if epoch >= current { Some((current, self.log.end_offset())) } else { self.log.epoch_end(epoch) })
    }

    /// What may be served of frames that have just been read. `None` if that is nothing, and the read should go on.
    fn screen(
        &mut self,
        request: &ReadRequest,
        frames: Frames,
        mut erasures: Vec<(OrderId, Erasure)>,
        now: Now,
    ) -> Result<Option<Records>> {
        let mut bounds = self.check_read(request)?;
        if let Some(expired) = self.assignment.settings.expired_through(now.wall)
            && let Some(last) = frames.iter().take_while(|frame| frame.append_time <= expired).last()
        {
            self.remove_below(last.end_offset, Rule::Ceiling);
            bounds.start = self.start_offset();
        }
        if !erasures.is_empty() {
            let first = frames.iter().next();
            erasures.retain(|(_, erasure)| first.as_ref().is_some_and(|f| erasure.covers(f.base_offset, f.epoch)));
        }
        Ok(frames.end_offset().is_some_and(|end| end > bounds.start).then_some(Records { frames, bounds, erasures }))
    }

    fn check_read(&self, request: &ReadRequest) -> Result<Bounds> {
        let bounds = self.bounds(request.leader_epoch.max(request.last_epoch.unwrap_or_default()))?;
        let Some(offset) = request.offset else { return Ok(bounds) };
        let label = &self.assignment.label;
        let (code, resume, message) = if offset < bounds.start {
            let (start, missed) = (bounds.start, bounds.start.0 - offset.0);
            let message = format!("offset {offset} of {label} has been deleted: it starts {missed} later, at {start}");
            (ErrorCode::OffsetDeleted, start, message)
        } else if let Some(end) = request.last_epoch.and_then(|epoch| self.replaced_from(epoch, offset)) {
            let message = format!("an unclean election has discarded records of {label} that were read, from {end} on");
            (ErrorCode::LogTruncated, end, message)
        } else if offset > self.log.end_offset() {
            // Between the watermark and the end, a read is merely early (R12).
            let end = bounds.high_watermark;
            (ErrorCode::OffsetOutOfRange, end, format!("offset {offset} is past the end of {label}, which is {end}"))
        } else {
            return Ok(bounds);
        };
        Err(Error::new(code, message).with_offset(resume))
    }

    /// Where the log departs from that of a reader who saw a record of `last_epoch` just before `offset` (R19).
    fn replaced_from(&self, last_epoch: LeaderEpoch, offset: Offset) -> Option<Offset> {
        match self.log.epoch_end(last_epoch) {
            Some((epoch, end)) => (epoch != last_epoch || end < offset).then_some(end.min(offset)),
            None => (offset > self.log.start_offset()).then_some(self.log.start_offset()),
        }
    }
}
