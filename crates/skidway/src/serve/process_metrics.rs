//! The process's own metrics, under the names that Prometheus's libraries use.
//!
//! They are read from `/proc` at each scrape. One that cannot be read is left out.

use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, fs};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use rustix::process::{Resource, getrlimit};

use super::config::Config;

/// `USER_HZ`, which is fixed by Linux's interface to programs.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn register(config: &Config, registry: &mut Registry) {
    let identity = [("node", config.node_id.to_string()), ("roles", config.roles.to_string())];
    registry.register("skidway_node", "This node's id and roles", Info::new(identity));
    registry.register("skidway_build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    let started_secs = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
    registry.register_collector(Box::new(Process { started_secs }));
}

#[derive(Debug)]
struct Process {
    started_secs: u64,
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        if let Some(seconds) = used_cpu_seconds() {
            encode(&mut encoder, "process_cpu_seconds", "CPU time, user and system.", &ConstCounter::new(seconds))?;
        }
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident_bytes = status_number(&status, "VmRSS:").map(|kib| kib << 10);
        let open_files = fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as u64);
        let gauges = [
            ("process_resident_memory_bytes", "Resident memory.", resident_bytes),
            ("process_threads", "Threads.", status_number(&status, "Threads:")),
            ("process_open_fds", "Open files and connections.", open_files),
            ("process_max_fds", "The limit on open files and connections.", getrlimit(Resource::Nofile).current),
            ("process_start_time_seconds", "When the node started, since 1970.", Some(self.started_secs)),
        ];
        for (name, help, value) in gauges {
            if let Some(value) = value {
                encode(&mut encoder, name, help, &ConstGauge::new(value))?;
            }
        }
        Ok(())
    }
}

fn encode(encoder: &mut DescriptorEncoder, name: &str, help: &str, metric: &impl EncodeMetric) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}

pub fn used_cpu_seconds() -> Option<f64> {
    cpu_seconds(&fs::read_to_string("/proc/self/stat").ok()?)
}

fn cpu_seconds(stat: &str) -> Option<f64> {
    // The program's name comes first, in brackets, and may hold anything. User and system time are fields 14 and 15.
    let mut ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(|field| field.parse::<f64>().ok());
    Some((ticks.next()?? + ticks.next()??) / TICKS_PER_SECOND)
}

fn status_number(status: &str, label: &str) -> Option<u64> {
    status.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_found_whatever_the_program_is_called() {
        assert_eq!(cpu_seconds("7 (a) b) S 1 7 7 0 -1 4194560 900 0 3 0 150 25 9 9 20 0 4"), Some(1.75));
    }
}
