//! What a member is told of its partitions: that it has them, their records, their gaps, and that they are to go.

use skidway_group::{Grant, GroupOffset};
use skidway_model::{Error, ErrorCode, Offset, PartitionId, Result};
use skidway_proto::v1;
use skidway_proto::v1::subscribe_response::Event;
use tokio::time::Instant;

use super::Session;
use super::errands::{Errand, Purpose};
use super::outlet::Meaning;
use super::reading::{Step, Tenure, is_passing};
use crate::groups::service::show_offset;

impl Session {
    pub(super) fn on_granted(&mut self, grants: Vec<Grant>, promised: usize) {
        self.promised = promised;
        let mut resumed = Vec::new();
        for Grant { id, topic, committed } in grants {
            self.reading.add(id, topic.clone(), committed.as_ref());
            self.starting += 1;
            match committed {
                Some(position) => resumed.push((id, GroupOffset::new(&topic, id.index, position))),
                None => self.reading.find(id, self.terms.from),
            }
        }
        self.announce(resumed);
    }

    /// The place from which a partition is to be read is durable.
    pub(super) fn on_started(&mut self, id: PartitionId) {
        let Some(tenure) = self.reading.tenures.get_mut(&id) else { return };
        let position = tenure.position();
        if let Some((from, cause)) = tenure.detour.take() {
            self.report(id, from, &cause, Some(position.offset));
            return self.reading.queue(id);
        }
        if self.terms.from != v1::Edge::End {
            tenure.started = Some(Instant::now());
        }
        let offset = GroupOffset::new(&tenure.topic, id.index, position);
        self.announce(vec![(id, offset)]);
    }

    pub(super) fn on_revoked(&mut self, partitions: &[PartitionId]) {
        let (mut told, mut names, mut untold) = (Vec::new(), Vec::new(), Vec::new());
        for &id in partitions {
            let Some(tenure) = self.reading.tenures.get(&id).filter(|tenure| !tenure.stopped.is_cancelled()) else {
                continue;
            };
            tenure.stopped.cancel();
            if tenure.announced {
                told.push(id);
                names.push(name(tenure));
            } else {
                untold.push(id);
            }
        }
        self.reading.prune();
        if !told.is_empty() {
            let event = Event::Revoked(v1::Revoked { partitions: names, lost: false });
            self.outlet.push_marked(event, Meaning::GivesUp(told), 0);
        }
        if !untold.is_empty() {
            self.starting -= untold.len();
            self.give_up(untold);
            self.announce(Vec::new());
        }
    }

    /// Stops all reading, and gives the partitions that the client knew of.
    pub(super) fn drop_partitions(&mut self) -> Vec<v1::TopicPartition> {
        let tenures = std::mem::take(&mut self.reading.tenures);
        self.reading.prune();
        self.outlet.forfeit();
        self.handled.clear();
        self.names.clear();
        self.withheld.clear();
        (self.promised, self.starting, self.expected) = (0, 0, None);
        tenures.values().filter(|tenure| tenure.announced).map(name).collect()
    }

    pub(super) fn start_reads(&mut self) {
        loop {
            self.outlet.account_for(self.reading.reserved_bytes());
            let allowance = self.outlet.allowance(self.reading.reads_under_way());
            if self.doom.is_some() || !allowance.is_some_and(|allowance| self.reading.read(allowance)) {
                return;
            }
        }
    }

    pub(super) fn on_step(&mut self, id: PartitionId, step: Step) {
        let outcome = match step {
            Step::Found(found) => found.map(|offset| self.start_at(id, offset)),
            Step::Read(Ok(set)) => self.on_records(id, set),
            Step::Read(Err(error)) if is_passing(&error) => return self.reading.pause(id),
            Step::Read(Err(error)) => match self.on_gap(id, error) {
                Ok(true) => return self.reading.queue(id),
                other => other.map(drop),
            },
            Step::Woke => return self.reading.queue(id),
        };
        outcome.unwrap_or_else(|error| self.close(Err(error)));
    }

    pub(super) fn announce(&mut self, ready: Vec<(PartitionId, GroupOffset)>) {
        let mut gained = Vec::new();
        for (id, offset) in ready {
            let holder = *self.names.entry((offset.topic.clone(), id.index)).or_insert(id);
            if holder == id {
                gained.push((id, offset));
            } else {
                self.withheld.push((id, offset));
            }
        }
        self.starting -= gained.len();
        let pending = self.promised + self.starting;
        if gained.is_empty() && self.expected.is_some_and(|expected| (expected == 0) == (pending == 0)) {
            return;
        }
        self.expected = Some(pending);
        let mut offsets = Vec::new();
        for (id, offset) in gained {
            self.reading.tenures.entry(id).and_modify(|tenure| tenure.announced = true);
            self.reading.queue(id);
            offsets.push(show_offset(offset));
        }
        self.outlet.push_assigned(offsets, pending as u32);
    }

    /// Commits the place first. Otherwise the next owner would look for the end again, and skip what came meanwhile.
    fn start_at(&mut self, id: PartitionId, offset: Offset) {
        let Some(tenure) = self.reading.tenures.get_mut(&id) else { return };
        tenure.move_to(offset);
        tenure.committed = Some(offset);
        self.handled.remove(&id);
        self.outlet.disown(|marked| *marked == id);
        self.errands.push(Errand::Commit(vec![(id, tenure.position())], Purpose::Start(id, tenure.stopped.clone())));
    }

    fn on_records(&mut self, id: PartitionId, mut set: v1::RecordSet) -> Result<()> {
        let Some(tenure) = self.reading.tenures.get_mut(&id) else { return Ok(()) };
        let is_fresh = tenure.is_fresh();
        tenure.started = None;
        let (start, index) = (Offset(set.start_offset), id.index);
        let asked = tenure.cursor.offset.unwrap_or(start);
        if asked < start && !is_fresh {
            // They expired during the read, or it fell back on the start.
            let message = format!("offset {asked} of {}/{index} has been deleted: it starts at {start}", tenure.topic);
            if !self.on_gap(id, Error::new(ErrorCode::OffsetDeleted, message).with_offset(start))? {
                return Ok(());
            }
        }
        let size_bytes = self.reading.accept(id, &mut set);
        if set.next_offset >= set.high_watermark {
            self.reading.wait(id);
        } else {
            self.reading.queue(id);
        }
        let Some(tenure) = self.reading.tenures.get_mut(&id) else { return Ok(()) };
        let from_offset = asked.max(start).0;
        let has_moved = set.next_offset > from_offset;
        if tenure.provisional.replace(set.provisional) != Some(set.provisional) || has_moved {
            let meaning = if has_moved { Meaning::Handled(id, tenure.position()) } else { Meaning::Nothing };
            let (topic, partition) = (tenure.topic.clone(), Some(index));
            let records = v1::GroupRecords { topic, partition, record_set: Some(set), from_offset };
            self.outlet.push_marked(Event::Records(records), meaning, size_bytes);
        }
        Ok(())
    }

    /// Applies the policy to a read that found no record at its offset. Returns whether reading goes on at once.
    fn on_gap(&mut self, id: PartitionId, cause: Error) -> Result<bool> {
        let is_gap =
            matches!(cause.code, ErrorCode::OffsetDeleted | ErrorCode::LogTruncated | ErrorCode::OffsetOutOfRange);
        let (true, Some(nearest), Some(tenure)) = (is_gap, cause.offset.map(Offset), self.reading.tenures.get_mut(&id))
        else {
            return Err(cause);
        };
        let from = tenure.position().offset;
        match self.terms.on_gap {
            v1::GapPolicy::Unspecified | v1::GapPolicy::Earliest => {
                tenure.move_to(nearest);
                self.report(id, from, &cause, Some(nearest));
                return Ok(true);
            }
            v1::GapPolicy::Latest => {
                tenure.detour = Some((from, cause));
                self.reading.find(id, v1::Edge::End);
            }
            // The stream ends only once the member has got here, so that it can commit what it had before.
            v1::GapPolicy::Fail => {
                self.report(id, from, &cause, None);
                let message = format!("{cause}; move group {:?} with `skidway group seek`", self.terms.group);
                self.doom.get_or_insert((self.outlet.last(), Error::new(cause.code, message).with_offset(nearest)));
            }
        }
        Ok(false)
    }

    fn report(&mut self, id: PartitionId, from: Offset, cause: &Error, resume: Option<Offset>) {
        let Some(tenure) = self.reading.tenures.get(&id) else { return };
        let (topic, partition, resume_offset) = (tenure.topic.clone(), Some(id.index), resume.map(|offset| offset.0));
        let (event, meaning) = if cause.code == ErrorCode::OffsetDeleted {
            let gap = v1::Gap { from_offset: from.0, to_offset: cause.offset.unwrap_or(from.0) };
            // Under the policy that fails, every restart would count the same offsets again.
            let missed = if resume.is_some() { gap.to_offset - gap.from_offset } else { 0 };
            self.node.groups.metrics.count_gap(&self.terms.group, missed);
            let gap = v1::GroupGap { topic, partition, gap: Some(gap), resume_offset };
            (Event::Gap(gap), Meaning::Handled(id, tenure.position()))
        } else {
            self.node.groups.metrics.rewinds.inc();
            let cause = Some(cause.clone().into());
            let rewind = v1::GroupRewind { topic, partition, from_offset: from.0, resume_offset, cause };
            (Event::Rewind(rewind), Meaning::Rewound(id, tenure.position()))
        };
        self.outlet.push_marked(event, if resume.is_some() { meaning } else { Meaning::Nothing }, 0);
    }
}

fn name(tenure: &Tenure) -> v1::TopicPartition {
    v1::TopicPartition { topic: tenure.topic.clone(), partition: Some(tenure.cursor.target.id.index) }
}
