//! The file that `retention plan` reads.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use skidway_model::settings::{REMOTE_ENABLE, check_topic_settings, parse_size};

use crate::commands::topic::file::{self, Entry, WrittenTopic};
use crate::commands::yaml::{Config, Field, Source, clipped, count, line};

const MAX_BROKERS: u32 = 10_000;
/// Shares such as three thirds may add up to this much over the whole, by rounding.
const ROUNDING: f64 = 1e-9;

pub struct Input {
    /// Of each broker.
    pub disk_bytes: u64,
    pub safety_margin: f64,
    pub brokers: u32,
    pub topics: Vec<Demand>,
}

/// What one topic needs.
pub struct Demand {
    pub entry: Entry,
    pub partitions: u32,
    pub replicas: u32,
    /// Of each broker's usable space.
    pub share: f64,
    /// Over all partitions, counting one replica.
    pub bytes_per_second: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFile {
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    disk: Field,
    safety_margin: Field,
    brokers: Field,
    topics: Vec<WrittenDemand>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenDemand {
    name: Field,
    share: Field,
    partitions: Field,
    replicas: Field,
    write_rate: Field,
    retention: Option<Field>,
    tiered: Option<Field>,
    config: Option<Config>,
}

pub fn read(source: &Source) -> Result<Input> {
    let mut file: WrittenFile = source.parse()?;
    let disk_bytes = source.read("disk", &file.disk, disk)?;
    let safety_margin = source.read("safety_margin", &file.safety_margin, fraction)?;
    let brokers = source.read("brokers", &file.brokers, count(MAX_BROKERS))?;
    let entries = file.topics.iter_mut().map(|topic| WrittenTopic {
        name: topic.name.clone(),
        partitions: Some(topic.partitions.clone()),
        replicas: Some(topic.replicas.clone()),
        config: topic.config.take(),
    });
    let entries = file::check(source, entries)?;

    let (mut topics, mut shared) = (Vec::new(), 0.0);
    for (written, mut entry) in file.topics.iter().zip(entries) {
        let (partitions, replicas) = (entry.topic.partitions.unwrap_or(1), entry.topic.replicas.unwrap_or(1));
        if replicas > brokers {
            let fault = format!("{replicas} replicas need as many brokers, and there are {brokers}");
            return Err(source.fault(line(&written.replicas), fault));
        }
        let share = source.read("share", &written.share, fraction)?;
        shared += share;
        if shared > 1.0 + ROUNDING {
            let fault = format!("with this one the shares add up to {}; keep them within 100%", percent(shared));
            return Err(source.fault(line(&written.share), fault));
        }
        add_setting(source, &mut entry, "retention", "retention.ms", written.retention.as_ref())?;
        add_setting(source, &mut entry, "tiered", REMOTE_ENABLE.name, written.tiered.as_ref())?;
        let bytes_per_second = source.read("write_rate", &written.write_rate, rate)?;
        topics.push(Demand { entry, partitions, replicas, share, bytes_per_second });
    }
    Ok(Input { disk_bytes, safety_margin, brokers, topics })
}

/// A key that stands for a setting.
fn add_setting(source: &Source, entry: &mut Entry, key: &str, name: &str, field: Option<&Field>) -> Result<()> {
    let Some(field) = field else { return Ok(()) };
    if let Some(other) = entry.lines.insert(name.to_owned(), line(field)) {
        return Err(source.fault(line(field), format_args!("`{key}` sets {name}, and so does line {other}; keep one")));
    }
    entry.topic.config.extend(source.read(key, field, |text| Ok(check_topic_settings([(name, text)])?))?);
    Ok(())
}

pub fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e4).round() / 100.0)
}

fn disk(text: &str) -> Result<u64> {
    let bytes = parse_size(text)?;
    let is_bare_letter = text.ends_with(|c: char| "KMGTP".contains(c.to_ascii_uppercase()));
    ensure!(!is_bare_letter, "{text:?} counts in 1000s here, but in 1024s in `df -h`; write {text}B or {text}iB");
    Ok(bytes)
}

/// `20%` or `0.2`. A bare `20` is refused, as a bare `1` could then be either.
fn fraction(text: &str) -> Result<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number.trim_end(), 100.0));
    let fraction = number.parse::<f64>().ok().map(|number| number / whole).filter(|it| (0.0..=1.0).contains(it));
    fraction.ok_or_else(|| anyhow!("{:?} is not a part of the whole; write 0% to 100%, or 0 to 1", clipped(text)))
}

/// Bytes a second, from a size with an optional `/s`, `/min`, `/h` or `/d`.
fn rate(text: &str) -> Result<u64> {
    let refusal = || format!("{:?} is not a rate; write one such as 5MB/s or 200GiB/d", clipped(text));
    let (size, period) = text.split_once('/').unwrap_or((text, "s"));
    let seconds = match period.trim() {
        "s" | "sec" | "second" => 1,
        "min" | "minute" => 60,
        "h" | "hour" => 3600,
        "d" | "day" => 86_400,
        _ => return Err(anyhow!(refusal())),
    };
    let has_small_b = size.trim_end().ends_with('b') && size.contains(|c: char| c.is_ascii_uppercase());
    ensure!(!has_small_b, "{:?} may mean bits; give the rate in bytes, such as 5MB/s", clipped(text));
    Ok(parse_size(size).ok().with_context(refusal)?.div_ceil(seconds))
}
