//! A stream of writes: they are taken in the order in which they arrive, and answered as they complete.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use skidway_proto::to_status;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use crate::node::Node;

/// The writes that one stream may have unanswered, or answered but unread. Beyond that the stream is not read.
const MAX_IN_FLIGHT: u32 = 8192;

/// An answer may say something of each plain record, so this many count as one more write.
const RECORDS_PER_WRITE: usize = 16;

pub type Answers<T> = BoxStream<'static, Result<T, Status>>;

/// `take` puts a request in its place in the order, and yields the wait for its answer.
pub fn pipeline<Request, Response, Taken, Answered>(
    node: &Node,
    mut requests: Streaming<Request>,
    plain_records: fn(&Request) -> usize,
    mut take: impl FnMut(Request) -> Taken + Send + 'static,
) -> Answers<Response>
where
    Request: Send + 'static,
    Response: Send + 'static,
    Taken: Future<Output = Answered> + Send,
    Answered: Future<Output = Response> + Send + 'static,
{
    // Each answer carries its places until it is read, and that is what bounds the channel.
    let (answers, outgoing) = mpsc::unbounded_channel();
    let places = Arc::new(Semaphore::new(MAX_IN_FLIGHT as usize));
    let (halt, stopped) = (node.halt.clone(), to_status(node.stopped().with_unknown_outcome()));
    tokio::spawn(async move {
        let take_all = async {
            while let Some(request) = requests.message().await? {
                // The stream has been ended, as when its caller has lost its login.
                if answers.is_closed() {
                    break;
                }
                let weight = (1 + plain_records(&request) / RECORDS_PER_WRITE).min(MAX_IN_FLIGHT as usize);
                let held = Arc::clone(&places).acquire_many_owned(weight as u32).await.ok();
                let (answered, answers) = (take(request).await, answers.clone());
                tokio::spawn(async move { answers.send((Ok(answered.await), held)).is_ok() });
            }
            Ok(())
        };
        if let Err(status) = halt.run_until_cancelled(take_all).await.unwrap_or(Err(stopped)) {
            // A status ends the stream, so the writes before it are answered first.
            let all = places.acquire_many_owned(MAX_IN_FLIGHT).await.ok();
            answers.send((Err(status), all)).ok();
        }
    });
    UnboundedReceiverStream::new(outgoing).map(|(answer, _places)| answer).boxed()
}
