//! A `ProduceRequest`: its records become one batch for each partition, and their outcomes one response.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use skidway_model::metadata::Metadata;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Result};
use skidway_proto::v1;
use skidway_proto::v1::produce_result::Result as Outcome;
use tokio::time::Instant;

use super::plain::{self, Share};
use super::{ELECTION_PATIENCE, backlog, find_topic, invalid, known, routes, wait_of};
use crate::access::{Caller, Rule};
use crate::node::Node;
use crate::requests::{self, Batch, Pending, Reach, Target, patiently};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A request whose batches have each been refused, or handed to their leader.
pub struct Submitted(Vec<(v1::ProduceResult, Result<Pending>, Option<Patience>)>);

/// A batch whose producer would rather wait for another leader, until then, than be refused.
struct Patience(Batch, Instant);

pub fn timeout_of(milliseconds: u32) -> Duration {
    if milliseconds == 0 { DEFAULT_TIMEOUT } else { wait_of(milliseconds) }
}

/// A `Produce` call, which is counted for as long as it keeps its records.
pub async fn call(node: &Arc<Node>, request: v1::ProduceRequest, caller: &Caller) -> Result<v1::ProduceResponse> {
    let place = node.backlog.enter(&request)?;
    let is_hurried = !place.may_await_leader && !request.leader_only;
    let patience = if place.may_await_leader && !request.leader_only { ELECTION_PATIENCE } else { Duration::ZERO };
    let submitted = submit(node, request, caller, patience).await?;
    // A patient call keeps its batches until they are answered, in case their leader hands over.
    let _place = (!patience.is_zero()).then_some(place);
    submitted.response(node).await.map_err(|error| if is_hurried { backlog::explain_haste(error) } else { error })
}

/// `patience` is how long to wait for a leader. On a stream it is zero, as the wait would hold up other partitions.
pub async fn submit(
    node: &Arc<Node>,
    mut request: v1::ProduceRequest,
    caller: &Caller,
    patience: Duration,
) -> Result<Submitted> {
    request.check(caller)?;
    let acks = known("acks", request.acks)?;
    let (reach, timeout) = (Reach::of(request.leader_only), timeout_of(request.timeout_ms));
    let metadata = metadata_for(node, &request, caller).await?;
    let topic = Arc::clone(find_topic(&metadata, &request.topic, &request.topic_id)?);
    if let Some(index) = request.partition {
        topic.partition(index)?;
    }
    let shares = match (request.batch.is_empty(), request.records.is_empty(), request.partition) {
        (true, true, _) => return Err(invalid("the request has no records")),
        (true, false, _) => plain::encode(node, &metadata, &topic, request).await?,
        (false, true, Some(partition)) if request.producer.is_none() => {
            vec![Share { partition, record_indexes: Vec::new(), batch: std::mem::take(&mut request.batch) }]
        }
        (false, ..) => return Err(invalid("`batch` needs `partition`, and excludes `records` and `producer`")),
    };

    let give_up = Instant::now() + patience.min(timeout);
    let mut submitted = Vec::with_capacity(shares.len());
    for Share { partition, record_indexes, batch } in shares {
        let target = Target { id: topic.partition(partition)?.0, seen_epoch: LeaderEpoch(0), reach };
        let batch = Batch { target, bytes: batch, acks, timeout };
        // Submitting fails only before the batch has left this broker, so trying again is no resend.
        let pending = patiently(node, give_up.duration_since(Instant::now()), || requests::submit(node, &batch)).await;
        let patience = (Instant::now() < give_up).then_some(Patience(batch, give_up));
        submitted.push((
            v1::ProduceResult { partition: Some(partition), record_indexes, result: None },
            pending,
            patience,
        ));
    }
    Ok(Submitted(submitted))
}

async fn metadata_for(node: &Node, request: &v1::ProduceRequest, caller: &Caller) -> Result<Arc<Metadata>> {
    if request.topic_id.is_empty() {
        routes::create_if_missing(node, &request.topic, caller).await?;
    }
    node.metadata()
}

impl Submitted {
    /// Fails as a whole if no partition took its records.
    pub async fn response(self, node: &Node) -> Result<v1::ProduceResponse> {
        let outcomes = self
            .0
            .into_iter()
            .map(|(result, pending, patience)| async move { (result, outcome(node, pending, patience).await) });
        let outcomes = join_all(outcomes).await;
        if outcomes.iter().all(|(_, outcome)| outcome.is_err()) {
            // One unknown outcome makes the whole unknown.
            let errors = outcomes.into_iter().filter_map(|(_, outcome)| outcome.err());
            let gravest = errors.min_by_key(|error| !error.outcome_unknown);
            return Err(gravest.unwrap_or_else(|| Error::new(ErrorCode::Internal, "the request made no batch")));
        }
        let results = outcomes
            .into_iter()
            .map(|(result, outcome)| v1::ProduceResult { result: Some(to_wire(outcome)), ..result });
        Ok(v1::ProduceResponse { results: results.collect() })
    }
}

/// A leader that is handing over refuses what is forwarded to it. It has then stored nothing, so this is no resend (R13).
async fn outcome(node: &Node, pending: Result<Pending>, patience: Option<Patience>) -> Result<v1::Appended> {
    match (pending?.outcome(node).await, patience) {
        (Err(error), Some(Patience(batch, give_up)))
            if error.code == ErrorCode::NotLeader && !error.outcome_unknown =>
        {
            let attempt = || async { requests::submit(node, &batch).await?.outcome(node).await };
            // Boxed, since it is rare and would otherwise enlarge every write's future.
            Box::pin(patiently(node, give_up.duration_since(Instant::now()), attempt)).await
        }
        (outcome, _) => outcome,
    }
}

pub fn to_wire(outcome: Result<v1::Appended>) -> Outcome {
    outcome.map_or_else(|error| Outcome::Error(error.into()), Outcome::Appended)
}
