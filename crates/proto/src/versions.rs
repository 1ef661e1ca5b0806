//! What a node runs, and the controllers that it knows of, on the wire.

use skidway_model::control::Referral;
use skidway_model::metadata::{Controller, Metadata};
use skidway_model::versions::{Span, Versions};
use skidway_model::{MetadataVersion, NodeId};

use crate::{cluster, v1};

impl From<&Versions> for v1::NodeVersions {
    fn from(versions: &Versions) -> Self {
        let range = |Span { min, max }| Some(v1::VersionRange { min, max });
        Self {
            release: versions.release.clone(),
            protocols: range(versions.protocols),
            formats: range(versions.formats),
        }
    }
}

/// A range that is missing becomes one that fits nothing, since versions start at 1.
impl From<v1::NodeVersions> for Versions {
    fn from(wire: v1::NodeVersions) -> Self {
        let span =
            |range: Option<v1::VersionRange>| range.map(|it| Span { min: it.min, max: it.max }).unwrap_or_default();
        Self { release: wire.release, protocols: span(wire.protocols), formats: span(wire.formats) }
    }
}

impl From<Referral> for cluster::Referral {
    fn from(Referral { version, controllers }: Referral) -> Self {
        let controllers = controllers.into_iter().map(|(id, address)| (id.0, address)).collect();
        Self { metadata_version: version.0, controllers }
    }
}

impl From<cluster::Referral> for Referral {
    fn from(wire: cluster::Referral) -> Self {
        let controllers = wire.controllers.into_iter().map(|(id, address)| (NodeId(id), address)).collect();
        Self { version: MetadataVersion(wire.metadata_version), controllers }
    }
}

impl v1::ControllerDescription {
    /// The voters and those that are joining them, without what only the active controller knows.
    #[doc(hidden)]
    pub fn all_in(metadata: &Metadata) -> (Vec<Self>, Vec<Self>) {
        let change = metadata.controller_change.clone().unwrap_or_default();
        let voter = |controller: &Controller| Self {
            id: controller.id.0,
            address: controller.address.clone(),
            versions: controller.profile.as_ref().map(|profile| (&profile.versions).into()),
            leaving: change.remove.contains(&controller.id),
            ..Self::default()
        };
        let joining = change.add.iter().filter(|(id, _)| !metadata.controllers.contains_key(id));
        let joining = joining.map(|(id, address)| Self { id: id.0, address: address.clone(), ..Self::default() });
        (metadata.controllers.values().map(voter).collect(), joining.collect())
    }
}
