//! The options of TLS, and a connection that uses them.

use std::path::PathBuf;

use skidway_tls::{Connector, Credentials, Expected, Source, Sources, Stream};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;

use crate::{Error, ErrorCode, Result};

/// How a client uses TLS; see [`ClientBuilder::tls`](crate::ClientBuilder::tls).
///
/// Files are read when the client connects, and again before each later connection, so a renewed certificate needs no
/// restart. A replacement that cannot be used is logged and passed over.
///
/// ```no_run
/// # async fn run() -> skidway_client::Result<()> {
/// use skidway_client::{Client, Tls};
///
/// let tls = Tls::new().ca_file("ca.crt").certificate_files("user-alice.crt", "user-alice.key");
/// let client = Client::builder(["kv1:7400"]).tls(tls).connect().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tls {
    sources: Sources,
    server_name: Option<String>,
}

impl Tls {
    /// Trusts the system's certificate authorities, and shows no certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts the authorities in this PEM file, in place of the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.authorities = Some(Source::File(path.into()));
        self
    }

    /// As [`ca_file`](Self::ca_file), from memory.
    pub fn ca_pem(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.sources.authorities = Some(Source::Memory(pem.as_ref().into()));
        self
    }

    /// Shows this certificate to a broker that asks for one. Both files are PEM, and the key has no passphrase.
    pub fn certificate_files(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.sources.identity = Some((Source::File(certificate.into()), Source::File(key.into())));
        self
    }

    /// As [`certificate_files`](Self::certificate_files), from memory.
    pub fn certificate_pem(mut self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.sources.identity =
            Some((Source::Memory(certificate.as_ref().into()), Source::Memory(key.as_ref().into())));
        self
    }

    /// The name that every broker's certificate must have. The default is the host of the address that is dialled.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    pub(crate) async fn load(self) -> Result<LoadedTls> {
        let Self { sources, server_name } = self;
        let connector = spawn_blocking(|| Connector::new(Credentials::load(sources)?)).await;
        let connector =
            connector.map_err(|_| Error::new(ErrorCode::Unavailable, "the client's runtime is shutting down"))??;
        Ok(LoadedTls { connector, server_name })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LoadedTls {
    connector: Connector,
    server_name: Option<String>,
}

impl LoadedTls {
    pub async fn secure(&self, socket: TcpStream, address: &str) -> Result<Stream> {
        let credentials = self.connector.credentials().clone();
        spawn_blocking(move || credentials.reload()).await.ok();
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        self.connector.connect(socket, Expected::Host(self.server_name.as_deref().unwrap_or(host))).await
    }
}
