//! HTTP/1 on a listener's connections.

use axum::Router;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::calls::Calls;
use crate::{Connection, Listener, Tasks};

/// For a request's line and headers.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Serves `routes`. A listener with TLS also answers `probes` in plain text, to its own machine alone, so that a health
/// check there needs no certificate.
pub fn serve(listener: Listener, routes: Router, probes: Router, tasks: &Tasks) {
    let closing = tasks.closing.clone();
    listener.spawn(tasks, move |opened| {
        let (connection, routes) = match opened {
            Ok(connection) => (connection, routes.clone()),
            Err(refused) => {
                let allowed = if refused.is_local_probe() { probes.clone() } else { Router::new() };
                let refusal = async || (StatusCode::BAD_REQUEST, "this port needs TLS; use https://\n");
                (refused.connection, allowed.fallback(refusal))
            }
        };
        answer(connection, routes, closing.clone())
    });
}

async fn answer(Connection { stream, peer, gate }: Connection, routes: Router, closing: CancellationToken) {
    let calls = Calls::default();
    let counted = calls.clone();
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        counted.track(routes.clone().oneshot(request))
    });
    // Until a request's head is whole, the connection counts as silent or idle.
    let connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    calls.attend(connection, |connection| connection.graceful_shutdown(), &gate, &closing).await;
}
