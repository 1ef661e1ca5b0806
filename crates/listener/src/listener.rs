//! From a bound port to connections whose peer is known.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use skidway_tls::{Acceptor, Peer, Stream};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::gate::{Gate, Kind, Reason};

/// Accepting fails at once while descriptors are short, and would otherwise spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_millis(300);

/// How TLS begins. A request of Kafka's protocol that began so would be over 350 MiB long.
const HANDSHAKE_RECORD: u8 = 0x16;

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Acceptor>,
    pub gate: Arc<Gate>,
}

pub struct Connection {
    pub stream: Stream,
    pub peer: Peer,
    pub gate: Arc<Gate>,
}

/// A connection that is not to be served. It is handed on so that its own protocol can say why.
pub struct Refused {
    pub(crate) connection: Connection,
    pub(crate) cause: &'static str,
}

/// The tasks of some listeners and their connections.
#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    pub closing: CancellationToken,
}

impl Tasks {
    /// Stops accepting, and gives the connections some time to end.
    pub async fn close(&self, patience: Duration) {
        self.closing.cancel();
        self.tracker.close();
        timeout(patience, self.tracker.wait()).await.ok();
    }
}

impl Listener {
    /// Accepts until the tasks close. A connection counts against the limits until its `serve` ends.
    pub fn spawn<F>(self, tasks: &Tasks, serve: impl Fn(Result<Connection, Refused>) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (Self { socket, tls, gate }, serve, shared) = (self, Arc::new(serve), tasks.clone());
        let accept_all = async move {
            loop {
                let (stream, address) = match socket.accept().await {
                    // A socket for both families gives IPv4 addresses in the form of IPv6.
                    Ok((stream, address)) => (stream, SocketAddr::new(address.ip().to_canonical(), address.port())),
                    Err(error) => {
                        tracing::warn!(listener = %gate.kind.name(), %error, "cannot accept a connection");
                        sleep(ACCEPT_BACKOFF).await;
                        continue;
                    }
                };
                let is_stranger = gate.kind == Kind::Cluster && tls.is_some();
                let Some(mut place) = gate.enter(address, is_stranger) else { continue };
                // Boxed, so that a handshake's memory is not kept for the connection's life.
                let opening = Box::pin(open(stream, address, tls.clone(), Arc::clone(&gate)));
                let (opening, serve) = (shared.closing.clone().run_until_cancelled_owned(opening), Arc::clone(&serve));
                shared.tracker.spawn(async move {
                    let serving = opening.await.flatten().map(|opened| {
                        if opened.is_ok() {
                            place.cease_to_be_stranger();
                        }
                        serve(opened)
                    });
                    if let Some(serving) = serving {
                        serving.await;
                    }
                    drop(place);
                });
            }
        };
        tasks.tracker.spawn(tasks.closing.clone().run_until_cancelled_owned(accept_all));
    }
}

/// `None` if there is nobody to talk to.
async fn open(
    mut socket: TcpStream,
    address: SocketAddr,
    tls: Option<Acceptor>,
    gate: Arc<Gate>,
) -> Option<Result<Connection, Refused>> {
    socket.set_nodelay(true).ok();
    let deadline = Instant::now() + gate.limits.setup;
    let mut first = [0];
    match timeout_at(deadline, socket.peek(&mut first)).await {
        Ok(Ok(1..)) => {}
        // Somebody has only checked that the port is open.
        Ok(_) => return None,
        Err(_) => {
            gate.count(Reason::Silent);
            return None;
        }
    }
    let plain = |socket| Connection { stream: Stream::Plain(socket), peer: Peer::plain(address), gate: gate.clone() };
    let acceptor = match (tls, first == [HANDSHAKE_RECORD]) {
        (Some(acceptor), true) => acceptor,
        (None, false) => return Some(Ok(plain(socket))),
        (Some(_), false) => {
            let cause = "this port needs TLS, and the connection is plain; give the client the cluster's CA file";
            let refused = Refused { connection: plain(socket), cause };
            if !refused.is_local_probe() {
                gate.complain(Reason::TlsExpected, address, "it does not speak TLS, and this listener does");
            }
            return Some(Err(refused));
        }
        (None, true) => {
            gate.complain(Reason::TlsUnexpected, address, "it speaks TLS, and this listener does not");
            // Any answer that is not TLS makes a TLS library say just that.
            socket.write_all(b"this port does not use TLS\n").await.ok()?;
            socket.shutdown().await.ok()?;
            timeout(LINGER, copy(&mut socket, &mut sink())).await.ok();
            return None;
        }
    };
    let (stream, peer) = match timeout_at(deadline, acceptor.accept(socket, address, gate.kind.protocol())).await {
        Ok(accepted) => accepted.inspect_err(|error| gate.complain(Reason::Handshake, address, error)).ok()?,
        Err(_) => {
            gate.complain(Reason::Silent, address, "it has not finished its TLS handshake in time");
            return None;
        }
    };
    if gate.kind == Kind::Cluster && peer.node.is_none() {
        gate.complain(Reason::NotANode, address, "its certificate names no node");
        let cause = "this port is for the cluster's nodes, and the certificate names none";
        return Some(Err(Refused { connection: Connection { stream, peer, gate }, cause }));
    }
    Some(Ok(Connection { stream, peer, gate }))
}

impl Refused {
    /// Whether it comes from the node's own machine to the HTTP listener, in plain text.
    pub(crate) fn is_local_probe(&self) -> bool {
        let Connection { stream: Stream::Plain(socket), peer, gate } = &self.connection else { return false };
        let is_own = |local: SocketAddr| local.ip().to_canonical() == peer.address.ip();
        gate.kind == Kind::Http && (peer.address.ip().is_loopback() || socket.local_addr().is_ok_and(is_own))
    }
}
