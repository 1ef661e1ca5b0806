//! Managing topics and the cluster.
//!
//! The descriptions are the messages of the gRPC API. Fields and variants will be added to them, so they are
//! `#[non_exhaustive]`. A field that holds an enum is a number, and the method of the same name gives its variant.

use std::sync::Arc;

pub use requests::{NewTopic, SettingChanges, TopicRef, TopicSet};
use skidway_proto::v1;
pub use skidway_proto::v1::{
    AddPartitionsResponse as PartitionAddition, AlterClusterConfigResponse as ClusterAlteration,
    AlterTopicResponse as TopicAlteration, BrokerDescription, BrokerRoute, BrokerState, CheckHealthResponse as Health,
    ControllerDescription, CreateTopicResponse as TopicCreation, DeleteTopicResponse as TopicDeletion,
    DescribeClusterResponse as ClusterDescription, DescribeTopicResponse as TopicDescription,
    ElectLeaderResponse as Election, Finding, GetRoutesResponse as ClusterRoutes, Impact, PartitionDescription,
    PartitionRoute, ReplicaLog, Setting, SettingChange, SettingSource, TopicAction, TopicDiff, TopicRoute, TopicSpec,
    TopicSummary, TrimPartitionResponse as Trim,
};
use tokio::time::Instant;

use crate::routing::{Effect, Link};
use crate::{Client, Error, ErrorCode, Result};

/// Calls `$method` of the admin service with `$request`, on any broker, until `$deadline` or the client's timeout.
macro_rules! call {
    ($admin:expr, $effect:expr, $method:ident($request:expr)) => {
        call!($admin, $admin.deadline(), $effect, $method($request))
    };
    ($admin:expr, $deadline:expr, $effect:expr, $method:ident($request:expr)) => {{
        let request = &$request;
        let attempt = |link: Arc<Link>| async move { link.admin().$method(Clone::clone(request)).await };
        $admin.client.call_until($deadline, $effect, attempt).await
    }};
}

// They come after the macro, which they use.
pub mod access;
pub mod controllers;
pub mod groups;
pub mod moves;
mod requests;
pub mod retention;

/// The calls that manage topics and the cluster. Clones are cheap.
///
/// A call is retried on other brokers until the client's timeout, wherever doing it twice can do no harm. If a change
/// fails with [`outcome_unknown`](Error::outcome_unknown) set, it may have been made.
#[derive(Clone, Debug)]
pub struct Admin {
    client: Client,
    dry_run: bool,
}

impl Admin {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, dry_run: false }
    }

    /// With `true`, a handle whose changes are checked and answered, but not made. Deleting, trimming, erasing,
    /// cancelling and transferring leadership have no dry run, and are refused by such a handle.
    #[must_use]
    pub fn dry_run(&self, dry_run: bool) -> Self {
        Self { dry_run, ..self.clone() }
    }

    /// Creates a topic, and returns once the running brokers know it.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<TopicCreation> {
        let request = v1::CreateTopicRequest { dry_run: self.dry_run, ..topic.0 };
        call!(self, self.effect(Effect::Repeatable), create_topic(request)).map_err(|mut error| {
            if error.code == ErrorCode::TopicExists && error.outcome_unknown {
                error.message.push_str("; an attempt of this call whose answer was lost may have created it");
            }
            error
        })
    }

    /// All topics, by name.
    pub async fn list_topics(&self) -> Result<Vec<TopicSummary>> {
        Ok(call!(self, Effect::None, list_topics(v1::ListTopicsRequest {}))?.topics)
    }

    /// A topic's settings, partitions and replicas.
    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription> {
        call!(self, Effect::None, describe_topic(v1::DescribeTopicRequest { name: name.to_owned() }))
    }

    /// Changes a live topic's settings. A [dry run](Self::dry_run) says how many records that would delete.
    pub async fn alter_topic(&self, name: &str, changes: SettingChanges) -> Result<TopicAlteration> {
        let SettingChanges { set, unset, release_hold } = changes;
        let request = v1::AlterTopicRequest { name: name.to_owned(), set, unset, dry_run: self.dry_run, release_hold };
        call!(self, self.effect(Effect::Repeatable), alter_topic(request))
    }

    /// Adds partitions until the topic has `total`. Keys then map to other partitions than before.
    pub async fn add_partitions(&self, name: &str, total: u32) -> Result<PartitionAddition> {
        let request = v1::AddPartitionsRequest { name: name.to_owned(), total, dry_run: self.dry_run };
        call!(self, self.effect(Effect::Repeatable), add_partitions(request))
    }

    /// Creates and changes topics until they are as listed, all or none, and says how each differed. Other topics are
    /// left alone. A refusal names the faulty [`entry`](Error::entry) and [`field`](Error::field).
    pub async fn apply_topics(&self, topics: TopicSet) -> Result<Vec<TopicDiff>> {
        let request = v1::ApplyTopicsRequest { dry_run: self.dry_run, ..topics.0 };
        Ok(call!(self, self.effect(Effect::Repeatable), apply_topics(request))?.topics)
    }

    /// `topics` with their own settings, or all but the internal one if it is empty. Each converts into a [`NewTopic`].
    pub async fn export_topics(&self, topics: &[&str]) -> Result<Vec<TopicSpec>> {
        let mut request = v1::ExportTopicsRequest { topics: owned(topics), ..Default::default() };
        let mut all = Vec::new();
        loop {
            let page = call!(self, Effect::None, export_topics(request))?;
            all.extend(page.topics);
            if page.next_page_token.is_empty() {
                return Ok(all);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Deletes a topic and its records.
    ///
    /// If the answer is lost and a retry finds the topic gone, that is a success whose `pending_brokers` is empty,
    /// although a broker that is down may still have its copy.
    pub async fn delete_topic(&self, topic: impl Into<TopicRef>) -> Result<TopicDeletion> {
        let deadline = self.deadline();
        let (name, topic_id) = self.pin(deadline, topic.into()).await?;
        match call!(self, deadline, Effect::Repeatable, delete_topic(v1::DeleteTopicRequest { name, topic_id })) {
            Err(error) if error.code == ErrorCode::UnknownTopic && error.outcome_unknown => {
                Ok(TopicDeletion::default())
            }
            result => result,
        }
    }

    /// Deletes a partition's records before a committed offset.
    pub async fn trim_partition(&self, topic: impl Into<TopicRef>, partition: u32, before_offset: u64) -> Result<Trim> {
        let deadline = self.deadline();
        let (topic, topic_id) = self.pin(deadline, topic.into()).await?;
        let request = v1::TrimPartitionRequest { topic, partition: Some(partition), before_offset, topic_id };
        call!(self, deadline, Effect::Repeatable, trim_partition(request))
    }

    /// Makes the one of `brokers` with the best log the leader, even if it lacks committed records, which are then
    /// lost. A [dry run](Self::dry_run) says how many. This call is not sent again after an unknown outcome.
    pub async fn elect_leader(&self, topic: &str, partition: u32, brokers: &[u32]) -> Result<Election> {
        let request = v1::ElectLeaderRequest {
            topic: topic.to_owned(),
            partition: Some(partition),
            brokers: brokers.to_vec(),
            dry_run: self.dry_run,
        };
        call!(self, self.effect(Effect::Once), elect_leader(request))
    }

    /// The brokers and the controllers.
    pub async fn describe_cluster(&self) -> Result<ClusterDescription> {
        call!(self, Effect::None, describe_cluster(v1::DescribeClusterRequest {}))
    }

    /// What is wrong with the cluster, if anything.
    pub async fn check_health(&self) -> Result<Health> {
        call!(self, Effect::None, check_health(v1::CheckHealthRequest {}))
    }

    /// The cluster's settings, which include the defaults for topics.
    pub async fn cluster_config(&self) -> Result<Vec<Setting>> {
        Ok(call!(self, Effect::None, get_cluster_config(v1::GetClusterConfigRequest {}))?.settings)
    }

    /// Overrides cluster settings or drops overrides, which topics without a value of their own follow at once.
    pub async fn alter_cluster_config(&self, changes: SettingChanges) -> Result<ClusterAlteration> {
        let SettingChanges { set, unset, .. } = changes;
        let request = v1::AlterClusterConfigRequest { set, unset, dry_run: self.dry_run };
        call!(self, self.effect(Effect::Repeatable), alter_cluster_config(request))
    }

    /// The brokers' addresses and the leaders of `topics`, as one broker sees them. It asks no other node.
    pub async fn routes(&self, topics: &[&str]) -> Result<ClusterRoutes> {
        call!(self, Effect::None, get_routes(v1::GetRoutesRequest { topics: owned(topics), for_writing: false }))
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.client.timeout
    }

    fn effect(&self, when_real: Effect) -> Effect {
        if self.dry_run { Effect::None } else { when_real }
    }

    /// The name and id for a destructive call. With the id, a retry cannot hit a later topic of the same name.
    async fn pin(&self, deadline: Instant, topic: TopicRef) -> Result<(String, String)> {
        if self.dry_run {
            let message = "deleting, trimming and erasing have no dry run; nothing was changed";
            return Err(Error::new(ErrorCode::InvalidRequest, message));
        }
        let id = match topic.id {
            Some(id) => id,
            None => self.client.routes(deadline, &topic.name, false).await?.id,
        };
        Ok((topic.name, id))
    }
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}
