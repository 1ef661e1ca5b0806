//! One connection, to a broker that has said who it is.
//!
//! A gRPC channel would reconnect by itself, to whoever answers by then. A link's channel is given one socket and
//! never another, so what was checked when it opened holds for as long as it lasts.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{error, fmt, iter};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use skidway_proto::transport::{MAX_MESSAGE_BYTES, endpoint};
use skidway_proto::v1::admin_service_client::AdminServiceClient;
use skidway_proto::v1::group_service_client::GroupServiceClient;
use skidway_proto::v1::record_service_client::RecordServiceClient;
use skidway_proto::v1::{GetRoutesRequest, GetRoutesResponse};
use skidway_proto::{from_status, to_status};
use skidway_tls::Stream;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint, Uri};

use super::User;
use crate::tls::LoadedTls;
use crate::{Error, ErrorCode, Result};

/// For the name look-up, the connection and the first answer together.
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// A route query costs a broker next to nothing, so one that takes this long is not just busy.
const SILENCE: Duration = Duration::from_secs(2);
/// The transport's pings drop a dead peer sooner. This is for one that answers pings and nothing else.
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Link {
    /// Tells this link from every other, also to the same broker.
    pub serial: u64,
    pub broker: u32,
    address: String,
    channel: Channel,
    user: User,
    closed: AtomicBool,
    /// Since when a route query has been waiting, with no other answered.
    unanswered_since: Mutex<Option<Instant>>,
    changes: watch::Sender<()>,
}

/// Why an address gave no link.
#[derive(Clone, Debug)]
pub(super) struct DialFailure {
    pub cause: String,
    /// A broker is there, and may be ready later.
    pub starting: bool,
    /// The login was turned down, or must not be sent there.
    pub refusal: Option<Error>,
}

impl DialFailure {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), starting: false, refusal: None }
    }

    fn stranger(cause: impl fmt::Display) -> Self {
        Self::new(format!("it is no broker's client port, or the broker is still opening its logs ({cause})"))
    }

    fn refused(refusal: Error) -> Self {
        Self { refusal: Some(refusal.clone()), ..Self::new(refusal) }
    }
}

impl Link {
    /// Connects, and asks who is there. `changes` is told when the link closes or stops being silent.
    pub(super) async fn dial(
        address: &str,
        tls: Option<&LoadedTls>,
        user: User,
        changes: watch::Sender<()>,
    ) -> std::result::Result<(Self, GetRoutesResponse), DialFailure> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let (channel, greeting) = timeout(DIAL_TIMEOUT, greet(address, tls, &user))
            .await
            .map_err(|_| DialFailure::new(format!("no answer within {DIAL_TIMEOUT:?}")))??;
        let link = Self {
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            broker: greeting.broker_id,
            address: address.to_owned(),
            channel,
            user,
            closed: AtomicBool::new(false),
            unanswered_since: Mutex::new(None),
            changes,
        };
        Ok((link, greeting))
    }

    pub fn admin(&self) -> AdminServiceClient<InterceptedService<Channel, User>> {
        AdminServiceClient::with_interceptor(self.channel.clone(), self.user.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn groups(&self) -> GroupServiceClient<InterceptedService<Channel, User>> {
        GroupServiceClient::with_interceptor(self.channel.clone(), self.user.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn records(&self) -> RecordServiceClient<InterceptedService<Channel, User>> {
        RecordServiceClient::with_interceptor(self.channel.clone(), self.user.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// A closed link takes no new calls. Those under way may still finish, as they do when a broker stops cleanly.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub fn is_silent(&self) -> bool {
        self.unanswered_since.lock().is_some_and(|since| since.elapsed() >= SILENCE)
    }

    /// Asks for the routes of `topic`, or for the brokers alone.
    pub async fn routes(self: &Arc<Self>, topic: Option<&str>) -> Result<GetRoutesResponse> {
        let request = GetRoutesRequest { topics: topic.map(str::to_owned).into_iter().collect(), for_writing: false };
        self.unanswered_since.lock().get_or_insert_with(Instant::now);
        // A task of its own hears the answer even if the caller has stopped caring, and so ends the silence.
        let link = self.clone();
        let query = tokio::spawn(async move {
            let answer = timeout(QUERY_TIMEOUT, link.admin().get_routes(request)).await;
            let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("it has stopped answering")));
            let answer = answer.map(tonic::Response::into_inner).map_err(|status| link.failure(&status));
            let was_silent = link.is_silent();
            *link.unanswered_since.lock() = None;
            if was_silent {
                link.changes.send_replace(());
            }
            answer
        });
        query.await.unwrap_or_else(|_| Err(self.error("the client's runtime is shutting down")))
    }

    /// Completes, with the error for a call left waiting on this link, if the broker stops answering.
    pub async fn falls_silent(self: &Arc<Self>) -> Status {
        loop {
            sleep(PROBE_INTERVAL).await;
            if timeout(SILENCE, self.routes(None)).await.is_err() {
                return to_status(self.error("it has stopped answering").with_unknown_outcome());
            }
        }
    }

    /// What a call's status means. One that no broker wrote comes from the connection, and closes the link.
    pub fn failure(&self, status: &Status) -> Error {
        let error = from_status(status);
        if !status.details().is_empty() {
            return error;
        }
        if !self.closed.swap(true, Ordering::Relaxed) {
            tracing::debug!(broker = self.broker, address = self.address, %error, "lost a connection");
            self.changes.send_replace(());
        }
        let never_sent = causes(status).any(|cause| cause.is::<Disconnected>());
        let mut failure = self.error(&error.message);
        failure.code = error.code;
        failure.outcome_unknown = error.outcome_unknown && !never_sent;
        failure
    }

    /// An `Unavailable` error that names this broker.
    pub fn error(&self, what: &str) -> Error {
        Error::new(ErrorCode::Unavailable, format!("broker {} at {}: {what}", self.broker, self.address))
    }
}

/// A channel on which `user`'s headers may be sent.
pub(super) async fn open(
    mut endpoint: Endpoint,
    address: &str,
    tls: Option<&LoadedTls>,
    user: &User,
) -> std::result::Result<Channel, DialFailure> {
    let socket = TcpStream::connect(address).await.map_err(DialFailure::new)?;
    socket.set_nodelay(true).map_err(DialFailure::new)?;
    let socket = match tls {
        Some(tls) => {
            endpoint = endpoint.origin(format!("https://{address}").parse().map_err(DialFailure::new)?);
            tls.secure(socket, address).await.map_err(DialFailure::new)?
        }
        None if user.may_send_in_plaintext(socket.peer_addr().map_err(DialFailure::new)?.ip()) => Stream::Plain(socket),
        None => {
            let message = format!(
                "the password was not sent to {address}, since the network could read it; use TLS, or allow a plaintext \
                 password"
            );
            return Err(DialFailure::refused(Error::new(ErrorCode::InvalidRequest, message)));
        }
    };
    let channel = endpoint.connect_with_connector(OneSocket(Some(socket))).await;
    channel.map_err(|error| DialFailure::stranger(causes(&error).last().unwrap_or(&error)))
}

async fn greet(
    address: &str,
    tls: Option<&LoadedTls>,
    user: &User,
) -> std::result::Result<(Channel, GetRoutesResponse), DialFailure> {
    let channel = open(endpoint(address).map_err(DialFailure::new)?, address, tls, user).await?;
    match AdminServiceClient::with_interceptor(channel.clone(), user.clone())
        .get_routes(GetRoutesRequest::default())
        .await
    {
        Ok(greeting) => Ok((channel, greeting.into_inner())),
        Err(status) if status.details().is_empty() => Err(DialFailure::stranger(from_status(&status))),
        Err(status) => Err(match from_status(&status) {
            error if error.code == ErrorCode::Unauthenticated => DialFailure::refused(error),
            error => DialFailure { starting: error.is_retriable(), ..DialFailure::new(error) },
        }),
    }
}

fn causes<'a>(error: &'a (dyn error::Error + 'static)) -> impl Iterator<Item = &'a (dyn error::Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// A channel tried to reconnect, so the call that made it try was never sent.
#[derive(Debug, thiserror::Error)]
#[error("the connection was closed")]
struct Disconnected;

/// A connector that connects once.
struct OneSocket(Option<Stream>);

impl tonic::codegen::Service<Uri> for OneSocket {
    type Response = TokioIo<Stream>;
    type Error = Disconnected;
    type Future = Ready<std::result::Result<Self::Response, Disconnected>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<std::result::Result<(), Disconnected>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or(Disconnected))
    }
}
