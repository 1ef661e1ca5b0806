//! The start of a connection, until it is settled whom the client acts as.
//!
//! Only ApiVersions and SASL are answered here, one small request at a time and against one deadline, so a stranger
//! holds none of the pools' memory. A login ends this phase, and so does any other request: the client is then the user
//! of its certificate, or nobody, and goes on only if that is enough.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout_at};

use crate::apis::Session;
use crate::apis::sasl::Stage;
use crate::connection::Close;
use crate::wire::{self, Checked};

/// Several times what the longest name and password take.
const MAX_REQUEST_BYTES: usize = 8 << 10;

const SIZE_BYTES: usize = 4;
const OPEN_APIS: [ApiKey; 3] = [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];

/// Settles the session's user. Gives the bytes that it has read of the first request that comes afterwards.
pub async fn admit(
    input: &mut (impl AsyncRead + Unpin),
    output: &mut (impl AsyncWrite + Unpin),
    session: &Session,
    patience: Duration,
) -> Result<Vec<u8>, Close> {
    let deadline = Instant::now() + patience;
    let too_slow = || Close::NoLogin(format!("it did not finish logging in within {patience:?}"));
    let mut stage = Stage::Open;
    loop {
        let mut start = Vec::new();
        // A client that needs no SASL may stay silent for as long as any other.
        let size = timeout_at(deadline, read_start(input, &mut start, stage.takes_bare_tokens())).await;
        let Some(size) = size.unwrap_or(Ok(None))? else {
            return match stage {
                Stage::Open => session.settle_without_sasl().map(|()| start),
                _ if Instant::now() >= deadline => Err(too_slow()),
                _ => Err(Close::NoLogin("it sent another request in the middle of SASL".to_owned())),
            };
        };
        if size > MAX_REQUEST_BYTES {
            let cause = format!("its request has {size} bytes, and one before a login may have {MAX_REQUEST_BYTES}");
            return Err(Close::Malformed(cause));
        }
        let exchange = async {
            fill(input, &mut start, SIZE_BYTES + size).await?;
            let frame = Bytes::from(start).slice(SIZE_BYTES..);
            let reply = if stage.takes_bare_tokens() {
                stage.take_bare_token(session, &frame).await
            } else {
                stage.answer(session, Checked::new(frame)?.decode()?).await?
            };
            output.write_all(&reply).await?;
            output.flush().await.map_err(Close::from)
        };
        timeout_at(deadline, exchange).await.map_err(|_| too_slow())??;
        if let Stage::Over(outcome) = stage {
            return outcome.map(|()| Vec::new());
        }
    }
}

/// Reads as much of a frame as tells whether it is answered here, and if so gives its size.
async fn read_start(
    input: &mut (impl AsyncRead + Unpin),
    start: &mut Vec<u8>,
    is_bare_token: bool,
) -> Result<Option<usize>, Close> {
    fill(input, start, SIZE_BYTES).await?;
    let prefix = [start[0], start[1], start[2], start[3]];
    if is_bare_token {
        return Ok(Some(u32::from_be_bytes(prefix) as usize));
    }
    let size = wire::frame_size(prefix)?;
    fill(input, start, SIZE_BYTES + size_of::<i16>()).await?;
    Ok(OPEN_APIS.iter().any(|api| start.ends_with(&(*api as i16).to_be_bytes())).then_some(size))
}

/// Loses nothing if it is cancelled.
async fn fill(input: &mut (impl AsyncRead + Unpin), bytes: &mut Vec<u8>, length: usize) -> Result<(), Close> {
    while bytes.len() < length {
        if (&mut *input).take((length - bytes.len()) as u64).read_buf(bytes).await? == 0 {
            return Err(Close::Client);
        }
    }
    Ok(())
}
