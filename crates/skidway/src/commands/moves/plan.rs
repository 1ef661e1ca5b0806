//! How a plan is shown: its moves, what they do to each broker, and how long they take.

use std::time::Duration;

use serde_json::{Value, json};
use skidway_client::admin::moves::{BrokerForecast, BrokerLoad, MovePlan, PartitionMove};

use crate::commands::cluster::finding_json;
use crate::commands::output::{counted, ids, or_dash, size, span, table};

/// More would push the summary off the screen. JSON has them all.
const MOVES_SHOWN: usize = 30;

pub fn to_text(plan: &MovePlan) -> String {
    let row = |planned: &PartitionMove| {
        let name = format!("{}/{}", planned.topic, planned.partition());
        [name, ids(&planned.from_replicas), ids(&planned.to_replicas)]
    };
    let mut moves = table(["PARTITION", "FROM", "TO"], plan.moves.iter().take(MOVES_SHOWN).map(row));
    if plan.move_count as usize > MOVES_SHOWN {
        moves += &format!("\nand {} more; --format json lists them", plan.move_count as usize - MOVES_SHOWN);
    }
    let brokers = table(["BROKER", "RACK", "REPLICAS", "LEADERS", "SIZE"], plan.brokers.iter().map(broker_row));
    let work = workload(plan.copy_bytes, plan.bottleneck_bytes, plan.throttle_bytes_per_second);
    format!("{moves}\n\n{brokers}\n\n{}, {work}", counted(plan.move_count, "move"))
}

fn broker_row(forecast: &BrokerForecast) -> [String; 5] {
    let change = |figure: fn(BrokerLoad) -> String| {
        let [before, after] = [forecast.before, forecast.after].map(|load| figure(load.unwrap_or_default()));
        if before == after { before } else { format!("{before} -> {after}") }
    };
    [
        forecast.broker.to_string(),
        or_dash(given(&forecast.rack)),
        change(|load| load.replicas.to_string()),
        change(|load| load.leaders.to_string()),
        change(|load| size(load.bytes)),
    ]
}

/// "2.0GiB to copy: about 16s at 64.0MiB/s for each broker".
pub fn workload(bytes: u64, bottleneck_bytes: u64, throttle: Option<u64>) -> String {
    match estimate(bottleneck_bytes, throttle) {
        _ if bytes == 0 => "nothing to copy".to_owned(),
        Some(time) => format!("{} to copy: about {} at {} for each broker", size(bytes), rough(time), rate(throttle)),
        None => format!("{} to copy, with no throttle", size(bytes)),
    }
}

pub fn estimate(bottleneck_bytes: u64, throttle: Option<u64>) -> Option<Duration> {
    Duration::try_from_secs_f64(bottleneck_bytes as f64 / throttle? as f64).ok()
}

/// An estimate has no use for milliseconds.
pub fn rough(time: Duration) -> String {
    span(time.max(Duration::from_secs(1)))
}

pub fn rate(throttle: Option<u64>) -> String {
    throttle.map_or_else(|| "unlimited".to_owned(), |rate| format!("{}/s", size(rate)))
}

pub fn estimate_json(bottleneck_bytes: u64, throttle: Option<u64>) -> Value {
    estimate(bottleneck_bytes, throttle).and_then(|time| u64::try_from(time.as_millis()).ok()).into()
}

pub fn to_json(plan: &MovePlan) -> Value {
    let planned = |it: &PartitionMove| json!({"topic": it.topic, "partition": it.partition, "from": it.from_replicas, "to": it.to_replicas});
    let load = |load: Option<BrokerLoad>| {
        load.map(|load| json!({"replicas": load.replicas, "leaders": load.leaders, "bytes": load.bytes}))
    };
    let broker = |it: &BrokerForecast| {
        json!({
            "id": it.broker,
            "rack": given(&it.rack),
            "before": load(it.before),
            "after": load(it.after),
            "incoming_bytes": it.incoming_bytes,
        })
    };
    json!({
        "moves": Value::from_iter(plan.moves.iter().map(planned)),
        "move_count": plan.move_count,
        "copy_bytes": plan.copy_bytes,
        "throttle_bytes_per_second": plan.throttle_bytes_per_second,
        "estimate_ms": estimate_json(plan.bottleneck_bytes, plan.throttle_bytes_per_second),
        "brokers": Value::from_iter(plan.brokers.iter().map(broker)),
        "warnings": Value::from_iter(plan.warnings.iter().map(finding_json)),
    })
}

fn given(rack: &str) -> Option<&str> {
    Some(rack).filter(|rack| !rack.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_goes_by_the_broker_that_sends_most() {
        assert_eq!(workload(3 << 30, 1 << 30, Some(8 << 20)), "3.0GiB to copy: about 2m8s at 8.0MiB/s for each broker");
        assert_eq!(workload(5, 5, None), "5B to copy, with no throttle");
        assert_eq!(workload(0, 0, Some(1)), "nothing to copy");
        assert_eq!([estimate_json(3, Some(2)), estimate_json(3, Some(0))], [json!(1500), Value::Null]);
    }
}
