//! Questions for a coordinator, put to it here or one hop away.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use skidway_group::{GroupOffset, GroupView, check_group_name, unknown_group};
use skidway_model::metadata::encode;
use skidway_model::{Error, ErrorCode, PartitionId, Result};
use skidway_proto::{cluster, from_status};
use tokio::time::sleep;

use super::local::drop_future_epochs;
use super::relay::{client, unpack};
use super::shard::{Shard, WRITE_PATIENCE, moved};
use super::topic::{Seat, deposed, existing, home, partition_of};
use crate::api::ELECTION_PATIENCE;
use crate::node::Node;
use crate::requests::patiently;

/// The coordinator's own timeout says more than ours would, so it is given the time to arrive.
const CALL_TIMEOUT: Duration = WRITE_PATIENCE.saturating_add(Duration::from_secs(3));
const COORDINATORS_AT_ONCE: usize = 16;

#[derive(Serialize, Deserialize)]
pub enum Question {
    Describe(String),
    /// Without the offsets' metadata.
    List,
    Commit(String, Vec<GroupOffset>),
    Delete(String),
}

/// `None` for a group that has neither members nor offsets.
pub async fn view(node: &Node, group: &str) -> Result<Option<GroupView>> {
    check_group_name(group)?;
    let Some(topic) = existing(node).await? else { return Ok(None) };
    Ok(ask(node, partition_of(&topic, group), &Question::Describe(group.to_owned())).await?.pop())
}

/// Every group, by name. It fails if any coordinator does not answer.
pub async fn views(node: &Node) -> Result<Vec<GroupView>> {
    let Some(topic) = existing(node).await? else { return Ok(Vec::new()) };
    let ids: Vec<_> = topic.partitions().map(|(id, _)| id).collect();
    let answers = stream::iter(ids).map(|id| ask(node, id, &Question::List)).buffer_unordered(COORDINATORS_AT_ONCE);
    let mut groups: Vec<GroupView> = answers.try_concat().await?;
    groups.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(groups)
}

/// Stores offsets for a group that has no members.
pub async fn store(node: &Node, group: &str, offsets: Vec<GroupOffset>) -> Result<()> {
    ask(node, home(node, group).await?, &Question::Commit(group.to_owned(), offsets)).await.map(drop)
}

pub async fn forget(node: &Node, group: &str) -> Result<()> {
    check_group_name(group)?;
    let topic = existing(node).await?.ok_or_else(|| unknown_group(group))?;
    ask(node, partition_of(&topic, group), &Question::Delete(group.to_owned())).await.map(drop)
}

/// Answers as the coordinator.
pub async fn answer(node: &Node, id: PartitionId, question: &Question) -> Result<Vec<GroupView>> {
    let shard = Shard::find(node, id).await?;
    match question {
        Question::Describe(group) => {
            Ok(shard.with(node, |coordinator, _| coordinator.view(group)).into_iter().collect())
        }
        Question::List => {
            let mut groups = views_of(node, &shard);
            groups.iter_mut().flat_map(|group| &mut group.offsets).for_each(|offset| offset.metadata = String::new());
            Ok(groups)
        }
        Question::Commit(group, offsets) => {
            let mut offsets = offsets.clone();
            drop_future_epochs(&*node.metadata()?, &mut offsets);
            shard.change(node, |coordinator, ticket, now| coordinator.commit(ticket, group, &offsets, now)).await?;
            Ok(Vec::new())
        }
        Question::Delete(group) => {
            shard.change(node, |coordinator, ticket, now| coordinator.delete(ticket, group, now)).await?;
            Ok(Vec::new())
        }
    }
}

/// The lock is taken for one group at a time, so that commits get their turns.
pub fn views_of(node: &Node, shard: &Shard) -> Vec<GroupView> {
    let names: Vec<_> = shard.with(node, |coordinator, _| coordinator.names().map(str::to_owned).collect());
    names.iter().filter_map(|name| shard.with(node, |coordinator, _| coordinator.view(name))).collect()
}

/// A change whose outcome is unknown is not sent again: a later one may have followed it.
async fn ask(node: &Node, id: PartitionId, question: &Question) -> Result<Vec<GroupView>> {
    let is_change = matches!(question, Question::Commit(..) | Question::Delete(_));
    let attempt = || async move {
        let seat = Seat::find(node, id)?;
        let result = if seat.broker.id == node.id {
            answer(node, id, question).await
        } else {
            forward(node, seat, question).await
        };
        result.map_err(|mut error| {
            error.outcome_unknown &= is_change;
            error
        })
    };
    patiently(node, ELECTION_PATIENCE, attempt).await
}

async fn forward(node: &Node, seat: Seat, question: &Question) -> Result<Vec<GroupView>> {
    let mut client = client(node, &seat)?;
    let request = cluster::ConsultRequest { route: Some(seat.route), question: encode(question).into() };
    tokio::select! {
        biased;
        response = client.consult(request) => unpack(&response.map_err(|status| from_status(&status))?.get_ref().groups),
        () = deposed(node, seat.id, seat.epoch) => Err(moved().with_unknown_outcome()),
        () = sleep(CALL_TIMEOUT) => {
            let message = format!("broker {}, the group's coordinator, did not answer in time", seat.broker.id);
            Err(Error::new(ErrorCode::Timeout, message).with_unknown_outcome())
        }
    }
}
