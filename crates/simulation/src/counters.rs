//! How often each kind of thing happened, as evidence that passing runs were not quiet ones.

use std::fmt;

macro_rules! counters {
    ($($name:ident $label:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $(#[doc = $label] $name,)*
        }

        impl Counter {
            const ALL: &[(Self, &str)] = &[$((Self::$name, $label),)*];
        }
    };
}

counters! {
    Event "work: events",
    Acknowledged "work: writes acknowledged",
    Refused "work: writes refused",
    Unknown "work: writes with an unknown outcome",
    Deduplicated "work: retries recognized",
    Read "work: batches read",
    LatestOffset "work: latest offsets given",
    Provisional "work: provisional watermarks given",
    Delayed "network: messages delayed",
    Dropped "network: messages dropped",
    Repeated "network: messages repeated",
    Reordered "network: messages overtaken",
    OneWayCut "network: one-way cuts",
    TwoWayCut "network: two-way cuts",
    Pause "process: pauses",
    Crash "process: crashes",
    DeathInDiskWork "process: deaths in the middle of disk work",
    CleanStop "process: clean stops",
    PowerCut "process: power cuts",
    Blackout "process: power cuts on all nodes at once",
    Failover "controller: failovers",
    LateChangeApplied "controller: a deposed one's changes applied",
    ChangeSkipped "controller: changes skipped as stale",
    Snapshot "controller: snapshots taken in by brokers",
    BitFlip "disk: bits flipped",
    ShortenedFile "disk: files shortened",
    LostFile "disk: files removed",
    Wipe "disk: disks wiped",
    FailedWrite "disk: failed writes",
    FailedSync "disk: failed syncs",
    FullDisk "disk: writes refused for lack of room",
    StalledDisk "disk: stalls",
    Repaired "disk: damaged replicas repaired",
    Restored "disk: old copies restored",
    MissedErasure "disk: old logs found to have missed an erasure",
    MissedTombstones "disk: logs emptied at start for tombstones that they may lack",
    Stray "disk: reports of logs that had moved away",
    ElectedFromIsr "election: from the ISR",
    ElectedEligible "election: of an eligible replica",
    ElectedCandidate "election: by comparing the candidates' logs",
    ElectedPreferred "election: of the preferred replica",
    ElectedUnclean "election: unclean",
    ElectedByOperator "election: by an operator",
    HandedOver "election: by a hand-over",
    Resignation "election: offers to resign over a stalled disk",
    IsrShrunk "ISR: shrunk",
    IsrGrown "ISR: grown",
    MinIsrChanged "ISR: minimum changed",
    MoveOrdered "move: commands",
    MoveRetargeted "move: given another target",
    MoveCancelled "move: cancellations",
    Moved "move: finished with new replicas",
    CopyPaced "move: times that a copy waited for the throttle",
    LogDropped "move: logs deleted",
    CountChanged "move: replica counts changed",
    Decommissioned "move: running brokers removed",
    WrittenOff "move: dead brokers removed",
    DecommissionCancelled "move: decommissions cancelled",
    RetiredCameBack "move: registrations of removed brokers refused",
    CutDivergent "truncation: of a diverging tail",
    CutCommitted "truncation: below the watermark, after an unclean election",
    CutTorn "truncation: of a torn tail",
    CutDamaged "truncation: at damage",
    CutUnstored "truncation: of what the disk failed to store",
    Restarted "truncation: restart at the leader's start",
    Retention "truncation: by retention",
    Trim "truncation: trims ordered",
    Compacted "rewrite: compactions that removed records",
    Split "rewrite: segments split for the ceiling",
    ErasureConfirmed "rewrite: erasures confirmed by all",
    Erased "rewrite: erasures that removed records",
    ChoreDropped "rewrite: failed, or overtaken by events",
    Uploaded "tiering: uploads recorded",
    ColdRead "tiering: reads from the store",
    ObjectsDeleted "tiering: deletions of objects",
    StoreFailure "tiering: failed calls",
    LateWrite "tiering: failed writes that landed later",
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counters([u64; Counter::ALL.len()]);

impl Default for Counters {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Counters {
    pub(crate) fn count(&mut self, counter: Counter) {
        self.count_if(counter, true);
    }

    pub(crate) fn count_if(&mut self, counter: Counter, happened: bool) {
        self.0[counter as usize] += u64::from(happened);
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize]
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }

    /// What never happened.
    pub fn missing(&self) -> Vec<Counter> {
        Counter::ALL.iter().map(|(counter, _)| *counter).filter(|counter| self.get(*counter) == 0).collect()
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Counter::ALL.iter().try_for_each(|(counter, label)| writeln!(f, "{:>12}  {label}", self.get(*counter)))
    }
}
