//! The dialling end of a handshake.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use skidway_model::{NodeId, Result};
use tokio::io::AsyncBufReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::{Certificate, Credentials, PROVIDER, Protocol, Stream, failure, invalid};

/// A node speaks first, and at once. Only a proxy that waits for its client lets this pass.
const VERDICT_PATIENCE: Duration = Duration::from_secs(1);

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// Whom the other end's certificate must name.
#[derive(Clone, Copy, Debug)]
pub enum Expected<'a> {
    /// A host name or an IP address.
    Host(&'a str),
    Node(NodeId),
}

#[derive(Clone, Debug)]
pub struct Connector(Credentials);

impl Connector {
    /// Credentials without authorities trust the system's, and reading those blocks.
    pub fn new(credentials: Credentials) -> Result<Self> {
        if credentials.current().roots.is_none() && SYSTEM_ROOTS.is_empty() {
            return Err(invalid("this system trusts no certificate authority; give the cluster's CA file"));
        }
        Ok(Self(credentials))
    }

    pub fn credentials(&self) -> &Credentials {
        &self.0
    }

    /// As [`Self::connect_for`], for gRPC.
    pub async fn connect(&self, socket: TcpStream, expected: Expected<'_>) -> Result<Stream> {
        self.connect_for(Protocol::Grpc, socket, expected).await
    }

    /// Shakes hands, for as long as the caller waits.
    pub async fn connect_for(&self, protocol: Protocol, socket: TcpStream, expected: Expected<'_>) -> Result<Stream> {
        let material = self.0.current();
        let roots = material.roots.clone().unwrap_or_else(|| Arc::clone(&SYSTEM_ROOTS));
        let builder = ClientConfig::builder_with_provider(Arc::clone(&PROVIDER))
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid(error.to_string()))?;
        let (builder, name) = match expected {
            Expected::Host(host) => {
                let name = ServerName::try_from(host.trim_start_matches('[').trim_end_matches(']').to_owned());
                let name = name.map_err(|_| invalid(format!("{host:?} is no name that a certificate can have")))?;
                (builder.with_root_certificates(roots), name)
            }
            Expected::Node(_) => {
                let address = socket.peer_addr().map_err(|error| failure::explain(&error))?;
                (builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyHost(roots))), address.ip().into())
            }
        };
        let offer = Arc::new(Offer { identity: material.identity.clone(), is_asked_for: AtomicBool::new(false) });
        let mut config = builder.with_client_cert_resolver(offer.clone());
        config.alpn_protocols = protocol.names();
        config.resumption = Resumption::disabled();

        let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket);
        let mut stream = handshake.await.map_err(|error| failure::explain(&error))?;
        if let Expected::Node(node) = expected {
            check_node(stream.get_ref().1.peer_certificates(), node)?;
        }
        // In TLS 1.3 the client is done before the server has looked at its certificate. Left to HTTP/2, a refusal
        // would be reported as a broken connection.
        if offer.is_asked_for.load(Ordering::Relaxed)
            && let Ok(Err(error)) = timeout(VERDICT_PATIENCE, stream.fill_buf()).await
        {
            return Err(failure::explain(&error));
        }
        Ok(Stream::Tls(Box::new(stream.into())))
    }
}

fn check_node(chain: Option<&[CertificateDer<'_>]>, node: NodeId) -> Result<()> {
    match chain.and_then(|chain| Certificate::parse(chain.first()?)?.node) {
        Some(named) if named == node => Ok(()),
        Some(named) => Err(failure::refusal(format!("its certificate is that of node {named}, not of node {node}"))),
        None => Err(failure::refusal(format!("its certificate names no node, and must name node {node}"))),
    }
}

/// This end's certificate, and whether the other has asked for one.
#[derive(Debug)]
struct Offer {
    identity: Option<Arc<CertifiedKey>>,
    is_asked_for: AtomicBool,
}

impl ResolvesClientCert for Offer {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.is_asked_for.store(true, Ordering::Relaxed);
        self.identity.clone()
    }

    fn has_certs(&self) -> bool {
        self.identity.is_some()
    }
}

/// Checks all but the host name, in place of which [`check_node`] checks the node's id.
#[derive(Debug)]
struct AnyHost(Arc<RootCertStore>);

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for AnyHost {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let (parsed, algorithms) =
            (ParsedCertificate::try_from(certificate)?, PROVIDER.signature_verification_algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.0, intermediates, now, algorithms)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
