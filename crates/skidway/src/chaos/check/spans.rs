//! Sets of offsets or sequence numbers, as ranges, so that a check costs the same however many records a run has.

use std::fmt;
use std::ops::Range;

/// Sorted ranges that are not empty and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(Vec<Range<u64>>);

impl Spans {
    pub fn len(&self) -> u64 {
        self.0.iter().map(|span| span.end - span.start).sum()
    }

    pub fn first(&self) -> Option<u64> {
        self.0.first().map(|span| span.start)
    }

    /// The parts of the set that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let Range { start, end } = range;
        let from = self.0.partition_point(|span| span.end <= start);
        let overlapping = self.0[from..].iter().take_while(move |span| span.start < end);
        overlapping.map(move |span| span.start.max(start)..span.end.min(end))
    }

    pub fn and(&self, other: &Self) -> Self {
        self.0.iter().flat_map(|span| other.within(span.clone())).collect()
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.and(&other.complement())
    }

    pub fn complement(&self) -> Self {
        let starts = [0].into_iter().chain(self.0.iter().map(|span| span.end));
        let ends = self.0.iter().map(|span| span.start).chain([u64::MAX]);
        starts.zip(ends).map(|(start, end)| start..end).collect()
    }

    /// Where two ranges with different labels overlap.
    pub fn contested<L: PartialEq>(claims: impl Iterator<Item = (Range<u64>, L)>) -> Self {
        let mut claims: Vec<_> = claims.collect();
        claims.sort_by_key(|(range, _)| range.start);
        let mut open: Vec<(Range<u64>, L)> = Vec::new();
        let mut overlaps = Vec::new();
        for (range, label) in claims {
            open.retain(|(earlier, _)| earlier.end > range.start);
            let rivals = open.iter().filter(|(_, other)| *other != label);
            overlaps.extend(rivals.map(|(earlier, _)| range.start..range.end.min(earlier.end)));
            open.push((range, label));
        }
        overlaps.into_iter().collect()
    }
}

impl FromIterator<Range<u64>> for Spans {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }
}

impl IntoIterator for Spans {
    type Item = Range<u64>;
    type IntoIter = std::vec::IntoIter<Range<u64>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// The first few, with both ends included: `4-6, 9`.
impl fmt::Display for Spans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let word = |span: &Range<u64>| match span.end - 1 {
            last if last == span.start => last.to_string(),
            last => format!("{}-{last}", span.start),
        };
        let words: Vec<_> = self.0.iter().take(SHOWN).map(word).collect();
        write!(f, "{}{}", words.join(", "), if self.0.len() > SHOWN { ", ..." } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn spans_behave_as_sets_of_numbers() {
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(1);
        let numbers = |ranges: &[Range<u64>]| ranges.iter().cloned().flatten().collect::<BTreeSet<_>>();
        for _ in 0..500 {
            let [a, b] = [(); 2].map(|()| [(); 4].map(|()| dice.random_range(0..30)..dice.random_range(0..30)));
            let (left, right) = (Spans::from_iter(a.clone()), Spans::from_iter(b.clone()));
            assert_eq!(left.len(), numbers(&a).len() as u64);
            assert_eq!(numbers(&left.and(&right).0), &numbers(&a) & &numbers(&b));
            assert_eq!(numbers(&left.minus(&right).0), &numbers(&a) - &numbers(&b));
            let claims = a.into_iter().map(|range| (range, 'a')).chain(b.into_iter().map(|range| (range, 'b')));
            assert_eq!(Spans::contested(claims), left.and(&right));
        }
    }
}
