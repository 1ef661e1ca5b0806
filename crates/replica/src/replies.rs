//! The leader's replies: sending each follower what its latest fetch showed it to lack.
//!
//! Records in memory are sent at once. Others are read with no lock held, and sent only if the follower is still in the
//! round that asked for them (R3).

use skidway_model::{NodeId, Now, Offset};
use skidway_storage::{Frames, Read, RestartPoint};

use crate::progress::{Hold, Progress, Sending};
use crate::replica::Role;
use crate::{Load, Loaded, Marks, Peer, Replica, Reply, ReplyBody};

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

impl Replica {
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

    /// Whether the follower is to get no records until something changes.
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
