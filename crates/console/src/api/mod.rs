//! The JSON that the scripts read. `assets/api.d.ts` gives its shapes.
//!
//! Every list comes in pages or is cut off, only so many calls run at once, and each has a deadline. JavaScript's
//! numbers have 53 bits, so offsets, counts of records and producers' timestamps travel as strings.

mod audit;
mod groups;
mod overview;
mod records;
mod session;
mod timeline;
mod topics;

use std::time::Duration;

use axum::Extension;
use axum::extract::RawQuery;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use serde_json::Value;
use skidway_access::Principal;
use skidway_broker::operations::Operations;
use skidway_model::{Error, ErrorCode, Result};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::query::Query;
use crate::{Console, refusal};

const CALLS_AT_ONCE: usize = 16;
/// Each may hold a batch of the largest size. They queue apart, so that searches hold up no other page.
const SCANS_AT_ONCE: usize = 2;
const QUEUE_PATIENCE: Duration = Duration::from_secs(5);
/// Above the time for which a broker waits for its peers, so that their silence is what gets reported.
const DEADLINE: Duration = Duration::from_secs(20);

/// Keeps any number of open pages from taking the broker over.
pub struct Turns {
    calls: Semaphore,
    scans: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        Self { calls: Semaphore::new(CALLS_AT_ONCE), scans: Semaphore::new(SCANS_AT_ONCE) }
    }
}

async fn take_turn(turns: &Semaphore) -> Result<SemaphorePermit<'_>> {
    let turn = timeout(QUEUE_PATIENCE, turns.acquire()).await.ok().and_then(|turn| turn.ok());
    turn.ok_or_else(|| unavailable("the console has too many requests; try again, or use another broker's"))
}

/// One request of a script.
pub struct Call {
    console: Console,
    /// As the caller.
    operations: Operations,
    query: Query,
}

type Caller = Option<Extension<Principal>>;
type Queue = fn(&Turns) -> &Semaphore;

pub fn routes(console: &Console) -> Vec<(&'static str, MethodRouter)> {
    // This one asks no other node and takes no turn, so that a busy console is not taken for a lost one.
    let own = console.clone();
    let session = get(move |caller: Caller| {
        std::future::ready(reply(known(caller).and_then(|caller| session::answer(&own, &caller))))
    });
    vec![
        ("/console/api/session", session),
        ("/console/api/cluster", route(console, overview::cluster)),
        ("/console/api/health", route(console, overview::health)),
        ("/console/api/traffic", route(console, overview::traffic)),
        ("/console/api/disks", route(console, overview::disks)),
        ("/console/api/topics", route(console, topics::list)),
        ("/console/api/topic", route(console, topics::one)),
        ("/console/api/timeline", route(console, timeline::answer)),
        ("/console/api/records", queued(console, |turns| &turns.scans, records::answer)),
        ("/console/api/groups", route(console, groups::list)),
        ("/console/api/group", route(console, groups::one)),
        ("/console/api/audit", route(console, audit::answer)),
    ]
}

fn route<F>(console: &Console, answer: fn(Call) -> F) -> MethodRouter
where
    F: Future<Output = Result<Value>> + Send + 'static,
{
    queued(console, |turns| &turns.calls, answer)
}

fn queued<F>(console: &Console, queue: Queue, answer: fn(Call) -> F) -> MethodRouter
where
    F: Future<Output = Result<Value>> + Send + 'static,
{
    let console = console.clone();
    get(move |caller: Caller, RawQuery(query): RawQuery| {
        let console = console.clone();
        async move { reply(run(console, caller, query.unwrap_or_default(), queue, answer).await) }
    })
}

async fn run<F>(console: Console, caller: Caller, query: String, queue: Queue, answer: fn(Call) -> F) -> Result<Value>
where
    F: Future<Output = Result<Value>>,
{
    let (operations, query) = (acting_for(&console, &known(caller)?)?, Query::parse(&query)?);
    let _turn = take_turn(queue(&console.0.turns)).await?;
    let answered = timeout(DEADLINE, answer(Call { console: console.clone(), operations, query })).await;
    let late = |_| Error::new(ErrorCode::Timeout, "the cluster has not answered in time; see `skidway cluster health`");
    answered.map_err(late)?
}

/// Until a node has metadata it can check no login, and lets requests through without a caller.
fn known(caller: Caller) -> Result<Principal> {
    caller.map(|caller| caller.0).ok_or_else(|| unavailable("the node is starting, and has not yet joined its cluster"))
}

fn acting_for(console: &Console, caller: &Principal) -> Result<Operations> {
    if !console.0.config.is_broker {
        return Err(unavailable("this node is only a controller; open a broker's console"));
    }
    let operations = console.0.operations.get().ok_or_else(|| unavailable("the broker is starting"))?;
    Ok(caller.login().map_or_else(|| operations.clone(), |login| operations.acting_as(login.clone())))
}

fn reply(answer: Result<Value>) -> Response {
    match answer {
        Ok(json) => ([(CONTENT_TYPE, "application/json")], json.to_string()).into_response(),
        Err(error) => refusal(&error),
    }
}

fn unavailable(message: &str) -> Error {
    Error::new(ErrorCode::Unavailable, message)
}

/// A number that must keep all its bits, or null.
fn exact(number: impl Into<Option<u64>>) -> Option<String> {
    number.into().map(|number| number.to_string())
}

/// `local_time` for `RETENTION_RULE_LOCAL_TIME`, and null for an enum's zero.
fn word(name: &str, prefix: &str) -> Option<String> {
    name.strip_prefix(prefix).filter(|word| *word != "UNSPECIFIED").map(str::to_ascii_lowercase)
}

/// A JSON array.
fn each<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> Value) -> Value {
    items.into_iter().map(show).collect()
}
