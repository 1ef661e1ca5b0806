//! `retention plan`: divides a disk between topics, and turns each share into settings.
//!
//! A replica's share is its topic's, divided by the replicas that the fullest broker holds. Less one segment, that is
//! the size limit. The little that the worst case adds to it is left to the safety margin, and is checked against the
//! disk. Whatever the figures rest on is written into the settings, so that a cluster's defaults cannot undo them.

mod input;
mod show;
#[cfg(test)]
mod tests;

use std::fs;
use std::iter::repeat_n;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use input::{Demand, Input};
use skidway_model::conflicts::check_offline;
use skidway_model::retention::Rule;
use skidway_model::settings::{SettingMap, TopicSettings};
use skidway_model::sizing::{self, Load, WorstCase};

use crate::commands::options::Usage;
use crate::commands::output::Format;
use crate::commands::terminal::warn;
use crate::commands::topic::file::Wanted;
use crate::commands::yaml::Source;

struct Plan {
    disk_bytes: u64,
    safety_margin: f64,
    brokers: u32,
    usable_bytes: u64,
    topics: Vec<Planned>,
    /// Of a broker that has the most replicas of every topic.
    worst_case: WorstCase,
    /// The same, were the topics without a worst case to keep to their shares.
    bounded_bytes: u64,
}

struct Planned {
    topic: Wanted,
    settings: TopicSettings,
    share: f64,
    bytes_per_second: u64,
    replicas_per_broker: u32,
    /// This and all below are for one replica.
    share_bytes: u64,
    worst_case: WorstCase,
    rewrite_bytes: u64,
    /// The limit that wins, and the age of the oldest record under it.
    window: Option<(Rule, Duration)>,
    /// The most that it holds on disk at that rate.
    settled_bytes: Option<u64>,
}

pub fn run(path: &Path, output: Option<&Path>, format: Format) -> Result<()> {
    let output = output.filter(|output| *output != Path::new("-"));
    let is_input =
        |output: &Path| fs::canonicalize(output).is_ok_and(|it| fs::canonicalize(path).is_ok_and(|own| own == it));
    ensure!(!output.is_some_and(is_input), Usage("--output would overwrite the input; name another file".to_owned()));
    let plan = plan(&Source::open(path)?)?;
    let (json, file) = (show::to_json(&plan), show::to_file(&plan));
    match output {
        Some(output) => {
            fs::write(output, file + "\n").with_context(|| format!("cannot write {}", output.display()))?;
            format.show(&json, show::figures(&plan))?;
        }
        None => format.show(&json, file)?,
    }
    show::warnings(&plan).into_iter().for_each(warn);
    Ok(())
}

fn plan(source: &Source) -> Result<Plan> {
    let Input { disk_bytes, safety_margin, brokers, topics } = input::read(source)?;
    let usable_bytes = (disk_bytes as f64 * (1.0 - safety_margin)).round() as u64;
    let topics = topics.into_iter().map(|demand| fit(source, demand, usable_bytes, brokers));
    let topics = topics.collect::<Result<Vec<_>>>()?;
    let on_a_broker = |replica: fn(&Planned) -> WorstCase| {
        let all = |topic: &Planned| repeat_n((replica(topic), topic.rewrite_bytes), topic.replicas_per_broker as usize);
        sizing::broker_worst_case(topics.iter().flat_map(all), 1)
    };
    let worst_case = on_a_broker(|topic| topic.worst_case);
    let bounded_bytes = on_a_broker(|topic| topic.worst_case.or(Ok(topic.share_bytes))).unwrap_or_default();
    Ok(Plan { disk_bytes, safety_margin, brokers, usable_bytes, topics, worst_case, bounded_bytes })
}

fn fit(source: &Source, demand: Demand, usable_bytes: u64, brokers: u32) -> Result<Planned> {
    let Demand { mut entry, partitions, replicas, share, bytes_per_second } = demand;
    let replicas_per_broker = (partitions * replicas).div_ceil(brokers);
    let share_bytes = (usable_bytes as f64 * share / f64::from(replicas_per_broker)) as u64;
    if limit_to(share_bytes, &mut entry.topic.config).is_none() {
        let (name, bytes) = (&entry.topic.name, show::decimal(share_bytes));
        let fault = format!("each replica of {name} gets {bytes}, less than a segment; raise its share, or the disk");
        return Err(source.fault(entry.line, fault));
    }
    check_offline(&entry.topic.name, &entry.topic.config, replicas)
        .map_err(|it| source.fault(entry.line_of(&it), it))?;
    let topic = entry.topic;
    let settings = resolve(&topic.config);
    let load = Load { bytes_per_second: bytes_per_second as f64 / f64::from(partitions), ..Load::default() };
    Ok(Planned {
        worst_case: sizing::replica_worst_case(&settings, load),
        rewrite_bytes: sizing::rewrite_bytes(&settings, load),
        window: sizing::window(&settings, load.bytes_per_second),
        settled_bytes: sizing::settled_bytes(&settings, load),
        topic,
        settings,
        share,
        bytes_per_second,
        replicas_per_broker,
        share_bytes,
    })
}

/// Adds the settings that hold a replica to its share, and keeps those that are given. `None` if no segment fits.
fn limit_to(share_bytes: u64, config: &mut SettingMap) -> Option<()> {
    let given = resolve(config);
    let policy = config.entry("cleanup.policy".to_owned()).or_insert_with(|| "delete".to_owned());
    if policy == "compact" {
        return Some(());
    }
    let has_segment = config.contains_key("segment.bytes");
    let limit = sizing::retention_bytes_within(share_bytes, has_segment.then_some(given.segment_bytes))?;
    let limit = round_down(limit, 1_000_000, 100).min(given.retention_bytes.unwrap_or(u64::MAX));
    let mut default = |name: &str, value: String| _ = config.entry(name.to_owned()).or_insert(value);
    default("retention.ms", given.retention.map_or("-1".to_owned(), |age| age.as_millis().to_string()));
    if given.tiering.is_some() {
        default("retention.bytes", "-1".to_owned());
        default("local.retention.bytes", limit.to_string());
    } else {
        default("retention.bytes", limit.to_string());
    }
    let segment_bytes = round_down(resolve(config).segment_bytes, 1 << 20, 1);
    config.entry("segment.bytes".to_owned()).or_insert(segment_bytes.to_string());
    Some(())
}

/// To whole units, where it has at least `least` of them.
fn round_down(bytes: u64, unit: u64, least: u64) -> u64 {
    if bytes / unit >= least { bytes - bytes % unit } else { bytes }
}

fn resolve(config: &SettingMap) -> TopicSettings {
    TopicSettings::resolve(config, &SettingMap::new(), &SettingMap::new())
}
