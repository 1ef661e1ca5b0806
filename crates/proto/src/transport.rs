//! The HTTP/2 and TCP settings of every connection.
//!
//! With the default 16 KiB frames a large batch costs over three times as much to move, so both ends must raise the
//! frame size. The windows are large enough to keep several batches in flight, and small enough to bound what a peer can
//! make a node buffer.

use std::time::Duration;

use hyper_util::rt::TokioIo;
use skidway_model::{Error, ErrorCode, NodeId, Result};
use skidway_tls::{Connector, Expected, Protocol, Stream};
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server, Uri};

/// The limit to set on every generated client and server: the largest batch, and room for its envelope.
pub const MAX_MESSAGE_BYTES: usize = 80 << 20;

/// The limit on a client's request: the largest batch, and room for the fields around plain records.
pub const MAX_REQUEST_BYTES: usize = 68 << 20;

pub const FRAME_BYTES: u32 = 1 << 20;
pub const STREAM_WINDOW_BYTES: u32 = 4 << 20;
pub const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;
/// Calls that a peer may cancel before they are accepted. The default, 20, is soon reached by one that reads many partitions.
pub const CANCELLED_CALLS: usize = 10_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A peer that stays silent for this long, although it is pinged, is dropped.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(10);
/// HTTP/2 pings a peer that has been silent for the interval, and then waits for the timeout.
pub const PING_INTERVAL: Duration = Duration::from_secs(3);
pub const PING_TIMEOUT: Duration = SILENCE_LIMIT.saturating_sub(PING_INTERVAL);

/// Checks that an address is `HOST:PORT`.
pub fn check_address(address: &str) -> Result<()> {
    let invalid = |cause: &str| {
        let message = format!("the address {address:?} {cause}; write HOST:PORT, such as 127.0.0.1:7400");
        Err(Error::new(ErrorCode::InvalidRequest, message))
    };
    let Some((host, port)) = address.rsplit_once(':') else {
        return invalid("has no port");
    };
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
    let is_ipv6 = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
        .is_some_and(|host| host.parse::<std::net::Ipv6Addr>().is_ok());
    if !is_name && !is_ipv6 {
        return invalid("has no valid host");
    }
    if !port.bytes().all(|byte| byte.is_ascii_digit()) || !matches!(port.parse::<u16>(), Ok(1..)) {
        return invalid("has a port outside 1 to 65535");
    }
    Ok(())
}

/// How to connect to `HOST:PORT`. A channel made from it looks the name up again each time it reconnects.
pub fn endpoint(address: &str) -> Result<Endpoint> {
    check_address(address)?;
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|error| Error::new(ErrorCode::InvalidRequest, format!("the address {address:?} is wrong: {error}")))?;
    Ok(endpoint
        .tcp_nodelay(true)
        .connect_timeout(CONNECT_TIMEOUT)
        .max_frame_size(FRAME_BYTES)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT))
}

/// How a replication stream begins, up to the version of its framing. Its first byte tells it from HTTP/2.
pub const REPLICATION_PREFACE: &[u8; 8] = b"SKIDWAY\x01";

/// How a node connects to other nodes. The default is without TLS.
#[derive(Clone, Debug, Default)]
pub struct Dialer(Option<Connector>);

impl Dialer {
    pub fn new(tls: Option<Connector>) -> Self {
        Self(tls)
    }

    /// A connection for a replication stream. With TLS, whoever answers must prove to be `node`.
    pub async fn replication(&self, node: NodeId, address: &str) -> Result<Stream> {
        let unreachable = |cause: String| Error::new(ErrorCode::Unavailable, format!("cannot connect: {cause}"));
        let connect = async {
            let socket = dial(address).await.map_err(|error| unreachable(error.to_string()))?;
            let Some(connector) = &self.0 else { return Ok(Stream::Plain(socket)) };
            connector.connect_for(Protocol::Replication, socket, Expected::Node(node)).await
        };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connect).await;
        connected.map_err(|_| unreachable("there was no answer in time".to_owned()))?
    }

    /// A connection of its own, made on first use. With TLS, whoever answers must prove to be `node`.
    pub fn channel(&self, node: NodeId, address: &str) -> Result<Channel> {
        let endpoint = endpoint(address)?;
        let Some(connector) = self.0.clone() else { return Ok(endpoint.connect_lazy()) };
        let address = address.to_owned();
        Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_: Uri| {
            let (connector, address) = (connector.clone(), address.clone());
            async move {
                let socket = dial(&address).await?;
                let stream = connector.connect(socket, Expected::Node(node)).await?;
                Ok::<_, Box<dyn std::error::Error + Send + Sync>>(TokioIo::new(stream))
            }
        })))
    }
}

async fn dial(address: &str) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// A bare server to run on [`incoming`], for testing services. A node serves through `skidway-listener`.
pub fn server() -> Server {
    Server::builder().max_frame_size(FRAME_BYTES)
}

/// The connections of a listener. The server's own `tcp_nodelay` has no effect on a listener that it did not bind.
pub fn incoming(listener: TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_host_and_port() {
        for address in ["127.0.0.1:7400", "broker_1.example:1", "[::1]:65535"] {
            assert_eq!(check_address(address), Ok(()));
        }
        for (address, cause) in
            [("host", "no port"), (":1", "no valid host"), ("http://a:1", "no valid host"), ("a:0", "outside")]
        {
            assert!(check_address(address).unwrap_err().message.contains(cause), "{address}");
        }
    }
}
