//! Identifiers and counters, each a type of its own so that one cannot stand in for another.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($repr:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $repr);

        impl $name {
            /// The value after this one.
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

macro_rules! unique {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Uuid);

        impl $name {
            /// A fresh id from the system's randomness. The state machines never call this: they are handed their ids.
            pub fn random() -> Self {
                Self(Uuid::new_v4())
            }

            pub const fn from_u128(value: u128) -> Self {
                Self(Uuid::from_u128(value))
            }

            /// `None` unless there are exactly 16 bytes.
            pub fn from_slice(bytes: &[u8]) -> Option<Self> {
                Uuid::from_slice(bytes).ok().map(Self)
            }

            pub fn as_bytes(&self) -> &[u8; 16] {
                self.0.as_bytes()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

number!(
    /// The number that an operator gave a node.
    NodeId(u32)
);
number!(
    /// A record's place in its partition.
    Offset(u64)
);
number!(
    /// Rises whenever a partition's leader changes, also to no leader.
    LeaderEpoch(u32)
);
number!(
    /// Rises with every change to a partition's state.
    PartitionEpoch(u64)
);
number!(
    /// Names one registration of one broker. No two in a cluster are equal.
    BrokerEpoch(u64)
);
number!(
    /// How many changes the cluster's metadata has seen.
    MetadataVersion(u64)
);
number!(
    /// Numbers trims, erasures and topic deletions in the order of their commit, from 1.
    OrderId(u64)
);

unique!(
    /// Given to a cluster when it is founded.
    ClusterId
);
unique!(
    /// Given to a data directory when it is first used, so that an emptied one is a stranger.
    DirectoryId
);
unique!(
    /// Names one run of a broker's process, so that a repeated registration is recognized.
    IncarnationId
);
unique!(
    /// Tells a topic from an earlier one of the same name.
    TopicId
);

/// One partition of one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: u32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}
