//! When events happen, and what becomes of messages on their way.

use std::collections::BTreeMap;

use skidway_model::NodeId;

use super::{Simulation, Step};
use crate::cluster::{Action, Event};
use crate::counters::Counter;

const LONGEST_DELAY_MS: u64 = 3000;

#[derive(Default)]
pub(super) struct Network {
    /// By sender and receiver.
    links: BTreeMap<(NodeId, NodeId), Link>,
}

#[derive(Default)]
struct Link {
    /// When the last ordinary message arrives. The next does not pass it.
    busy_until: u64,
    /// When the last delayed message arrives.
    straggler: u64,
    cut_until: u64,
    /// When the stream that the sender fetches on is found to be broken.
    breaks_at: u64,
}

impl Network {
    pub fn cut(&mut self, from: NodeId, to: NodeId, until: u64) {
        self.link(from, to).cut_until = until;
    }

    fn link(&mut self, from: NodeId, to: NodeId) -> &mut Link {
        self.links.entry((from, to)).or_default()
    }
}

impl Simulation {
    /// Gives a new event its time, or loses it.
    pub(super) fn dispatch(&mut self, event: Event) {
        match event.action {
            Action::Message(_) => self.transmit(event),
            Action::Disk(..) => self.after(0..=self.plan.disk_ms, Step::Event(event)),
            Action::Commit { .. } if self.is_stormy() && self.dice.percent(self.plan.delay_percent) => {
                self.after(0..=LONGEST_DELAY_MS / 2, Step::Event(event));
            }
            Action::Commit { .. } => self.after(0..=self.plan.commit_ms, Step::Event(event)),
            Action::Disconnect => {
                let (now, longest) = (self.now(), self.dice.pick(&[10, 10, 200, 1500]));
                let time = now + 1 + self.dice.within(0..=longest);
                let link = self.network.link(event.from, event.to);
                if link.breaks_at <= now {
                    link.breaks_at = time;
                    self.at(time, Step::Event(event));
                }
            }
        }
    }

    /// An event's time has come, unless its process is frozen or its disk stalls.
    pub(super) fn arrive(&mut self, event: Event) {
        let held_until = match event.action {
            Action::Commit { .. } => None,
            Action::Disk(..) => self.paused_until(event.to).or(self.stalled_until(event.to)),
            Action::Message(_) | Action::Disconnect => self.paused_until(event.to),
        };
        match held_until {
            Some(time) => self.at(time, Step::Event(event)),
            None => self.cluster.perform(event),
        }
    }

    /// A client's request or its answer can be lost or late, but only the client repeats it.
    pub(super) fn send_for_client(&mut self, step: Step) {
        let is_stormy = self.is_stormy();
        if is_stormy && self.dice.percent(self.plan.drop_percent) {
            return self.cluster.counters.count(Counter::Dropped);
        }
        let is_late = is_stormy && self.dice.percent(self.plan.delay_percent);
        let network_ms = self.plan.network_ms;
        self.after(network_ms..=if is_late { LONGEST_DELAY_MS } else { network_ms }, step);
    }

    fn transmit(&mut self, event: Event) {
        let (now, is_stormy) = (self.now(), self.is_stormy());
        let is_cut = self.network.link(event.from, event.to).cut_until > now;
        if is_cut || (is_stormy && self.dice.percent(self.plan.drop_percent)) {
            self.cluster.counters.count(Counter::Dropped);
            self.cluster.trace(format_args!("lost: {event}"));
            if let Some(aftermath) = event.aftermath_of_loss() {
                self.dispatch(aftermath);
            }
            return;
        }
        if let Some(copy) = (is_stormy && self.dice.percent(self.plan.repeat_percent)).then(|| event.copy()).flatten() {
            self.cluster.counters.count(Counter::Repeated);
            let longest = self.dice.pick(&[self.plan.network_ms, LONGEST_DELAY_MS]);
            self.after(0..=longest, Step::Event(copy));
        }
        let link = self.network.link(event.from, event.to);
        let time = if is_stormy && self.dice.percent(self.plan.delay_percent) {
            self.cluster.counters.count(Counter::Delayed);
            let longest = self.dice.pick(&[100, LONGEST_DELAY_MS]);
            let time = now + self.dice.within(0..=longest);
            link.straggler = link.straggler.max(time);
            time
        } else {
            link.busy_until = link.busy_until.max(now + self.dice.within(0..=self.plan.network_ms));
            if std::mem::take(&mut link.straggler) > link.busy_until {
                self.cluster.counters.count(Counter::Reordered);
            }
            link.busy_until
        };
        self.at(time, Step::Event(event));
    }
}
