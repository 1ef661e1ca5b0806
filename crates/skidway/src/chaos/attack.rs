//! Carrying out the schedule, one fault at a time, and measuring what each did to the producers.
//!
//! A fault lasts from its first step until the cluster is whole, the leaders are back in place and the writes made
//! until then have their outcomes. So no pause belongs to two faults, and a disk is wiped only in a whole cluster.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Scene;
use super::faults::{Aim, Fault, Kind, Schedule, Step};
use super::target::{Harm, Member, Target};
use super::watch::Watch;
use super::workload::{Impact, Workload};
use crate::commands::output::counted;
use crate::local::Role;

/// Load without a fault, before the first and after each.
const REST: Duration = Duration::from_secs(1);
const LONGEST_WARM_UP: Duration = Duration::from_secs(20);
const LEADER_TIMEOUT: Duration = Duration::from_secs(8);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// For each kind of fault, what each of its occurrences did.
pub type Impacts = BTreeMap<Kind, Vec<Impact>>;

pub struct Attack<'a> {
    pub scene: &'a Scene<'a>,
    pub target: &'a mut dyn Target,
    pub workload: &'a Workload,
    pub watch: &'a Watch,
    /// In the order in which they were harmed.
    pub harmed: Vec<(Member, Harm)>,
    pub impacts: &'a mut Impacts,
}

impl Attack<'_> {
    /// Begins faults for the run's duration, and finishes the last. It ends early on a signal, or with an error when a
    /// node dies by itself or the cluster does not recover.
    pub fn run(mut self, schedule: Schedule) -> Result<()> {
        // The first write to a partition creates its files, and that wait is no part of the first fault's pause.
        let warm = 2 * u64::from(self.scene.flags.partitions);
        self.wait(LONGEST_WARM_UP, || self.workload.shared.progress().acknowledged >= warm);
        let deadline = Instant::now() + self.scene.flags.duration;
        self.rest();
        self.measure(Kind::None);
        for fault in schedule {
            if fault.kind == Kind::None {
                self.hold(REST);
                self.target.check_alive()?;
            } else {
                self.scene.timeline.note("begin", fault.kind);
                self.inflict(&fault).inspect_err(|_| self.measure(fault.kind))?;
            }
            self.measure(fault.kind);
            if Instant::now() >= deadline || self.scene.stop.is_cancelled() {
                break;
            }
        }
        Ok(())
    }

    fn inflict(&mut self, fault: &Fault) -> Result<()> {
        if fault.kind.wipes() {
            self.scene.wait_whole(self.target, || Ok(()))?;
        }
        for step in &fault.steps {
            match step {
                Step::Recover => self.recover(fault.kind)?,
                _ if self.scene.stop.is_cancelled() => {}
                Step::Harm(harm, aims) => self.harm(*harm, aims, fault.partition)?,
                Step::Mend(_) if self.harmed.is_empty() => {}
                Step::Mend(place) => {
                    let victim = self.harmed.remove(place % self.harmed.len());
                    self.mend(&[victim])?;
                }
                Step::Hold(time) => self.hold(*time),
                Step::AwaitLeader => self.wait(LEADER_TIMEOUT, || self.leader(fault.partition).is_some()),
            }
        }
        self.rest();
        Ok(())
    }

    fn measure(&mut self, kind: Kind) {
        let impact = self.workload.take_impact();
        if let Some(error) = &impact.first_error {
            self.scene.timeline.note("error", format_args!("a producer got: {error}"));
        }
        if kind != Kind::None {
            let (pause, errors) = (impact.pause.as_millis(), counted(impact.errors, "error"));
            self.scene.timeline.note("end", format_args!("{kind}: writes paused for {pause} ms, {errors}"));
        }
        self.impacts.entry(kind).or_default().push(impact);
    }

    fn harm(&mut self, harm: Harm, aims: &[Aim], partition: u32) -> Result<()> {
        self.target.check_alive()?;
        let victims: Vec<_> = aims.iter().flat_map(|aim| self.resolve(*aim, partition)).collect();
        if victims.is_empty() {
            return Ok(());
        }
        let name = |victim: &Member| match victim {
            _ if aims == [Aim::Coordinator] => format!("{victim} (coordinates the group)"),
            _ if Some(*victim) == self.leader(partition) => format!("{victim} (leads partition {partition})"),
            _ if Some(victim.id) == self.watch.active_controller() => format!("{victim} (active)"),
            _ => victim.to_string(),
        };
        let names: Vec<_> = victims.iter().map(name).collect();
        self.scene.timeline.note("fault", format_args!("{} {}", harm.verbs().0, names.join(", ")));
        self.harmed.extend(victims.iter().map(|victim| (*victim, harm)));
        self.target.harm(harm, &victims)
    }

    /// Where nobody unharmed has the role that is aimed at, another node of the same type stands in.
    fn resolve(&self, aim: Aim, partition: u32) -> Vec<Member> {
        let unharmed = self.unharmed();
        let all = |role| unharmed.iter().copied().filter(move |member| member.role == role);
        let leader = self.leader(partition);
        let one = match aim {
            Aim::Everyone => return unharmed,
            Aim::Controllers => return all(Role::Controller).collect(),
            Aim::Leader => leader.or(all(Role::Broker).next()),
            Aim::Follower => all(Role::Broker).find(|broker| Some(*broker) != leader),
            Aim::Coordinator => {
                let coordinator = self.scene.coordinator();
                all(Role::Broker).max_by_key(|broker| Some(broker.id) == coordinator)
            }
            Aim::ActiveController => {
                all(Role::Controller).max_by_key(|controller| Some(controller.id) == self.watch.active_controller())
            }
            Aim::Any(place) => place.checked_rem(unharmed.len()).map(|index| unharmed[index]),
        };
        one.into_iter().collect()
    }

    fn unharmed(&self) -> Vec<Member> {
        let mut members = self.target.members();
        members.retain(|member| self.harmed.iter().all(|(victim, _)| victim != member));
        members
    }

    /// The partition's leader, unless it is harmed.
    fn leader(&self, partition: u32) -> Option<Member> {
        let leader = self.watch.leader(partition)?;
        self.unharmed().into_iter().find(|member| member.id == leader)
    }

    fn mend(&mut self, victims: &[(Member, Harm)]) -> Result<()> {
        let repairs: Vec<_> = victims.iter().map(|(victim, harm)| format!("{} {victim}", harm.verbs().1)).collect();
        self.scene.timeline.note("heal", repairs.join(", "));
        self.target.mend(&victims.iter().map(|(victim, _)| *victim).collect::<Vec<_>>())
    }

    fn recover(&mut self, kind: Kind) -> Result<()> {
        if self.harmed.is_empty() && self.scene.stop.is_cancelled() {
            return Ok(());
        }
        let (scene, victims) = (self.scene, std::mem::take(&mut self.harmed));
        if !victims.is_empty() {
            self.mend(&victims)?;
        }
        let started = Instant::now();
        let needs_operator = kind == Kind::WipeLoneLeader && scene.flags.min_insync_replicas == 1;
        scene.wait_whole(self.target, || if needs_operator { scene.elect_survivors() } else { Ok(()) })?;
        scene.timeline.note("whole", format_args!("after {:.1} s", started.elapsed().as_secs_f64()));
        scene.wait_balanced();
        Ok(())
    }

    fn rest(&self) {
        self.scene.runtime.block_on(self.workload.settle());
        self.hold(REST);
    }

    fn hold(&self, time: Duration) {
        self.wait(time, || false);
    }

    fn wait(&self, limit: Duration, is_over: impl Fn() -> bool) {
        let deadline = Instant::now() + limit;
        while Instant::now() < deadline && !self.scene.stop.is_cancelled() && !is_over() {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
