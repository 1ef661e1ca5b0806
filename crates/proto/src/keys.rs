//! Ids on the wire.

use bytes::Bytes;
use skidway_model::{BrokerEpoch, ClusterId, Error, ErrorCode, NodeId, PartitionId, Result, TopicId};

use crate::cluster::{PartitionKey, Sender};

impl From<PartitionId> for PartitionKey {
    fn from(id: PartitionId) -> Self {
        Self { topic_id: Bytes::copy_from_slice(id.topic.as_bytes()), index: id.index }
    }
}

impl PartitionKey {
    /// The partition that a message's field names.
    pub fn parse(key: Option<&Self>) -> Result<PartitionId> {
        key.and_then(|key| Some(PartitionId { topic: TopicId::from_slice(&key.topic_id)?, index: key.index }))
            .ok_or_else(|| Error::new(ErrorCode::InvalidRequest, "the request names no valid partition"))
    }
}

impl Sender {
    pub fn new(cluster: ClusterId, node: NodeId, epoch: BrokerEpoch) -> Self {
        Self { cluster_id: Bytes::copy_from_slice(cluster.as_bytes()), node_id: node.0, broker_epoch: epoch.0 }
    }

    /// The broker that a message's field names, provided that it belongs to `cluster` (R17).
    pub fn parse(sender: Option<&Self>, cluster: ClusterId) -> Result<(NodeId, BrokerEpoch)> {
        let sender = sender.ok_or_else(|| Error::new(ErrorCode::InvalidRequest, "the request names no sender"))?;
        if ClusterId::from_slice(&sender.cluster_id) != Some(cluster) {
            let message = format!("node {} does not belong to cluster {cluster}", sender.node_id);
            return Err(Error::new(ErrorCode::WrongIdentity, message));
        }
        Ok((NodeId(sender.node_id), BrokerEpoch(sender.broker_epoch)))
    }
}
