//! The faults, kept within what the promise covers, and the changes that an operator makes meanwhile.

use skidway_decisions::ReplicaCommand;
use skidway_model::{LeaderEpoch, NodeId, Offset, PartitionId};

use super::{Simulation, Step};
use crate::cluster::{Backup, CONTROLLER, Death, Harm, Weather, alter, partition, settings, trim};
use crate::counters::Counter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    OneWayCut,
    TwoWayCut,
    Isolate,
    Pause,
    Crash,
    PowerCut,
    DeathInDiskWork,
    Blackout,
    Stop,
    Failover,
    ClockJump,
    FlipBit,
    Shorten,
    Remove,
    Wipe,
    FailWrites,
    FailSyncs,
    FailOnce,
    FillDisk,
    StallDisk,
    StoreTrouble,
    SwitchTiering,
    Trim,
    Erase,
    ChangeMinIsr,
    Elect,
    Restore,
    Move,
    Cancel,
    ChangeReplicas,
    TransferLeader,
    Decommission,
    WriteOff,
}

impl Fault {
    #[rustfmt::skip]
    pub const ALL: [Self; 33] = [
        Self::OneWayCut, Self::TwoWayCut, Self::Isolate, Self::Pause, Self::Crash, Self::PowerCut,
        Self::DeathInDiskWork, Self::Blackout, Self::Stop, Self::Failover, Self::ClockJump, Self::FlipBit,
        Self::Shorten, Self::Remove, Self::Wipe, Self::FailWrites, Self::FailSyncs, Self::FailOnce, Self::FillDisk,
        Self::StallDisk, Self::Trim, Self::Erase, Self::ChangeMinIsr,
        Self::Elect, Self::StoreTrouble, Self::SwitchTiering, Self::Restore, Self::Move, Self::Cancel,
        Self::ChangeReplicas, Self::TransferLeader, Self::Decommission, Self::WriteOff,
    ];

    /// Whether it can take data that was written but not synced, which write caching counts on.
    fn loses_cache(self) -> bool {
        matches!(self, Self::PowerCut | Self::Blackout | Self::FailSyncs | Self::FailOnce)
    }
}

/// Until when each fault of one machine lasts, and what it may be restored from.
#[derive(Default)]
pub(super) struct Troubles {
    down: u64,
    paused: u64,
    stalled: u64,
    disk_failing: u64,
    full: u64,
    backup: Option<Backup>,
}

impl Simulation {
    pub(super) fn strike(&mut self) {
        if !self.is_stormy() {
            return;
        }
        // Faults also come in bursts, so that one hits the recovery from the last.
        let gap = if self.dice.percent(25) { 50 } else { self.plan.fault_gap_ms };
        self.after(1..=gap, Step::Fault);
        let fault = self.dice.pick(&self.plan.faults);
        if self.plan.write_caching && fault.loses_cache() {
            return;
        }
        let id = partition(self.dice.within(0..=u64::from(self.plan.config.partitions) - 1) as u32);
        let node = if self.dice.percent(40) { self.find_leader(id) } else { self.any_node(1) };
        let until = self.plan.stormy_ms.min(self.now() + self.dice.within(1..=self.plan.fault_span_ms));
        self.cluster.trace(format_args!("fault: {fault:?} on {node}, until {until}"));
        self.inflict(fault, node, id, until);
    }

    fn inflict(&mut self, fault: Fault, node: NodeId, id: PartitionId, until: u64) {
        let disk = self.cluster.machine(node).disk.clone();
        match fault {
            Fault::OneWayCut => {
                let other = self.any_node(CONTROLLER.0);
                let (from, to) = self.dice.pick(&[(node, other), (other, node)]);
                self.network.cut(from, to, until);
                self.cluster.counters.count_if(Counter::OneWayCut, from != to);
            }
            Fault::TwoWayCut => {
                let other = self.any_node(CONTROLLER.0);
                self.sever(node, other, until);
            }
            Fault::Isolate => self.cluster.nodes().chain([CONTROLLER]).for_each(|other| self.sever(node, other, until)),
            Fault::Pause => {
                let node = if self.dice.percent(15) { CONTROLLER } else { node };
                self.troubles(node).paused = until;
                self.cluster.counters.count(Counter::Pause);
            }
            Fault::Crash => self.bring_down(node, Death::Crash, until),
            Fault::PowerCut => self.bring_down(node, Death::PowerCut, until),
            Fault::DeathInDiskWork => {
                let cuts_power = !self.plan.write_caching && self.dice.percent(60);
                // A restart first makes it die during recovery.
                if self.dice.percent(20) {
                    self.bring_down(node, Death::Crash, until);
                }
                self.cluster.machine(node).armed = if cuts_power { Death::PowerCut } else { Death::Crash };
                disk.crash_after(self.dice.within(0..=20));
            }
            Fault::Blackout => {
                for node in self.cluster.nodes() {
                    let until = self.dice.within(self.now()..=until);
                    self.bring_down(node, Death::PowerCut, until);
                }
                self.cluster.fail_over();
                self.cluster.counters.count(Counter::Blackout);
            }
            Fault::Stop => {
                self.troubles(node).down = until;
                self.cluster.stop(node);
            }
            Fault::Failover => {
                self.cluster.fail_over();
                self.troubles(CONTROLLER).paused = self.dice.pick(&[0, until]);
            }
            Fault::ClockJump => {
                self.cluster.machine(node).skew_ms = self.dice.within(0..=self.plan.clock_error_ms).cast_signed();
            }
            Fault::FlipBit | Fault::Shorten | Fault::Remove => self.harm(fault, node, id, until),
            Fault::Wipe => {
                if self.cluster.partitions().all(|id| self.may_damage(node, id)) {
                    self.cluster.wipe(node);
                    self.troubles(node).down = until;
                }
            }
            Fault::FailWrites | Fault::FailSyncs => {
                disk.keep_cache_after_failed_sync(self.dice.percent(50));
                disk.fail_writes(fault == Fault::FailWrites);
                disk.fail_syncs(fault == Fault::FailSyncs);
                self.troubles(node).disk_failing = until;
            }
            Fault::FailOnce => {
                disk.keep_cache_after_failed_sync(self.dice.percent(50));
                disk.fail_after(self.dice.within(0..=20));
            }
            Fault::FillDisk => {
                self.cluster.machine(node).full = true;
                // Another program may take the reserve too.
                disk.set_capacity(self.dice.percent(30).then_some(0));
                self.troubles(node).full = until;
            }
            Fault::StallDisk => {
                self.troubles(node).stalled = until;
                self.cluster.counters.count(Counter::StalledDisk);
            }
            Fault::StoreTrouble => {
                self.cluster.store.weather.set(self.dice.pick(&[Weather::Down, Weather::Mute, Weather::Late]));
                self.store_trouble_ends = until;
            }
            Fault::SwitchTiering => {
                let is_on = self.dice.percent(60);
                self.cluster.administer(alter(settings(&[("remote.storage.enable", is_on)])));
            }
            Fault::Trim => self.trim(id),
            Fault::Erase => {
                let key = self.draw_key();
                if let Some(command) = self.cluster.erase(&key) {
                    self.cluster.administer(command);
                }
            }
            Fault::ChangeMinIsr => {
                let minimum = self.dice.within(self.plan.min_isr.clone());
                self.cluster.administer(alter(settings(&[("min.insync.replicas", minimum)])));
            }
            Fault::Elect => {
                if let Some(command) = self.cluster.elect(id, node).filter(|_| self.plan.config.promise.unclean) {
                    self.cluster.administer(command);
                }
            }
            Fault::Restore => self.restore(node, until),
            Fault::Move => self.move_replicas(id),
            Fault::Cancel => self.cancel(id),
            Fault::ChangeReplicas => self.change_replica_count(id),
            Fault::TransferLeader => self.order(ReplicaCommand::TransferLeader { partition: id, to: node }),
            Fault::Decommission => self.decommission(node, false),
            // The operator may be wrong, and the broker come back at any moment.
            Fault::WriteOff => {
                if self.cluster.partitions().all(|id| self.may_damage(node, id)) {
                    self.bring_down(node, Death::Crash, until);
                    self.cluster.find_dead(&[node]);
                    self.cluster.give_up_on(node);
                    self.decommission(node, true);
                }
            }
        }
    }

    /// Puts the broker's last backup back, if it has one.
    fn restore(&mut self, node: NodeId, until: u64) {
        if self.cluster.partitions().all(|id| self.may_damage(node, id))
            && let Some(backup) = self.troubles(node).backup.take()
        {
            self.cluster.restore(node, &backup);
            self.troubles(node).down = until;
        }
    }

    /// Ends the faults whose time is up, and starts the broker if it is down, as its supervisor would. One that has
    /// been removed is sooner or later given an empty disk.
    pub(super) fn tend(&mut self, node: NodeId) {
        if self.store_trouble_ends <= self.now() {
            self.cluster.counters.count_if(Counter::LateWrite, self.cluster.store.recover() > 0);
        }
        if self.cluster.is_retired(node) && self.dice.percent(20) {
            self.cluster.wipe(node);
        }
        // A broker that is down may have left a marker, which is worth having in a backup.
        let chance = if self.cluster.is_running(node) { 5 } else { 30 };
        if self.plan.faults.contains(&Fault::Restore)
            && self.troubles(node).backup.is_none()
            && self.dice.percent(chance)
        {
            self.troubles(node).backup = self.cluster.back_up(node);
        }
        let (now, troubles, machine) = (self.now(), &self.troubles[&node], self.cluster.machine(node));
        if troubles.disk_failing <= now {
            machine.disk.fail_writes(false);
            machine.disk.fail_syncs(false);
        }
        if troubles.full <= now {
            machine.full = false;
            machine.disk.set_capacity(None);
        }
        if troubles.down <= now && !self.cluster.is_running(node) {
            self.cluster.start(node);
        }
    }

    pub(super) fn paused_until(&self, node: NodeId) -> Option<u64> {
        Some(self.troubles[&node].paused).filter(|until| *until > self.now())
    }

    pub(super) fn stalled_until(&self, node: NodeId) -> Option<u64> {
        Some(self.troubles[&node].stalled).filter(|until| *until > self.now())
    }

    fn troubles(&mut self, node: NodeId) -> &mut Troubles {
        self.troubles.entry(node).or_default()
    }

    fn any_node(&mut self, first: u32) -> NodeId {
        NodeId(self.dice.within(first.into()..=self.plan.config.brokers.into()) as u32)
    }

    fn sever(&mut self, node: NodeId, other: NodeId, until: u64) {
        self.network.cut(node, other, until);
        self.network.cut(other, node, until);
        self.cluster.counters.count_if(Counter::TwoWayCut, node != other);
    }

    fn bring_down(&mut self, node: NodeId, death: Death, until: u64) {
        self.cluster.kill(node, death);
        self.troubles(node).down = until;
        if self.dice.percent(50) {
            self.cluster.find_dead(&[node]);
        }
    }

    /// The promise covers damage to fewer than `min.insync.replicas` replicas, each until it is repaired.
    fn may_damage(&self, node: NodeId, id: PartitionId) -> bool {
        let others = self.cluster.nodes().filter(|other| *other != node && self.cluster.oracle.is_damaged(*other, id));
        (others.count() as u64) + 1 < *self.plan.min_isr.start()
    }

    fn harm(&mut self, fault: Fault, node: NodeId, id: PartitionId, until: u64) {
        let files = self.cluster.files(node, id);
        if files.is_empty() || !self.may_damage(node, id) {
            return;
        }
        let newest_segment = files.iter().rfind(|(path, _)| path.extension().is_some_and(|kind| kind == "log"));
        let (path, size) = match newest_segment {
            Some(file) if self.dice.percent(40) => file.clone(),
            _ => self.dice.pick(&files),
        };
        let harm = match fault {
            Fault::FlipBit => Harm::FlipBit(self.dice.within(0..=size * 8)),
            Fault::Shorten => Harm::Shorten(self.dice.within(0..=size)),
            _ => Harm::Remove,
        };
        self.cluster.harm(node, id, &path, harm);
        if self.dice.percent(40) {
            let again = self.dice.pick(&[fault, Fault::Remove]);
            self.harm(again, node, id, until);
        } else if self.dice.percent(40) {
            self.bring_down(node, Death::Crash, until);
        }
    }

    fn trim(&mut self, id: PartitionId) {
        let leader = self.find_leader(id);
        if let Some(bounds) = self.cluster.bounds(leader, id, LeaderEpoch(0)) {
            let before = Offset(self.dice.within(bounds.start.0..=bounds.high_watermark.0));
            self.cluster.administer(trim(id, before, bounds.leader_epoch));
        }
    }
}
