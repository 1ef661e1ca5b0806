//! One client's connection: a reader that starts requests, and a writer that finishes them in the same order.
//!
//! Writes are pipelined: the reader submits each one and goes on, while the writer waits for their outcomes. Any other
//! request has the connection to itself, so it sees the effects of those before it, and only one large reply is held
//! at a time. Whatever goes wrong ends this connection and no other, after the replies that it is already owed.

mod close;
mod transfer;

use std::time::Duration;

use futures::future::BoxFuture;
use skidway_listener::{Limits, Stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, timeout};

pub use self::close::Close;
use self::transfer::{REQUEST_TIMEOUT, grow, read_frame, unless_blocking, write_reply};
use crate::apis::{self, Session};
use crate::login;
use crate::memory::{Charge, SMALL_BYTES};
use crate::wire::{Checked, Reply};

/// How long the requests of a connection that is ending get to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const LINGER: Duration = Duration::from_millis(300);

/// What one connection's unanswered writes may hold, and the least that each counts for: so there are at most 64.
const PIPELINE_BYTES: usize = 8 << 20;
const LEAST_SHARE_BYTES: usize = 128 << 10;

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
