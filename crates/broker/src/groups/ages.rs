//! How old the oldest unread record is, for each group and partition, at a bounded cost.
//!
//! Finding that out takes a read of one batch, perhaps from the object store. So only a few places are looked at in a
//! round, those that have waited longest first. A group that stands still is never looked at again, as its record
//! simply ages. One that moves keeps the age that was last found.

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_model::{Moment, Offset, PartitionId};

const LOOKS_PER_ROUND: usize = 64;
const LOOK_INTERVAL: Duration = Duration::from_secs(30);

/// A group's name, and a partition.
pub type Place = (String, PartitionId);

#[derive(Default)]
pub struct Ages(BTreeMap<Place, Known>);

#[derive(Default)]
struct Known {
    /// Where the group is now, unless it has read everything.
    unread: Option<Offset>,
    tried: Option<Moment>,
    found: Option<Found>,
}

#[derive(Clone, Copy)]
struct Found {
    /// `None` if nothing was unread.
    offset: Option<Offset>,
    age: Duration,
    at: Moment,
}

impl Ages {
    /// Takes in every place's first unread offset, and says which to look up.
    pub fn begin_round(&mut self, places: Vec<(Place, Option<Offset>)>, now: Moment) -> Vec<(Place, Offset)> {
        let mut before = std::mem::take(&mut self.0);
        for (place, unread) in places {
            let known = match unread {
                Some(_) => Known { unread, ..before.remove(&place).unwrap_or_default() },
                None => Known {
                    unread,
                    tried: Some(now),
                    found: Some(Found { offset: None, age: Duration::ZERO, at: now }),
                },
            };
            self.0.insert(place, known);
        }
        let is_due = |known: &Known| {
            known.found.is_none_or(|found| found.offset != known.unread)
                && known.tried.is_none_or(|tried| now.since(tried) >= LOOK_INTERVAL)
        };
        let mut due: Vec<_> = self.0.iter_mut().filter(|(_, known)| is_due(known)).collect();
        due.sort_by_key(|(_, known)| known.tried);
        let looks = due.into_iter().take(LOOKS_PER_ROUND).filter_map(|(place, known)| {
            known.tried = Some(now);
            Some((place.clone(), known.unread?))
        });
        looks.collect()
    }

    /// The outcome of a look-up. `None` if compaction has left no record there.
    pub fn note(&mut self, place: &Place, age: Option<Duration>, at: Moment) {
        if let Some(known) = self.0.get_mut(place) {
            known.found = Some(Found { offset: age.and(known.unread), age: age.unwrap_or_default(), at });
        }
    }

    /// `None` until the place has had its turn.
    pub fn of(&self, place: &Place, now: Moment) -> Option<Duration> {
        let known = self.0.get(place)?;
        let found = known.found?;
        let stands_still = known.unread.is_some() && found.offset == known.unread;
        Some(if stands_still { found.age + now.since(found.at) } else { found.age })
    }
}

#[cfg(test)]
mod tests {
    use skidway_model::TopicId;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn place(index: u32) -> Place {
        ("readers".to_owned(), PartitionId { topic: TopicId::from_slice(&[1; 16]).unwrap(), index })
    }

    fn at(seconds: u64) -> Moment {
        Moment(seconds * 1000)
    }

    #[test]
    fn a_group_that_stands_still_ages_without_a_look_and_one_that_moves_is_looked_at_again() {
        let (mut ages, only) = (Ages::default(), place(0));
        let round = |ages: &mut Ages, unread: Option<u64>, seconds| {
            let looks = ages.begin_round(vec![(place(0), unread.map(Offset))], at(seconds));
            (looks.len(), ages.of(&place(0), at(seconds)))
        };
        assert_eq!(round(&mut ages, Some(5), 0), (1, None));
        ages.note(&only, Some(MINUTE), at(0));
        assert_eq!(round(&mut ages, Some(5), 60), (0, Some(2 * MINUTE)));
        assert_eq!(round(&mut ages, Some(6), 65), (1, Some(MINUTE)));
        ages.note(&only, Some(3 * MINUTE), at(65));
        assert_eq!(round(&mut ages, Some(7), 70), (0, Some(3 * MINUTE)));
        assert_eq!(round(&mut ages, None, 75), (0, Some(Duration::ZERO)));
        assert_eq!(round(&mut ages, Some(8), 80), (0, Some(Duration::ZERO)));
        assert_eq!(round(&mut ages, Some(8), 105), (1, Some(Duration::ZERO)));
        ages.note(&only, None, at(105));
        assert_eq!(round(&mut ages, Some(8), 120), (0, Some(Duration::ZERO)), "a gap does not age");
    }

    #[test]
    fn every_place_gets_its_turn_even_if_no_look_succeeds() {
        let places: Vec<_> = (0..10 * LOOKS_PER_ROUND as u32).map(|index| (place(index), Some(Offset(0)))).collect();
        let mut ages = Ages::default();
        let looked = (0..10).flat_map(|round| ages.begin_round(places.clone(), at(round * 5)));
        assert!(looked.map(|(place, _)| place).eq(places.iter().map(|(place, _)| place.clone())));
    }
}
