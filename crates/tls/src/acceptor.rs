//! The listening end of a handshake, and what it learns of the other.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use skidway_model::settings::ClientCertificates;
use skidway_model::{NodeId, Result};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::{Certificate, Credentials, PROVIDER, Stream, failure, invalid};

const LINGER: Duration = Duration::from_millis(300);

pub(crate) const REPLICATION: &[u8] = b"skidway-replication";

/// Who is at the other end of an accepted connection. It is among the extensions of each gRPC and HTTP request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub address: SocketAddr,
    pub is_encrypted: bool,
    /// The common name of its verified certificate, unless that is a node's.
    pub user: Option<Arc<str>>,
    /// The node that its verified certificate names.
    pub node: Option<NodeId>,
}

impl Peer {
    pub fn plain(address: SocketAddr) -> Self {
        Self { address, is_encrypted: false, user: None, node: None }
    }
}

/// What is spoken inside TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    Replication,
    /// Either of the two above.
    Cluster,
    Http,
    Kafka,
}

impl Protocol {
    /// Its names in a handshake (ALPN).
    pub(crate) fn names(self) -> Vec<Vec<u8>> {
        match self {
            Self::Grpc => vec![b"h2".to_vec()],
            Self::Replication => vec![REPLICATION.to_vec()],
            Self::Cluster => [Self::Grpc.names(), Self::Replication.names()].concat(),
            Self::Http => vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()],
            Self::Kafka => Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Acceptor {
    credentials: Credentials,
    clients: ClientCertificates,
}

impl Acceptor {
    pub fn new(credentials: Credentials, clients: ClientCertificates) -> Self {
        Self { credentials, clients }
    }

    /// Shakes hands, for as long as the caller waits.
    pub async fn accept(&self, socket: TcpStream, address: SocketAddr, protocol: Protocol) -> Result<(Stream, Peer)> {
        let stream = match TlsAcceptor::from(Arc::new(self.config(protocol)?)).accept(socket).into_fallible().await {
            Ok(stream) => stream,
            Err((error, mut socket)) => {
                // Closing a socket that has unread bytes resets it, and the alert that says why could then be lost.
                socket.shutdown().await.ok();
                timeout(LINGER, copy(&mut socket, &mut sink())).await.ok();
                return Err(failure::explain(&error));
            }
        };
        let certificate = stream.get_ref().1.peer_certificates().and_then(|chain| Certificate::parse(chain.first()?));
        let (node, name) = certificate.map_or((None, None), |found| (found.node, found.common_name));
        let user = name.filter(|_| node.is_none()).map(Arc::from);
        Ok((Stream::Tls(Box::new(stream.into())), Peer { address, is_encrypted: true, user, node }))
    }

    fn config(&self, protocol: Protocol) -> Result<ServerConfig> {
        let material = self.credentials.current();
        let identity = material.identity.clone().ok_or_else(|| invalid("this listener has no certificate"))?;
        let verifier = if self.clients == ClientCertificates::Off {
            WebPkiClientVerifier::no_client_auth()
        } else {
            let roots = material.roots.clone().ok_or_else(|| invalid("this listener trusts no authority"))?;
            let mut builder = WebPkiClientVerifier::builder_with_provider(roots, Arc::clone(&PROVIDER));
            if self.clients == ClientCertificates::Optional {
                builder = builder.allow_unauthenticated();
            }
            builder.build().map_err(|error| invalid(error.to_string()))?
        };
        let mut config = ServerConfig::builder_with_provider(Arc::clone(&PROVIDER))
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid(error.to_string()))?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        config.alpn_protocols = protocol.names();
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}
