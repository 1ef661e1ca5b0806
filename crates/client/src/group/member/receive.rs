//! What each response, and the end of a stream, does to a member.

use skidway_model::Offset;
use skidway_proto::v1;
use skidway_proto::v1::subscribe_response::Event;
use tokio::time::Instant;

use super::holdings::Mark;
use super::{Content, Delivery, Member, RETRY_PAUSE, Revocation, Stream};
use crate::consumer::Run;
use crate::{Error, ErrorCode, GroupEvent, GroupGap, GroupOffset, GroupRewind, Result, TopicPartition};

impl Member {
    pub fn receive(&mut self, response: v1::SubscribeResponse, now: Instant) {
        let sequence = response.sequence;
        self.stream.received = sequence;
        match response.event {
            Some(Event::Joined(joined)) => (self.id, self.stream.is_joined) = (joined.member_id, true),
            Some(Event::Assigned(assigned)) => self.assigned(assigned),
            Some(Event::Records(records)) => self.records(sequence, records),
            Some(Event::Gap(gap)) => self.gap(sequence, gap),
            Some(Event::Rewind(rewind)) => self.rewind(sequence, rewind),
            Some(Event::Revoked(revoked)) => self.revoked(sequence, revoked),
            Some(Event::Committed(committed)) => self.committed(committed, now),
            None => {}
        }
    }

    /// The stream is over, and with it the membership.
    pub fn disconnect(&mut self, cause: &Error) {
        if let Some((_, outcome @ None)) = &mut self.awaited {
            *outcome = Some(Err(cause.clone().with_unknown_outcome()));
        }
        self.stream = Stream::default();
        self.lose(self.holdings.keys().cloned().collect());
    }

    fn assigned(&mut self, assigned: v1::Assigned) {
        self.stream.has_full_share = assigned.pending == 0;
        let starts: Vec<_> = assigned.partitions.into_iter().map(GroupOffset::from_wire).collect();
        // A name that is held already belongs to a topic that has been deleted and created again.
        let replaced = starts.iter().map(GroupOffset::key).filter(|key| self.holdings.owns(key)).collect();
        self.lose(replaced);
        for start in &starts {
            // A partition that was added after the ends were taken had no records then.
            let end = self.ends().map_or(u64::MAX, |ends| ends.get(&start.key()).map_or(0, |end| end.offset));
            self.holdings.gain(start, end);
        }
        if !starts.is_empty() {
            self.notices.push_back(GroupEvent::Assigned(starts));
        }
    }

    fn records(&mut self, sequence: u64, records: v1::GroupRecords) {
        let key = TopicPartition::new(records.topic, records.partition.unwrap_or_default());
        let set = records.record_set.unwrap_or_default();
        let Some(offsets) = self.holdings.receive(&key, set.next_offset) else { return };
        let end = Mark { offset: offsets.end, last_epoch: set.last_epoch.filter(|_| offsets.end == set.next_offset) };
        let run = Run::new(key.topic.clone(), key.partition, offsets, set.batches);
        self.stream.deliveries.push_back(Delivery { sequence, key, content: Content::Records(Box::new(run), end) });
    }

    fn gap(&mut self, sequence: u64, gap: v1::GroupGap) {
        let key = TopicPartition::new(gap.topic, gap.partition.unwrap_or_default());
        let (v1::Gap { from_offset, to_offset }, resume_offset) = (gap.gap.unwrap_or_default(), gap.resume_offset);
        if !self.holdings.wants_more(&key) {
            return;
        }
        let failure = || {
            let message = format!(
                "the group is at offset {from_offset} of {key}, which now starts at {to_offset}; move the group with \
                 `skidway group seek`, or choose another policy for gaps"
            );
            Error::new(ErrorCode::OffsetDeleted, message).with_offset(Offset(to_offset))
        };
        let outcome = resume_offset.ok_or_else(failure);
        let TopicPartition { topic, partition } = key.clone();
        let gap = GroupGap { topic, partition, from_offset, to_offset, resume_offset };
        self.jump(sequence, key, GroupEvent::Gap(gap), outcome);
    }

    fn rewind(&mut self, sequence: u64, rewind: v1::GroupRewind) {
        let v1::GroupRewind { topic, partition, from_offset, resume_offset, cause } = rewind;
        let key = TopicPartition::new(topic, partition.unwrap_or_default());
        let cause = Error::from(cause.unwrap_or_default());
        let outcome = resume_offset.ok_or_else(|| cause.clone());
        let TopicPartition { topic, partition } = key.clone();
        let rewind = GroupRewind { topic, partition, from_offset, resume_offset, cause };
        self.jump(sequence, key, GroupEvent::Rewind(rewind), outcome);
    }

    fn jump(&mut self, sequence: u64, key: TopicPartition, event: GroupEvent, outcome: Result<u64>) {
        if let Ok(offset) = outcome {
            self.holdings.jump(&key, offset);
        }
        self.stream.deliveries.push_back(Delivery { sequence, key, content: Content::Jump(event, outcome) });
    }

    fn revoked(&mut self, sequence: u64, revoked: v1::Revoked) {
        let mut partitions: Vec<_> = revoked.partitions.into_iter().map(TopicPartition::from_wire).collect();
        partitions.retain(|key| self.holdings.owns(key));
        self.stream.deliveries.retain(|delivery| !partitions.contains(&delivery.key));
        if revoked.lost {
            // An Assigned will say what its share is now.
            self.stream.has_full_share = false;
            self.lose(partitions);
        } else {
            self.stream.revocations.push_back(Revocation { sequence, partitions, is_announced: false });
        }
    }

    fn lose(&mut self, partitions: Vec<TopicPartition>) {
        for key in &partitions {
            if self.holdings.give_up(key) {
                self.forfeited.get_or_insert_with(|| key.clone());
            }
        }
        self.stream.revocations.retain_mut(|revocation| {
            revocation.partitions.retain(|key| self.holdings.owns(key));
            !revocation.partitions.is_empty()
        });
        if !partitions.is_empty() {
            self.notices.push_back(GroupEvent::Lost(partitions));
        }
    }

    fn committed(&mut self, committed: v1::Committed, now: Instant) {
        let Some(offsets) = self.stream.commits.remove(&committed.id) else { return };
        let outcome = committed.error.map_or(Ok(()), |error| Err(Error::from(error)));
        if outcome.is_ok() {
            offsets.iter().for_each(|place| self.holdings.note_committed(place));
        }
        match (&mut self.awaited, outcome) {
            (Some((id, awaited)), outcome) if *id == committed.id => *awaited = Some(outcome),
            (_, Ok(())) => {}
            (_, Err(error)) if error.is_retriable() || error.code == ErrorCode::MemberFenced => {
                tracing::debug!(%error, "a commit failed");
                (self.is_ahead, self.next_commit) = (true, self.next_commit.max(now + RETRY_PAUSE));
            }
            (_, Err(error)) if self.rules.commit_interval.is_some() => self.fail(error),
            // The application stopped waiting for it.
            (_, Err(_)) => {}
        }
    }
}
