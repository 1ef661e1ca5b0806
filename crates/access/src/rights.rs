//! What permissions allow.

use std::fmt;

use skidway_model::metadata::{Permissions, ResourceType, Right};

/// No topic or group has a longer name, and a refusal quotes no more.
const LONGEST_NAME_BYTES: usize = 255;

/// What a request does to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Learns that it exists, and its settings, sizes and offsets. No record is shown.
    Describe,
    Read,
    Write,
    Admin,
}

/// A name is judged as it stands, whether or not anything has it, so that a refusal tells nothing of what exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    /// At least one topic, whichever it is.
    SomeTopic,
    Group(&'a str),
    SomeGroup,
}

/// Decides every request of every API. Nothing is allowed that no permission covers.
pub(crate) fn allow(permissions: &Permissions, action: Action, resource: Resource) -> bool {
    let on_cluster = |right| permissions.cover_some(ResourceType::Cluster, right);
    let on_it = |right| match resource {
        Resource::Cluster => on_cluster(right),
        Resource::Topic(name) => permissions.cover(ResourceType::Topic, right, name),
        Resource::SomeTopic => permissions.cover_some(ResourceType::Topic, right),
        Resource::Group(name) => permissions.cover(ResourceType::Group, right, name),
        Resource::SomeGroup => permissions.cover_some(ResourceType::Group, right),
    };
    let has_lesser_right = match action {
        Action::Describe => [Right::Read, Right::Write].into_iter().any(|right| on_it(right) || on_cluster(right)),
        Action::Read => on_it(Right::Read),
        Action::Write => on_it(Right::Write),
        Action::Admin => false,
    };
    has_lesser_right || on_it(Right::Admin) || on_cluster(Right::Admin)
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Describe => "a permission",
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match self {
            Self::Cluster => return f.write_str("the cluster"),
            Self::SomeTopic => return f.write_str("a topic"),
            Self::SomeGroup => return f.write_str("a group"),
            Self::Topic(name) => ("topic", name),
            Self::Group(name) => ("group", name),
        };
        write!(f, "{kind} {:?}", &name[..name.floor_char_boundary(LONGEST_NAME_BYTES)])
    }
}
