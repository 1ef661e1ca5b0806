//! One `Subscribe` stream, and the task that reads it.
//!
//! The task always reads, so a revocation is not stuck behind records, and a slow application does not block the
//! connection that it shares. The broker's window bounds what can pile up here.

use std::sync::Arc;
use std::time::Duration;

use skidway_proto::v1::subscribe_request::Request;
use skidway_proto::v1::{Join, SubscribeRequest, SubscribeResponse};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use crate::routing::{Link, Pool};
use crate::{Error, ErrorCode};

/// Giving a stream up costs a rebalance, so a broker that has fallen silent gets this much longer.
const SECOND_CHANCE: Duration = Duration::from_secs(3);

pub(super) enum Arrival {
    /// A broker has been chosen.
    Opened(u32),
    Response(SubscribeResponse),
    /// The last arrival. There is no error if the broker ended the stream with OK.
    Ended(Option<Error>),
}

/// Dropping it breaks the stream.
pub(super) struct Session {
    requests: Option<UnboundedSender<SubscribeRequest>>,
    arrivals: UnboundedReceiver<Arrival>,
    _task: AbortOnDropHandle<()>,
}

impl Session {
    /// Joins after a `pause`, through another broker than `avoid` if one answers.
    pub fn open(pool: Arc<Pool>, join: Join, pause: Duration, avoid: Option<u32>) -> Self {
        let (requests, outgoing) = unbounded_channel();
        let (incoming, arrivals) = unbounded_channel();
        let task = tokio::spawn(async move {
            sleep(pause).await;
            let stream = async {
                let link = pool.prompt_link(avoid).await?;
                let _ = incoming.send(Arrival::Opened(link.broker));
                relay(&link, outgoing, &incoming).await.map_err(|status| link.failure(&status))
            };
            let _ = incoming.send(Arrival::Ended(stream.await.err()));
        });
        let session = Self { requests: Some(requests), arrivals, _task: AbortOnDropHandle::new(task) };
        session.send(Request::Join(join));
        session
    }

    /// If the stream has ended, an arrival says so.
    pub fn send(&self, request: Request) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(SubscribeRequest { request: Some(request) });
        }
    }

    /// Leaves the group. The broker answers what it has been sent, and then ends the stream.
    pub fn leave(&mut self) {
        self.requests = None;
    }

    #[inline]
    pub fn try_receive(&mut self) -> Option<Arrival> {
        self.arrivals.try_recv().ok()
    }

    pub async fn receive(&mut self) -> Arrival {
        let gone = || Error::new(ErrorCode::Unavailable, "the client's runtime is shutting down");
        self.arrivals.recv().await.unwrap_or_else(|| Arrival::Ended(Some(gone())))
    }
}

async fn relay(
    link: &Arc<Link>,
    outgoing: UnboundedReceiver<SubscribeRequest>,
    incoming: &UnboundedSender<Arrival>,
) -> Result<(), Status> {
    let mut service = link.groups();
    let mut responses =
        unless_frozen(link, service.subscribe(UnboundedReceiverStream::new(outgoing))).await?.into_inner();
    while let Some(response) = unless_frozen(link, responses.message()).await? {
        let _ = incoming.send(Arrival::Response(response));
    }
    Ok(())
}

async fn unless_frozen<T>(link: &Arc<Link>, wait: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let frozen = async {
        loop {
            let status = link.falls_silent().await;
            if timeout(SECOND_CHANCE, link.routes(None)).await.is_err() {
                return status;
            }
        }
    };
    tokio::select! {
        biased;
        result = wait => result,
        status = frozen => Err(status),
    }
}
