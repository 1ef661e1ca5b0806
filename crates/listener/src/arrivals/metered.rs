//! A request's body, which follows the lengths of gRPC's messages as its frames pass. No byte is copied.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use skidway_model::{Error, ErrorCode};
use skidway_proto::to_status;
use tonic::Status;

use super::{Arrivals, Ticket, Wait};

/// A flag and a length.
const PREFIX_BYTES: usize = 5;

/// A call keeps a buffer of its largest message's size until it ends. This much of those is not counted for a
/// connection, so that an ordinary producer between two batches is never in the way.
const FREE_BUFFER_BYTES: usize = 4 << 20;

/// What the calls of one connection share.
pub(crate) struct Inlet(Option<Arc<Shared>>);

struct Shared {
    arrivals: Arc<Arrivals>,
    address: IpAddr,
    buffer_bytes: AtomicUsize,
}

impl Inlet {
    pub fn new(arrivals: Option<Arc<Arrivals>>, address: IpAddr) -> Self {
        Self(arrivals.map(|arrivals| Arc::new(Shared { arrivals, address, buffer_bytes: AtomicUsize::new(0) })))
    }

    pub fn meter<B>(&self, body: B) -> Metered<B> {
        let meter = |shared| Meter {
            shared,
            ticket: None,
            prefix: [0; PREFIX_BYTES],
            arrived_bytes: 0,
            buffer_bytes: 0,
            is_buffer_counted: false,
        };
        Metered { body, meter: self.0.clone().map(meter) }
    }
}

pub(crate) struct Metered<B> {
    body: B,
    meter: Option<Meter>,
}

struct Meter {
    shared: Arc<Shared>,
    ticket: Option<Ticket>,
    /// Of the message that is on its way, as far as it has come.
    prefix: [u8; PREFIX_BYTES],
    arrived_bytes: usize,
    buffer_bytes: usize,
    is_buffer_counted: bool,
}

impl Meter {
    fn pass(&mut self, mut data: &[u8]) {
        while !data.is_empty() {
            let known = self.arrived_bytes.min(PREFIX_BYTES);
            let fresh = data.len().min(PREFIX_BYTES - known);
            self.prefix[known..known + fresh].copy_from_slice(&data[..fresh]);
            let [_, length @ ..] = self.prefix;
            let whole = (u32::from_be_bytes(length) as usize).saturating_add(PREFIX_BYTES);
            // While the prefix is incomplete `whole` is wrong, but it is beyond the data all the same.
            let Some(rest) = data.get(whole - self.arrived_bytes..) else {
                self.arrived_bytes += data.len();
                return;
            };
            data = rest;
            self.finish_message(whole);
        }
    }

    fn finish_message(&mut self, bytes: usize) {
        self.arrived_bytes = 0;
        self.release();
        if bytes > self.buffer_bytes {
            let growth = bytes - std::mem::replace(&mut self.buffer_bytes, bytes);
            let of_connection = self.shared.buffer_bytes.fetch_add(growth, Ordering::Relaxed) + growth;
            self.is_buffer_counted = of_connection > FREE_BUFFER_BYTES;
        }
    }

    /// Returns whether the call may go on waiting.
    fn wait(&mut self, cx: &Context<'_>) -> bool {
        let held_bytes = self.arrived_bytes.max(if self.is_buffer_counted { self.buffer_bytes } else { 0 });
        if held_bytes == 0 {
            return true;
        }
        let (address, waker) = (self.shared.address, cx.waker().clone());
        let wait = Wait { address, held_bytes, arrived_bytes: self.arrived_bytes, waker };
        self.ticket = self.shared.arrivals.hold(self.ticket, wait);
        self.ticket.is_some()
    }

    fn release(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.shared.arrivals.release(ticket);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.release();
        self.shared.buffer_bytes.fetch_sub(self.buffer_bytes, Ordering::Relaxed);
    }
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for Metered<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { body, meter } = self.get_mut();
        let polled = Pin::new(body).poll_frame(cx).map_err(Into::into);
        let Some(meter) = meter else { return polled };
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            meter.pass(frame.data_ref().map_or(&[], |data| &data[..]));
        } else if polled.is_pending() && !meter.wait(cx) {
            return Poll::Ready(Some(Err(Box::new(evicted()))));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

fn evicted() -> Status {
    let message = "the broker is out of memory for arriving requests (queued.max.request.bytes), and this call was \
                   among the slowest; send again what is unanswered";
    to_status(Error::new(ErrorCode::Unavailable, message))
}
