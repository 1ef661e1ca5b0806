//! Ends a gRPC call when its `grpc-timeout` has passed. A call without that header gets no timer.
//!
//! The handler is dropped at whatever it awaits, just as when a client cancels, which every handler must bear anyway.
//! What it has set in motion goes on, so the error says that the outcome is unknown.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Frame;
use skidway_model::{Error, ErrorCode};
use skidway_proto::to_status;
use tokio::time::{Sleep, sleep};
use tonic::Status;
use tonic::body::Body;

const MAX_DIGITS: usize = 8;

pub(crate) struct Deadline(Option<Pin<Box<Sleep>>>);

impl Deadline {
    /// A malformed header sets none.
    pub fn of(headers: &HeaderMap) -> Self {
        let timeout = headers.get("grpc-timeout").and_then(|value| parse(value.to_str().ok()?));
        Self(timeout.map(|timeout| Box::pin(sleep(timeout))))
    }

    /// Covers the wait for the response, and then its stream.
    pub async fn enforce(
        self,
        answer: impl Future<Output = Result<Response<Body>, Infallible>>,
    ) -> Result<Response<Body>, Infallible> {
        let Some(mut timer) = self.0 else { return answer.await };
        let response = tokio::select! {
            biased;
            response = answer => response?,
            () = &mut timer => return Ok(expired().into_http()),
        };
        Ok(response.map(|body| Body::new(Timed { body, timer })))
    }
}

fn parse(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let count: u64 = digits.parse().ok().filter(|_| digits.len() <= MAX_DIGITS)?;
    Some(match unit {
        "H" => Duration::from_secs(count * 3600),
        "M" => Duration::from_secs(count * 60),
        "S" => Duration::from_secs(count),
        "m" => Duration::from_millis(count),
        "u" => Duration::from_micros(count),
        "n" => Duration::from_nanos(count),
        _ => return None,
    })
}

fn expired() -> Status {
    let message = "the call's deadline (grpc-timeout) has passed; a write or change that it made may still take effect";
    to_status(Error::new(ErrorCode::Timeout, message).with_unknown_outcome())
}

/// A response's body. Each of its frames holds whole messages, so it can end after any.
struct Timed {
    body: Body,
    timer: Pin<Box<Sleep>>,
}

impl http_body::Body for Timed {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        // The timer comes first, or a stream that always has more would never end.
        if self.body.is_end_stream() || self.timer.as_mut().poll(cx).is_pending() {
            return Pin::new(&mut self.body).poll_frame(cx);
        }
        self.body = Body::empty();
        let mut trailers = HeaderMap::new();
        Poll::Ready(Some(expired().add_header(&mut trailers).map(|()| Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

#[cfg(test)]
mod tests {
    use skidway_proto::from_status;

    use super::*;

    #[test]
    fn a_timeout_is_up_to_eight_digits_and_a_unit() {
        for text in ["2H", "120M", "7200S", "7200000m"] {
            assert_eq!(parse(text), Some(Duration::from_secs(7200)));
        }
        assert_eq!([parse("5u"), parse("5000n")], [Some(Duration::from_micros(5)); 2]);
        assert_eq!(["", "S", "1", "1s", "-1S", "123456789H", "1é"].map(parse), [None; 7]);
    }

    #[tokio::test]
    async fn a_call_that_is_not_answered_in_time_has_an_unknown_outcome() {
        let mut headers = HeaderMap::new();
        headers.insert("grpc-timeout", "1m".parse().unwrap());
        let response = Deadline::of(&headers).enforce(std::future::pending()).await.unwrap();
        let error = from_status(&Status::from_header_map(response.headers()).unwrap());
        assert!(error.code == ErrorCode::Timeout && error.outcome_unknown, "{error:?}");
    }
}
