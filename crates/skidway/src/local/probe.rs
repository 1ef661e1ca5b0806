//! The least HTTP client that can ask a node how it is, so that a container image needs no `curl`.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result};

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: u64 = 16 << 20;

/// The status and the body of a page on a node's HTTP listener.
pub fn http_get(address: SocketAddr, path: &str) -> Result<(u16, String)> {
    let mut reply = Vec::new();
    TcpStream::connect_timeout(&address, TIMEOUT)
        .and_then(|mut stream| {
            stream.set_read_timeout(Some(TIMEOUT))?;
            // Under HTTP/1.0 the body is never chunked, and ends with the connection.
            stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
            stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply)
        })
        .with_context(|| format!("{address} does not answer"))?;
    parse(&String::from_utf8_lossy(&reply)).with_context(|| format!("{address} is not an HTTP listener"))
}

fn parse(reply: &str) -> Option<(u16, String)> {
    let (head, body) = reply.strip_prefix("HTTP/")?.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}
