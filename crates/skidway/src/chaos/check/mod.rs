//! Judging a history. This has no I/O and no clock, and each partition is judged alone.

mod group;
mod spans;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use self::spans::Spans;
use super::history::{History, PartitionHistory, Piece, Replica, Run, Stride, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AnomalyKind {
    /// An acknowledged write is not in the log.
    Lost,
    /// One value at two offsets.
    Duplicated,
    /// A producer's write lies after a later one of its own.
    Reordered,
    /// Two values at one offset.
    Changed,
    RefusedButRead,
    /// A record that nobody wrote.
    Invented,
    ConsumerSkipped,
    ConsumerWentBack,
    ReplicasDiffer,
    /// The group passed a record that none of its members was handed.
    GroupSkipped,
    /// A member was handed a partition's records out of order.
    GroupReordered,
    /// A member was made to begin before an acknowledged commit.
    CommittedButRepeated,
    /// The group's offset went back.
    CommitLost,
}

#[derive(Clone, Debug, Serialize)]
pub struct Anomaly {
    pub kind: AnomalyKind,
    pub partition: u32,
    /// Of records; for [`AnomalyKind::ReplicasDiffer`], of replicas.
    pub count: u64,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub acknowledged: u64,
    pub refused: u64,
    pub unknown: u64,
    /// Acknowledged at offsets that nobody got to read, through no fault of the log.
    pub unchecked: u64,
    /// Acknowledged commits of the group, counted for each partition.
    pub commits: u64,
    /// How often the group was handed a record that it had been handed before.
    pub redelivered: u64,
    pub anomalies: Vec<Anomaly>,
}

impl Findings {
    pub fn count(&self, kind: AnomalyKind) -> u64 {
        self.anomalies.iter().filter(|anomaly| anomaly.kind == kind).map(|anomaly| anomaly.count).sum()
    }
}

pub fn check(history: &History) -> Findings {
    let mut findings = Findings::default();
    for (partition, history) in (0..).zip(&history.partitions) {
        Judge { partition, history, findings: &mut findings }.run();
    }
    findings
}

struct Judge<'a> {
    partition: u32,
    history: &'a PartitionHistory,
    findings: &'a mut Findings,
}

impl Judge<'_> {
    fn run(mut self) {
        let history = self.history;
        let seen = coalesced(history.seen.runs());
        let changed = Spans::contested(seen.iter().map(|run| (run.offsets(), run.alignment())));
        self.report(AnomalyKind::Changed, changed.len(), format!("offsets {changed} were read with different values"));

        let unchanged = changed.complement();
        let unread = seen.iter().map(Run::offsets).collect::<Spans>().complement();
        let failed = history.refused.iter().chain(&history.unknown).map(|values| values.producer);
        let producers: BTreeSet<_> =
            seen.iter().chain(&history.acknowledged).map(|run| run.producer).chain(failed).collect();
        for producer in producers {
            let seen: Vec<_> = of(producer, &seen).collect();
            self.losses(producer, &seen, &unread);
            self.unwanted(producer, &seen);
            self.order(producer, &seen, &unchanged);
        }
        for (consumer, path) in &history.paths {
            self.path(*consumer, path);
        }
        self.group();
        self.replicas();
    }

    fn report(&mut self, kind: AnomalyKind, count: u64, message: String) {
        if count > 0 {
            self.findings.anomalies.push(Anomaly { kind, partition: self.partition, count, message });
        }
    }

    /// An acknowledged write must be in the last read. Where that does not reach, it must have been seen by anybody
    /// who read its offset.
    fn losses(&mut self, producer: u32, seen: &[Run], unread: &Spans) {
        let history = self.history;
        let last_read = history.last_read.as_deref();
        let out_of_reach = last_read.map_or(u64::MAX, |_| history.retained_from);
        let early = |run: Run| run.within(0..out_of_reach);
        let acknowledged = || of(producer, &history.acknowledged);

        let found = of(producer, last_read.unwrap_or_default()).chain(seen.iter().copied().filter_map(early));
        let missing = sequences(acknowledged()).minus(&sequences(found));
        let never_looked_at = parts(acknowledged().filter_map(early), unread);
        let lost = missing.minus(&sequences(never_looked_at));

        self.findings.acknowledged += sequences(acknowledged()).len();
        self.findings.unchecked += missing.len() - lost.len();
        let offsets = offsets_of(&lost, acknowledged());
        let message = format!("writes {lost} of producer {producer}, acknowledged at offsets {offsets}, are lost");
        self.report(AnomalyKind::Lost, lost.len(), message);
    }

    /// Only what was acknowledged, or ended as unknown, may be read.
    fn unwanted(&mut self, producer: u32, seen: &[Run]) {
        let failed = |all: &[Values]| -> Spans {
            all.iter().filter(|values| values.producer == producer).map(|values| values.sequences.clone()).collect()
        };
        let (refused, unknown) = (failed(&self.history.refused), failed(&self.history.unknown));
        self.findings.refused += refused.len();
        self.findings.unknown += unknown.len();

        let read = sequences(seen.iter().copied());
        let undead = read.and(&refused);
        let offsets = offsets_of(&undead, seen.iter().copied());
        let message = format!("writes {undead} of producer {producer} were refused, and read at offsets {offsets}");
        self.report(AnomalyKind::RefusedButRead, undead.len(), message);

        let invented = read.minus(&sequences(of(producer, &self.history.acknowledged))).minus(&refused).minus(&unknown);
        let offsets = offsets_of(&invented, seen.iter().copied());
        self.report(AnomalyKind::Invented, invented.len(), format!("nobody wrote what was read at offsets {offsets}"));
    }

    /// A value has one offset, which is the one that its acknowledgement gave, and later values have later ones.
    /// Offsets that have held two values are in no order.
    fn order(&mut self, producer: u32, seen: &[Run], unchanged: &Spans) {
        let placed = || seen.iter().copied().chain(of(producer, &self.history.acknowledged));
        let duplicated = Spans::contested(placed().map(|run| (run.sequences(), run.alignment())));
        let offsets = offsets_of(&duplicated, placed());
        let message = format!("writes {duplicated} of producer {producer} each have two of the offsets {offsets}");
        self.report(AnomalyKind::Duplicated, duplicated.len(), message);

        let mut highest = 0;
        let overtaken = parts(seen.iter().copied(), unchanged).map(|run| {
            let late = run.sequence..run.sequences().end.min(highest);
            highest = highest.max(run.sequences().end);
            late
        });
        let late = overtaken.collect::<Spans>().minus(&duplicated);
        let offsets = offsets_of(&late, seen.iter().copied());
        let message = format!("writes {late} of producer {producer}, at offsets {offsets}, come after later ones");
        self.report(AnomalyKind::Reordered, late.len(), message);
    }

    fn path(&mut self, consumer: u32, path: &[Stride]) {
        let (skipped, repeated) = self.missteps(0, path);
        let message = format!("consumer {consumer} skipped offsets {skipped}");
        self.report(AnomalyKind::ConsumerSkipped, skipped.len(), message);
        let message = format!("consumer {consumer} went back over offsets {repeated}");
        self.report(AnomalyKind::ConsumerWentBack, repeated.len(), message);
    }

    /// The offsets that a path from `position` skips, and those that it goes back over.
    fn missteps(&self, mut position: u64, path: &[Stride]) -> (Spans, Spans) {
        let (mut skipped, mut repeated) = (Vec::new(), Vec::new());
        for stride in path {
            let offsets = stride.offsets();
            skipped.push(position..offsets.start);
            repeated.push(offsets.start..position);
            if let Stride::Gap(_) = stride {
                skipped.push(offsets.start.max(self.history.retained_from)..offsets.end);
            }
            position = offsets.end;
        }
        (Spans::from_iter(skipped), Spans::from_iter(repeated))
    }

    /// Each replica is held against the one with which most agree.
    fn replicas(&mut self) {
        let history = self.history;
        let retained = |replica| retained(replica, history.retained_from);
        let support = |one| history.replicas.iter().filter(|other| retained(other) == retained(one)).count();
        let Some(model) = history.replicas.iter().max_by_key(|replica| support(replica)) else { return };
        let read_to = history.last_read.iter().flatten().last().map_or(0, |run| run.offsets().end);
        for replica in &history.replicas {
            let (own, theirs) = (retained(replica), retained(model));
            let alike = own.iter().zip(theirs).take_while(|(own, theirs)| own == theirs).count();
            let differing = Spans::from_iter(own[alike..].iter().chain(&theirs[alike..]).map(|p| p.offsets.clone()));
            let complaint = match (&replica.damage, differing.first()) {
                (Some(damage), _) => format!("is damaged: {damage}"),
                (None, Some(offset)) => format!("differs from broker {}'s at or after offset {offset}", model.broker),
                _ if replica.end_offset() < read_to => format!("lacks records that were read, up to offset {read_to}"),
                _ => continue,
            };
            let (broker, start, end) = (replica.broker, replica.start_offset(), replica.end_offset());
            let message = format!("the log of broker {broker}, from offset {start} to {end}, {complaint}");
            self.report(AnomalyKind::ReplicasDiffer, 1, message);
        }
    }
}

fn retained(replica: &Replica, from_offset: u64) -> &[Piece] {
    &replica.pieces[replica.pieces.iter().take_while(|piece| piece.offsets.end <= from_offset).count()..]
}

/// By offset, and with runs that agree joined, so that two overlap only where they contradict each other.
fn coalesced<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<Run> {
    let mut runs: Vec<_> = runs.copied().collect();
    runs.sort_by_key(|run| (run.alignment(), run.offset));
    runs.dedup_by(|next, kept| kept.absorb(next));
    runs.sort_by_key(|run| run.offset);
    runs
}

fn of(producer: u32, runs: &[Run]) -> impl Iterator<Item = Run> {
    runs.iter().copied().filter(move |run| run.producer == producer)
}

/// The parts of the runs that lie at these offsets.
fn parts(runs: impl Iterator<Item = Run>, offsets: &Spans) -> impl Iterator<Item = Run> {
    runs.flat_map(|run| offsets.within(run.offsets()).filter_map(move |offsets| run.within(offsets)))
}

fn sequences(runs: impl Iterator<Item = Run>) -> Spans {
    runs.map(|run| run.sequences()).collect()
}

/// Where one producer's runs put these of its values.
fn offsets_of(values: &Spans, runs: impl Iterator<Item = Run>) -> Spans {
    let place = |run: Run| {
        let offset = move |sequence| run.offset + (sequence - run.sequence);
        values.within(run.sequences()).map(move |part| offset(part.start)..offset(part.end))
    };
    runs.flat_map(place).collect()
}
