//! The groups that this broker coordinates.

use skidway_group::GroupOffset;
use skidway_group::classic::{Description, Identity, Phase, Refusal, Reply, Request};
use skidway_model::{NodeId, Result};

use super::Operations;
use crate::groups;

impl Operations {
    /// The broker that coordinates a group. Any broker can tell.
    pub async fn coordinator(&self, group: &str) -> Result<NodeId> {
        groups::coordinator(&self.0, group).await
    }

    /// A step of the classic membership protocol. Its reply may take as long as a rebalance.
    pub async fn classic(&self, group: &str, request: Request) -> Result<Reply> {
        groups::classic(&self.0, group, request).await
    }

    /// Returns when the offsets are durable, or with the reason why this member may not commit.
    pub async fn commit(
        &self,
        group: &str,
        identity: &Identity,
        offsets: Vec<GroupOffset>,
    ) -> Result<std::result::Result<(), Refusal>> {
        groups::commit(&self.0, group, identity, offsets).await
    }

    pub async fn committed(&self, group: &str) -> Result<Vec<GroupOffset>> {
        groups::committed(&self.0, group).await
    }

    pub async fn delete_offsets(&self, group: &str, partitions: &[(String, u32)]) -> Result<()> {
        groups::delete_offsets(&self.0, group, partitions).await
    }

    pub async fn describe_group(&self, group: &str) -> Result<Option<Description>> {
        groups::describe_here(&self.0, group).await
    }

    /// Each group's name, protocol type and phase.
    pub async fn list_groups(&self) -> Result<Vec<(String, String, Phase)>> {
        groups::list_here(&self.0).await
    }
}
