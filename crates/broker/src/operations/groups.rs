//! The groups that this broker coordinates.

use bytes::Bytes;
use skidway_group::GroupOffset;
use skidway_group::classic::{Description, Identity, Phase, Refusal, Reply, Request};
use skidway_model::{NodeId, Result};

use super::Action::{Describe, Read, Write};
use super::Operations;
use super::Resource::{Cluster, Group, Topic};
use crate::groups;

impl Operations {
    /// The broker that coordinates a group. Any broker can tell.
    pub async fn coordinator(&self, group: &str) -> Result<NodeId> {
        self.may(Describe, Group(group))?;
        groups::coordinator(&self.0, group).await
    }

    /// A step of the classic membership protocol. Its reply may take as long as a rebalance.
    pub async fn classic(&self, group: &str, request: Request) -> Result<Reply> {
        tokio::select! {
            biased;
            refusal = self.1.until_refused(|| self.may(Read, Group(group))) => Err(refusal),
            reply = groups::classic(&self.0, group, request) => reply,
        }
    }

    /// Returns when the offsets are durable, or with the reason why this member may not commit.
    pub async fn commit(
        &self,
        group: &str,
        identity: &Identity,
        offsets: Vec<GroupOffset>,
    ) -> Result<std::result::Result<(), Refusal>> {
        self.may(Read, Group(group))?;
        offsets.iter().try_for_each(|offset| self.may(Read, Topic(&offset.topic)))?;
        groups::commit(&self.0, group, identity, offsets).await
    }

    /// Those of the topics that the caller sees.
    pub async fn committed(&self, group: &str) -> Result<Vec<GroupOffset>> {
        self.may(Describe, Group(group))?;
        let mut offsets = groups::committed(&self.0, group).await?;
        offsets.retain(|offset| self.sees(Topic(&offset.topic)));
        Ok(offsets)
    }

    pub async fn delete_offsets(&self, group: &str, partitions: &[(String, u32)]) -> Result<()> {
        self.may(Write, Group(group))?;
        partitions.iter().try_for_each(|(topic, _)| self.may(Describe, Topic(topic)))?;
        groups::delete_offsets(&self.0, group, partitions).await
    }

    pub async fn describe_group(&self, group: &str) -> Result<Option<Description>> {
        self.may(Describe, Group(group))?;
        let mut description = groups::describe_here(&self.0, group).await?;
        // These bytes name topics, in a form that is the clients' own. A caller who may join could learn them anyway.
        if !self.1.can(Read, Group(group)) && !self.sees(Cluster) {
            for member in description.iter_mut().flat_map(|description| &mut description.members) {
                (member.metadata, member.assignment) = (Bytes::new(), Bytes::new());
            }
        }
        Ok(description)
    }

    /// The name, protocol type and phase of each group that the caller sees.
    pub async fn list_groups(&self) -> Result<Vec<(String, String, Phase)>> {
        self.check_login()?;
        let mut groups = groups::list_here(&self.0).await?;
        groups.retain(|(name, ..)| self.sees(Group(name)));
        Ok(groups)
    }
}
