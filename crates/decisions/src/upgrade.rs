//! Which releases may be in the cluster, and the raising of its format level.

use std::collections::BTreeSet;

use skidway_model::metadata::{BrokerState, Event, Metadata, Record};
use skidway_model::versions::{FormatLevel, Versions};
use skidway_model::{Error, ErrorCode, NodeId, Result};

use super::{Draft, audit};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upgrade {
    pub old: FormatLevel,
    pub new: FormatLevel,
    /// The nodes that support nothing above `new`, if any other does.
    pub outdated: BTreeSet<NodeId>,
}

/// Fails unless `node` can read the cluster's formats and talk to its other nodes. A broker that is down is passed
/// over, as it is checked itself when it returns.
pub(super) fn check_fit(metadata: &Metadata, node: NodeId, versions: &Versions) -> Result<()> {
    versions.check_format(node, metadata.format)?;
    let controllers = metadata.controllers.values().filter_map(|it| Some((it.id, &it.profile.as_ref()?.versions)));
    let brokers =
        metadata.brokers.values().filter(|it| it.state == BrokerState::Active).map(|it| (it.id, &it.versions));
    let mut others = controllers.chain(brokers).filter(|(peer, _)| *peer != node);
    others.try_for_each(|(peer, theirs)| versions.check_protocol(node, peer, theirs))
}

/// Raises the level to `wanted`, or as far as every node allows. Those that are down count: they could never return.
pub(super) fn finalize(draft: &mut Draft, wanted: Option<FormatLevel>) -> Result<Upgrade> {
    let metadata = draft.metadata();
    let refuse = |message: String| Error::new(ErrorCode::UnsupportedVersion, message);
    let mut nodes = Vec::new();
    for (node, versions) in metadata.versions() {
        let unknown = || refuse(format!("controller {node} has not said what it runs; start it, or remove it"));
        nodes.push((node, versions.ok_or_else(unknown)?));
    }
    let limits = || nodes.iter().map(|(_, versions)| FormatLevel(versions.formats.max));
    let old = metadata.format;
    let new = wanted.or(limits().min().max(Some(old))).unwrap_or(old);
    if new < old {
        return Err(refuse(format!("the cluster is at format level {old}, which cannot be lowered to {new}")));
    }
    let below = |level: u32| nodes.iter().filter(move |(_, versions)| versions.formats.max < level);
    if let Some((node, Versions { release, formats, .. })) = below(new.0).next() {
        return Err(refuse(format!(
            "format level {new} needs every node, and node {node} last ran Skidway {release}, which supports level \
             {formats}; upgrade and start it, or remove it. `skidway cluster info` shows what each node runs"
        )));
    }
    let is_held_back = limits().any(|limit| limit > new);
    let outdated = below(new.0.saturating_add(1)).filter(|_| is_held_back).map(|(node, _)| *node).collect();
    if new > old {
        if metadata.controller_change.is_some() {
            let message = "a change of the controllers is under way; finalize the upgrade once it is done";
            return Err(Error::new(ErrorCode::InvalidRequest, message));
        }
        draft.record(Record::Format(new));
        audit::note(draft, None, Event::FormatRaised { from: old, to: new });
    }
    Ok(Upgrade { old, new, outdated })
}
