//! An order to erase a key, which names the key only by a salted hash.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{LeaderEpoch, Offset};

/// Which of a partition's records to erase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasure {
    /// The audit entry that collects the receipts. All partitions of one erasure share it.
    pub number: u64,
    pub key: KeyDigest,
    /// The committed end when it was ordered. `None` if the partition had no leader to say: the epoch alone bounds it.
    pub below: Option<Offset>,
    /// Later epochs are out of its reach, since an unclean election can issue offsets again.
    pub leader_epoch: LeaderEpoch,
}

impl Erasure {
    /// Whether it applies to the batch that begins at `base_offset`. If not, it applies to no later one either.
    pub fn covers(&self, base_offset: Offset, epoch: LeaderEpoch) -> bool {
        epoch <= self.leader_epoch && self.below.is_none_or(|below| base_offset < below)
    }
}

/// SHA-256 of a salt and a key.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyDigest {
    pub salt: [u8; 16],
    pub hash: [u8; 32],
}

impl KeyDigest {
    pub fn new(salt: [u8; 16], key: &[u8]) -> Self {
        Self { salt, hash: Sha256::new().chain_update(salt).chain_update(key).finalize().into() }
    }

    pub fn matches(&self, key: &[u8]) -> bool {
        Self::new(self.salt, key) == *self
    }
}

/// A guessable key can be found from its hash, so the hash stays out of logs.
impl fmt::Debug for KeyDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyDigest(..)")
    }
}
