//! The calls that manage consumer groups.

use std::sync::Arc;

use skidway_proto::v1::seek_group_request::To;
use skidway_proto::v1::{self, Edge};
pub use skidway_proto::v1::{
    DescribeGroupResponse as GroupDescription, GroupMember, GroupMove, GroupPartition, GroupProtocol, GroupState,
    GroupSummary, TopicPartition as MemberPartition,
};

use super::Admin;
use crate::routing::{Effect, Link};
use crate::{Error, ErrorCode, Result};

/// Where [`Admin::seek_group`] puts a group, and in which partitions.
#[derive(Clone, Debug)]
#[must_use]
pub struct Seek(v1::SeekGroupRequest);

impl Seek {
    fn to(to: To) -> Self {
        Self(v1::SeekGroupRequest { to: Some(to), ..Default::default() })
    }

    /// To the first record that each partition still holds.
    pub fn beginning() -> Self {
        Self::to(To::Edge(Edge::Start.into()))
    }

    /// To just after the last committed record.
    pub fn end() -> Self {
        Self::to(To::Edge(Edge::End.into()))
    }

    /// To this offset, or to the nearest that the partition has.
    pub fn offset(offset: u64) -> Self {
        Self::to(To::Offset(offset))
    }

    /// To the first record whose timestamp is this or later, in milliseconds since 1970, or to the end if there is none.
    pub fn time(timestamp: i64) -> Self {
        Self::to(To::Timestamp(timestamp))
    }

    /// Adds to the topics to move in. The default is those for which the group has offsets. Naming one lets a group be
    /// placed before its first use.
    pub fn topics(mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.topics.extend(topics.into_iter().map(Into::into));
        self
    }

    /// Adds to the partitions to move in. The default is all.
    pub fn partitions(mut self, partitions: impl IntoIterator<Item = u32>) -> Self {
        self.0.partitions.extend(partitions);
        self
    }
}

impl Admin {
    /// All consumer groups, by name.
    pub async fn list_groups(&self) -> Result<Vec<GroupSummary>> {
        Ok(call!(self, Effect::None, list_groups(v1::ListGroupsRequest {}))?.groups)
    }

    /// A group's members, offsets and lag.
    pub async fn describe_group(&self, name: &str) -> Result<GroupDescription> {
        call!(self, Effect::None, describe_group(v1::DescribeGroupRequest { name: name.to_owned() }))
    }

    /// Moves the offsets of a group that has no members. A [dry run](Self::dry_run) says where they would go.
    pub async fn seek_group(&self, name: &str, seek: Seek) -> Result<Vec<GroupMove>> {
        let request = v1::SeekGroupRequest { name: name.to_owned(), dry_run: self.dry_run, ..seek.0 };
        Ok(call!(self, self.effect(Effect::Repeatable), seek_group(request))?.moves)
    }

    /// Deletes a group that has no members, with its offsets. It has no dry run.
    pub async fn delete_group(&self, name: &str) -> Result<()> {
        if self.dry_run {
            return Err(Error::new(ErrorCode::InvalidRequest, "deleting has no dry run; nothing was changed"));
        }
        match call!(self, Effect::Repeatable, delete_group(v1::DeleteGroupRequest { name: name.to_owned() })) {
            // An attempt whose answer was lost has deleted it.
            Err(error) if error.code == ErrorCode::UnknownGroup && error.outcome_unknown => Ok(()),
            result => result.map(drop),
        }
    }
}
