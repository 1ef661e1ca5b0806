//! The leader's side of replication: checking fetches, and sending followers what they lack.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use skidway_model::control::LogEnd;
use skidway_model::settings::TopicSettings;
use skidway_model::{Moment, NodeId, Now, Offset};
use skidway_storage::{Frames, Log, Read, RestartPoint};

use crate::copying::Handover;
use crate::isr::Proposal;
use crate::produce::Waiter;
use crate::progress::{Hold, Progress, Sending};
use crate::replica::Role;
use crate::{Cleaning, Fetch, Load, Loaded, Marks, Peer, Replica, Reply, ReplyBody};

pub(crate) struct Leader {
    /// The end offset when this epoch began.
    pub epoch_start: Offset,
    /// When this epoch began. A follower that has never fetched is late from then.
    pub since: Moment,
    pub followers: BTreeMap<NodeId, Progress>,
    pub proposal: Option<Proposal>,
    pub waiters: VecDeque<Waiter>,
    pub handover: Option<Handover>,
}

/// What to send a follower next.
pub enum NextReply {
    Ready(Reply),
    /// It must be read from disk first, and then passed to [`Replica::finish_reply`].
    Load(ReplyLoad),
}

pub struct ReplyLoad {
    to: Addressee,
    load: Load<Payload>,
    is_backlog: bool,
}

pub struct ReplyLoaded(Addressee, Loaded<Payload>);

/// The fetch that a read was made for.
#[derive(Clone, Copy, PartialEq)]
struct Addressee {
    peer: Peer,
    round: u64,
    offset: Offset,
}

enum Payload {
    Frames(Frames),
    Restart(RestartPoint),
}

impl ReplyLoad {
    /// Blocks on the disk.
    pub fn run(self) -> ReplyLoaded {
        ReplyLoaded(self.to, self.load.run())
    }

    /// Whether no commit waits for this read: the follower lacks committed records, so it cannot join the ISR, and the
    /// ISR is large enough without it.
    pub fn is_backlog(&self) -> bool {
        self.is_backlog
    }
}

impl ReplyLoaded {
    /// Of the records that were read.
    pub fn size_bytes(&self) -> usize {
        match self.1.peek() {
            Some(Payload::Frames(frames)) => frames.size_bytes(),
            Some(Payload::Restart(_)) | None => 0,
        }
    }
}

impl Leader {
    pub fn new(epoch_start: Offset, since: Moment) -> Self {
        Self {
            epoch_start,
            since,
            followers: BTreeMap::new(),
            proposal: None,
            waiters: VecDeque::new(),
            handover: None,
        }
    }

    pub fn progress(&mut self, node: NodeId) -> &mut Progress {
        self.followers.entry(node).or_insert_with(|| Progress::new(self.since))
    }

    pub fn on_tick(&mut self, stall: Duration) {
        self.since = self.since.plus(stall);
        for progress in self.followers.values_mut() {
            progress.excuse(stall);
            progress.hold.take_if(|hold| *hold == Hold::UntilTick);
        }
    }
}

impl Replica {
    pub fn on_fetch(&mut self, peer: Peer, fetch: Fetch, now: Now) {
        let state = &self.assignment.state;
        if peer.node == self.node || fetch.leader_epoch < state.leader_epoch {
            return;
        }
        let is_known = state.replicas.contains(&peer.node);
        if !is_known && fetch.partition_epoch <= state.partition_epoch {
            return;
        }
        let leader = match &mut self.role {
            Role::Leader(leader) if fetch.leader_epoch == state.leader_epoch && is_known => leader,
            // The follower heard of the election, or of the move that adds it, first. Its fetch counts for nothing until
            // this replica has too (R3).
            _ => {
                let kept = self.early_fetches.entry(peer.node).or_insert((peer, fetch));
                if recency(peer, &fetch) > recency(kept.0, &kept.1) {
                    *kept = (peer, fetch);
                }
                return;
            }
        };
        let may_recopy = leader.may_recopy(peer.node, state);
        let progress = leader.progress(peer.node);
        if progress.latest.is_some_and(|(known, latest)| recency(peer, &fetch) <= recency(known, &latest)) {
            return;
        }
        let same_round = progress.latest.is_some_and(|(known, latest)| (known, latest.round) == (peer, fetch.round));
        progress.latest = Some((peer, fetch));
        let verdict = compare(&self.log, fetch.end);
        if !same_round {
            // The follower may have lost what an earlier round vouched for.
            progress.durable = Offset(0);
            progress.cleaning = Cleaning::default();
            progress.sending = verdict;
            progress.hold = None;
        }
        // A member that is a moment ahead has removed only what was due before the minimum was raised.
        progress.lacks_held = (progress.lacks_held || !state.isr.contains(&peer.node))
            && lacks_held(&self.log, fetch.start, &self.assignment.settings, now);
        if let Sending::Records { next, .. } = progress.sending
            && progress.lacks_held
            && may_recopy
        {
            progress.sending = Sending::Restart { end: next };
        }
        if progress.is_streaming() && matches!(verdict, Sending::Records { .. }) {
            progress.record(fetch.durable.min(fetch.end.offset), self.log.end_offset(), now.moment);
            progress.cleaning = fetch.cleaning;
        }
        self.lead(now);
    }

    /// The follower's stream has ended.
    pub fn on_disconnect(&mut self, node: NodeId, now: Now) {
        self.early_fetches.remove(&node);
        if let Role::Leader(leader) = &mut self.role
            && let Some(progress) = leader.followers.get_mut(&node)
        {
            progress.refresh(self.log.end_offset(), now.moment);
            progress.sending = Sending::Nothing;
        }
    }

    /// The followers for which [`Self::next_reply`] has something.
    pub fn followers_to_serve(&self) -> impl Iterator<Item = NodeId> {
        let followers = self.leading().into_iter().flat_map(|leader| &leader.followers);
        followers.filter(|(_, progress)| self.has_news(progress)).map(|(node, _)| *node)
    }

    fn has_news(&self, progress: &Progress) -> bool {
        progress.hold.is_none()
            && match progress.sending {
                Sending::Nothing => false,
                Sending::Divergence { .. } | Sending::Restart { .. } => true,
                Sending::Records { next, told } => {
                    told != Some(self.marks()) || (next < self.log.end_offset() && !self.is_held_back(progress))
                }
            }
    }

    /// Whether the follower is to get no records for now.
    fn is_held_back(&self, progress: &Progress) -> bool {
        progress.is_paused() || self.allowance(progress) == Some(0)
    }

    /// The next reply for a follower, with at most about `max_bytes` of records.
    pub fn next_reply(&mut self, node: NodeId, max_bytes: usize) -> Option<NextReply> {
        let Role::Leader(leader) = &self.role else { return None };
        let progress = leader.followers.get(&node).filter(|progress| self.has_news(progress))?;
        let (peer, fetch) = progress.latest?;
        let to = |offset| Addressee { peer, round: fetch.round, offset };
        let (to, load) = match progress.sending {
            Sending::Nothing => return None,
            Sending::Divergence { epoch, end } => {
                return self.send(to(fetch.end.offset), ReplyBody::Diverging { epoch, end }).map(NextReply::Ready);
            }
            Sending::Records { next, .. } if next >= self.log.base_offset() => {
                let below = if self.is_held_back(progress) { next } else { self.log.end_offset() };
                let max_bytes = self.allowance(progress).map_or(max_bytes, |allowance| allowance.min(max_bytes));
                match self.log.read(next, below, max_bytes) {
                    Read::Ready(frames) => return self.send_frames(to(next), frames).map(NextReply::Ready),
                    Read::Disk(plan) => (to(next), self.load(move || plan.run().map(Payload::Frames))),
                }
            }
            Sending::Records { next: end, .. } | Sending::Restart { end } => {
                let plan = self.log.restart_point();
                (to(end), self.load(move || plan.run().map(Payload::Restart)))
            }
        };
        self.addressed(to)?.hold = Some(Hold::Loading);
        let is_backlog = to.offset < self.log.high_watermark() && self.assignment.state.has_min_isr();
        Some(NextReply::Load(ReplyLoad { to, load, is_backlog }))
    }

    /// The reply that a read was made for, unless events have overtaken it (R3).
    pub fn finish_reply(&mut self, ReplyLoaded(to, loaded): ReplyLoaded, now: Now) -> Option<Reply> {
        if loaded.leader_epoch() != self.assignment.state.leader_epoch {
            return None;
        }
        let payload = self.accept(loaded, now);
        let progress = self.addressed(to).filter(|progress| progress.hold == Some(Hold::Loading))?;
        progress.hold = payload.is_err().then_some(Hold::UntilTick);
        match payload.ok().flatten().filter(|_| progress.sending != Sending::Nothing)? {
            Payload::Frames(frames) => self.send_frames(to, frames),
            Payload::Restart(point) => self.send(to, ReplyBody::Restart(point)),
        }
    }

    /// The follower's progress, if it is still in the round that `to` belongs to.
    fn addressed(&mut self, to: Addressee) -> Option<&mut Progress> {
        let Role::Leader(leader) = &mut self.role else { return None };
        let progress = leader.followers.get_mut(&to.peer.node)?;
        progress.latest.is_some_and(|(peer, fetch)| (peer, fetch.round) == (to.peer, to.round)).then_some(progress)
    }

    fn send_frames(&mut self, to: Addressee, frames: Frames) -> Option<Reply> {
        if self.allowance(self.leading()?.followers.get(&to.peer.node)?).is_some() {
            self.addressed(to)?.allowance -= frames.size_bytes() as i64;
        }
        self.send(to, ReplyBody::Records { frames, marks: self.marks() })
    }

    fn send(&mut self, to: Addressee, body: ReplyBody) -> Option<Reply> {
        let told = Some(self.marks());
        self.addressed(to)?.sending = match &body {
            ReplyBody::Records { frames, .. } => {
                Sending::Records { next: frames.end_offset().unwrap_or(to.offset), told }
            }
            ReplyBody::Diverging { .. } | ReplyBody::Restart(_) => Sending::Nothing,
        };
        Some(Reply { leader_epoch: self.assignment.state.leader_epoch, round: to.round, offset: to.offset, body })
    }

    fn marks(&self) -> Marks {
        Marks {
            high_watermark: self.log.high_watermark(),
            start: self.log.start_offset(),
            active_base: self.log.active_base_offset(),
            cleaning: self.chores.cleaning,
        }
    }
}

/// Orders one follower's fetches by when they were sent. Every part only rises while those before it stay the same.
fn recency(peer: Peer, fetch: &Fetch) -> impl Ord + use<> {
    (peer.epoch, fetch.round, fetch.partition_epoch, fetch.end.offset, fetch.durable, fetch.cleaning)
}

/// Whether a follower that starts at `start` has deleted records that must stay. It was cut off when the minimum was
/// raised, and as a leader it would have the others delete them too.
fn lacks_held(log: &Log, start: Offset, settings: &TopicSettings, now: Now) -> bool {
    let lacking = log.spans().take_while(|span| span.base_offset < start).last();
    start > log.start_offset()
        && lacking.is_some_and(|span| {
            // Each replica moves through a segment by its own clock under a ceiling, which takes nothing protected.
            let is_ceilings = settings.ceiling().is_some() && start < span.end_offset;
            settings
                .minimum
                .protects(if is_ceilings { span.first_append_time } else { span.last_append_time }, now.wall)
        })
}

/// What a follower whose log ends there needs (R2, R14).
fn compare(log: &Log, end: LogEnd) -> Sending {
    if end.offset < log.base_offset() {
        return Sending::Restart { end: end.offset };
    }
    let agrees = Sending::Records { next: end.offset, told: None };
    match end.last_epoch.and_then(|last| log.epoch_end(last)) {
        Some((epoch, stop)) if Some(epoch) == end.last_epoch && end.offset <= stop => agrees,
        Some((epoch, stop)) => Sending::Divergence { epoch: Some(epoch), end: stop },
        None if end.last_epoch.is_none() && end.offset == log.base_offset() => agrees,
        None => Sending::Divergence { epoch: None, end: Offset(0) },
    }
}
