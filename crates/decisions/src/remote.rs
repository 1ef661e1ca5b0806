//! The controller's one part in tiering: it puts the revisions of a partition's remote log in a single order.

use skidway_model::metadata::{Record, RemoteLog};
use skidway_model::{LeaderEpoch, NodeId, PartitionId};

use super::{Draft, topics};

/// Takes the next revision from the partition's present leader, so that a deposed one cannot undo its successor's.
pub(super) fn revise(draft: &mut Draft, id: PartitionId, node: NodeId, epoch: LeaderEpoch, log: &RemoteLog) {
    let Ok((topic, state)) = topics::find_partition(draft.metadata(), id) else { return };
    let is_next = log.revision == state.remote.as_ref().map_or(0, |remote| remote.revision) + 1;
    // An upload may have been under way when tiering was turned off and compaction on.
    let has_records = log.span.base_offset < log.span.end_offset;
    let is_too_late = has_records && draft.metadata().topic_settings(topic).compaction.is_some();
    if (state.leader, state.leader_epoch) == (Some(node), epoch) && is_next && !is_too_late {
        draft.record(Record::Remote { partition: id, log: log.clone() });
    }
}
