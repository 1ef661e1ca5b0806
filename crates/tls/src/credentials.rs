//! A certificate, its key and the trusted authorities, which are replaced together or not at all.
//!
//! Files are compared by content, so it does not matter whether they are overwritten, renamed or reached through a
//! link that is swapped. A state between two steps of a replacement fails the checks, and the next look finds it whole.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use skidway_model::{NodeId, Result};

use crate::certificate::{NODE_URI_PREFIX, show_time};
use crate::{Certificate, PROVIDER, Source, failure, invalid};

#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The certificate, followed by any intermediate ones, and its key.
    pub identity: Option<(Source, Source)>,
    /// One authority, or several during a rotation.
    pub authorities: Option<Source>,
    /// For use between nodes: the certificate must name this node, and be one that the authorities accept.
    pub node: Option<NodeId>,
}

/// Clones share what they hold.
#[derive(Clone, Debug)]
pub struct Credentials(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    sources: Sources,
    current: RwLock<Arc<Material>>,
    /// Why the files, as they are now, are not in use.
    complaint: Mutex<Option<String>>,
}

/// One sound state of the sources.
pub(crate) struct Material {
    texts: Vec<String>,
    pub identity: Option<Arc<CertifiedKey>>,
    pub roots: Option<Arc<RootCertStore>>,
    certificates: Vec<(Source, Certificate)>,
}

impl std::fmt::Debug for Material {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(&self.certificates).finish()
    }
}

impl Credentials {
    /// Reads files, and so blocks.
    pub fn load(sources: Sources) -> Result<Self> {
        let current = RwLock::new(Arc::new(sources.parse(sources.read()?)?));
        Ok(Self(Arc::new(Shared { sources, current, complaint: Mutex::default() })))
    }

    /// Takes the sources over if they have changed and are sound, and logs either outcome once. It blocks.
    pub fn reload(&self) {
        let Shared { sources, current, complaint } = &*self.0;
        let changed = sources.read().map(|texts| (texts != self.current().texts).then_some(texts));
        let replacement = changed.and_then(|texts| texts.map(|texts| sources.parse(texts)).transpose());
        let mut complaint = complaint.lock();
        match replacement {
            Ok(None) => *complaint = None,
            Ok(Some(material)) => {
                *current.write() = Arc::new(material);
                *complaint = None;
                tracing::info!(files = ?sources.all().collect::<Vec<_>>(), "reloaded the certificates");
            }
            Err(error) if complaint.as_ref() == Some(&error.message) => {}
            Err(error) => {
                tracing::warn!("keeping the certificates that are in use: {error}");
                *complaint = Some(error.message);
            }
        }
    }

    /// Whether the last reload found sources that it could not use.
    pub fn is_stale(&self) -> bool {
        self.0.complaint.lock().is_some()
    }

    /// Every certificate in use, the authorities' included.
    pub fn certificates(&self) -> Vec<(Source, Certificate)> {
        self.current().certificates.clone()
    }

    pub(crate) fn current(&self) -> Arc<Material> {
        Arc::clone(&self.0.current.read())
    }
}

impl Sources {
    fn all(&self) -> impl Iterator<Item = &Source> {
        self.identity.iter().flat_map(|(certificate, key)| [certificate, key]).chain(&self.authorities)
    }

    fn read(&self) -> Result<Vec<String>> {
        self.all().map(Source::read).collect()
    }

    /// `texts` are in the order of [`Self::all`].
    fn parse(&self, texts: Vec<String>) -> Result<Material> {
        let mut certificates = Vec::new();
        let mut parse = |source: &Source, text: &str| -> Result<Vec<CertificateDer<'static>>> {
            let found = source.certificates(text)?;
            for der in &found {
                certificates.push((source.clone(), Certificate::parse(der).ok_or_else(|| source.damaged())?));
            }
            Ok(found)
        };
        let (mut identity, mut roots) = (None, None);
        if let Some((source, key)) = &self.identity {
            let paired = CertifiedKey::from_der(parse(source, &texts[0])?, key.key(&texts[1])?, &PROVIDER);
            identity = Some(Arc::new(paired.map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => {
                    invalid(format!("the key in {key} does not belong to the first certificate in {source}"))
                }
                rustls::Error::InvalidCertificate(_) => {
                    invalid(format!("the certificate in {source} cannot be used: it must be X.509 version 3 ({error})"))
                }
                _ => invalid(format!("the key in {key} is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")),
            })?));
        }
        if let Some((source, text)) = self.authorities.as_ref().zip(texts.last()) {
            let mut store = RootCertStore::empty();
            for der in parse(source, text)? {
                store.add(der).map_err(|error| invalid(format!("an authority in {source} cannot be used: {error}")))?;
            }
            roots = Some(Arc::new(store));
        }
        let material = Material { texts, identity, roots, certificates };
        self.check(&material)?;
        Ok(material)
    }

    /// Refuses a certificate that the other end would refuse.
    fn check(&self, material: &Material) -> Result<()> {
        let Some((identity, (source, own))) = material.identity.as_ref().zip(material.certificates.first()) else {
            return Ok(());
        };
        let refuse = |fault: String| Err(invalid(format!("the certificate in {source} {fault}")));
        let now = SystemTime::now();
        if now > own.not_after {
            return refuse(format!("expired at {}; issue a new one", show_time(own.not_after)));
        }
        if now < own.not_before {
            return refuse(format!("is not valid before {}; check this machine's clock", show_time(own.not_before)));
        }
        let Some(node) = self.node else { return Ok(()) };
        match own.node {
            Some(named) if named == node => {}
            Some(named) => return refuse(format!("is that of node {named}, and this is node {node}")),
            None => return refuse(format!("names no node; it needs the alternative name URI:{NODE_URI_PREFIX}{node}")),
        }
        let Some((roots, authorities)) = material.roots.as_ref().zip(self.authorities.as_ref()) else { return Ok(()) };
        verify_both_ways(&identity.cert, roots).or_else(|error| {
            refuse(format!("would be refused by nodes that trust {authorities}: it {}", failure::fault(&error)))
        })
    }
}

/// A node is a server to some and a client to others.
pub(crate) fn verify_both_ways(
    chain: &[CertificateDer<'_>],
    roots: &Arc<RootCertStore>,
) -> std::result::Result<(), rustls::Error> {
    let (own, intermediates) = chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
    let (now, algorithms) = (UnixTime::now(), PROVIDER.signature_verification_algorithms.all);
    verify_server_cert_signed_by_trust_anchor(
        &ParsedCertificate::try_from(own)?,
        roots,
        intermediates,
        now,
        algorithms,
    )?;
    let verifier = WebPkiClientVerifier::builder_with_provider(Arc::clone(roots), Arc::clone(&PROVIDER)).build();
    verifier.map_err(|error| rustls::Error::General(error.to_string()))?.verify_client_cert(own, intermediates, now)?;
    Ok(())
}
