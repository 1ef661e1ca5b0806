//! What the admin calls are asked to do. These are builders, so that a new option breaks no caller.

use std::collections::BTreeMap;

use skidway_proto::v1::{ApplyTopicsRequest, CreateTopicRequest, TopicSpec};

/// A topic for [`Admin::create_topic`](super::Admin::create_topic), or for a [`TopicSet`].
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTopic(pub(super) CreateTopicRequest);

impl NewTopic {
    /// A topic with the cluster's defaults.
    pub fn new(name: impl Into<String>) -> Self {
        Self(CreateTopicRequest { name: name.into(), ..Default::default() })
    }

    /// How many partitions it has. The default is the cluster's `num.partitions`.
    pub fn partitions(mut self, partitions: impl Into<Option<u32>>) -> Self {
        self.0.partitions = partitions.into();
        self
    }

    /// How many replicas each partition has. The default is the cluster's `default.replication.factor`.
    pub fn replicas(mut self, replicas: impl Into<Option<u32>>) -> Self {
        self.0.replicas = replicas.into();
        self
    }

    /// Gives it a setting, such as `retention.ms` and `7d`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.config.insert(name.into(), value.into());
        self
    }

    /// Whether to succeed, and change nothing, if a topic of this name exists. The default is false.
    pub fn if_not_exists(mut self, if_not_exists: bool) -> Self {
        self.0.if_not_exists = if_not_exists;
        self
    }
}

impl From<TopicSpec> for NewTopic {
    fn from(TopicSpec { name, partitions, replicas, config, .. }: TopicSpec) -> Self {
        Self(CreateTopicRequest { name, partitions, replicas, config, ..Default::default() })
    }
}

/// Topics as they are to be, for [`Admin::apply_topics`](super::Admin::apply_topics).
#[derive(Clone, Debug)]
#[must_use]
pub struct TopicSet(pub(super) ApplyTopicsRequest);

impl TopicSet {
    /// The most topics that a set may have.
    pub const MAX_TOPICS: usize = 2000;

    /// A topic that exists loses the settings that it is not given here, and keeps its partitions and replicas if
    /// their numbers are not given. Another number of replicas sets its partitions [moving](super::moves).
    pub fn new(topics: impl IntoIterator<Item = impl Into<NewTopic>>) -> Self {
        let spec = |NewTopic(CreateTopicRequest { name, partitions, replicas, config, .. })| {
            let mut spec = TopicSpec::default();
            (spec.name, spec.partitions, spec.replicas, spec.config) = (name, partitions, replicas, config);
            spec
        };
        Self(ApplyTopicsRequest {
            topics: topics.into_iter().map(Into::into).map(spec).collect(),
            ..Default::default()
        })
    }

    /// Whether a topic's `retention.min.ms` may be lowered or dropped. The default is false.
    pub fn release_hold(mut self, release_hold: bool) -> Self {
        self.0.release_hold = release_hold;
        self
    }
}

/// Changes to the settings of a topic or of the cluster, which are made together or not at all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SettingChanges {
    pub(super) set: BTreeMap<String, String>,
    pub(super) unset: Vec<String>,
    pub(super) release_hold: bool,
}

impl SettingChanges {
    /// No changes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a setting a value.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.set.insert(name.into(), value.into());
        self
    }

    /// Returns a setting to its default.
    pub fn unset(mut self, name: impl Into<String>) -> Self {
        self.unset.push(name.into());
        self
    }

    /// Whether a topic's `retention.min.ms` may be lowered or dropped. The default is false.
    pub fn release_hold(mut self, release_hold: bool) -> Self {
        self.release_hold = release_hold;
        self
    }
}

/// The topic that a destructive call is meant for. A plain name converts into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct TopicRef {
    pub(super) name: String,
    pub(super) id: Option<String>,
}

impl TopicRef {
    /// The topic called `name`, but only if it still has this id, and is not a later one of the same name.
    pub fn with_id(name: impl Into<String>, id: impl Into<String>) -> Self {
        Self { name: name.into(), id: Some(id.into()) }
    }
}

impl<T: Into<String>> From<T> for TopicRef {
    fn from(name: T) -> Self {
        Self { name: name.into(), id: None }
    }
}
