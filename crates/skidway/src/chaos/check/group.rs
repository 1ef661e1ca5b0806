//! Judging what the group did with a partition.
//!
//! A member can hear late that it has gained or lost a partition, so the order in which members act shows nothing by
//! itself. One thing counts as before another only if its answer came before the other was asked for.

use super::spans::Spans;
use super::{AnomalyKind, Judge};
use crate::chaos::history::{Answer, Stride, Tenure};

/// The highest offset that had been answered, at each time.
struct Floor(Vec<(u64, u64)>);

impl Floor {
    fn new<'a>(answers: impl Iterator<Item = &'a Answer>) -> Self {
        let mut steps: Vec<_> = answers.map(|answer| (answer.answered, answer.offset)).collect();
        steps.sort_unstable();
        let mut highest = 0;
        for (_, offset) in &mut steps {
            highest = highest.max(*offset);
            *offset = highest;
        }
        Self(steps)
    }

    fn before(&self, time: u64) -> u64 {
        self.0[..self.0.partition_point(|(answered, _)| *answered < time)].last().map_or(0, |(_, offset)| *offset)
    }
}

impl Judge<'_> {
    pub(super) fn group(&mut self) {
        let group = &self.history.group;
        let commits = || group.tenures.iter().flat_map(|tenure| &tenure.commits);
        let answers = || commits().chain(&group.lookups);
        self.findings.commits += commits().count() as u64;

        let missteps = group.tenures.iter().map(|tenure| self.missteps(tenure.start, &tenure.path));
        let disorder: Spans = missteps.flat_map(|(skipped, repeated)| skipped.into_iter().chain(repeated)).collect();
        let message = format!("a member of the group was not handed offsets {disorder} in order");
        self.report(AnomalyKind::GroupReordered, disorder.len(), message);

        let starts = group.tenures.iter().map(|tenure| tenure.start);
        self.deliveries(answers().map(|answer| answer.offset).chain(starts).max().unwrap_or(0));

        // A member whose commit is taken is the owner then, so any commit from before that is an earlier owner's.
        let acknowledged = Floor::new(commits());
        let repeat = |tenure: &Tenure| {
            tenure.start..acknowledged.before(tenure.commits.first().map_or(tenure.joined, |first| first.asked))
        };
        let repeated: Spans = group.tenures.iter().map(repeat).collect();
        let message = format!("offsets {repeated} were committed, and then given to the group again");
        self.report(AnomalyKind::CommittedButRepeated, repeated.len(), message);

        let known = Floor::new(answers());
        let undone: Spans = answers().map(|answer| answer.offset..known.before(answer.asked)).collect();
        self.report(AnomalyKind::CommitLost, undone.len(), format!("the group's offset went back over {undone}"));
    }

    /// Every offset that the group has passed must have been handed to a member, or reported as deleted.
    fn deliveries(&mut self, passed: u64) {
        let strides = || self.history.group.tenures.iter().flat_map(|tenure| &tenure.path);
        let reads = || strides().filter(|stride| matches!(stride, Stride::Read(_))).map(|read| read.offsets().clone());
        let handed: Spans = reads().collect();
        let excused =
            strides().map(|stride| stride.offsets().start..stride.offsets().end.min(self.history.retained_from));
        let passed = strides().map(|stride| stride.offsets().end).fold(passed, u64::max);
        let skipped: Spans = handed.complement().minus(&excused.collect()).within(0..passed).collect();

        self.findings.redelivered += reads().map(|read| read.end - read.start).sum::<u64>() - handed.len();
        let message = format!("the group passed offsets {skipped}, which none of its members was handed");
        self.report(AnomalyKind::GroupSkipped, skipped.len(), message);
    }
}
