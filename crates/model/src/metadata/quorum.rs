//! The controllers, and a change of them that is under way.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Metadata;
use crate::settings::SettingMap;
use crate::versions::{Span, Versions};
use crate::{DirectoryId, NodeId};

/// A voter of the quorum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Controller {
    pub id: NodeId,
    pub directory: DirectoryId,
    pub address: String,
    /// As it last reported it. `None` until it has, which is not the same as having no settings.
    pub profile: Option<Profile>,
}

/// What a controller was started with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// The cluster-wide settings in its configuration.
    pub settings: SettingMap,
    pub versions: Versions,
    /// Its `--controllers` names no other, so with an empty directory it would look like a new cluster of one.
    pub lists_only_itself: bool,
}

/// What an operator has asked for. The quorum works towards it, and then drops it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControllerChange {
    /// With the addresses of their cluster listeners.
    pub add: BTreeMap<NodeId, String>,
    pub remove: BTreeSet<NodeId>,
    /// No further step is to be taken. It stays until the step in progress is over, which may need the addresses.
    pub cancelled: bool,
}

impl ControllerChange {
    /// Who votes afterwards.
    pub fn outcome(&self, voters: impl IntoIterator<Item = NodeId>) -> BTreeSet<NodeId> {
        voters.into_iter().filter(|voter| !self.remove.contains(voter)).chain(self.add.keys().copied()).collect()
    }
}

impl Metadata {
    /// Where the voters are, and those that are joining them.
    pub fn controller_addresses(&self) -> BTreeMap<NodeId, String> {
        let joining = self.controller_change.iter().flat_map(|change| change.add.clone());
        joining.chain(self.controllers.values().map(|controller| (controller.id, controller.address.clone()))).collect()
    }

    /// What each node last said that it runs, whether or not it is up. A node with both roles comes twice.
    pub fn versions(&self) -> impl Iterator<Item = (NodeId, Option<&Versions>)> {
        let controllers = self.controllers.values().map(|it| (it.id, it.profile.as_ref().map(|own| &own.versions)));
        controllers.chain(self.brokers.values().map(|broker| (broker.id, Some(&broker.versions))))
    }

    /// The highest protocol version that every node speaks. A message that came with a later one must not be sent.
    pub fn protocol(&self) -> Option<u32> {
        let spans = self.versions().map(|(_, versions)| Some(versions?.protocols));
        Span::highest_common(spans.collect::<Option<Vec<_>>>()?)
    }
}
