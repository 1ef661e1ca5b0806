//! Changing a cluster through the command line: moves, rebalancing, decommissioning and replica counts.

mod moves;
mod reshaping;
mod workload;

use std::fs;
use std::path::Path;

use serde_json::Value;
use skidway::local::Role;

use crate::harness::{Fixture, column};

impl Fixture {
    /// Starts one more broker, with settings of its own, and waits for it to be ready.
    fn add_broker(&mut self, settings: &[&str]) {
        let node = self.cluster.add(Role::Broker).unwrap();
        node.add_arguments(settings.iter().flat_map(|setting| ["--set", *setting]));
        self.heal();
    }

    #[track_caller]
    fn ask(&self, command: &str) -> Value {
        self.run(&format!("{command} --format json --timeout 80s")).json()
    }

    /// The replicas of each of a topic's partitions.
    fn placement(&self, topic: &str) -> Vec<Vec<u64>> {
        let partitions = column(&self.ask(&format!("topic describe {topic}"))["partitions"], "replicas");
        serde_json::from_value(partitions.into()).unwrap()
    }
}

fn count_logs(data_dir: &Path) -> usize {
    fs::read_dir(data_dir.join("logs")).map_or(0, Iterator::count)
}
