//! Closes an HTTP connection that has had no call under way for too long.
//!
//! A call lasts from its request's head until its response has ended, so a quiet stream keeps its connection. Pings do
//! not. The peer is first asked to go, which lets a call that is just on its way be served.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Response;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::gate::{Gate, Reason};

/// How long a peer that was asked to go may stay without a call.
const FAREWELL: Duration = Duration::from_secs(2);

/// The calls of one connection.
#[derive(Clone, Default)]
pub(crate) struct Calls(Arc<Mutex<State>>);

#[derive(Clone, Copy, Default)]
struct State {
    open: usize,
    last_ended: Option<Instant>,
}

impl Calls {
    /// Counts a call until its response has ended, or has been given up.
    pub fn track<B, F>(&self, answer: F) -> impl Future<Output = Result<Response<Tracked<B>>, Infallible>> + use<B, F>
    where
        F: Future<Output = Result<Response<B>, Infallible>>,
    {
        self.0.lock().open += 1;
        let call = Call(self.clone());
        async move { answer.await.map(|response| response.map(|body| Tracked { body, _call: call })) }
    }

    /// Runs the connection until it ends, is idle or the node stops. `dismiss` asks the peer to go.
    pub async fn attend<C: Future>(
        &self,
        connection: C,
        dismiss: fn(Pin<&mut C>),
        gate: &Gate,
        closing: &CancellationToken,
    ) {
        let mut connection = pin!(connection);
        // A task of its own, so that the connection's own wake-ups poll no timer.
        let (calls, setup, idle, closing) = (self.clone(), gate.limits.setup, gate.limits.idle, closing.clone());
        let watch = closing.run_until_cancelled_owned(async move { calls.until_idle(setup, idle).await });
        let watch = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(watch));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            reason = watch => reason.into_iter().flatten().for_each(|reason| gate.count(reason)),
        }
        dismiss(connection.as_mut());
        while timeout(FAREWELL, &mut connection).await.is_err() {
            let State { open, last_ended } = *self.0.lock();
            if open == 0 && last_ended.is_none_or(|ended| ended.elapsed() >= FAREWELL) {
                return;
            }
        }
    }

    async fn until_idle(&self, setup: Duration, idle: Duration) -> Reason {
        sleep(setup).await;
        loop {
            let state = *self.0.lock();
            let rest = match state {
                State { open: 0, last_ended: None } => return Reason::Silent,
                State { open: 0, last_ended: Some(ended) } => idle.saturating_sub(ended.elapsed()),
                State { .. } => idle,
            };
            if rest.is_zero() {
                return Reason::Idle;
            }
            sleep(rest).await;
        }
    }
}

struct Call(Calls);

impl Drop for Call {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.open -= 1;
        state.last_ended = Some(Instant::now());
    }
}

/// A response's body, with which its call ends.
pub(crate) struct Tracked<B> {
    body: B,
    _call: Call,
}

impl<B: Body + Unpin> Body for Tracked<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
