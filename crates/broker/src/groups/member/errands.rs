//! What the coordinator is to do for a member, in the order in which the client asked.
//!
//! One commit is in flight at a time, and stands for all those at the head of the queue, with the last offset for each
//! partition. After an interruption it is sent again with whatever has joined it, so no retry moves an offset back.

use std::collections::{BTreeMap, VecDeque};

use skidway_group::{Message, Position};
use skidway_model::{Error, Offset, PartitionId};
use skidway_proto::v1;
use tokio_util::sync::CancellationToken;

use super::fenced;
use super::tether::Tether;

/// What a commit, and each offset in it, is charged besides its text.
const ITEM_BYTES: usize = 128;

pub enum Errand {
    Commit(Vec<(PartitionId, Position)>, Purpose),
    /// A commit that waits only for its turn to be answered.
    Refuse(Purpose, Error),
    Release(Vec<PartitionId>),
    Leave,
}

pub enum Purpose {
    /// The client asked.
    Answer {
        id: u64,
        offsets: Vec<v1::GroupOffset>,
        /// What its Progress had passed, which is to be tried again if this fails.
        covered: Vec<(PartitionId, Position)>,
        /// What its Commit named, which is not.
        chosen: Vec<(PartitionId, Offset)>,
    },
    /// It fixes where reading begins, unless the token is cancelled.
    Start(PartitionId, CancellationToken),
}

#[derive(Default)]
pub struct Errands {
    queue: VecDeque<Errand>,
    /// How many at the head have been sent.
    in_flight: usize,
    size_bytes: usize,
}

impl Errands {
    pub fn push(&mut self, errand: Errand) {
        self.size_bytes += errand.size_bytes();
        self.queue.push_back(errand);
    }

    /// Of the commits that the client waits to hear of.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Sends what can be sent. Returns early with each commit that has failed without the coordinator's word.
    pub fn run(&mut self, tether: &mut Tether) -> Option<(Purpose, Error)> {
        loop {
            let head = self.queue.front()?;
            if !tether.is_idle() && !matches!(head, Errand::Refuse(..)) {
                if self.in_flight > 0 || !tether.is_ready() {
                    return None;
                }
                match head {
                    Errand::Release(partitions) => tether.say(Message::Release(partitions.clone())),
                    Errand::Leave => {
                        self.in_flight = 1;
                        tether.say(Message::Leave);
                        return None;
                    }
                    _ => {
                        tether.say(self.merge_commits());
                        return None;
                    }
                }
            }
            self.in_flight = 0;
            match self.pop()? {
                Errand::Refuse(purpose, error) => return Some((purpose, error)),
                Errand::Commit(_, purpose) => {
                    let error = fenced("the member lost its partitions before the coordinator answered the commit");
                    return Some((purpose, error.with_unknown_outcome()));
                }
                Errand::Release(_) | Errand::Leave => {}
            }
        }
    }

    /// The coordinator has answered the commit in flight, which stood for these.
    pub fn finish_commit(&mut self) -> Vec<Purpose> {
        let count = std::mem::take(&mut self.in_flight);
        let purpose = |errand| if let Errand::Commit(_, purpose) = errand { Some(purpose) } else { None };
        std::iter::from_fn(|| self.pop()).take(count).filter_map(purpose).collect()
    }

    /// What is in flight must be sent again.
    pub fn repeat(&mut self) {
        self.in_flight = 0;
    }

    fn merge_commits(&mut self) -> Message {
        let mut latest = BTreeMap::new();
        for errand in &self.queue {
            let Errand::Commit(positions, _) = errand else { break };
            latest.extend(positions.iter().cloned());
            self.in_flight += 1;
        }
        Message::Commit(latest.into_iter().collect())
    }

    fn pop(&mut self) -> Option<Errand> {
        self.queue.pop_front().inspect(|errand| self.size_bytes -= errand.size_bytes())
    }
}

impl Errand {
    fn size_bytes(&self) -> usize {
        match self {
            Self::Commit(_, Purpose::Answer { offsets, .. }) | Self::Refuse(Purpose::Answer { offsets, .. }, _) => {
                answer_bytes(offsets)
            }
            _ => 0,
        }
    }
}

pub fn answer_bytes(offsets: &[v1::GroupOffset]) -> usize {
    ITEM_BYTES + offsets.iter().map(|offset| ITEM_BYTES + offset.topic.len() + offset.metadata.len()).sum::<usize>()
}
