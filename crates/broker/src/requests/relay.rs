//! Forwards writes to one leader over one stream, which keeps them in order.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skidway_model::{Error, ErrorCode, NodeId, Result};
use skidway_proto::cluster::{ForwardProduceRequest, ForwardProduceResponse};
use skidway_proto::v1;
use skidway_proto::v1::produce_result::Result as Outcome;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::route::Remote;
use super::write::Batch;
use crate::node::Node;

const QUEUED_BATCHES: usize = 4;

#[derive(Default)]
pub struct WriteRelay(tokio::sync::Mutex<Option<OpenStream>>);

struct OpenStream {
    requests: mpsc::Sender<ForwardProduceRequest>,
    unanswered: Unanswered,
    last_id: u64,
}

/// `None` once the stream has ended.
type Unanswered = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Outcome>>>>>;

/// A write that has been sent.
pub(super) struct Relayed {
    leader: NodeId,
    answer: oneshot::Receiver<Outcome>,
}

impl Relayed {
    /// The leader's answer, or why none will come.
    pub async fn outcome(self) -> Result<Result<v1::Appended>> {
        match self.answer.await {
            Ok(Outcome::Appended(appended)) => Ok(Ok(appended)),
            Ok(Outcome::Error(error)) => Ok(Err(error.into())),
            Err(_) => Err(broken(self.leader)),
        }
    }
}

impl WriteRelay {
    /// Queues a batch. If this fails or is cancelled, the batch has not left.
    pub(super) async fn send(node: &Node, remote: &Remote, batch: &Batch) -> Result<Relayed> {
        let leader = remote.link.id;
        let mut slot = remote.link.writes.0.lock().await;
        let stream = match slot.take().filter(|stream| stream.unanswered.lock().is_some()) {
            Some(stream) => slot.insert(stream),
            None => slot.insert(open(node, remote).await?),
        };
        let place = stream.requests.reserve().await.map_err(|_| broken(leader))?;
        let (sender, answer) = oneshot::channel();
        stream.last_id += 1;
        stream.unanswered.lock().as_mut().ok_or_else(|| broken(leader))?.insert(stream.last_id, sender);
        place.send(ForwardProduceRequest {
            id: stream.last_id,
            partition: Some(remote.id.into()),
            metadata_version: node.applied.borrow().version.0,
            batch: batch.bytes.clone(),
            acks: batch.acks.into(),
            timeout_ms: u32::try_from(batch.timeout.as_millis()).unwrap_or(u32::MAX),
        });
        Ok(Relayed { leader, answer })
    }
}

async fn open(node: &Node, remote: &Remote) -> Result<OpenStream> {
    let (requests, outgoing) = mpsc::channel(QUEUED_BATCHES);
    let answers = remote.link.client().forward_produce(ReceiverStream::new(outgoing)).await;
    let answers = answers.map_err(|status| remote.link.error(&status))?.into_inner();
    let unanswered = Arc::new(Mutex::new(Some(HashMap::new())));
    node.spawn(hear(answers, Arc::clone(&unanswered)));
    Ok(OpenStream { requests, unanswered, last_id: 0 })
}

async fn hear(mut answers: Streaming<ForwardProduceResponse>, unanswered: Unanswered) {
    while let Ok(Some(answer)) = answers.message().await {
        let waiting = unanswered.lock().as_mut().and_then(|unanswered| unanswered.remove(&answer.id));
        if let (Some(waiting), Some(outcome)) = (waiting, answer.result.and_then(|result| result.result)) {
            // A producer that has gone away needs no answer.
            waiting.send(outcome).ok();
        }
    }
    unanswered.lock().take();
}

fn broken(leader: NodeId) -> Error {
    Error::new(ErrorCode::Unavailable, format!("the connection to broker {leader}, the leader, broke"))
}
