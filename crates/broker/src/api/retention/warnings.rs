//! The usual mistakes in retention settings.

use std::time::Duration;

use skidway_model::retention::Rule;
use skidway_model::settings::TopicSettings;
use skidway_model::sizing::{self, Load, Unbounded};
use skidway_proto::v1::{BrokerRetention, Finding};

/// A size limit is far above what time retention uses if that is less than this share of it.
const LITTLE_USE: f64 = 1.0 / 3.0;

/// `load` is that of the topic's busiest partition.
pub(super) fn of_topic(name: &str, settings: &TopicSettings, load: Load) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut warn = |kind: &str, fault: String| {
        let message = format!("topic {name} {fault}");
        findings.push(Finding { kind: kind.to_owned(), message, topic: name.to_owned(), ..Default::default() });
    };
    let (local, rate) = (settings.tiering, load.bytes_per_second);

    if sizing::replica_worst_case(settings, load) == Err(Unbounded::NoSizeLimit) {
        let setting = if local.is_some() { "local.retention.bytes" } else { "retention.bytes" };
        warn("no_size_limit", format!("has no size limit, so a burst of writes can fill the disks; set {setting}"));
    }
    let least_bytes = settings.retention_bytes.into_iter().chain(local.and_then(|local| local.retention_bytes)).min();
    if let Some(limit) = least_bytes.filter(|limit| settings.segment_bytes > *limit) {
        let (segment, limit) = (size(settings.segment_bytes as f64), size(limit as f64));
        let fault = format!("has segments of {segment} but keeps {limit}, and only whole ones go; lower segment.bytes");
        warn("segment_larger_than_retention", fault);
    }
    let least_age = settings.retention.into_iter().chain(local.and_then(|local| local.retention)).min();
    if let Some(limit) = least_age.filter(|limit| settings.segment_age > *limit) {
        let (segment, limit) = (age(settings.segment_age), age(limit));
        let fault = format!("has segments of {segment} but keeps {limit}, and only whole ones go; lower segment.ms");
        warn("segment_longer_than_retention", fault);
    }
    match (sizing::window(settings, rate), settings.retention, settings.retention_bytes) {
        (Some((Rule::Size, held)), Some(wanted), _) => {
            let (held, needed, wanted) = (age(held), size(rate * wanted.as_secs_f64()), age(wanted));
            let fault = format!(
                "holds {held} of the {wanted} in retention.ms at its present rate; all of it takes a retention.bytes of \
                 {needed}"
            );
            warn("size_cuts_window", fault);
        }
        (Some((Rule::Time | Rule::Ceiling, held)), _, Some(limit)) if rate > 0.0 => {
            let used = rate * held.as_secs_f64();
            if used < limit as f64 * LITTLE_USE {
                let (used, limit, held) = (size(used), size(limit as f64), age(held));
                let fault = format!(
                    "fills {used} of its retention.bytes of {limit} in the {held} that it keeps, at its present rate; a \
                     lower limit would leave that room to other topics"
                );
                warn("size_limit_unused", fault);
            }
        }
        _ => {}
    }
    if settings.maximum.is_some() && settings.ceiling().is_none() {
        warn("ceiling_suspended", "is under a legal hold, which keeps records beyond its retention.max.ms".to_owned());
    }
    findings
}

pub(super) fn of_broker(broker: &BrokerRetention) -> Option<Finding> {
    let id = broker.broker;
    let (kind, message) = match broker.capacity_bytes {
        None => ("broker_unreachable", format!("broker {id} does not answer, so its sizes are left out")),
        Some(capacity) if broker.bounded_bytes > capacity => {
            let (worst, capacity) = (size(broker.bounded_bytes as f64), size(capacity as f64));
            let message = format!(
                "the limits let broker {id} hold {worst}, and it has room for {capacity}; lower retention.bytes"
            );
            ("over_capacity", message)
        }
        Some(_) => return None,
    };
    Some(Finding { kind: kind.to_owned(), message, nodes: vec![id], ..Default::default() })
}

fn size(bytes: f64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)].map(|(unit, bits)| (unit, 2f64.powi(bits)));
    in_units(bytes, units, "bytes")
}

fn age(age: Duration) -> String {
    in_units(age.as_millis() as f64, [("days", 86_400e3), ("hours", 3600e3), ("minutes", 60e3), ("s", 1e3)], "ms")
}

fn in_units(amount: f64, units: [(&str, f64); 4], least: &str) -> String {
    match units.into_iter().find(|(_, scale)| amount >= *scale) {
        Some((unit, scale)) => format!("{:.1} {unit}", amount / scale),
        None => format!("{amount:.0} {least}"),
    }
}

#[cfg(test)]
mod tests {
    use skidway_model::settings::{SettingMap, check_topic_settings};

    use super::*;

    fn kinds(settings: &[(&str, &str)], bytes_per_second: f64) -> Vec<String> {
        let own = check_topic_settings(settings.iter().copied()).unwrap();
        let settings = TopicSettings::resolve(&own, &SettingMap::new(), &SettingMap::new());
        let findings = of_topic("t", &settings, Load { bytes_per_second, ..Load::default() });
        findings.into_iter().map(|finding| finding.kind).collect()
    }

    #[test]
    fn each_mistake_has_its_warning_and_a_sound_topic_has_none() {
        let limit = ("retention.bytes", "92400000000");
        assert!(kinds(&[limit], 0.0).is_empty() && kinds(&[limit], 1.5e6 / 12.0).is_empty());
        assert_eq!(kinds(&[], 0.0), ["no_size_limit"]);
        assert_eq!(kinds(&[limit], 5e6 / 12.0), ["size_cuts_window"]);
        assert_eq!(kinds(&[limit], 0.5e6 / 12.0), ["size_limit_unused"]);
        assert_eq!(
            kinds(&[("retention.bytes", "1MiB"), ("segment.bytes", "1GiB")], 0.0),
            ["segment_larger_than_retention"]
        );
        assert_eq!(
            kinds(&[limit, ("retention.ms", "1h"), ("segment.ms", "1d")], 0.0),
            ["segment_longer_than_retention"]
        );
        assert_eq!(kinds(&[("retention.min.ms", "forever"), ("retention.max.ms", "1d")], 1.0), ["ceiling_suspended"]);
    }
}
