//! What a node remembers of its cluster from one run to the next: the format level, and where the controllers are.
//!
//! `--controllers` says where to start looking. What the metadata says wins over it, so the flag may grow stale. But an
//! address that an operator has *edited* since the last run wins over the metadata, for as long as that still names the
//! address which the edit replaced. That is how a cluster that was restored onto other hosts finds itself.
//!
//! The file is read before any other data is touched, and by releases older than its writer. So it stays at version 1,
//! and only ever gains fields that can be ignored.

use std::collections::BTreeMap;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skidway_model::control::Referral;
use skidway_model::metadata::{Metadata, decode, encode};
use skidway_model::versions::{FormatLevel, Versions};
use skidway_model::{Error, ErrorCode, NodeId, Result};

use crate::{DataDir, OsDisk, StorageError, versioned};

const NAME: &str = "cluster";
const MAGIC: [u8; 4] = *b"SKKC";
const VERSION: u16 = 1;

type Addresses = BTreeMap<NodeId, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Memory {
    format: Option<FormatLevel>,
    learnt: Referral,
    /// `--controllers` and the node's own cluster address as they were given, so that an edit shows.
    listed: Addresses,
    own_address: String,
    corrections: BTreeMap<NodeId, Correction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Correction {
    wrong: String,
    right: String,
}

impl Memory {
    fn correct(&mut self, node: NodeId, right: &str) {
        match self.learnt.controllers.get(&node).filter(|wrong| *wrong != right) {
            Some(wrong) => self.corrections.insert(node, Correction { wrong: wrong.clone(), right: right.to_owned() }),
            None => self.corrections.remove(&node),
        };
    }
}

/// Shared by the broker and the controller of one node.
#[derive(Debug)]
pub struct KnownCluster {
    path: PathBuf,
    node: NodeId,
    versions: Versions,
    memory: Mutex<Memory>,
    /// What the file holds. Held across a write, which `memory` must not be: async tasks read it.
    saved: Mutex<Memory>,
}

impl KnownCluster {
    /// Blocks. Fails if a node that runs `versions` cannot read the directory.
    pub fn open(data_dir: &DataDir, listed: Addresses, own_address: &str, versions: Versions) -> Result<Self> {
        let (path, node) = (data_dir.path().join(NAME), data_dir.node());
        let stored = versioned::read(&OsDisk, &path, MAGIC, VERSION).and_then(|file| {
            let memory = file.map(|(_, payload)| decode::<Memory>(&payload)).transpose();
            memory.map_err(|problem| StorageError::damaged(&path, 0, problem.to_string()))
        });
        let saved = match stored {
            Ok(memory) => memory.unwrap_or_default(),
            Err(damage) if damage.is_damage() => {
                tracing::warn!("{damage}; looking for the controllers where --controllers says");
                Memory::default()
            }
            Err(error) => return Err(failed(&error)),
        };
        saved.format.map_or(Ok(()), |level| versions.check_format(node, level))?;

        let mut memory = saved.clone();
        for (id, address) in listed.iter().filter(|(id, address)| saved.listed.get(id) != Some(address)) {
            memory.correct(*id, address);
        }
        if own_address != saved.own_address {
            memory.correct(node, own_address);
        }
        (memory.listed, memory.own_address) = (listed, own_address.to_owned());
        Ok(Self { path, node, versions, memory: Mutex::new(memory), saved: Mutex::new(saved) })
    }

    /// What this node runs.
    pub fn versions(&self) -> &Versions {
        &self.versions
    }

    /// The highest level that this node has seen finalized.
    pub fn format(&self) -> Option<FormatLevel> {
        self.memory.lock().format
    }

    /// `--controllers`.
    pub fn listed(&self) -> Addresses {
        self.memory.lock().listed.clone()
    }

    /// The controllers according to the latest metadata that this node has seen or heard of. None, if it has not.
    pub fn referral(&self) -> Referral {
        self.memory.lock().learnt.clone()
    }

    /// Where each controller is, as far as this node can tell.
    pub fn controllers(&self) -> Addresses {
        let memory = self.memory.lock();
        if memory.learnt.controllers.is_empty() {
            return memory.listed.clone();
        }
        let corrected = |(id, address): (&NodeId, &String)| {
            let correction = memory.corrections.get(id).filter(|correction| correction.wrong == *address);
            (*id, correction.map_or(address, |correction| &correction.right).clone())
        };
        memory.learnt.controllers.iter().map(corrected).collect()
    }

    /// Whether this node is the only controller, as far as it can tell.
    pub fn is_alone(&self) -> bool {
        self.controllers().keys().eq([&self.node])
    }

    /// This controller's address, if it is not the one that the metadata has.
    pub fn moved_to(&self) -> Option<String> {
        self.memory.lock().corrections.get(&self.node).map(|correction| correction.right.clone())
    }

    /// Takes a controller's word for where it is.
    pub fn correct(&self, node: NodeId, address: &str) {
        self.memory.lock().correct(node, address);
    }

    /// Takes another node's word for who the controllers are, if it is newer. The next write stores it.
    pub fn hear(&self, referral: Referral) {
        let mut memory = self.memory.lock();
        if referral.version > memory.learnt.version && !referral.controllers.is_empty() {
            memory.learnt = referral;
        }
    }

    /// Blocks, though only if the level or the controllers have changed. Nothing may act on `metadata` unless this
    /// succeeds: a newer format must never be on disk without the level that warns an older release of it.
    pub fn learn(&self, metadata: &Metadata) -> Result<()> {
        if metadata.cluster.is_none() {
            return Ok(());
        }
        self.versions.check_format(self.node, metadata.format)?;
        {
            let Memory { format, learnt, corrections, .. } = &mut *self.memory.lock();
            *format = Some(metadata.format).max(*format);
            if metadata.version >= learnt.version {
                *learnt = Referral { version: metadata.version, controllers: metadata.controller_addresses() };
                corrections.retain(|id, correction| learnt.controllers.get(id) == Some(&correction.wrong));
            }
        }
        self.save(|saved, memory| {
            let learnt = Referral { version: saved.learnt.version, ..memory.learnt.clone() };
            *saved != Memory { learnt, ..memory.clone() }
        })
    }

    /// Blocks. Stores the version of the metadata too, which [`Self::learn`] does not write for.
    pub fn save_version(&self) -> Result<()> {
        self.save(|saved, memory| memory.format.is_some() && saved != memory)
    }

    fn save(&self, is_due: impl FnOnce(&Memory, &Memory) -> bool) -> Result<()> {
        let mut saved = self.saved.lock();
        let memory = self.memory.lock().clone();
        if !is_due(&saved, &memory) {
            return Ok(());
        }
        match versioned::write(&OsDisk, &self.path, MAGIC, VERSION, &encode(&memory)) {
            Ok(()) => *saved = memory,
            // Every release reads the first level, and addresses are no reason for a full disk to stop the node.
            Err(error) if memory.format.unwrap_or_default() > saved.format.unwrap_or_default() => {
                return Err(failed(&error));
            }
            Err(error) => tracing::warn!("cannot note who the controllers are: {error}"),
        }
        Ok(())
    }
}

fn failed(error: &StorageError) -> Error {
    Error::new(ErrorCode::StorageFailed, error.to_string())
}

#[cfg(test)]
mod tests {
    use skidway_model::metadata::Controller;
    use skidway_model::versions::Span;
    use skidway_model::{ClusterId, MetadataVersion};

    use super::*;

    fn addresses(list: &[(u32, &str)]) -> Addresses {
        list.iter().map(|&(id, address)| (NodeId(id), address.to_owned())).collect()
    }

    fn metadata(data_dir: &DataDir, version: u64, list: &[(u32, &str)]) -> Metadata {
        let controller =
            |(id, address)| (id, Controller { id, directory: data_dir.directory(), address, profile: None });
        Metadata {
            version: MetadataVersion(version),
            cluster: Some(ClusterId::from_u128(1)),
            controllers: addresses(list).into_iter().map(controller).collect(),
            ..Metadata::default()
        }
    }

    #[test]
    fn the_metadata_wins_over_stale_flags_and_an_edit_over_the_metadata() {
        let temporary = tempfile::tempdir().unwrap();
        let data_dir = DataDir::open(temporary.path(), NodeId(9)).unwrap();
        let open =
            |list: &[(u32, &str)]| KnownCluster::open(&data_dir, addresses(list), "me", Versions::current()).unwrap();
        let (flags, current) = ([(1, "a"), (2, "b")], [(2, "moved"), (3, "c")]);
        open(&flags).learn(&metadata(&data_dir, 5, &current)).unwrap();
        let known = open(&flags);
        known.learn(&metadata(&data_dir, 4, &flags)).unwrap();
        assert_eq!(known.controllers(), addresses(&current));

        let edited = [(2, "x"), (3, "y")];
        open(&edited).learn(&metadata(&data_dir, 6, &current)).unwrap();
        let known = open(&edited);
        assert_eq!(known.controllers(), addresses(&edited));
        known.learn(&metadata(&data_dir, 7, &[(2, "moved"), (3, "later")])).unwrap();
        assert_eq!(known.controllers(), addresses(&[(2, "x"), (3, "later")]));

        std::fs::write(&known.path, "rubbish").unwrap();
        assert_eq!(open(&flags).controllers(), addresses(&flags));
    }

    #[test]
    fn a_release_can_be_rolled_back_until_it_has_seen_a_higher_level() {
        let temporary = tempfile::tempdir().unwrap();
        let data_dir = DataDir::open(temporary.path(), NodeId(9)).unwrap();
        let open = |max| {
            let versions = Versions { formats: Span { min: 1, max }, ..Versions::current() };
            KnownCluster::open(&data_dir, Addresses::new(), "me", versions)
        };
        let first = metadata(&data_dir, 1, &[(1, "a")]);
        let second = Metadata { format: FormatLevel(2), ..metadata(&data_dir, 2, &[(1, "a")]) };
        open(2).unwrap().learn(&first).unwrap();
        assert_eq!(open(1).unwrap().learn(&second).unwrap_err().code, ErrorCode::UnsupportedVersion);
        open(1).unwrap();

        open(2).unwrap().learn(&second).unwrap();
        open(2).unwrap().learn(&first).unwrap();
        assert!(open(1).unwrap_err().message.contains("the cluster is at format level 2"));
    }
}
