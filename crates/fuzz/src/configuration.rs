//! No configuration file and no setting panics a node, and what is accepted is stable once normalized.

use skidway_model::settings::{
    ClusterSettings, NodeSettings, SettingMap, TopicSettings, check_cluster_settings, check_topic_settings,
    describe_cluster, describe_topic, names, parse_properties,
};

fn pairs(settings: &SettingMap) -> impl Iterator<Item = (&str, &str)> {
    settings.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

fn check(file: &[u8]) -> bool {
    let Ok(entries) = parse_properties(file, "fuzz.properties") else { return false };
    let topic = check_topic_settings(entries.iter().map(|entry| (entry.name.as_str(), entry.value.as_str())));
    let topic = topic.unwrap_or_default();
    let cluster = NodeSettings::resolve(&[entries]).unwrap_or_default().cluster;
    assert_eq!(check_topic_settings(pairs(&topic)).as_ref(), Ok(&topic));
    assert_eq!(check_cluster_settings(pairs(&cluster)).as_ref(), Ok(&cluster));

    let none = SettingMap::new();
    assert!(TopicSettings::resolve(&topic, &none, &cluster).segment_bytes > 0);
    assert!(ClusterSettings::resolve(&none, &cluster).num_partitions > 0);
    describe_topic(&topic, &none, &cluster, 3);
    describe_cluster(&none, &cluster, false);
    !topic.is_empty() || !cluster.is_empty()
}

/// Returns whether a setting was accepted.
pub fn configuration(data: &[u8]) -> bool {
    let as_file = check(data);
    // Real names are too long to find by chance, so the first byte also picks one for the rest to be the value of.
    let Some((pick, value)) = data.split_first() else { return as_file };
    let names: Vec<_> = names().into_iter().collect();
    check(&[names[usize::from(*pick) % names.len()].as_bytes(), b"=", value].concat()) || as_file
}
