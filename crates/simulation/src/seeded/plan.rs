//! What kind of run a seed is. Each leaves most faults out, since a few that strike often reach further than all of them
//! together, which would merely keep the cluster down.

use std::ops::RangeInclusive;

use super::Dice;
use super::faults::Fault;
use crate::cluster::{Config, Settings, settings};
use crate::oracle::Promise;

#[derive(Debug)]
pub(super) struct Plan {
    pub config: Config,
    /// The values that `min.insync.replicas` takes. The least sets how many replicas may be damaged.
    pub min_isr: RangeInclusive<u64>,
    pub write_caching: bool,
    /// How many keys the producers use.
    pub keys: u64,
    /// How long faults go on.
    pub stormy_ms: u64,
    pub faults: Vec<Fault>,
    /// The longest time between two faults.
    pub fault_gap_ms: u64,
    /// The longest that one lasts.
    pub fault_span_ms: u64,
    /// How far two wall clocks may be apart.
    pub clock_error_ms: u64,
    pub drop_percent: u64,
    pub repeat_percent: u64,
    pub delay_percent: u64,
    /// The longest ordinary wait for a message, a disk job and a commit.
    pub network_ms: u64,
    pub disk_ms: u64,
    pub commit_ms: u64,
    /// The share of ticks with a step of the scrub.
    pub scrub_percent: u64,
}

impl Plan {
    pub fn draw(dice: &mut Dice) -> Self {
        let brokers = dice.pick(&[3, 3, 4, 5]);
        let replicas = if brokers < 5 { dice.pick(&[1, 2, 3, 3, 3, 3, 3, 3]) } else { dice.pick(&[3, 4, 5]) };
        let least = dice.pick(&[1, 2, 2, 2, 2, 3]).min(replicas);
        let min_isr = least..=if dice.percent(30) { dice.within(least..=replicas) } else { least };
        let (write_caching, unclean) = (dice.percent(15), dice.percent(15));

        let mut topic = settings(&[("write.caching", write_caching), ("unclean.leader.election.enable", unclean)]);
        topic.extend(settings(&[
            ("min.insync.replicas", dice.within(min_isr.clone()).cast_signed()),
            ("retention.ms", dice.pick(&[-1, -1, 800, 4000])),
            ("retention.bytes", dice.pick(&[-1, -1, 1000, 6000])),
            ("segment.ms", dice.pick(&[300, 2000, 600_000])),
        ]));
        let (is_compacted, is_tiered) = dice.pick(&[(false, false), (true, false), (false, true)]);
        if is_compacted {
            topic.extend(draw_compaction(dice));
        }
        if is_tiered {
            topic.extend(settings(&[
                ("remote.storage.enable", "true"),
                ("local.retention.ms", dice.pick(&["-2", "200"])),
                ("local.retention.bytes", dice.pick(&["-2", "0", "600"])),
            ]));
        }
        if dice.percent(25) {
            topic.extend(settings(&[("retention.max.ms", dice.pick(&[2000, 5000]))]));
        }
        let has_minimum = dice.percent(15);
        if has_minimum {
            topic.extend(settings(&[("retention.min.ms", dice.pick(&[500, 2000]))]));
        }
        let mut cluster = settings(&[
            ("broker.session.timeout.ms", dice.pick(&[600, 1000, 3000])),
            ("replica.lag.time.max.ms", dice.pick(&[300, 800, 2000])),
            ("replica.move.bytes.per.second", dice.pick(&[4096, 32_768, -1])),
            ("replica.moves.per.broker", dice.pick(&[1, 8])),
        ]);
        cluster.extend(settings(&[("remote.storage.url", "file:///store")]));
        let config = Config {
            brokers,
            partitions: dice.pick(&[1, 1, 1, 2]),
            replicas: replicas as u32,
            cluster,
            topic,
            segment_bytes: dice.pick(&[400, 2000, 16_384]),
            reply_bytes: dice.pick(&[1, 500, 1 << 20]),
            promise: Promise { unclean },
        };

        let share = dice.pick(&[15, 30, 60]);
        let mut faults: Vec<_> = Fault::ALL.into_iter().filter(|_| dice.percent(share)).collect();
        faults.push(dice.pick(&[Fault::Crash, Fault::Isolate, Fault::Pause]));
        if u64::from(brokers) > replicas && dice.percent(60) {
            faults.extend([
                Fault::Move,
                Fault::Move,
                Fault::Cancel,
                dice.pick(&[Fault::Decommission, Fault::WriteOff]),
            ]);
        }
        if dice.percent(20) {
            faults.extend([Fault::Restore, Fault::Erase]);
        }
        // Whether the minimum allows these is for the broker's API to check, which is not simulated.
        faults.retain(|fault| !has_minimum || !matches!(fault, Fault::Trim | Fault::Erase));
        faults.retain(|fault| is_tiered || !matches!(fault, Fault::StoreTrouble | Fault::SwitchTiering));
        faults.extend(is_tiered.then_some(Fault::StoreTrouble));
        if unclean {
            // An operator who elects an old copy brings its erased records back.
            let restores = faults.contains(&Fault::Restore);
            faults.retain(|fault| !restores || *fault != Fault::Erase);
            faults.push(Fault::Elect);
        }
        Self {
            config,
            min_isr,
            write_caching,
            keys: dice.pick(&[2, 6, 40]),
            stormy_ms: dice.pick(&[6000, 12_000, 20_000]),
            faults,
            fault_gap_ms: dice.pick(&[300, 1000, 2000]),
            fault_span_ms: dice.pick(&[300, 1500, 4000]),
            clock_error_ms: dice.pick(&[500, 5000]),
            drop_percent: dice.pick(&[0, 0, 1, 5]),
            repeat_percent: dice.pick(&[0, 0, 1, 10]),
            delay_percent: dice.pick(&[0, 1, 3, 10]),
            network_ms: dice.pick(&[1, 5, 30]),
            disk_ms: dice.pick(&[1, 10, 50]),
            commit_ms: dice.pick(&[2, 20, 150]),
            scrub_percent: dice.pick(&[0, 10, 50]),
        }
    }
}

fn draw_compaction(dice: &mut Dice) -> Settings {
    settings(&[
        ("cleanup.policy", dice.pick(&["compact", "compact", "compact,delete"])),
        ("delete.retention.ms", dice.pick(&["0", "500", "3000"])),
        ("min.cleanable.dirty.ratio", dice.pick(&["0", "0.5", "0.9"])),
        ("min.compaction.lag.ms", dice.pick(&["0", "0", "700"])),
        ("max.compaction.lag.ms", dice.pick(&["-1", "1500", "4000"])),
    ])
}
