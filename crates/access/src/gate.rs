//! A node's gate, and how a request of gRPC or HTTP gets through it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use skidway_model::metadata::{Access, Metadata};
use skidway_model::{Error, ErrorCode, Result};
use tokio::sync::watch;

use crate::logins::Checker;
use crate::metrics::Metrics;
use crate::{Login, Principal, unauthenticated};

/// Clones share it.
#[derive(Clone)]
pub struct Gate(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub metadata: watch::Receiver<Arc<Metadata>>,
    /// The node's own configuration asks for logins, whatever the metadata says.
    insists: bool,
    pub checker: Checker,
    pub metrics: Metrics,
}

impl Gate {
    pub fn new(metadata: watch::Receiver<Arc<Metadata>>, insists: bool) -> Self {
        Self(Arc::new(Shared { metadata, insists, checker: Checker::new(), metrics: Metrics::default() }))
    }

    /// As far as the node knows. Until it has metadata, nobody gets through either way.
    pub fn logins_required(&self) -> bool {
        self.requires(&self.0.metadata.borrow().access)
    }

    pub fn has_metadata(&self) -> bool {
        self.0.metadata.borrow().cluster.is_some()
    }

    /// Fails while logins are needed and nobody could have one that lets them in.
    ///
    /// Logins then fail with this error, which is retried, since the user may be the one that is about to be created.
    pub fn readiness(&self) -> Result<()> {
        self.look(|Metadata { access, .. }| {
            if self.0.insists && !access.logins_required && access.administrators().next().is_none() {
                let message = "the cluster is starting: logins are required, and it has no administrator yet. If this \
                               lasts, give the controllers logins.admin.password.file";
                return Err(Error::new(ErrorCode::Unavailable, message));
            }
            Ok(())
        })
    }

    /// Waits until logins are known to be on, or off. Returns false if the node stops first.
    pub async fn await_logins(&self, required: bool) -> bool {
        let mut metadata = self.0.metadata.clone();
        metadata.wait_for(|it| it.cluster.is_some() && self.requires(&it.access) == required).await.is_ok()
    }

    /// Whoever has this login, or has none.
    pub fn principal(&self, login: Option<Login>) -> Principal {
        Principal::new(self.clone(), login)
    }

    /// Logs a request in by its `authorization` header, or else by the common name of its verified certificate.
    ///
    /// A password is checked while logins are off too, so that clients can be shown to work before they are turned on.
    pub async fn admit(&self, header: Option<&[u8]>, certificate: Option<&str>, peer: SocketAddr) -> Result<Principal> {
        let login = match (header.and_then(basic), certificate) {
            (Some(credentials), _) => {
                let credentials = BASE64_STANDARD.decode(credentials).ok().and_then(|it| String::from_utf8(it).ok());
                let (user, password) = credentials.as_ref().and_then(|it| it.split_once(':')).ok_or_else(malformed)?;
                Some(self.log_in_with_password(user, password, peer).await?)
            }
            _ if header.is_some() && self.logins_required() => return Err(malformed()),
            (None, Some(name)) if self.logins_required() => Some(self.log_in_with_certificate(name)?),
            (None, name) => name.and_then(|name| self.log_in_with_certificate(name).ok()),
        };
        let principal = self.principal(login);
        principal.check_login().map(|()| principal)
    }

    pub(crate) fn requires(&self, access: &Access) -> bool {
        self.0.insists || access.logins_required
    }

    /// Looks at the metadata under its lock, so briefly.
    pub(crate) fn look<T>(&self, look: impl FnOnce(&Metadata) -> Result<T>) -> Result<T> {
        let metadata = self.0.metadata.borrow();
        if metadata.cluster.is_none() {
            let message = "the node has not yet joined its cluster, and so cannot tell who may do what";
            return Err(Error::new(ErrorCode::Unavailable, message));
        }
        look(&metadata)
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}

/// What follows the scheme, if that is `Basic`.
fn basic(header: &[u8]) -> Option<&[u8]> {
    let (scheme, credentials) = header.split_at_checked("basic ".len())?;
    scheme.eq_ignore_ascii_case(b"basic ").then(|| credentials.trim_ascii())
}

fn malformed() -> Error {
    unauthenticated("the authorization header is malformed; send `Basic`, a space, and USER:PASSWORD in base64")
}
