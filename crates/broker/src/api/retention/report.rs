//! `ReportRetention`: each topic's window and worst case, from its settings and the sizes that the brokers measure.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_access::{Principal, Resource};
use skidway_model::metadata::Topic;
use skidway_model::settings::TopicSettings;
use skidway_model::sizing::{self, Load, WorstCase};
use skidway_model::{NodeId, OFFSETS_TOPIC, PartitionId, Result, conflicts};
use skidway_proto::cluster::{PartitionKey, ReplicaSize, SizesQuestion};
use skidway_proto::v1;

use super::{capacity, warnings};
use crate::api::inspection::{self, Answers, PATIENCE, Question};
use crate::api::pages;
use crate::groups;
use crate::node::Node;

const PAGE_SIZE: usize = 500;
const MAX_GROUP_WARNINGS: usize = 500;

/// What each replica that answered has measured.
pub(super) struct Sizes<'a>(BTreeMap<PartitionId, BTreeMap<NodeId, &'a ReplicaSize>>);

impl<'a> Sizes<'a> {
    fn new(answers: &'a Answers) -> Self {
        let mut sizes: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (broker, answer) in answers {
            for replica in answer.iter().flat_map(|answer| &answer.sizes).flat_map(|sizes| &sizes.replicas) {
                if let Ok(id) = PartitionKey::parse(replica.partition.as_ref()) {
                    sizes.entry(id).or_default().insert(*broker, replica);
                }
            }
        }
        Self(sizes)
    }

    fn replicas(&self, id: PartitionId) -> impl Iterator<Item = &'a ReplicaSize> {
        self.0.get(&id).into_iter().flat_map(|replicas| replicas.values().copied())
    }

    pub fn disk_bytes(&self, id: PartitionId, broker: NodeId) -> u64 {
        self.0.get(&id).and_then(|replicas| replicas.get(&broker)).map_or(0, |replica| replica.disk_bytes)
    }

    /// The greatest of its replicas', since one that is behind will come to hold what the others do.
    pub fn load(&self, id: PartitionId) -> Load {
        self.replicas(id).fold(Load::default(), |load, replica| Load {
            bytes_per_second: load.bytes_per_second.max(replica.bytes_per_second),
            largest_segment_bytes: load.largest_segment_bytes.max(replica.largest_segment_bytes),
            overhead_bytes: load.overhead_bytes.max(replica.overhead_bytes),
        })
    }
}

pub async fn report(
    node: &Arc<Node>,
    request: &v1::ReportRetentionRequest,
    caller: &Principal,
) -> Result<v1::ReportRetentionResponse> {
    let metadata = node.metadata()?;
    let (topics, next_page_token) = pages::topics(&metadata, caller, &request.topics, &request.page_token, PAGE_SIZE)?;
    let brokers = metadata.brokers.keys().copied().collect();
    let answers = inspection::ask(node, &metadata, brokers, PATIENCE, Question::Sizes(SizesQuestion {})).await;
    let sizes = Sizes::new(&answers);

    let mut response = v1::ReportRetentionResponse { next_page_token, ..Default::default() };
    for topic in topics {
        let settings = metadata.topic_settings(topic);
        let loads: Vec<_> = topic.partitions().map(|(id, _)| sizes.load(id)).collect();
        let busiest = loads.iter().copied().max_by(|a, b| a.bytes_per_second.total_cmp(&b.bytes_per_second));
        let busiest = busiest.unwrap_or_default();
        response.topics.push(describe(topic, &settings, &sizes, &loads, busiest));
        if topic.name != OFFSETS_TOPIC {
            response.warnings.extend(warnings::of_topic(&topic.name, &settings, busiest));
        }
    }
    // These name any topic and any group.
    if request.page_token.is_empty() && caller.sees(Resource::Cluster) {
        response.brokers = capacity::of_brokers(&metadata, &answers, &sizes);
        response.warnings.extend(response.brokers.iter().filter_map(warnings::of_broker));
        let of_groups = groups::retention_warnings(node, &request.topics).await.into_iter();
        let is_wanted = |warning: &v1::Finding| request.topics.is_empty() || request.topics.contains(&warning.topic);
        response.warnings.extend(of_groups.filter(is_wanted).take(MAX_GROUP_WARNINGS));
    }
    Ok(response)
}

fn describe(
    topic: &Topic,
    settings: &TopicSettings,
    sizes: &Sizes,
    loads: &[Load],
    busiest: Load,
) -> v1::TopicRetention {
    let replicas = u64::from(topic.replica_count());
    let leaders: Vec<_> = topic.partitions().filter_map(|(id, _)| sizes.replicas(id).find(|own| own.leads)).collect();
    let ages = || leaders.iter().filter_map(|leader| leader.oldest_record_age_ms);
    let total = |each: fn(&TopicSettings, Load) -> WorstCase, copies: u64| {
        let sum = loads.iter().try_fold(0u64, |sum, load| Ok(sum.saturating_add(each(settings, *load)?)));
        v1::WorstCase::from(sum.map(|sum| sum.saturating_mul(copies)))
    };
    let largest: WorstCase =
        loads.iter().try_fold(0, |most, load| Ok(sizing::replica_worst_case(settings, *load)?.max(most)));
    let window = sizing::window(settings, busiest.bytes_per_second);
    let remote = topic.partitions.iter().filter_map(|state| state.remote.as_ref());
    v1::TopicRetention {
        topic: topic.name.clone(),
        partitions: topic.partitions.len() as u32,
        replicas: replicas as u32,
        internal: topic.name == OFFSETS_TOPIC,
        policy: Some(settings.into()),
        shortest_window_ms: ages().min(),
        longest_window_ms: ages().max(),
        write_bytes_per_second: loads.iter().map(|load| load.bytes_per_second).sum::<f64>().ceil() as u64,
        winner: window.map_or(v1::RetentionRule::Unspecified, |(rule, _)| rule.into()).into(),
        expected_window_ms: window.map(|(_, age)| u64::try_from(age.as_millis()).unwrap_or(u64::MAX)),
        disk_bytes: topic.partitions().flat_map(|(id, _)| sizes.replicas(id)).map(|replica| replica.disk_bytes).sum(),
        remote_bytes: remote.map(|remote| remote.span.size_bytes).sum(),
        replica_worst_case: Some(largest.into()),
        disk_worst_case: Some(total(sizing::replica_worst_case, replicas)),
        remote_worst_case: conflicts::uses_store(topic, settings).then(|| total(sizing::whole_worst_case, 1)),
        outage_worst_case: settings.tiering.map(|_| total(sizing::whole_worst_case, replicas)),
        unanswered_partitions: (topic.partitions.len() - leaders.len()) as u32,
    }
}
