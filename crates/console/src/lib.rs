//! The web console: one page, its scripts, and the JSON that they read. It changes nothing.
//!
//! - `assets` serves the page and the files of `assets/`, which are compiled in as they are;
//! - `api` answers the scripts through [`Operations`], as the caller, so the rules of gRPC hold here too;
//! - `guard` keeps other web sites from using the caller's browser to get at either.
//!
//! The node checks the login, and leaves a [`skidway_access::Principal`] with the request. The JSON is internal, and
//! changes with the scripts.

mod api;
mod assets;
mod guard;
mod query;

use std::sync::{Arc, OnceLock};

use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use skidway_broker::operations::Operations;
use skidway_model::{Error, ErrorCode};
use skidway_proto::v1;

pub use crate::guard::Hosts;

const PAGE: &str = "/console/";
const CHALLENGE: &str = r#"Basic realm="Skidway", charset="UTF-8""#;

/// An entry of the audit log, as the command line puts it.
pub struct AuditWords {
    pub by: Option<String>,
    pub event: String,
    pub detail: String,
}

pub struct Config {
    pub is_broker: bool,
    pub hosts: Hosts,
    pub records_without_login: bool,
    pub audit_words: fn(&v1::AuditEntry) -> AuditWords,
}

/// A node's console. Clones share it.
#[derive(Clone)]
pub struct Console(Arc<Shared>);

struct Shared {
    config: Config,
    /// Empty on a controller, and on a broker that is still recovering its logs.
    operations: OnceLock<Operations>,
    turns: api::Turns,
}

impl Console {
    pub fn new(config: Config) -> Self {
        Self(Arc::new(Shared { config, operations: OnceLock::new(), turns: api::Turns::default() }))
    }

    /// Gives it the broker to answer from, once that has started.
    pub fn attach(&self, operations: Operations) {
        self.0.operations.get_or_init(|| operations);
    }

    /// Each route is put behind `log_in`, and that behind the guard, so that what the guard refuses does not make
    /// the browser ask for a password.
    pub fn routes(&self, log_in: impl Fn(MethodRouter) -> MethodRouter) -> Vec<(&'static str, MethodRouter)> {
        // The target is relative, so that a proxy may put the listener under a path.
        let lead_there = || get(async || Redirect::temporary(PAGE.trim_start_matches('/')));
        let mut routes = vec![
            ("/", lead_there()),
            ("/console", lead_there()),
            (PAGE, get(assets::page)),
            ("/console/assets/{*file}", get(assets::file)),
        ];
        routes.extend(api::routes(self));
        let guard = from_fn_with_state(self.0.config.hosts.clone(), guard::protect);
        routes.into_iter().map(|(path, handler)| (path, log_in(handler).layer(guard.clone()))).collect()
    }
}

/// How the HTTP listener says that a request has failed: a status, and the message as plain text.
pub fn refusal(error: &Error) -> Response {
    let text = format!("{error}\n");
    let status = match error.code {
        ErrorCode::Unauthenticated => {
            return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, CHALLENGE)], text).into_response();
        }
        ErrorCode::InvalidRequest => StatusCode::BAD_REQUEST,
        ErrorCode::PermissionDenied => StatusCode::FORBIDDEN,
        ErrorCode::UnknownTopic | ErrorCode::UnknownPartition | ErrorCode::UnknownGroup => StatusCode::NOT_FOUND,
        ErrorCode::TooManyLogins => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, text).into_response()
}
