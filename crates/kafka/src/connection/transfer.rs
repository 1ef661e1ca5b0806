//! Reading one request and writing one reply, within the memory and the time that they may take.
//!
//! A client may be slow for as long as that harms nobody. Once others wait for the memory that it holds, it is dropped.

use std::io::IoSlice;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Close;
use crate::memory::{Charge, SMALL_BYTES};
use crate::wire::{self, Reply};

/// For a reply that is in nobody's way.
const UNREAD_TIMEOUT: Duration = Duration::from_secs(600);
/// For the bytes of one request. Time in which the broker has no room for them does not count.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// While others wait for its memory, a large request or reply may stand still for this long.
const STALL: Duration = Duration::from_secs(5);
/// And a large reply may then take this long in all.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// Above what Kafka's clients send by default. Growing a buffer copies it.
const USUAL_REQUEST_BYTES: usize = 2 << 20;

/// Gives up a step that takes long while others wait for the memory that it holds.
pub(super) async fn unless_blocking<T>(
    step: impl Future<Output = T>,
    is_in_the_way: impl Fn() -> bool,
) -> Result<T, Close> {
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

pub(super) async fn grow(charge: &mut Charge, bytes: usize, free_bytes: usize) {
    if bytes <= free_bytes {
        charge.set(bytes);
    } else {
        charge.grow_to(bytes).await;
    }
}

/// Reads the request whose size begins with the byte `first`. The buffer grows only once it is full, and fourfold unless
/// memory is plentiful. So a size that is merely claimed costs nothing.
pub(super) async fn read_frame(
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
pub(super) async fn write_reply(output: &mut (impl AsyncWrite + Unpin), reply: &Reply) -> Result<(), Close> {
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
