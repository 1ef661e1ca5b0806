//! The producer's streams, one for each link that it writes through.
//!
//! A stream's queue has no bound of its own: what is in it is in some partition's window, and so in the buffer.

use std::collections::{BTreeMap, HashMap};
use std::future::ready;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use skidway_proto::v1::{
    ProduceRequest, ProduceStreamRequest, ProduceStreamResponse, produce_result, produce_stream_response,
};
use tokio::sync::mpsc;
use tokio_stream::StreamMap;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use crate::routing::Link;
use crate::{Error, ErrorCode, Result};

/// What became of one attempt.
pub(super) struct Answer {
    pub partition: u32,
    pub request: u64,
    pub result: Result<u64>,
}

#[derive(Default)]
pub(super) struct Streams {
    /// Both by the serial of the link.
    outbound: HashMap<u64, Outbound>,
    /// Each ends with a `None`.
    inbound: StreamMap<u64, BoxStream<'static, Option<std::result::Result<ProduceStreamResponse, Status>>>>,
    last_request: u64,
}

struct Outbound {
    link: Arc<Link>,
    queue: mpsc::UnboundedSender<ProduceStreamRequest>,
    gate: Arc<Mutex<Gate>>,
    /// The partition of each request that has no answer yet.
    unanswered: BTreeMap<u64, u32>,
}

/// Stands between the queue and the connection. A request that had not passed when it shut was certainly not written.
#[derive(Default)]
struct Gate {
    last_passed: u64,
    shut: bool,
}

impl Streams {
    /// The id that the next request will get.
    pub fn next_request(&self) -> u64 {
        self.last_request + 1
    }

    pub fn send(&mut self, link: &Arc<Link>, request: ProduceRequest) {
        self.last_request += 1;
        let id = self.last_request;
        let outbound = self.outbound.entry(link.serial).or_insert_with(|| {
            let (outbound, responses) = open(link.clone());
            self.inbound.insert(link.serial, responses.map(Some).chain(stream::once(ready(None))).boxed());
            outbound
        });
        outbound.unanswered.insert(id, request.partition());
        // If the stream is gone, its end is about to be read, and answers this request too.
        let _ = outbound.queue.send(ProduceStreamRequest { id, request: Some(request) });
    }

    /// Waits for an answer, or for the end of a stream, which answers all that it left open.
    pub async fn answers(&mut self) -> Vec<Answer> {
        let Some((serial, item)) = self.inbound.next().await else {
            return std::future::pending().await;
        };
        match item {
            Some(Ok(response)) => {
                let request = response.id;
                let partition = self.outbound.get_mut(&serial).and_then(|stream| stream.unanswered.remove(&request));
                Vec::from_iter(partition.map(|partition| Answer { partition, request, result: parse(response) }))
            }
            Some(Err(status)) => self.end(serial, |link| link.failure(&status)),
            None => self.end(serial, |link| link.error("it ended the stream")),
        }
    }

    fn end(&mut self, serial: u64, cause: impl FnOnce(&Link) -> Error) -> Vec<Answer> {
        self.inbound.remove(&serial);
        let Some(stream) = self.outbound.remove(&serial) else { return Vec::new() };
        let cause = cause(&stream.link);
        // A broker that turns a stream away has read none of it.
        let is_denial = matches!(cause.code, ErrorCode::Unauthenticated | ErrorCode::PermissionDenied);
        let was_turned_away = is_denial && !cause.outcome_unknown;
        let mut gate = stream.gate.lock();
        gate.shut = true;
        let answer = |(request, partition)| {
            let mut error = cause.clone();
            error.outcome_unknown = request <= gate.last_passed && !was_turned_away;
            Answer { partition, request, result: Err(error) }
        };
        stream.unanswered.into_iter().map(answer).collect()
    }
}

fn open(link: Arc<Link>) -> (Outbound, BoxStream<'static, std::result::Result<ProduceStreamResponse, Status>>) {
    let (queue, queued) = mpsc::unbounded_channel();
    let gate = Arc::new(Mutex::new(Gate::default()));
    let passage = gate.clone();
    let requests = UnboundedReceiverStream::new(queued).take_while(move |request: &ProduceStreamRequest| {
        let mut gate = passage.lock();
        gate.last_passed = request.id;
        ready(!gate.shut)
    });
    let mut service = link.records();
    let call = async move { service.produce_stream(requests).await.map(tonic::Response::into_inner) };
    (Outbound { link, queue, gate, unanswered: BTreeMap::new() }, stream::once(call).try_flatten().boxed())
}

/// The offset of the batch's first record.
fn parse(response: ProduceStreamResponse) -> Result<u64> {
    let result = match response.result {
        Some(produce_stream_response::Result::Response(mut response)) => {
            response.results.pop().and_then(|one| one.result)
        }
        Some(produce_stream_response::Result::Error(error)) => return Err(error.into()),
        None => None,
    };
    match result {
        Some(produce_result::Result::Appended(appended)) => Ok(appended.base_offset()),
        Some(produce_result::Result::Error(error)) => Err(error.into()),
        None => Err(Error::new(ErrorCode::Internal, "the broker's answer has no result").with_unknown_outcome()),
    }
}
