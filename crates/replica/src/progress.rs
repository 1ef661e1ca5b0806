//! What a leader knows of one follower.

use std::time::Duration;

use skidway_model::{LeaderEpoch, Moment, Offset};

use crate::{Cleaning, Fetch, Marks, Peer};

pub(crate) struct Progress {
    /// The latest fetch of this leader epoch, and who sent it.
    pub latest: Option<(Peer, Fetch)>,
    /// The end of what the follower has synced and is known to share with the leader.
    pub durable: Offset,
    pub cleaning: Cleaning,
    /// It came back without records that must stay, and has yet to copy them again.
    pub lacks_held: bool,
    pub sending: Sending,
    /// How many more bytes it may be sent while a move is adding it. A batch is never split, so this can be a debt.
    pub allowance: i64,
    /// A read for this follower is out, or failed and waits for the next tick.
    pub hold: Option<Hold>,
    /// When the leader's end was last somewhere that the follower has since reached.
    caught_up_at: Moment,
    /// The leader's end at an earlier fetch, and when that was.
    target: Option<(Offset, Moment)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sending {
    /// Nothing until the follower opens a new round.
    Nothing,
    Divergence {
        epoch: Option<LeaderEpoch>,
        end: Offset,
    },
    /// The logs agree. `told` is what it was last sent.
    Records {
        next: Offset,
        told: Option<Marks>,
    },
    /// The follower must begin again at the leader's start, and ends here.
    Restart {
        end: Offset,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    Loading,
    UntilTick,
}

impl Progress {
    pub fn new(since: Moment) -> Self {
        Self {
            latest: None,
            durable: Offset(0),
            cleaning: Cleaning::default(),
            lacks_held: false,
            sending: Sending::Nothing,
            allowance: 0,
            hold: None,
            caught_up_at: since,
            target: None,
        }
    }

    /// Whether the follower is connected and its log agrees with the leader's.
    pub fn is_streaming(&self) -> bool {
        matches!(self.sending, Sending::Records { .. })
    }

    pub fn is_paused(&self) -> bool {
        self.latest.is_some_and(|(_, fetch)| fetch.paused)
    }

    /// Counts a fetch that agrees with the leader's log (R5). Under steady load a follower is never at the very end, so
    /// it is measured against where the end was when it fetched before.
    pub fn record(&mut self, durable: Offset, leader_end: Offset, now: Moment) {
        self.durable = self.durable.max(durable);
        if let Some((_, then)) = self.target.take_if(|(end, _)| self.durable >= *end) {
            self.caught_up_at = self.caught_up_at.max(then);
        }
        self.target.get_or_insert((leader_end, now));
        self.refresh(leader_end, now);
    }

    /// On an idle partition, a live stream is enough (R5).
    pub fn refresh(&mut self, leader_end: Offset, now: Moment) {
        if self.is_streaming() && self.durable >= leader_end {
            self.caught_up_at = now;
        }
    }

    /// Starts the follower's allowance afresh, as it joins the ISR.
    pub fn admit(&mut self, now: Moment) {
        self.caught_up_at = now;
    }

    /// Leaves out time that the leader spent stalled (R18).
    pub fn excuse(&mut self, stall: Duration) {
        self.caught_up_at = self.caught_up_at.plus(stall);
    }

    pub fn lag(&self, now: Moment) -> Duration {
        now.since(self.caught_up_at)
    }
}
