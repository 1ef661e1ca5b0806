//! Counts and times the gRPC calls of clients. A message costs nothing here: only a call's end is noted.
//!
//! The labels come from the list of methods, never from the request, so a stranger cannot make new series.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use http::{HeaderMap, Response};
use http_body::{Body, Frame, SizeHint};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tonic::Code;

/// gRPC's status codes, by number.
const CODES: [&str; 17] = [
    "ok",
    "cancelled",
    "unknown",
    "invalid_argument",
    "deadline_exceeded",
    "not_found",
    "already_exists",
    "permission_denied",
    "resource_exhausted",
    "failed_precondition",
    "aborted",
    "out_of_range",
    "unimplemented",
    "internal",
    "unavailable",
    "data_loss",
    "unauthenticated",
];

/// It stands for every path that is no method's.
const OTHER: Method = Method { service: "other", name: "other", is_timed: false };

#[derive(Clone, Copy)]
pub struct Method {
    /// With its package.
    pub service: &'static str,
    pub name: &'static str,
    /// How long a stream lasts says nothing of the node.
    pub is_timed: bool,
}

type Label = (&'static str, &'static str);

pub struct Requests {
    by_path: HashMap<String, Method>,
    ended: Family<[Label; 3], Counter>,
    durations: Family<[Label; 2], Histogram>,
}

impl Requests {
    pub fn new(methods: Vec<Method>, registry: &mut Registry) -> Arc<Self> {
        let requests = Self {
            by_path: methods.into_iter().map(|it| (format!("/{}/{}", it.service, it.name), it)).collect(),
            ended: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.0, 17))),
        };
        registry.register("skidway_grpc_requests", "Clients' calls that have ended", requests.ended.clone());
        let help = "From a unary call's arrival to the end of its reply";
        registry.register("skidway_grpc_request_duration_seconds", help, requests.durations.clone());
        Arc::new(requests)
    }

    pub(crate) fn begin(self: &Arc<Self>, path: &str) -> Counted {
        let method = self.by_path.get(path).copied().unwrap_or(OTHER);
        Counted { requests: Arc::clone(self), method, began: Instant::now(), code: Code::Cancelled }
    }
}

/// A call under way. If it is dropped before it has a status, its caller has given up.
pub(crate) struct Counted {
    requests: Arc<Requests>,
    method: Method,
    began: Instant,
    code: Code,
}

impl Counted {
    fn read_status(&mut self, headers: &HeaderMap) {
        if let Some(status) = headers.get("grpc-status") {
            self.code = Code::from_bytes(status.as_bytes());
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let (service, method) = (("service", self.method.service), ("method", self.method.name));
        self.requests.ended.get_or_create(&[service, method, ("code", CODES[self.code as usize])]).inc();
        if self.method.is_timed {
            self.requests.durations.get_or_create(&[service, method]).observe(self.began.elapsed().as_secs_f64());
        }
    }
}

/// Follows a call to its status, which is in the head of a refusal and otherwise in the trailers.
pub(crate) async fn follow<B>(
    mut call: Option<Counted>,
    answer: impl Future<Output = Result<Response<B>, Infallible>>,
) -> Result<Response<Followed<B>>, Infallible> {
    let response = answer.await?;
    if let Some(call) = &mut call {
        call.read_status(response.headers());
    }
    Ok(response.map(|body| Followed { body, call }))
}

pub(crate) struct Followed<B> {
    body: B,
    call: Option<Counted>,
}

impl<B: Body + Unpin> Body for Followed<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let (Some(Ok(frame)), Some(call)) = (&frame, &mut self.call)
            && let Some(trailers) = frame.trailers_ref()
        {
            call.read_status(trailers);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
