//! A member's side of the protocol, with no I/O and no clock: responses go in, and events and requests come out.
//!
//! Changes of ownership are handed out ahead of the records that wait, and the waiting records of a partition that
//! leaves are dropped. So a hand-over takes one step of the application, however much is buffered.
//!
//! Commits always name their offsets. A `Progress` only makes room in the window and shows life, and is sent only while
//! the application is asking for records.

mod holdings;
mod receive;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use skidway_proto::v1;
use skidway_proto::v1::subscribe_request::Request;
use tokio::time::Instant;

use self::holdings::{Holdings, Mark};
use crate::consumer::Run;
use crate::{End, Error, ErrorCode, GroupEvent, GroupOffset, Result, StoredRecord, TopicPartition};

/// The least time between automatic commits once one has failed.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Rules {
    /// `None` for manual commits.
    pub commit_interval: Option<Duration>,
    /// How often to show life while the application works through a response.
    pub heartbeat: Duration,
    /// Where to stop, if anywhere.
    pub ends: Option<BTreeMap<TopicPartition, End>>,
}

/// What is waiting to be handed out of one response.
struct Delivery {
    sequence: u64,
    key: TopicPartition,
    content: Content,
}

enum Content {
    /// With the place after them, which in a compacted log can lie beyond the last.
    Records(Box<Run>, Mark),
    /// A gap or a rewind, with the offset at which to go on or the error with which to stop.
    Jump(GroupEvent, Result<u64>),
}

/// A `Revoked` response that has not been answered.
struct Revocation {
    sequence: u64,
    partitions: Vec<TopicPartition>,
    /// Whether the application has been told.
    is_announced: bool,
}

/// What lasts only as long as one stream.
#[derive(Default)]
struct Stream {
    is_joined: bool,
    /// No more partitions are on their way to this member.
    has_full_share: bool,
    /// The sequence of the last response, and that of the last `Progress`.
    received: u64,
    reported: u64,
    deliveries: VecDeque<Delivery>,
    revocations: VecDeque<Revocation>,
    /// The offsets of the commits that are not answered yet, by id.
    commits: BTreeMap<u64, Vec<GroupOffset>>,
    outbox: Vec<Request>,
}

pub(super) struct Member {
    rules: Rules,
    /// The last that it was given.
    pub id: String,
    stream: Stream,
    holdings: Holdings,
    /// `Assigned` and `Lost` events.
    notices: VecDeque<GroupEvent>,
    /// A partition that was lost with uncommitted records, of which the application has not been told.
    forfeited: Option<TopicPartition>,
    /// Ends the reading, although the stream may still take commits.
    failure: Option<Error>,
    last_commit_id: u64,
    /// The commit that the application waits for, and its outcome.
    awaited: Option<(u64, Option<Result<()>>)>,
    /// Whether an automatic commit may have something to say.
    is_ahead: bool,
    next_commit: Instant,
    next_beat: Instant,
}

impl Member {
    pub fn new(rules: Rules, now: Instant) -> Self {
        Self {
            rules,
            id: String::new(),
            stream: Stream::default(),
            holdings: Holdings::default(),
            notices: VecDeque::new(),
            forfeited: None,
            failure: None,
            last_commit_id: 0,
            awaited: None,
            is_ahead: false,
            next_commit: now,
            next_beat: now,
        }
    }

    pub fn is_joined(&self) -> bool {
        self.stream.is_joined
    }

    pub fn commits_by_itself(&self) -> bool {
        self.rules.commit_interval.is_some()
    }

    pub fn ends(&self) -> Option<&BTreeMap<TopicPartition, End>> {
        self.rules.ends.as_ref()
    }

    pub fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.holdings.keys()
    }

    /// Whether it stops at the end, and has handed out everything up to there.
    pub fn is_done(&self) -> bool {
        let Stream { has_full_share, deliveries, .. } = &self.stream;
        self.rules.ends.is_some() && *has_full_share && deliveries.is_empty() && self.holdings.has_received_all()
    }

    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    /// The application has finished with every record that it has been handed.
    #[inline]
    pub fn finish(&mut self) {
        self.is_ahead |= self.holdings.finish();
    }

    /// The application has given up on the records that it has not finished, so losing them is no failure.
    pub fn abandon(&mut self) {
        self.holdings.abandon();
    }

    /// The next event, if one is waiting. Asking says that the application has finished with all before it.
    pub fn next_event(&mut self) -> Result<Option<GroupEvent>> {
        loop {
            self.finish();
            self.check()?;
            if let Some(notice) = self.notices.pop_front() {
                self.forfeited.take_if(|key| matches!(&notice, GroupEvent::Lost(lost) if lost.contains(key)));
                return Ok(Some(notice));
            }
            if let Some(revocation) = self.stream.revocations.front_mut() {
                if !std::mem::replace(&mut revocation.is_announced, true) && !revocation.partitions.is_empty() {
                    return Ok(Some(GroupEvent::Revoked(revocation.partitions.clone())));
                }
                self.release();
                continue;
            }
            if let Some(record) = self.next_record()? {
                return Ok(Some(GroupEvent::Record(record)));
            }
            let Some(Delivery { key, content, .. }) = self.stream.deliveries.front() else { return Ok(None) };
            let (mark, event) = match content {
                Content::Records(_, end) => (*end, None),
                Content::Jump(event, Ok(offset)) => (Mark { offset: *offset, last_epoch: None }, Some(event.clone())),
                // It stays in the queue, since a Progress beyond it would end the stream before the last commit.
                Content::Jump(event, Err(error)) => {
                    self.failure = Some(error.clone());
                    return Ok(Some(event.clone()));
                }
            };
            self.holdings.hand_out(key, mark);
            self.stream.deliveries.pop_front();
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    /// The next record of the response that is being handed out, unless something else must come first.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<StoredRecord>> {
        self.check()?;
        let Some(Delivery { key, content: Content::Records(run, _), .. }) = self
            .stream
            .deliveries
            .front_mut()
            .filter(|_| self.notices.is_empty() && self.stream.revocations.is_empty())
        else {
            return Ok(None);
        };
        let record = run.next().inspect_err(|error| self.failure = Some(error.clone()))?;
        if let Some(record) = &record {
            self.holdings.hand_out(key, Mark { offset: record.offset + 1, last_epoch: Some(record.leader_epoch) });
        }
        Ok(record)
    }

    /// Gives up the partitions of the oldest revocation.
    fn release(&mut self) {
        let Some(Revocation { sequence, partitions, .. }) = self.stream.revocations.pop_front() else { return };
        if self.commits_by_itself() {
            self.send_commit(self.holdings.uncommitted());
        }
        for key in &partitions {
            self.holdings.give_up(key);
        }
        self.stream.outbox.push(Request::Release(v1::Release { sequence }));
    }

    /// The offsets of all that is finished and not known to be committed.
    pub fn uncommitted(&self) -> Vec<GroupOffset> {
        self.holdings.uncommitted()
    }

    /// Fails if records were handed out that can no longer be committed, and the application does not know yet.
    pub fn check_nothing_forfeited(&self) -> Result<()> {
        self.forfeited.as_ref().map_or(Ok(()), |key| Err(fenced(key)))
    }

    /// Starts a commit whose outcome [`Self::commit_outcome`] gives.
    pub fn begin_commit(&mut self, offsets: Vec<GroupOffset>) {
        // A partition that has come back since it was lost is not the one that the application has in mind.
        let is_news = |key: &TopicPartition| {
            self.notices.iter().any(|notice| matches!(notice, GroupEvent::Lost(lost) if lost.contains(key)))
        };
        let foreign = offsets.iter().map(GroupOffset::key).find(|key| !self.holdings.owns(key) || is_news(key));
        self.awaited = Some(match foreign {
            Some(key) => (0, Some(Err(fenced(&key)))),
            None => self.send_commit(offsets).map_or((0, Some(Ok(()))), |id| (id, None)),
        });
    }

    pub fn commit_outcome(&mut self) -> Option<Result<()>> {
        self.awaited.take_if(|(_, outcome)| outcome.is_some())?.1
    }

    fn send_commit(&mut self, offsets: Vec<GroupOffset>) -> Option<u64> {
        if offsets.is_empty() {
            return None;
        }
        self.last_commit_id += 1;
        let id = self.last_commit_id;
        let wire = offsets.iter().cloned().map(GroupOffset::into_wire).collect();
        self.stream.outbox.push(Request::Commit(v1::Commit { id, offsets: wire }));
        self.stream.commits.insert(id, offsets);
        Some(id)
    }

    /// The requests that are due. Call it only while the application is at work, since they say that it is.
    #[inline]
    pub fn requests(&mut self, now: Instant) -> impl Iterator<Item = Request> {
        if self.commit_due().is_some_and(|due| due <= now) {
            self.is_ahead = false;
            self.next_commit = now + self.rules.commit_interval.unwrap_or_default();
            self.send_commit(self.holdings.uncommitted());
        }
        let Stream { deliveries, revocations, received, reported, .. } = &self.stream;
        let oldest = [deliveries.front().map(|one| one.sequence), revocations.front().map(|one| one.sequence)];
        let sequence = oldest.into_iter().flatten().min().map_or(*received, |oldest| oldest.saturating_sub(1));
        if sequence > *reported || self.beat_due().is_some_and(|due| due <= now) {
            (self.stream.reported, self.next_beat) = (sequence, now + self.rules.heartbeat);
            self.stream.outbox.push(Request::Progress(v1::Progress { sequence, commit: false }));
        }
        self.stream.outbox.drain(..)
    }

    /// When [`Self::requests`] will have more, if nothing else happens.
    pub fn next_due(&self) -> Option<Instant> {
        self.commit_due().into_iter().chain(self.beat_due()).min()
    }

    fn commit_due(&self) -> Option<Instant> {
        (self.commits_by_itself() && self.is_ahead && self.stream.commits.is_empty()).then_some(self.next_commit)
    }

    fn beat_due(&self) -> Option<Instant> {
        (self.stream.reported < self.stream.received).then_some(self.next_beat)
    }
}

fn fenced(key: &TopicPartition) -> Error {
    let message = format!("this member does not own {key} any more; its uncommitted records will be delivered again");
    Error::new(ErrorCode::MemberFenced, message)
}
