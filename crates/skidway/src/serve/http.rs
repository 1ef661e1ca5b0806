//! The HTTP listener. It answers from the moment it is bound, so that a long recovery is seen as "alive, not ready".

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::sync::Mutex;

use super::health::Readiness;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Scrapes take turns, so that a flood of them cannot occupy the threads that the disk needs.
pub type Metrics = Arc<Mutex<Registry>>;

/// What a health check on the node's own machine may ask without TLS.
pub fn probes(readiness: Readiness) -> Router {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready).with_state(readiness))
}

pub fn router(readiness: Readiness, metrics: Metrics) -> Router {
    probes(readiness)
        .route("/metrics", get(scrape).with_state(metrics))
        .fallback(async || (StatusCode::NOT_FOUND, "a Skidway node serves /metrics, /healthz and /readyz here\n"))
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
        encode(&mut page, &registry).map(|()| page)
    });
    match page.await {
        Ok(Ok(page)) => ([(CONTENT_TYPE, OPEN_METRICS)], page).into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "the metrics could not be encoded\n").into_response(),
    }
}
