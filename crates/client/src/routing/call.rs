//! A call that any broker can take, retried across brokers.
//!
//! Each attempt goes to a broker that has just answered a route query. That costs a round trip, and keeps a change
//! from being sent to a dead or frozen broker, after which nobody could say whether it had been made.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tonic::{Response, Status};

use super::pool::{PATIENCE, REDIAL_INTERVAL};
use super::{Link, Pool};
use crate::retry::{Backoff, NOTICEABLE_WAIT, gave_up};
use crate::{Client, Error, ErrorCode, Result};

/// What a call does to the cluster, which decides whether it may be sent again after an attempt of unknown outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    /// Doing it twice is the same as doing it once.
    Repeatable,
    Once,
}

impl Client {
    /// Makes a call, until it succeeds, fails for good or the client's timeout passes.
    pub(crate) async fn call<T, F>(&self, effect: Effect, attempt: impl FnMut(Arc<Link>) -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<Response<T>, Status>>,
    {
        self.call_until(Instant::now() + self.timeout, effect, attempt).await
    }

    /// Like [`call`](Self::call), for one of several calls that share the client's timeout.
    pub(crate) async fn call_until<T, F>(
        &self,
        deadline: Instant,
        effect: Effect,
        mut attempt: impl FnMut(Arc<Link>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = std::result::Result<Response<T>, Status>>,
    {
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(250));
        let mut last: Option<(u32, Error)> = None;
        let mut unknown = false;
        let (began, mut announced) = (Instant::now(), None);
        let mut error = loop {
            let avoid = last.as_ref().map(|(broker, _)| *broker);
            let choice = self.herald.during(self.pool.prompt_link(avoid), || self.pool.unreachable());
            let link = match timeout_at(deadline, choice).await {
                Ok(Ok(link)) => link,
                Ok(Err(refusal)) => break refusal,
                Err(_) => break gave_up(self.pool.unreachable(), self.timeout),
            };
            let started = Instant::now();
            let answer = tokio::select! {
                answer = attempt(link.clone()) => answer,
                status = link.falls_silent(), if effect != Effect::Once => Err(status),
                () = sleep_until(deadline) => {
                    unknown = true;
                    let mut silence = link.error("it did not answer");
                    silence.code = ErrorCode::Timeout;
                    break gave_up(last.map_or(silence, |(_, cause)| cause), self.timeout);
                }
            };
            let error = match answer {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => link.failure(&status),
            };
            unknown |= error.outcome_unknown;
            if !error.is_retriable() || (unknown && effect == Effect::Once) {
                break error;
            }
            // An attempt that the deadline cut short would turn a plain refusal into an unknown outcome.
            let pause = backoff.pause();
            if Instant::now() + pause + started.elapsed() + REDIAL_INTERVAL >= deadline {
                break gave_up(error, self.timeout);
            }
            if began.elapsed() >= NOTICEABLE_WAIT && announced.replace(error.code) != Some(error.code) {
                (self.herald.0)(&error);
            }
            last = Some((link.broker, error));
            sleep(pause).await;
        };
        error.outcome_unknown = unknown && effect != Effect::None;
        Err(error)
    }
}

impl Pool {
    /// The first broker to answer a route query. One whose metadata is behind, or that is to be avoided, is taken only
    /// if no other follows soon. It fails only if the login is refused.
    pub async fn prompt_link(self: &Arc<Self>, avoid: Option<u32>) -> Result<Arc<Link>> {
        let known_version = self.metadata_version();
        let mut changes = self.changes();
        let mut asked = Vec::new();
        let mut failed = Vec::new();
        let mut queries = FuturesUnordered::new();
        let mut second_best: Option<(Arc<Link>, Instant)> = None;
        loop {
            for link in self.sample(|link| !asked.contains(&link.serial)) {
                asked.push(link.serial);
                queries.push(async move { (link.routes(None).await, link) });
            }
            if let Some((link, since)) = &second_best
                && (queries.is_empty() || since.elapsed() >= PATIENCE)
            {
                return Ok(link.clone());
            }
            self.refusal().map_or(Ok(()), Err)?;
            tokio::select! {
                Some((answer, link)) = queries.next() => {
                    let answer = match answer {
                        Ok(answer) => answer,
                        // It took the login when the link opened, so it is not merely behind.
                        Err(error) if error.code == ErrorCode::Unauthenticated => return Err(error),
                        Err(_) => {
                            failed.push(link.serial);
                            continue;
                        }
                    };
                    self.learn(&answer);
                    if answer.metadata_version >= known_version && avoid != Some(link.broker) {
                        return Ok(link);
                    }
                    second_best.get_or_insert((link, Instant::now()));
                }
                _ = timeout(REDIAL_INTERVAL, changes.changed()) => {
                    asked.retain(|serial| !failed.contains(serial));
                    failed.clear();
                }
            }
        }
    }
}
