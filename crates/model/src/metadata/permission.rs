//! Permissions, and finding the one that covers a name.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, OFFSETS_TOPIC, Result, check_topic_name};

const MAX_GROUP_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    Read,
    Write,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResourceType {
    Cluster,
    Topic,
    Group,
}

/// The order of the fields is the order in which [`Permissions`] searches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Permission {
    pub resource: ResourceType,
    pub right: Right,
    /// It covers every name that begins with `name`.
    pub prefix: bool,
    /// Empty for the cluster.
    pub name: String,
}

/// One user's permissions, in order and without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Permission>")]
pub struct Permissions(Vec<Permission>);

impl Permission {
    /// What makes a user an administrator.
    pub const ADMINISTRATOR: Self =
        Self { resource: ResourceType::Cluster, right: Right::Admin, prefix: false, name: String::new() };

    /// Refuses one that could never cover anything.
    pub fn check(&self) -> Result<()> {
        let fault = match self.resource {
            ResourceType::Cluster if self.prefix || !self.name.is_empty() => {
                "a permission on the cluster takes neither a name nor a prefix".to_owned()
            }
            ResourceType::Topic if self.prefix && matches!(self.name.as_str(), "" | "." | "..") => return Ok(()),
            ResourceType::Topic => return check_topic_name(&self.name),
            ResourceType::Group if self.name.len() > MAX_GROUP_NAME_BYTES || (self.name.is_empty() && !self.prefix) => {
                format!("the group name is {} bytes long; use 1 to {MAX_GROUP_NAME_BYTES}", self.name.len())
            }
            ResourceType::Cluster | ResourceType::Group => return Ok(()),
        };
        Err(Error::new(ErrorCode::InvalidRequest, fault))
    }

    fn key(&self) -> Key<'_> {
        (self.resource, self.right, self.prefix, self.name.as_bytes())
    }
}

type Key<'a> = (ResourceType, Right, bool, &'a [u8]);

impl Permissions {
    pub fn as_slice(&self) -> &[Permission] {
        &self.0
    }

    pub fn contains(&self, permission: &Permission) -> bool {
        self.0.binary_search(permission).is_ok()
    }

    /// Whether one gives exactly this right on the name, by that name or by a prefix of it.
    pub fn cover(&self, resource: ResourceType, right: Right, name: &str) -> bool {
        if self.last_up_to((resource, right, false, name.as_bytes())) == Some(name.as_bytes()) {
            return true;
        }
        // It holds the offsets of every group, which a right on "all topics" is not meant to give away.
        if resource == ResourceType::Topic && name == OFFSETS_TOPIC {
            return false;
        }
        // A prefix of the name sorts before it, and is a prefix too of whatever sorts between the two.
        let mut start = name.as_bytes();
        while let Some(nearest) = self.last_up_to((resource, right, true, start)) {
            let shared = nearest.iter().zip(start).take_while(|(a, b)| a == b).count();
            if shared == nearest.len() {
                return true;
            }
            start = &start[..shared];
        }
        false
    }

    /// Whether one gives exactly this right on anything of the type.
    pub fn cover_some(&self, resource: ResourceType, right: Right) -> bool {
        self.0.binary_search_by_key(&(resource, right), |it| (it.resource, it.right)).is_ok()
    }

    /// The greatest name not above the key's, among the permissions that are like the key in all else.
    fn last_up_to(&self, key: Key) -> Option<&[u8]> {
        let (resource, right, prefix, name) = self.0[..self.0.partition_point(|it| it.key() <= key)].last()?.key();
        ((resource, right, prefix) == (key.0, key.1, key.2)).then_some(name)
    }
}

impl From<Vec<Permission>> for Permissions {
    fn from(mut list: Vec<Permission>) -> Self {
        list.sort();
        list.dedup();
        Self(list)
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { right, name, .. } = self;
        let kind = match self.resource {
            ResourceType::Cluster => return write!(f, "{right} on the cluster"),
            ResourceType::Topic => "topic",
            ResourceType::Group => "group",
        };
        match self.prefix {
            true if name.is_empty() => write!(f, "{right} on all {kind}s"),
            true => write!(f, "{right} on {kind}s that begin with {name:?}"),
            false => write!(f, "{right} on {kind} {name:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(name: &str, prefix: bool) -> Permission {
        Permission { resource: ResourceType::Topic, right: Right::Read, prefix, name: name.to_owned() }
    }

    #[test]
    fn the_search_agrees_with_trying_every_permission() {
        let names = ["", "a", "aa", "aab", "ab", "aba", "b", "ba", "é", "éa", "è"];
        for choice in 0u32..1 << names.len() {
            for prefix in [true, false] {
                let chosen = names.iter().enumerate().filter(|(place, _)| choice >> place & 1 == 1);
                let list: Vec<_> = chosen.map(|(_, name)| reading(name, prefix)).collect();
                let permissions = Permissions::from(list.clone());
                for name in names {
                    let covers = |it: &Permission| it.name == name || (prefix && name.starts_with(&it.name));
                    let found = permissions.cover(ResourceType::Topic, Right::Read, name);
                    assert_eq!(found, list.iter().any(covers), "{name:?} under {list:?}");
                    assert!(!permissions.cover(ResourceType::Topic, Right::Write, name));
                    assert!(!permissions.cover(ResourceType::Group, Right::Read, name));
                }
            }
        }
    }

    #[test]
    fn only_its_own_name_covers_the_offsets_topic() {
        let covers = |it| Permissions::from(vec![it]).cover(ResourceType::Topic, Right::Read, OFFSETS_TOPIC);
        assert!(!covers(reading("", true)) && !covers(reading("__", true)));
        assert!(covers(reading(OFFSETS_TOPIC, false)));
    }

    #[test]
    fn a_permission_that_covers_nothing_is_refused() {
        let group = |name: &str| Permission { resource: ResourceType::Group, ..reading(name, false) };
        let named_cluster = Permission { name: "a".to_owned(), ..Permission::ADMINISTRATOR };
        for wrong in [reading("", false), reading("a*", true), group(""), group(&"g".repeat(256)), named_cluster] {
            assert!(wrong.check().is_err(), "{wrong}");
        }
        for right in [reading("", true), reading(".", true), group("any thing"), Permission::ADMINISTRATOR] {
            assert_eq!(right.check(), Ok(()));
        }
    }
}
