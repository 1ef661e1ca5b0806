//! gRPC on a listener's connections.

use std::future::ready;
use std::sync::Arc;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use skidway_model::{Error, ErrorCode};
use skidway_proto::to_status;
use skidway_proto::transport::{
    CANCELLED_CALLS, CONNECTION_WINDOW_BYTES, FRAME_BYTES, PING_INTERVAL, PING_TIMEOUT, REPLICATION_PREFACE,
    STREAM_WINDOW_BYTES,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tower::ServiceExt;

use crate::arrivals::Inlet;
use crate::calls::Calls;
use crate::deadline::Deadline;
use crate::gate::network_of;
use crate::requests::follow;
use crate::{Arrivals, Connection, Kind, Listener, Refused, Requests, Stream, Tasks};

/// Calls at once on one client's connection. Nodes have no such limit, as they wait on each other for each partition.
const MAX_CLIENT_CALLS: u32 = 1024;

/// Enough for a refused peer to hear why.
const REFUSED_CALLS: u32 = 16;
const REFUSED_WINDOW_BYTES: u32 = 64 << 10;

/// What the calls of clients are counted in, and those between nodes are not.
#[derive(Clone)]
pub struct Meters {
    pub arrivals: Arc<Arrivals>,
    pub requests: Arc<Requests>,
}

/// Serves the routes for clients.
pub fn serve(listener: Listener, routes: Routes, meters: Meters, tasks: &Tasks) {
    let (routes, closing) = (routes.prepare(), tasks.closing.clone());
    listener
        .spawn(tasks, move |opened| answer_or_refuse(opened, routes.clone(), Some(meters.clone()), closing.clone()));
}

/// Serves the routes between nodes, and hands the connections that are for replication to `replicate`.
pub fn serve_cluster<F: Future<Output = ()> + Send + 'static>(
    listener: Listener,
    routes: Routes,
    replicate: impl Fn(Connection) -> F + Clone + Send + Sync + 'static,
    tasks: &Tasks,
) {
    let (routes, closing) = (routes.prepare(), tasks.closing.clone());
    listener.spawn(tasks, move |opened| {
        let (routes, replicate, closing) = (routes.clone(), replicate.clone(), closing.clone());
        async move {
            match opened {
                Ok(connection) if is_for_replication(&connection.stream).await => replicate(connection).await,
                opened => answer_or_refuse(opened, routes, None, closing).await,
            }
        }
    });
}

/// The first byte of a plain connection has already arrived.
async fn is_for_replication(stream: &Stream) -> bool {
    let (Stream::Plain(socket), mut first) = (stream, [0]) else { return stream.is_for_replication() };
    socket.peek(&mut first).await.is_ok() && REPLICATION_PREFACE.starts_with(&first)
}

async fn answer_or_refuse(
    opened: Result<Connection, Refused>,
    routes: Routes,
    meters: Option<Meters>,
    closing: CancellationToken,
) {
    match opened {
        Ok(connection) => answer(connection, routes, meters, closing).await,
        Err(refused) => drop(closing.run_until_cancelled(Box::pin(refuse(refused))).await),
    }
}

async fn answer(connection: Connection, routes: Routes, meters: Option<Meters>, closing: CancellationToken) {
    let Connection { stream, peer, gate } = connection;
    let (arrivals, requests) = meters.map(|meters| (meters.arrivals, meters.requests)).unzip();
    let (calls, inlet) = (Calls::default(), Inlet::new(arrivals, network_of(peer.address.ip())));
    let (counted, is_client) = (calls.clone(), gate.kind == Kind::Client);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        let deadline = Deadline::of(request.headers());
        let call = requests.as_ref().map(|requests| requests.begin(request.uri().path()));
        counted.track(follow(call, deadline.enforce(routes.clone().oneshot(request.map(|body| inlet.meter(body))))))
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(is_client.then_some(MAX_CLIENT_CALLS))
        // These add up over a connection's whole life, and reaching the limit ends it.
        .max_local_error_reset_streams(is_client.then_some(CANCELLED_CALLS))
        .max_pending_accept_reset_streams(CANCELLED_CALLS)
        .max_frame_size(FRAME_BYTES)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    calls.attend(connection, |connection| connection.graceful_shutdown(), &gate, &closing).await;
}

/// Fails every call with the cause, which any gRPC library shows. No service is behind this.
async fn refuse(Refused { connection, cause }: Refused) {
    let Connection { stream, gate, .. } = connection;
    // A node must go on trying: the mistake may be this one's, and be mended.
    let code = if gate.kind == Kind::Cluster { ErrorCode::Unavailable } else { ErrorCode::InvalidRequest };
    let service = service_fn(move |_: Request<Incoming>| {
        let response = to_status(Error::new(code, cause)).into_http::<tonic::body::Body>();
        ready(Ok::<_, std::convert::Infallible>(response))
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        .max_concurrent_streams(REFUSED_CALLS)
        .initial_connection_window_size(REFUSED_WINDOW_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    timeout(gate.limits.setup, connection).await.ok();
}
