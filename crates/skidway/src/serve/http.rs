//! The HTTP listener. It answers from the moment it is bound, so that a long recovery is seen as "alive, not ready".
//!
//! Every route is in one list, with who may use it. A request that gets through carries its [`Principal`], unless the
//! node has no metadata yet. With that login, `Operations::acting_as` gives a page just what its caller may see.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use skidway_access::{Action, Principal, Resource};
use skidway_console::{Console, refusal};
use skidway_model::{Error, ErrorCode, Result};
use skidway_tls::Peer;
use tokio::sync::Mutex;

use super::health::Readiness;

/// Scrapes take turns, so that a flood of them cannot occupy the threads that the disk needs.
pub type Metrics = Arc<Mutex<Registry>>;

type Routes = Vec<(&'static str, MethodRouter)>;

/// What a route asks of its caller while logins are on.
type Rule = fn(&Principal) -> Result<()>;

#[derive(Clone)]
struct Guard {
    readiness: Readiness,
    /// The node's configuration asks for logins.
    insists: bool,
    rule: Rule,
}

/// What a health check on the node's own machine may ask without TLS.
pub fn probes(readiness: Readiness) -> Router {
    with_routes(Router::new(), open_routes(readiness))
}

fn open_routes(readiness: Readiness) -> Routes {
    vec![("/healthz", get(async || "ok\n")), ("/readyz", get(ready).with_state(readiness))]
}

pub fn router(readiness: Readiness, metrics: Metrics, console: &Console, insists: bool) -> Router {
    let behind = |rule: Rule, handler: MethodRouter| -> MethodRouter {
        handler.layer(from_fn_with_state(Guard { readiness: readiness.clone(), insists, rule }, admit))
    };
    let sees_cluster: Rule = |caller| caller.may(Action::Describe, Resource::Cluster);
    let mut routes = open_routes(readiness.clone());
    routes.push(("/metrics", behind(sees_cluster, get(scrape).with_state(metrics))));
    // Each of the console's calls is then judged as the same call of gRPC would be.
    routes.extend(console.routes(|handler| behind(Principal::check_login, handler)));
    let paths: Vec<_> = routes.iter().map(|route| route.0).collect();
    let not_found = (StatusCode::NOT_FOUND, format!("a Skidway node serves these here: {}\n", paths.join(", ")));
    with_routes(Router::new().fallback(move || std::future::ready(not_found.clone())), routes)
}

fn with_routes(router: Router, routes: Routes) -> Router {
    routes.into_iter().fold(router, |router, (path, handler)| router.route(path, handler))
}

async fn admit(State(guard): State<Guard>, mut request: Request, next: Next) -> Response {
    let Some(gate) = guard.readiness.gate() else {
        // Without metadata a node knows of no topic and no group, so all that it can show is about its own process.
        if !guard.insists {
            let response = next.run(request).await;
            if !guard.readiness.gate().is_some_and(|gate| gate.logins_required()) {
                return response;
            }
        }
        return refusal(&Error::new(ErrorCode::Unavailable, "the node is starting, and cannot yet check a login"));
    };
    let Some(peer) = request.extensions().get::<Peer>().cloned() else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let header = request.headers_mut().remove(AUTHORIZATION);
    let caller = gate.admit(header.as_ref().map(|it| it.as_bytes()), peer.user.as_deref(), peer.address).await;
    match caller.and_then(|caller| (guard.rule)(&caller).map(|()| caller)) {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(error) => refusal(&error),
    }
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, String) {
    match readiness.check() {
        Ok(()) => (StatusCode::OK, "ready\n".to_owned()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

async fn scrape(State(metrics): State<Metrics>) -> Response {
    let registry = metrics.lock_owned().await;
    let page = tokio::task::spawn_blocking(move || {
        let mut page = String::new();
        prometheus_text::encode(&mut page, &registry).map(|()| page)
    });
    match page.await {
        Ok(Ok(page)) => ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page).into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "the metrics could not be encoded\n").into_response(),
    }
}
