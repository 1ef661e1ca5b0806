//! The crate's tests, and what they share.

mod handshakes;
mod reloading;

use std::time::{Duration, SystemTime};

use skidway_model::settings::ClientCertificates;
use skidway_model::{NodeId, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::authority::{Authority, Holder, Issued, valid_for};
use crate::{Acceptor, Connector, Credentials, Expected, Peer, Protocol, Sources};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LOCALHOST: Expected<'static> = Expected::Host("localhost");

fn authority() -> Authority {
    Authority::generate(valid_for(DAY)).unwrap()
}

fn node(authority: &Authority, id: u32) -> Issued {
    authority.issue(&Holder::Node(NodeId(id), vec!["*.example.org".to_owned()]), valid_for(DAY)).unwrap()
}

fn user(authority: &Authority, name: &str) -> Issued {
    authority.issue(&Holder::User(name.to_owned()), valid_for(DAY)).unwrap()
}

fn expired_node(authority: &Authority, id: u32) -> Issued {
    let now = SystemTime::now();
    authority.issue(&Holder::Node(NodeId(id), Vec::new()), now - 2 * DAY..now - DAY).unwrap()
}

fn credentials(identity: Option<&Issued>, trusted: &Authority) -> Credentials {
    let authorities = Some(trusted.own().sources().0);
    Credentials::load(Sources { identity: identity.map(Issued::sources), authorities, node: None }).unwrap()
}

/// What each end makes of a handshake. One that succeeds must carry a byte.
async fn meet(
    server: &Credentials,
    clients: ClientCertificates,
    client: &Credentials,
    expected: Expected<'_>,
) -> (Result<Peer>, Result<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let accept = async {
        let (socket, address) = listener.accept().await.unwrap();
        let (mut stream, peer) = Acceptor::new(server.clone(), clients).accept(socket, address, Protocol::Grpc).await?;
        stream.write_all(b"!").await.ok();
        stream.shutdown().await.ok();
        Ok(peer)
    };
    let connect = async {
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let mut stream = Connector::new(client.clone())?.connect(socket, expected).await?;
        assert_eq!(stream.read_u8().await.unwrap(), b'!');
        Ok(())
    };
    tokio::join!(accept, connect)
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().expect("it should have failed").message;
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
}
