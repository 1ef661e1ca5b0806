//! The kinds of fault, and the seeded schedule that turns them into steps. This has no I/O and no clock.
//!
//! A step names its victim by role, such as the leader of the fault's partition. So a seed gives the same steps on
//! every run, whichever node has that role by then.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use clap::ValueEnum;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::target::Harm;

/// Well past the session timeout, so that a pause in writes is ended by the failover and not by the repair.
const LONG_MS: Range<u64> = 6000..7500;
const SHORT_MS: Range<u64> = 1500..3000;
const MOMENT_MS: Range<u64> = 0..500;
const SCRAMBLE_TURNS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    /// Only the load
    None,
    /// SIGKILL a partition's leader
    KillLeader,
    /// Freeze a leader for longer than its session
    FreezeLeader,
    /// Cut a leader off from all nodes, while clients still reach it (needs --compose)
    CutLeader,
    /// Cut a leader off from nodes and clients alike (needs --compose)
    IsolateLeader,
    /// Kill a leader, and each successor as soon as it is elected
    ChaseLeader,
    /// Stop both followers, kill the leader, and go on without it
    StrandLeader,
    /// SIGKILL the broker that coordinates the consumer group
    KillCoordinator,
    /// SIGKILL the active controller
    KillController,
    /// Freeze the active controller
    FreezeController,
    /// Cut the active controller off (needs --compose)
    CutController,
    /// Kill a leader and the active controller together
    KillLeaderAndController,
    /// Kill every controller
    KillControllers,
    /// Kill every node, and start them in any order
    KillAll,
    /// Stop each node gracefully and start it again, one at a time
    RollingRestart,
    /// Overlapping kills, freezes, stops and starts, with no time to recover
    Scramble,
    /// Kill a leader and empty its disk
    WipeLeader,
    /// Kill both followers, then kill the leader and empty its disk
    WipeLoneLeader,
    /// Kill the active controller and empty its disk
    WipeController,
}

impl Kind {
    pub fn cuts(self) -> bool {
        matches!(self, Self::CutLeader | Self::IsolateLeader | Self::CutController)
    }

    pub fn wipes(self) -> bool {
        self.wipes_broker() || self == Self::WipeController
    }

    fn wipes_broker(self) -> bool {
        matches!(self, Self::WipeLeader | Self::WipeLoneLeader)
    }

    /// All that the cluster can be given, and that the promise covers.
    pub fn defaults(in_containers: bool, min_insync_replicas: u32) -> Vec<Self> {
        let is_possible = |kind: &Self| if in_containers { !kind.wipes() } else { !kind.cuts() };
        let is_covered = |kind: &Self| min_insync_replicas > 1 || !kind.wipes_broker();
        let faults = Self::value_variants().iter().copied().filter(|kind| *kind != Self::None);
        faults.filter(is_possible).filter(is_covered).collect()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

/// Whom a step is meant for. Nodes that are already harmed are passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    Leader,
    Follower,
    Coordinator,
    ActiveController,
    /// The node at this place among those left, counting round.
    Any(usize),
    Controllers,
    Everyone,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Harm(Harm, Vec<Aim>),
    /// Repairs the node at this place among the harmed, counting round from the one harmed first.
    Mend(usize),
    Hold(Duration),
    /// Waits a few seconds at most for the partition to be led by a node that is not harmed.
    AwaitLeader,
    /// Repairs everything, and waits until the cluster is whole. Every fault ends with this.
    Recover,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    pub partition: u32,
    pub steps: Vec<Step>,
}

/// Deals every kind once, in a shuffled order, and then again.
pub struct Schedule {
    pub seed: u64,
    dice: Xoshiro256PlusPlus,
    kinds: Vec<Kind>,
    deck: Vec<Kind>,
    partitions: u32,
    in_containers: bool,
}

impl Schedule {
    pub fn new(seed: u64, kinds: Vec<Kind>, partitions: u32, in_containers: bool) -> Self {
        Self { seed, dice: Xoshiro256PlusPlus::seed_from_u64(seed), kinds, deck: Vec::new(), partitions, in_containers }
    }

    /// These two come first in each round, so that a short run measures a failover and shows what weak acks lose. The
    /// death of the group's coordinator follows them.
    fn shuffle(&mut self) {
        self.deck.clone_from(&self.kinds);
        self.deck.shuffle(&mut self.dice);
        self.deck.sort_by_key(|kind| {
            (matches!(kind, Kind::KillLeader | Kind::StrandLeader), *kind == Kind::KillCoordinator)
        });
    }

    fn hold(&mut self, milliseconds: Range<u64>) -> Step {
        Step::Hold(Duration::from_millis(self.dice.random_range(milliseconds)))
    }

    fn place(&mut self) -> usize {
        self.dice.random::<u16>().into()
    }

    fn steps(&mut self, kind: Kind) -> Vec<Step> {
        use Aim::{ActiveController, Follower, Leader};
        use Harm::{Cut, Freeze, Isolate, Kill, Stop, Wipe};
        use Step::{AwaitLeader, Mend, Recover};

        let hit = |harm, aim| Step::Harm(harm, vec![aim]);
        // A dead process's port refuses connections, but a dead container is only silent.
        let down = self.hold(if self.in_containers { LONG_MS } else { SHORT_MS });
        let (long, short) = (self.hold(LONG_MS), self.hold(SHORT_MS));
        let mut steps = match kind {
            Kind::None => vec![short],
            Kind::KillLeader => vec![hit(Kill, Leader), down],
            Kind::FreezeLeader => vec![hit(Freeze, Leader), long],
            Kind::CutLeader => vec![hit(Cut, Leader), long],
            Kind::IsolateLeader => vec![hit(Isolate, Leader), long],
            Kind::ChaseLeader => {
                let turn = [AwaitLeader, hit(Kill, Leader), Mend(0)];
                [hit(Kill, Leader)].into_iter().chain(turn.clone()).chain(turn).chain([short]).collect()
            }
            // Followers that stop cleanly stay trusted, so one is elected without the leader and what only that holds.
            Kind::StrandLeader => {
                let alone = [hit(Stop, Follower), hit(Stop, Follower), short];
                alone
                    .into_iter()
                    .chain([hit(Kill, Leader), Mend(0), Mend(0), AwaitLeader, self.hold(SHORT_MS)])
                    .collect()
            }
            Kind::KillCoordinator => vec![hit(Kill, Aim::Coordinator), down],
            Kind::KillController => vec![hit(Kill, ActiveController), down],
            Kind::FreezeController => vec![hit(Freeze, ActiveController), long],
            Kind::CutController => vec![hit(Cut, ActiveController), long],
            Kind::KillLeaderAndController => vec![Step::Harm(Kill, vec![Leader, ActiveController]), long],
            Kind::KillControllers => vec![hit(Kill, Aim::Controllers), long],
            Kind::KillAll => {
                let starts = (0..5).flat_map(|_| [self.hold(MOMENT_MS), Mend(self.place())]);
                [hit(Kill, Aim::Everyone)].into_iter().chain(starts).collect()
            }
            Kind::RollingRestart => {
                let first = self.place();
                (0..6).flat_map(|turn| [Recover, hit(Stop, Aim::Any(first + turn))]).skip(1).collect()
            }
            Kind::Scramble => (0..SCRAMBLE_TURNS).flat_map(|_| [self.scramble(), self.hold(0..1500)]).collect(),
            Kind::WipeLeader => vec![hit(Wipe, Leader), self.hold(MOMENT_MS)],
            Kind::WipeLoneLeader => vec![hit(Kill, Follower), hit(Kill, Follower), short, hit(Wipe, Leader)],
            Kind::WipeController => vec![hit(Wipe, ActiveController), self.hold(MOMENT_MS)],
        };
        steps.push(Recover);
        steps
    }

    fn scramble(&mut self) -> Step {
        let aims = [Aim::Leader, Aim::Leader, Aim::Follower, Aim::ActiveController, Aim::Any(self.place())];
        let aim = vec![aims[self.place() % aims.len()]];
        match self.dice.random_range(0..10) {
            0..4 => Step::Mend(self.place()),
            4 => Step::Harm(Harm::Stop, aim),
            5 if self.in_containers => Step::Harm(Harm::Cut, aim),
            5..7 => Step::Harm(Harm::Freeze, aim),
            _ => Step::Harm(Harm::Kill, aim),
        }
    }
}

impl Iterator for Schedule {
    type Item = Fault;

    fn next(&mut self) -> Option<Fault> {
        if self.deck.is_empty() {
            self.shuffle();
        }
        let kind = self.deck.pop()?;
        Some(Fault { kind, partition: self.dice.random_range(0..self.partitions), steps: self.steps(kind) })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn schedule(seed: u64, in_containers: bool, min_insync_replicas: u32) -> Vec<Fault> {
        Schedule::new(seed, Kind::defaults(in_containers, min_insync_replicas), 6, in_containers).take(60).collect()
    }

    fn harms(fault: &Fault) -> Vec<Harm> {
        fault.steps.iter().filter_map(|step| if let Step::Harm(harm, _) = step { Some(*harm) } else { None }).collect()
    }

    #[test]
    fn a_seed_gives_one_schedule() {
        assert_eq!(schedule(7, false, 2), schedule(7, false, 2));
        assert_ne!(schedule(7, false, 2), schedule(8, false, 2));
    }

    #[test]
    fn a_round_has_every_kind_and_strands_a_leader_early() {
        let kinds = Kind::defaults(false, 2);
        for seed in 0..20 {
            let round: Vec<_> = schedule(seed, false, 2).iter().take(kinds.len()).map(|fault| fault.kind).collect();
            assert!(round[..2].contains(&Kind::StrandLeader) && round[2] == Kind::KillCoordinator);
            assert_eq!(BTreeSet::from_iter(round), kinds.iter().copied().collect());
        }
    }

    #[test]
    fn one_disk_at_most_is_wiped_and_only_where_that_is_covered() {
        let wipes = |fault: &Fault| harms(fault).iter().filter(|harm| **harm == Harm::Wipe).count();
        for seed in 0..20 {
            for fault in schedule(seed, false, 2) {
                assert!(wipes(&fault) <= 1 && fault.steps.last() == Some(&Step::Recover));
                assert!(!harms(&fault).iter().any(|harm| matches!(harm, Harm::Cut | Harm::Isolate)));
            }
            assert!(schedule(seed, true, 2).iter().all(|fault| wipes(fault) == 0));
            assert!(schedule(seed, false, 1).iter().all(|f| wipes(f) == 0 || f.kind == Kind::WipeController));
        }
    }
}
