//! One client's connection: a reader that starts requests, and a writer that finishes them in the same order.
//!
//! Writes are pipelined: the reader submits each one and goes on, while the writer waits for their outcomes. Any other
//! request has the connection to itself, so it sees the effects of those before it, and only one large reply is held
//! at a time. Whatever goes wrong ends this connection and no other, after the replies that it is already owed.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use skidway_listener::{Limits, Stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::apis::{self, Session};
use crate::login;
use crate::memory::{Charge, SMALL_BYTES};
use crate::wire::{self, Checked, Reply};

/// For a reply that is in nobody's way.
const UNREAD_TIMEOUT: Duration = Duration::from_secs(600);
/// For the bytes of one request. Time in which the broker has no room for them does not count.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// While others wait for its memory, a large request or reply may stand still for this long.
const STALL: Duration = Duration::from_secs(5);
/// And a large reply may then take this long in all.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the requests of a connection that is ending get to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const LINGER: Duration = Duration::from_millis(300);

/// What one connection's unanswered writes may hold, and the least that each counts for: so there are at most 64.
const PIPELINE_BYTES: usize = 8 << 20;
const LEAST_SHARE_BYTES: usize = 128 << 10;

/// Above what Kafka's clients send by default. Growing a buffer copies it.
const USUAL_REQUEST_BYTES: usize = 2 << 20;

/// Why a connection ends.
#[derive(Debug)]
pub enum Close {
    Client,
    Idle,
    Stopping,
    SlowRequest,
    SlowReader,
    InTheWay,
    NoLogin(String),
    LoginFailed(String),
    /// The broker has checked the credentials, and logs that at a rate of its own.
    LoginRefused,
    LoginEnded(String),
    Malformed(String),
    Unsupported(String),
    /// Only closing can tell the client of this, and have it look elsewhere.
    Unavailable,
    Internal(String),
}

impl Close {
    /// A word for the metric, and a sentence for the log if it is worth one.
    pub fn explain(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Client => ("client", None),
            Self::Idle => ("idle", None),
            Self::Stopping => ("stopping", None),
            Self::Unavailable => ("unavailable", None),
            Self::SlowRequest => ("slow_request", Some("its request did not arrive in time")),
            Self::SlowReader => ("slow_reader", Some("it did not read its reply in time")),
            Self::InTheWay => ("in_the_way", Some("its request stood still, and held memory that others wait for")),
            Self::NoLogin(cause) => ("no_login", Some(cause)),
            Self::LoginFailed(cause) => ("login_failed", Some(cause)),
            Self::LoginRefused => ("login_failed", None),
            Self::LoginEnded(cause) => ("login_ended", Some(cause)),
            Self::Malformed(cause) => ("malformed", Some(cause)),
            Self::Unsupported(cause) => ("unsupported", Some(cause)),
            Self::Internal(cause) => ("internal", Some(cause)),
        }
    }
}

impl From<io::Error> for Close {
    fn from(_: io::Error) -> Self {
        Self::Client
    }
}

/// A request that waits for its turn to be answered.
struct Turn<'a> {
    api: &'static str,
    began: Instant,
    /// `None` where the protocol has no reply.
    reply: BoxFuture<'a, Result<Option<Reply>, Close>>,
    charge: Charge,
    share: SemaphorePermit<'a>,
}

pub async fn serve(stream: Stream, session: Session, limits: Limits) {
    match stream {
        // A socket's halves need no lock between them.
        Stream::Plain(mut socket) => serve_halves(socket.split(), &session, limits).await,
        encrypted => serve_halves(tokio::io::split(encrypted), &session, limits).await,
    }
}

async fn serve_halves(halves: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin), session: &Session, limits: Limits) {
    let metrics = &session.shared.metrics;
    metrics.connections.inc();
    let (mut input, mut output) = (BufReader::new(halves.0), halves.1);
    let is_silent = timeout(limits.setup, input.fill_buf()).await.is_err();
    let close = if is_silent { Close::Idle } else { attend(&mut input, &mut output, session, limits).await };
    metrics.report_close(session.peer.address, &close);

    // Closing a socket that has unread bytes resets it, and the client could then lose its last replies.
    timeout(LINGER, output.shutdown()).await.ok();
    timeout(LINGER, tokio::io::copy_buf(&mut input, &mut tokio::io::sink())).await.ok();
    metrics.connections.dec();
}

/// Serves a client for as long as its login holds.
async fn attend(
    input: &mut (impl AsyncRead + Unpin),
    output: &mut (impl AsyncWrite + Unpin),
    session: &Session,
    limits: Limits,
) -> Close {
    let admission = session.shared.closing.run_until_cancelled(login::admit(input, output, session, limits.setup));
    let start = match admission.await.unwrap_or(Err(Close::Stopping)) {
        Ok(start) => start,
        Err(close) => return close,
    };
    let mut input = start.as_slice().chain(input);
    tokio::select! {
        biased;
        cause = session.operations().login_ended() => Close::LoginEnded(cause.message),
        close = converse(&mut input, output, session, limits.idle) => close,
    }
}

async fn converse(
    input: &mut (impl AsyncRead + Unpin),
    output: &mut (impl AsyncWrite + Unpin),
    session: &Session,
    max_idle: Duration,
) -> Close {
    let pipeline = Semaphore::new(PIPELINE_BYTES);
    // The pipeline's permits bound it.
    let (turns, mut queue) = mpsc::unbounded_channel::<Turn<'_>>();
    let reading = async {
        let turns = turns;
        loop {
            match start_next(input, session, &pipeline, max_idle).await {
                Ok(turn) => drop(turns.send(turn)),
                Err(close) => return close,
            }
        }
    };
    let mut writing = std::pin::pin!(async {
        while let Some(Turn { api, began, reply, charge, share }) = queue.recv().await {
            let reply = unless_blocking(reply, || charge.is_in_the_way()).await??;
            drop(charge);
            session.shared.metrics.time_request(api, began.elapsed());
            if let Some(reply) = reply {
                let holds_requests = || !queue.is_empty() && session.shared.pools.requests.is_full();
                unless_blocking(write_reply(output, &reply), holds_requests).await??;
            }
            drop(share);
        }
        Ok(())
    });
    let close = tokio::select! {
        biased;
        written = &mut writing => return written.err().unwrap_or(Close::Client),
        close = reading => close,
    };
    timeout(DRAIN_TIMEOUT, writing).await.ok();
    close
}

async fn start_next<'a>(
    input: &mut (impl AsyncRead + Unpin),
    session: &'a Session,
    pipeline: &'a Semaphore,
    max_idle: Duration,
) -> Result<Turn<'a>, Close> {
    let shared = &session.shared;
    let is_alone = || pipeline.available_permits() == PIPELINE_BYTES;
    let take = async |bytes: usize| pipeline.acquire_many(bytes as u32).await.map_err(|_| Close::Stopping);
    let mut charge = shared.pools.requests.charge(0);
    let receive = async {
        let first = loop {
            match timeout(max_idle, input.read_u8()).await {
                Ok(byte) => break byte?,
                Err(_) if is_alone() => return Err(Close::Idle),
                Err(_) => {}
            }
        };
        // A request that cannot start is better left in the socket than in memory.
        drop(take(LEAST_SHARE_BYTES).await?);
        let free_bytes = if is_alone() { SMALL_BYTES } else { 0 };
        let request = Checked::new(read_frame(first, input, &mut charge, free_bytes, REQUEST_TIMEOUT).await?)?;
        let share = if request.is_pipelined() { request.cost().max(LEAST_SHARE_BYTES) } else { PIPELINE_BYTES };
        let share = unless_blocking(take(share.min(PIPELINE_BYTES)), || charge.is_in_the_way()).await??;
        let with_cost = charge.bytes() + request.cost();
        grow(&mut charge, with_cost, free_bytes).await;
        Ok((request, share))
    };
    let (request, share) = shared.closing.run_until_cancelled(receive).await.ok_or(Close::Stopping)??;

    let (began, cost, is_pipelined) = (Instant::now(), request.cost(), request.is_pipelined());
    let request = request.decode()?;
    let api = request.header.api.name;
    shared.metrics.count_request(api);
    let reply = apis::start(session, request).await;
    if is_pipelined {
        // The log has copied the batches.
        charge.shrink_to(cost);
    }
    Ok(Turn { api, began, reply, charge, share })
}

/// Gives up a step that takes long while others wait for the memory that it holds.
async fn unless_blocking<T>(step: impl Future<Output = T>, is_in_the_way: impl Fn() -> bool) -> Result<T, Close> {
    let mut step = std::pin::pin!(step);
    loop {
        tokio::select! {
            biased;
            done = &mut step => return Ok(done),
            () = sleep(STALL) => {}
        }
        if is_in_the_way() {
            return Err(Close::InTheWay);
        }
    }
}

async fn grow(charge: &mut Charge, bytes: usize, free_bytes: usize) {
    if bytes <= free_bytes {
        charge.set(bytes);
    } else {
        charge.grow_to(bytes).await;
    }
}

/// Reads the request whose size begins with the byte `first`. The buffer grows only once it is full, and fourfold unless
/// memory is plentiful. So a size that is merely claimed costs nothing.
async fn read_frame(
    first: u8,
    input: &mut (impl AsyncRead + Unpin),
    charge: &mut Charge,
    free_bytes: usize,
    patience: Duration,
) -> Result<Bytes, Close> {
    let mut deadline = Instant::now() + patience;
    let mut prefix = [first, 0, 0, 0];
    timeout_at(deadline, input.read_exact(&mut prefix[1..])).await.map_err(|_| Close::SlowRequest)??;
    let size = wire::frame_size(prefix)?;
    let mut frame = Vec::new();
    while frame.len() < size {
        wire::check_size(&frame, size)?;
        let (filled, waiting_since) = (frame.len(), Instant::now());
        let least = if filled > 0 && charge.pool().is_nearly_empty() { USUAL_REQUEST_BYTES } else { SMALL_BYTES };
        let capacity = (filled * 4).max(least).min(size);
        grow(charge, capacity, free_bytes).await;
        deadline += waiting_since.elapsed();
        frame.reserve_exact(capacity - filled);
        let fill = async {
            while frame.len() < capacity {
                let mut rest = (&mut *input).take((capacity - frame.len()) as u64);
                if rest.read_buf(&mut frame).await? == 0 {
                    return Err(Close::Client);
                }
            }
            Ok(())
        };
        let filling = unless_blocking(timeout_at(deadline, fill), || charge.is_in_the_way());
        filling.await?.map_err(|_| Close::SlowRequest)??;
    }
    Ok(frame.into())
}

/// A consumer may leave a reply unread while it works, which does no harm until others need the memory.
async fn write_reply(output: &mut (impl AsyncWrite + Unpin), reply: &Reply) -> Result<(), Close> {
    let began = Instant::now();
    let mut slices: Vec<_> = reply.chunks.iter().map(|chunk| IoSlice::new(chunk)).collect();
    let mut unsent = &mut slices[..];
    loop {
        // TLS may keep the end of what it was given in a buffer.
        let is_last_step = unsent.is_empty();
        let step =
            async { if is_last_step { output.flush().await.map(|()| 0) } else { output.write_vectored(unsent).await } };
        let written = timeout(STALL, step).await.ok().transpose()?;
        if written == Some(0) {
            return if is_last_step { Ok(()) } else { Err(Close::Client) };
        }
        IoSlice::advance_slices(&mut unsent, written.unwrap_or(0));
        let is_slow = written.is_none() || began.elapsed() > REPLY_TIMEOUT;
        if is_slow && reply.charge.is_in_the_way() || began.elapsed() > UNREAD_TIMEOUT {
            return Err(Close::SlowReader);
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::gauge::Gauge;
    use tokio::io::duplex;

    use super::*;
    use crate::memory::Pool;

    #[tokio::test]
    async fn a_claimed_size_costs_no_memory_and_a_frame_is_read_to_its_end_only() {
        let used = Gauge::default();
        let mut charge = Pool::new(1 << 30, used.clone()).charge(0);
        let mut input = &[[0, 0, 0].as_slice(), &[0; 100]].concat()[..];
        assert!(matches!(read_frame(3, &mut input, &mut charge, 0, REQUEST_TIMEOUT).await, Err(Close::Client)));
        assert_eq!(used.get(), SMALL_BYTES as i64);

        for (pool_bytes, held) in [(1 << 30, USUAL_REQUEST_BYTES), (4 * SMALL_BYTES, 4 * SMALL_BYTES)] {
            let mut charge = Pool::new(pool_bytes, Gauge::default()).charge(0);
            let mut input = &vec![0; SMALL_BYTES + 100][..];
            assert!(matches!(read_frame(3, &mut input, &mut charge, 0, REQUEST_TIMEOUT).await, Err(Close::Client)));
            assert_eq!(charge.bytes(), held);
        }

        let mut input = &[[3, 0, 1].as_slice(), &[0; 0x3_0005]].concat()[..];
        assert_eq!(read_frame(0, &mut input, &mut charge, 0, REQUEST_TIMEOUT).await.unwrap().len(), 0x3_0001);
        assert_eq!((input.len(), used.get()), (4, 0x3_0001));
    }

    #[tokio::test]
    async fn a_request_that_stops_halfway_is_given_up() {
        for sent in [&[0][..], &[0, 0, 20, 0, 3]] {
            let (mut client, mut input) = duplex(1024);
            client.write_all(sent).await.unwrap();
            let mut charge = Pool::new(1 << 30, Gauge::default()).charge(0);
            let read = read_frame(0, &mut input, &mut charge, 0, Duration::from_millis(20)).await;
            assert!(matches!(read, Err(Close::SlowRequest)), "{read:?}");
        }
    }

    #[tokio::test]
    async fn a_reader_that_stalls_is_dropped_only_when_its_memory_is_needed() {
        let write = async |pool_bytes| {
            let (mut output, _unread) = duplex(1024);
            let charge = Pool::new(pool_bytes, Gauge::default()).charge(1 << 20);
            let reply = Reply { chunks: vec![vec![0; 1 << 20].into()], charge };
            timeout(STALL + STALL / 2, write_reply(&mut output, &reply)).await
        };
        let (needed, spare) = tokio::join!(write(1 << 20), write(2 << 20));
        assert!(matches!(needed, Ok(Err(Close::SlowReader))), "{needed:?}");
        assert!(spare.is_err(), "{spare:?}");
    }
}
