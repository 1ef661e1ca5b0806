//! What was written and what was read, with no judgement.
//!
//! A value is a producer, a partition and a sequence number that counts that producer's writes to that partition.
//! Consecutive values at consecutive offsets are one [`Run`], and what several consumers saw alike is kept once. So a
//! history grows with the number of batches, and not with that of records or of consumers.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct History {
    version: u32,
    pub partitions: Vec<PartitionHistory>,
}

impl History {
    pub fn new(partitions: u32) -> Self {
        Self { version: FORMAT_VERSION, partitions: (0..partitions).map(|_| PartitionHistory::default()).collect() }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct PartitionHistory {
    /// Each at the offset that its acknowledgement gave.
    pub acknowledged: Vec<Run>,
    pub refused: Vec<Values>,
    pub unknown: Vec<Values>,
    /// What any consumer saw, the last read included.
    pub seen: Sightings,
    /// For each consumer, the offsets that it was handed, in the order in which it was. All begin at offset 0.
    pub paths: BTreeMap<u32, Vec<Stride>>,
    pub group: GroupHistory,
    /// The whole partition, read after the faults. `None` if that could not be done.
    pub last_read: Option<Vec<Run>>,
    /// Retention was entitled to remove the offsets below this.
    pub retained_from: u64,
    /// The brokers' files at the end.
    pub replicas: Vec<Replica>,
}

impl PartitionHistory {
    /// Notes that a consumer was handed these records next.
    pub fn read(&mut self, consumer: u32, run: Run) {
        self.seen.add(run);
        extend(self.paths.entry(consumer).or_default(), run.offsets());
    }

    /// Notes that the member of the group that has this tenure was handed these records next.
    pub fn read_in_group(&mut self, tenure: usize, run: Run) {
        self.seen.add(run);
        extend(&mut self.group.tenures[tenure].path, run.offsets());
    }

    /// Notes that a consumer was told that these offsets are deleted.
    pub fn gap(&mut self, consumer: u32, offsets: Range<u64>) {
        self.paths.entry(consumer).or_default().push(Stride::Gap(offsets));
    }

    pub fn position(&self, consumer: u32) -> u64 {
        self.paths.get(&consumer).and_then(|path| path.last()).map_or(0, |stride| stride.offsets().end)
    }
}

fn extend(path: &mut Vec<Stride>, read: Range<u64>) {
    match path.last_mut() {
        Some(Stride::Read(last)) if last.end == read.start => last.end = read.end,
        _ => path.push(Stride::Read(read)),
    }
}

/// What the group did with one partition. Times are microseconds since the load began.
#[derive(Debug, Default, Serialize)]
pub struct GroupHistory {
    pub tenures: Vec<Tenure>,
    /// What the cluster gave as the group's offset, one question after another.
    pub lookups: Vec<Answer>,
}

/// One member's time as the owner of a partition.
#[derive(Debug, Serialize)]
pub struct Tenure {
    /// When the member set out to join, so before the partition was assigned.
    pub joined: u64,
    /// Where it was told to begin.
    pub start: u64,
    pub path: Vec<Stride>,
    /// Those that were acknowledged, in order.
    pub commits: Vec<Answer>,
}

/// An offset that was the group's at some moment between two times.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Answer {
    pub offset: u64,
    pub asked: u64,
    pub answered: u64,
}

/// Consecutive values of one producer, at consecutive offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Run {
    pub producer: u32,
    pub sequence: u64,
    pub offset: u64,
    pub count: u32,
}

impl Run {
    /// Stands for the producer of a record that is no value of the workload.
    pub const STRANGER: u32 = u32::MAX;

    pub fn offsets(&self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.count)
    }

    pub fn sequences(&self) -> Range<u64> {
        self.sequence..self.sequence + u64::from(self.count)
    }

    /// Two runs agree wherever they overlap if, and only if, this is equal.
    pub fn alignment(&self) -> (u32, u64) {
        (self.producer, self.offset.wrapping_sub(self.sequence))
    }

    /// The part of it at these offsets.
    pub fn within(&self, offsets: Range<u64>) -> Option<Self> {
        let (start, end) = (offsets.start.max(self.offset), offsets.end.min(self.offsets().end));
        (start < end).then(|| Self {
            producer: self.producer,
            sequence: self.sequence + (start - self.offset),
            offset: start,
            count: (end - start) as u32,
        })
    }

    /// Takes `next` in if it continues this run, or repeats its end.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let touches = self.alignment() == next.alignment() && (self.offset..=self.offsets().end).contains(&next.offset);
        let count = touches.then(|| u32::try_from(next.offsets().end - self.offset).ok()).flatten();
        count.map(|count| self.count = self.count.max(count)).is_some()
    }

    pub fn push_onto(self, runs: &mut Vec<Self>) {
        if !runs.last_mut().is_some_and(|last| last.absorb(&self)) {
            runs.push(self);
        }
    }
}

/// Consecutive values of one producer that have no offset.
#[derive(Clone, Debug, Serialize)]
pub struct Values {
    pub producer: u32,
    pub sequences: Range<u64>,
}

/// A set of pairs of offset and value.
#[derive(Debug, Default, Serialize)]
pub struct Sightings {
    /// By offset, without overlap: what was new to whichever consumer was ahead.
    leading: Vec<Run>,
    /// What a consumer behind it saw that is not in `leading`.
    others: Vec<Run>,
}

impl Sightings {
    fn add(&mut self, run: Run) {
        let mut rest = Some(run);
        while let Some(run) = rest {
            let index = self.leading.partition_point(|known| known.offsets().end <= run.offset);
            match self.leading.get(index) {
                None => return run.push_onto(&mut self.leading),
                Some(known) if known.offset <= run.offset && known.alignment() == run.alignment() => {
                    rest = run.within(known.offsets().end..u64::MAX);
                }
                Some(_) => return run.push_onto(&mut self.others),
            }
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.leading.iter().chain(&self.others)
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stride {
    Read(Range<u64>),
    Gap(Range<u64>),
}

impl Stride {
    pub fn offsets(&self) -> &Range<u64> {
        let (Self::Read(offsets) | Self::Gap(offsets)) = self;
        offsets
    }
}

/// One broker's copy of a partition.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Replica {
    pub broker: u32,
    /// In the order of the files. Equal logs are cut into equal pieces, and a segment always begins one.
    pub pieces: Vec<Piece>,
    pub size_bytes: u64,
    /// The first thing that is wrong with its files.
    pub damage: Option<String>,
}

impl Replica {
    pub fn start_offset(&self) -> u64 {
        self.pieces.first().map_or(0, |piece| piece.offsets.start)
    }

    pub fn end_offset(&self) -> u64 {
        self.pieces.last().map_or(0, |piece| piece.offsets.end)
    }
}

/// Some stored batches, and a digest of their bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Piece {
    pub offsets: Range<u64>,
    pub digest: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_consumers_see_alike_is_kept_once_however_it_is_cut() {
        let run = |producer, sequence, offset, count| Run { producer, sequence, offset, count };
        let mut history = PartitionHistory::default();
        for offset in 0..60 {
            history.read(0, run(0, offset, offset, 1));
        }
        history.read(1, run(0, 0, 0, 25));
        history.read(1, run(0, 25, 25, 75));
        history.read(1, run(1, 0, 100, 5));
        history.read(0, run(0, 60, 60, 40));
        assert_eq!(history.seen.runs().copied().collect::<Vec<_>>(), [run(0, 0, 0, 100), run(1, 0, 100, 5)]);
        assert_eq!([history.paths[&0].len(), history.paths[&1].len()], [1, 1]);
        assert_eq!([history.position(0), history.position(1)], [100, 105]);
    }
}
