//! A stream of writes: they are taken in the order in which they arrive, and answered as they complete.

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use crate::node::Node;

/// Writes that one stream may have unanswered, or answered but unread. Beyond that the stream is not read.
const MAX_IN_FLIGHT: usize = 8192;

pub type Answers<T> = ReceiverStream<Result<T, Status>>;

/// `take` puts a request in its place in the order, and yields the wait for its answer.
pub fn pipeline<Request, Response, Taken, Answered>(
    node: &Node,
    mut requests: Streaming<Request>,
    take: impl Fn(Request) -> Taken + Send + 'static,
) -> Answers<Response>
where
    Request: Send + 'static,
    Response: Send + 'static,
    Taken: Future<Output = Answered> + Send,
    Answered: Future<Output = Response> + Send + 'static,
{
    let (answers, outgoing) = mpsc::channel(MAX_IN_FLIGHT);
    node.spawn(async move {
        while let Ok(place) = answers.clone().reserve_owned().await {
            match requests.message().await {
                Ok(Some(request)) => {
                    let answered = take(request).await;
                    tokio::spawn(async move { place.send(Ok(answered.await)) });
                }
                Ok(None) => return,
                Err(status) => {
                    // A status ends the stream, so the writes before it are answered first.
                    answers.reserve_many(MAX_IN_FLIGHT - 1).await.ok();
                    place.send(Err(status));
                    return;
                }
            }
        }
    });
    ReceiverStream::new(outgoing)
}
