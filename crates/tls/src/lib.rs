//! TLS for nodes and for the client. This crate is internal.
//!
//! [`Credentials`] hold a certificate, its key and the trusted authorities, and take over a replacement only if it is
//! sound. An [`Acceptor`] and a [`Connector`] configure each handshake from what those hold at that moment, so no
//! session is ever resumed under an older certificate. Connections that are open stay open.
//!
//! A certificate is a node's if it has the URI `skidway://node/ID` among its alternative names, and otherwise a
//! user's. Nodes know each other by that id alone, whatever their addresses.

mod acceptor;
#[cfg(any(test, feature = "authority"))]
pub mod authority;
mod certificate;
mod connector;
mod credentials;
mod failure;
mod pem;
mod stream;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, ring};
use skidway_model::{Error, ErrorCode};

pub use crate::acceptor::{Acceptor, Peer, Protocol};
pub use crate::certificate::Certificate;
pub use crate::connector::{Connector, Expected};
pub use crate::credentials::{Credentials, Sources};
pub use crate::pem::Source;
pub use crate::stream::Stream;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but the other provider is a second C library")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(ring::default_provider()));

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidSetting, message)
}
