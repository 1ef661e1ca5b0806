//! The messages of a replication stream on its connection.
//!
//! Both ends begin with [`REPLICATION_PREFACE`]. Each message is then two lengths (u32), a protobuf header of the first length,
//! and frames of the second. Frames go to the socket from where the log holds them, and arrive in the memory from which
//! they are written. gRPC would copy them on both sides, and pass each message through two more tasks.
//!
//! An end that has nothing to say sends an empty message now and then, so silence means that it is gone.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use prost::Message;
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::transport::{REPLICATION_PREFACE, SILENCE_LIMIT};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

const LENGTHS_BYTES: usize = 8;
/// Small messages are read several at once. The rest of a larger one bypasses this buffer.
const READ_AHEAD_BYTES: usize = 16 << 10;
/// Copying a smaller piece is cheaper than giving it a place of its own in a vectored write.
const LEAST_SHARED_BYTES: usize = 1 << 10;

const SILENT_INTERVALS: u32 = 5;
const PING_INTERVAL: Duration = SILENCE_LIMIT.checked_div(SILENT_INTERVALS).unwrap();

pub struct Inbox<R> {
    input: BufReader<R>,
    max_bytes: usize,
    /// Silence is counted in its ticks, so that this end's own stalls are not charged to the other.
    clock: Interval,
}

pub struct Outbox<W> {
    output: W,
    clock: Interval,
}

/// Exchanges the prefaces. From then on, a message above `max_bytes` ends the stream.
pub async fn open<S: AsyncRead + AsyncWrite>(
    connection: S,
    max_bytes: usize,
) -> Result<(Inbox<ReadHalf<S>>, Outbox<WriteHalf<S>>)> {
    let (input, output) = tokio::io::split(connection);
    let (mut inbox, mut outbox) = (Inbox::new(input, max_bytes), Outbox { output, clock: ticker() });
    outbox.write(&mut [IoSlice::new(REPLICATION_PREFACE)]).await.map_err(broken)?;
    if inbox.read(REPLICATION_PREFACE.len()).await? != REPLICATION_PREFACE[..] {
        return Err(broken("the other end is no broker of this version, or only one of the two uses TLS"));
    }
    Ok((inbox, outbox))
}

fn ticker() -> Interval {
    let mut clock = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    clock
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Unavailable, format!("the connection has failed: {cause}"))
}

impl<R: AsyncRead + Unpin> Inbox<R> {
    fn new(input: R, max_bytes: usize) -> Self {
        Self { input: BufReader::with_capacity(READ_AHEAD_BYTES, input), max_bytes, clock: ticker() }
    }

    /// A header and its frames. If this is cancelled, the stream cannot be read any further.
    pub async fn receive<T: Message + Default>(&mut self) -> Result<(T, Bytes)> {
        let lengths = self.read(LENGTHS_BYTES).await?;
        let length = |at: usize| u32::from_be_bytes([0, 1, 2, 3].map(|byte| lengths[at + byte])) as usize;
        let (header_bytes, total_bytes) = (length(0), length(0).saturating_add(length(4)));
        if total_bytes > self.max_bytes {
            return Err(broken(format_args!("a message claims {total_bytes} bytes; the limit is {}", self.max_bytes)));
        }
        let mut frames = Bytes::from(self.read(total_bytes).await?);
        Ok((T::decode(frames.split_to(header_bytes)).map_err(broken)?, frames))
    }

    async fn read(&mut self, length: usize) -> Result<Vec<u8>> {
        let (mut bytes, mut silence) = (Vec::with_capacity(length), 0);
        while bytes.len() < length {
            let missing = length - bytes.len();
            let mut room = (&mut bytes).limit(missing);
            tokio::select! {
                biased;
                count = self.input.read_buf(&mut room) => match count {
                    Ok(1..) => silence = 0,
                    // That is TLS's word for a peer that has left without a farewell, as one that stops does.
                    Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(broken(error)),
                    _ => return Err(broken("the other broker has closed it")),
                },
                _ = self.clock.tick() => silence += 1,
            }
            if silence == SILENT_INTERVALS {
                return Err(broken("the other broker has gone silent"));
            }
        }
        Ok(bytes)
    }
}

impl<W: AsyncWrite + Unpin> Outbox<W> {
    /// Returns when it is time to send something, if only an empty message.
    pub async fn ping_due(&mut self) {
        self.clock.tick().await;
    }

    pub async fn send(&mut self, header: &impl Message, frames: &[Bytes]) -> Result<()> {
        let (header_bytes, frame_bytes) = (header.encoded_len(), frames.iter().map(Bytes::len).sum::<usize>());
        let is_small = |piece: &&Bytes| piece.len() < LEAST_SHARED_BYTES;
        let small_bytes: usize = frames.iter().filter(is_small).map(Bytes::len).sum();
        let mut copied = Vec::with_capacity(LENGTHS_BYTES + header_bytes + small_bytes);
        copied.put_u32(header_bytes as u32);
        copied.put_u32(frame_bytes as u32);
        header.encode(&mut copied).map_err(broken)?;
        frames.iter().filter(is_small).for_each(|piece| copied.put_slice(piece));

        let (mut slices, mut rest, mut run) = (Vec::new(), &copied[..], LENGTHS_BYTES + header_bytes);
        for piece in frames {
            if is_small(&piece) {
                run += piece.len();
                continue;
            }
            let (before, after) = rest.split_at(std::mem::take(&mut run));
            slices.extend([before, piece].into_iter().filter(|bytes| !bytes.is_empty()).map(IoSlice::new));
            rest = after;
        }
        slices.extend((!rest.is_empty()).then(|| IoSlice::new(rest)));
        self.write(&mut slices).await.map_err(broken)
    }

    async fn write(&mut self, mut unsent: &mut [IoSlice<'_>]) -> io::Result<()> {
        while !unsent.is_empty() {
            match self.output.write_vectored(unsent).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => IoSlice::advance_slices(&mut unsent, count),
            }
        }
        self.output.flush().await
    }
}

#[cfg(test)]
mod tests {
    use skidway_proto::cluster::ReplicateRequest;
    use tokio::io::duplex;

    use super::*;

    #[tokio::test]
    async fn pieces_of_any_size_arrive_in_order_through_a_narrow_pipe() {
        let (near, far) = duplex(100);
        let header = ReplicateRequest { leader_id: 7, ..Default::default() };
        let sizes = [3, 5000, 1 << 10, 1, 1023, 40_000, 2];
        let pieces: Vec<Bytes> = (0..).zip(sizes).map(|(byte, size)| vec![byte; size].into()).collect();
        let send = async {
            let (_inbox, mut outbox) = open(near, 0).await.unwrap();
            for count in 0..=pieces.len() {
                outbox.send(&header, &pieces[..count]).await.unwrap();
            }
        };
        let receive = async {
            let (mut inbox, _outbox) = open(far, 1 << 20).await.unwrap();
            for count in 0..=pieces.len() {
                assert_eq!(inbox.receive().await, Ok((header.clone(), pieces[..count].concat().into())));
            }
            assert!(inbox.receive::<ReplicateRequest>().await.unwrap_err().message.contains("closed"));
        };
        tokio::join!(send, receive);
    }

    #[tokio::test]
    async fn a_message_over_the_limit_or_a_newer_preface_is_refused() {
        let mut inbox = Inbox::new(&[0, 0, 0, 1, 255, 255, 255, 255][..], 1 << 20);
        assert!(inbox.receive::<ReplicateRequest>().await.unwrap_err().message.contains("the limit is"));
        for (preface, is_taken) in [(b"SKIDWAY\x02", false), (REPLICATION_PREFACE, true)] {
            assert_eq!(open(tokio::io::join(&preface[..], tokio::io::sink()), 0).await.is_ok(), is_taken);
        }
    }
}
