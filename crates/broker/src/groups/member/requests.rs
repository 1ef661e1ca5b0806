//! What a member says after its Join.

use std::collections::BTreeSet;

use skidway_group::{GroupOffset, Position, check_commit_size};
use skidway_model::{ErrorCode, Offset, PartitionId, Result};
use skidway_proto::v1;
use skidway_proto::v1::subscribe_request::Request;

use super::errands::{Errand, Purpose};
use super::outlet::Meaning;
use super::{Session, fenced};
use crate::api::invalid;
use crate::groups::service::{parse_offset, show_offset};

impl Session {
    /// An error ends the stream.
    pub(super) fn on_request(&mut self, request: v1::SubscribeRequest) -> Result<()> {
        match request.request {
            Some(Request::Progress(progress)) => self.on_progress(progress)?,
            Some(Request::Commit(commit)) => self.on_commit(commit)?,
            Some(Request::Release(release)) => {
                let partitions = self.outlet.take_revoked(release.sequence);
                self.give_up(partitions);
            }
            Some(Request::Join(_)) => return Err(invalid("a stream takes one Join; open another for another member")),
            None => return Err(invalid("the message is empty, or of a kind that this broker does not know")),
        }
        Ok(())
    }

    /// Lets partitions go, after every commit that has been asked for so far.
    pub(super) fn give_up(&mut self, partitions: Vec<PartitionId>) {
        if partitions.is_empty() {
            return;
        }
        let gone: BTreeSet<_> = partitions.iter().collect();
        self.outlet.disown(|id| gone.contains(id));
        for id in gone {
            if let Some(tenure) = self.reading.tenures.remove(id).filter(|tenure| tenure.announced) {
                self.names.remove(&(tenure.topic.clone(), id.index));
            }
            self.handled.remove(id);
        }
        self.errands.push(Errand::Release(partitions));
        let mut withheld = std::mem::take(&mut self.withheld);
        withheld.retain(|(id, _)| self.reading.tenures.contains_key(id));
        if !withheld.is_empty() {
            self.announce(withheld);
        }
    }

    /// A commit has failed, so the next Progress that commits is to cover this again.
    pub(super) fn reopen(&mut self, id: PartitionId, position: Position) {
        if self.retract(id, position.offset) {
            self.handled.entry(id).or_insert(position);
        }
    }

    /// Stops counting on a commit that has failed. Returns whether it was the partition's last.
    pub(super) fn retract(&mut self, id: PartitionId, offset: Offset) -> bool {
        let tenure = self.reading.tenures.get_mut(&id);
        tenure.and_then(|tenure| tenure.committed.take_if(|last| *last == offset)).is_some()
    }

    fn on_progress(&mut self, progress: v1::Progress) -> Result<()> {
        let (mut revoked, mut forfeited) = (Vec::new(), false);
        for meaning in self.outlet.pass(progress.sequence)? {
            match meaning {
                Meaning::Nothing => {}
                Meaning::Handled(id, position) => _ = self.handled.insert(id, position),
                Meaning::Rewound(id, position) => {
                    self.reading.tenures.entry(id).and_modify(|tenure| tenure.committed = None);
                    self.handled.insert(id, position);
                }
                Meaning::Forfeited => forfeited = true,
                Meaning::GivesUp(partitions) => revoked.extend(partitions),
            }
        }
        if progress.commit {
            self.commit_handled(progress.sequence, forfeited);
        }
        self.give_up(revoked);
        if self.doom.as_ref().is_some_and(|(sequence, _)| *sequence <= progress.sequence) {
            self.close(Ok(()));
        }
        Ok(())
    }

    fn commit_handled(&mut self, id: u64, forfeited: bool) {
        let (mut covered, mut offsets) = (Vec::new(), Vec::new());
        for (partition, position) in std::mem::take(&mut self.handled) {
            // A Commit may have gone further already.
            let tenure = self.reading.tenures.get_mut(&partition);
            let Some(tenure) = tenure.filter(|tenure| tenure.committed < Some(position.offset)) else { continue };
            tenure.committed = Some(position.offset);
            offsets.push(show_offset(GroupOffset::new(&tenure.topic, partition.index, position.clone())));
            covered.push((partition, position));
        }
        if !covered.is_empty() {
            self.errands
                .push(Errand::Commit(covered.clone(), Purpose::Answer { id, offsets, covered, chosen: Vec::new() }));
        } else if forfeited {
            let error = fenced("the member has lost the partitions of those records; nothing was committed");
            self.errands.push(Errand::Refuse(Purpose::Answer { id, offsets, covered, chosen: Vec::new() }, error));
        }
    }

    fn on_commit(&mut self, v1::Commit { id, offsets }: v1::Commit) -> Result<()> {
        check_commit_size(offsets.len())?;
        let answer = |offsets, chosen| Purpose::Answer { id, offsets, covered: Vec::new(), chosen };
        let errand = match self.resolve(&offsets) {
            Ok(positions) => {
                for (id, position) in &positions {
                    self.reading.tenures.entry(*id).and_modify(|tenure| tenure.committed = Some(position.offset));
                }
                let chosen = positions.iter().map(|(id, position)| (*id, position.offset)).collect();
                Errand::Commit(positions, answer(offsets, chosen))
            }
            Err(error) if error.code == ErrorCode::MemberFenced => Errand::Refuse(answer(offsets, Vec::new()), error),
            // Malformed offsets are not worth holding for a client that may never read the answer.
            Err(error) => Errand::Refuse(answer(Vec::new(), Vec::new()), error),
        };
        self.errands.push(errand);
        Ok(())
    }

    /// Commits travel merged, so one that the coordinator would refuse must not spoil the others.
    ///
    /// A name means what the client was told, even if that topic has been deleted. The coordinator drops such offsets.
    fn resolve(&self, offsets: &[v1::GroupOffset]) -> Result<Vec<(PartitionId, Position)>> {
        let resolve = |wire: &v1::GroupOffset| {
            let mut offset = parse_offset(wire.clone())?;
            let GroupOffset { topic, partition: index, .. } = &offset;
            let tenure = self.names.get(&(topic.clone(), *index)).and_then(|id| self.reading.tenures.get(id));
            let tenure = tenure
                .ok_or_else(|| fenced(format!("the member does not own {topic}/{index}; nothing was committed")))?;
            // No leader would serve a reader who claims to have seen an epoch that has not begun.
            offset.last_epoch.take_if(|epoch| *epoch > self.reading.latest_epoch(tenure));
            Ok((tenure.cursor.target.id, offset.position()))
        };
        offsets.iter().map(resolve).collect()
    }
}
