//! Groups that have lost unread records to retention, or are about to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use skidway_model::Result;
use skidway_model::retention::Rule;
use skidway_model::settings::{Minimum, TopicSettings};
use skidway_proto::v1;

use super::{consult, lag};
use crate::node::Node;

/// A group is warned of once its unread records have used this much of a limit.
const NEAR: f64 = 0.8;

/// One finding for each group, topic and kind, about the first partition that it applies to. No `topics` stands for all.
pub async fn retention_warnings(node: &Arc<Node>, topics: &[String]) -> Vec<v1::Finding> {
    survey(node, topics).await.unwrap_or_else(|error| {
        let message = format!("the groups could not be checked for unread records: {error}");
        vec![v1::Finding { kind: "groups_unchecked".to_owned(), message, ..Default::default() }]
    })
}

async fn survey(node: &Node, topics: &[String]) -> Result<Vec<v1::Finding>> {
    let groups = consult::views(node).await?;
    let places = lag::measure_in(node, &groups, topics).await?;
    let metadata = node.metadata()?;
    let lagging = places.iter().flatten().filter(|(_, place)| place.lag_records() > 0);
    let lagging = lagging.map(|(id, _)| *id).collect();
    let ends = lag::ends(node, lagging).await;
    let mut found: BTreeMap<_, (u32, String, usize)> = BTreeMap::new();
    for (group, places) in groups.iter().zip(&places) {
        for (id, place) in places {
            let Some(topic) = metadata.topics.get(&id.topic) else { continue };
            let settings = metadata.topic_settings(topic);
            let size_bytes = ends.get(id).map_or(0, |extent| extent.size_bytes);
            if let Some((kind, danger)) = judge(place, &settings, size_bytes).or_else(|| unchecked(place)) {
                found.entry((&group.name, &place.topic, kind)).or_insert((id.index, danger, 0)).2 += 1;
            }
        }
    }
    let findings = found.into_iter().map(|((group, topic, kind), (partition, danger, count))| {
        let others = if count > 1 { format!(" (one of {count} such partitions)") } else { String::new() };
        v1::Finding {
            kind: kind.to_owned(),
            message: format!("in {topic}/{partition}{others}, group {group:?} {danger}; see `skidway group describe`"),
            topic: topic.clone(),
            partition: Some(partition),
            ..Default::default()
        }
    });
    Ok(findings.collect())
}

/// The kind of finding, and what is wrong.
fn judge(place: &v1::GroupPartition, settings: &TopicSettings, size_bytes: u64) -> Option<(&'static str, String)> {
    if place.missed_records() > 0 {
        return Some(("group_lost_records", format!("has missed {} offsets, deleted unread", place.missed_records())));
    }
    let age = Duration::from_millis(place.lag_ms());
    let (rule, _) = nearest_limit(place, age, settings, size_bytes).filter(|(_, used)| *used >= NEAR)?;
    let by_time = |name: &str, limit: Duration| {
        format!("the oldest is {} s old, and {name} is {} s", age.as_secs(), limit.as_secs())
    };
    let limit = match rule {
        Rule::Ceiling => by_time("retention.max.ms", settings.ceiling()?),
        Rule::Time => by_time("retention.ms", settings.retention?),
        _ => {
            let (unread, limit) = (unread_bytes(place, size_bytes), settings.retention_bytes?);
            format!("they take about {unread:.0} bytes, and retention.bytes is {limit}")
        }
    };
    let lag = place.lag_records();
    Some(("group_near_retention", format!("is about to lose some of {lag} unread records: {limit}")))
}

/// The rule that threatens the unread records most, and the share of its limit that they have used. `age` is that of the
/// oldest. `None` if nothing is unread, or nothing removes it.
pub fn nearest_limit(
    place: &v1::GroupPartition,
    age: Duration,
    settings: &TopicSettings,
    size_bytes: u64,
) -> Option<(Rule, f64)> {
    place.lag_records.filter(|lag| *lag > 0)?;
    let of_time = |limit: Duration| age.div_duration_f64(limit.max(Duration::from_millis(1)));
    let most = match settings.minimum {
        Minimum::Off => f64::INFINITY,
        Minimum::For(minimum) => of_time(minimum),
        Minimum::Forever => return None,
    };
    let shares = [
        (Rule::Size, settings.retention_bytes.map(|limit| unread_bytes(place, size_bytes) / limit.max(1) as f64)),
        (Rule::Time, settings.retention.map(of_time)),
        (Rule::Ceiling, settings.ceiling().map(of_time)),
    ];
    let nearest = shares.into_iter().filter_map(|(rule, used)| Some((rule, used?))).max_by(|a, b| a.1.total_cmp(&b.1));
    nearest.map(|(rule, used)| (rule, used.min(most)))
}

/// The records' sizes are taken to be alike.
fn unread_bytes(place: &v1::GroupPartition, size_bytes: u64) -> f64 {
    size_bytes as f64 * place.lag_records() as f64 / (place.high_watermark() - place.start_offset()) as f64
}

/// A place that could not be measured must not pass for a safe one.
fn unchecked(place: &v1::GroupPartition) -> Option<(&'static str, String)> {
    let cause = match (place.lag_records, place.lag_ms) {
        (None, _) => "the partition's leader did not answer",
        (_, None) => "its oldest unread record could not be read",
        _ => return None,
    };
    Some(("groups_unchecked", format!("could not be checked: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_warns_when_it_is_near_unless_a_minimum_holds_the_records() {
        let place = v1::GroupPartition {
            start_offset: Some(0),
            high_watermark: Some(100),
            lag_records: Some(50),
            lag_ms: Some(90_000),
            ..Default::default()
        };
        let (calm, near) = (TopicSettings::default(), Some(Duration::from_secs(100)));
        let by_size = TopicSettings { retention_bytes: Some(600), ..calm.clone() };
        for (settings, cause) in [
            (calm.clone(), None),
            (TopicSettings { retention: near, ..calm.clone() }, Some("retention.ms")),
            (TopicSettings { maximum: near, ..calm.clone() }, Some("retention.max.ms")),
            (TopicSettings { retention_bytes: Some(1000), ..calm.clone() }, None),
            (by_size.clone(), Some("retention.bytes")),
            (TopicSettings { minimum: Minimum::For(Duration::from_secs(3600)), ..by_size }, None),
            (TopicSettings { minimum: Minimum::Forever, maximum: near, ..calm.clone() }, None),
        ] {
            let danger = judge(&place, &settings, 1000).map(|(_, danger)| danger);
            assert_eq!(danger.is_some(), cause.is_some(), "{settings:?}");
            assert!(danger.unwrap_or_default().contains(cause.unwrap_or_default()), "{settings:?}");
        }
        let behind = v1::GroupPartition { missed_records: Some(3), ..place };
        assert_eq!(judge(&behind, &calm, 0).unwrap().0, "group_lost_records");
    }
}
