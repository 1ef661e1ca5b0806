//! A small certificate authority, for clusters that have no other. Its keys are P-256, which every client reads.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use rustls::RootCertStore;
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use skidway_model::{Error, NodeId, Result};

use crate::certificate::{NODE_URI_PREFIX, show_time};
use crate::credentials::verify_both_ways;
use crate::{Certificate, PROVIDER, Source, failure, invalid};

/// So that a machine whose clock is behind accepts a certificate that was just made.
const BACKDATING: Duration = Duration::from_secs(60 * 60);
const LONGEST_LIFE: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

/// For a node's own machine, and for ports that are mapped or tunnelled.
const LOCAL_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// Whom a certificate is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// With the names and addresses under which clients reach it.
    Node(NodeId, Vec<String>),
    User(String),
}

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Issued {
    /// For [`Sources::identity`](crate::Sources::identity).
    pub fn sources(&self) -> (Source, Source) {
        (Source::Memory(self.certificate.as_bytes().into()), Source::Memory(self.key.as_bytes().into()))
    }
}

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    own: Issued,
    not_after: SystemTime,
}

/// From a little before now.
pub fn valid_for(life: Duration) -> Range<SystemTime> {
    let now = SystemTime::now();
    now - BACKDATING..now + life.min(LONGEST_LIFE)
}

impl Authority {
    pub fn generate(validity: Range<SystemTime>) -> Result<Self> {
        let key = KeyPair::generate().map_err(failed)?;
        // Two authorities in one bundle are told apart by their names.
        let mark: String = key.public_key_raw().iter().rev().take(4).map(|byte| format!("{byte:02x}")).collect();
        let mut params = describe(&format!("Skidway CA {mark}"), &validity);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let own = Issued { certificate: params.self_signed(&key).map_err(failed)?.pem(), key: key.serialize_pem() };
        Ok(Self { issuer: Issuer::new(params, key), own, not_after: validity.end })
    }

    /// Opens one that [`Self::generate`] has made. In a bundle, it is the one that the key belongs to.
    pub fn open(certificate: &Source, key: &Source) -> Result<Self> {
        let own = Issued { certificate: certificate.read()?, key: key.read()? };
        let key_der = key.key(&own.key)?;
        let mut bundle = certificate.certificates(&own.certificate)?.into_iter();
        let der = bundle
            .find(|der| CertifiedKey::from_der(vec![der.clone()], key_der.clone_key(), &PROVIDER).is_ok())
            .ok_or_else(|| invalid(format!("the key in {key} belongs to no certificate in {certificate}")))?;
        let facts = Certificate::parse(&der).ok_or_else(|| certificate.damaged())?;
        if facts.not_after < SystemTime::now() {
            return Err(invalid(format!("the authority in {certificate} expired at {}", show_time(facts.not_after))));
        }
        let foreign = |cause: String| {
            invalid(format!("{certificate} is an authority of another tool's making; issue with that tool ({cause})"))
        };
        let params = describe(&facts.common_name.unwrap_or_default(), &(facts.not_before..facts.not_after));
        let pair = KeyPair::try_from(&key_der).map_err(|error| foreign(error.to_string()))?;
        let authority = Self { issuer: Issuer::new(params, pair), own, not_after: facts.not_after };

        let (trial, _) = authority.issue(&Holder::Node(NodeId(0), Vec::new()), valid_for(BACKDATING))?.sources();
        let mut roots = RootCertStore::empty();
        roots.add(der).map_err(|error| foreign(error.to_string()))?;
        verify_both_ways(&trial.certificates(&trial.read()?)?, &Arc::new(roots))
            .map_err(|error| foreign(format!("a trial certificate {}", failure::fault(&error))))?;
        Ok(authority)
    }

    /// The authority's own certificate and key.
    pub fn own(&self) -> &Issued {
        &self.own
    }

    pub fn not_after(&self) -> SystemTime {
        self.not_after
    }

    pub fn issue(&self, holder: &Holder, validity: Range<SystemTime>) -> Result<Issued> {
        let mut params = match holder {
            Holder::User(name) => describe(name, &validity),
            Holder::Node(id, hosts) => {
                let mut params = describe(&format!("node {id}"), &validity);
                let local = LOCAL_HOSTS.into_iter().filter(|local| hosts.iter().all(|host| host != local));
                for host in hosts.iter().map(String::as_str).chain(local) {
                    params.subject_alt_names.push(alternative_name(host)?);
                }
                let uri = format!("{NODE_URI_PREFIX}{id}");
                params.subject_alt_names.push(SanType::URI(uri.try_into().map_err(failed)?));
                params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
                params
            }
        };
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(failed)?;
        Ok(Issued {
            certificate: params.signed_by(&key, &self.issuer).map_err(failed)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn describe(common_name: &str, validity: &Range<SystemTime>) -> CertificateParams {
    let date = |time: SystemTime| {
        let seconds = time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds)
    };
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (date(validity.start), date(validity.end));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn alternative_name(host: &str) -> Result<SanType> {
    if let Ok(address) = host.trim_start_matches('[').trim_end_matches(']').parse() {
        return Ok(SanType::IpAddress(address));
    }
    if ServerName::try_from(host.strip_prefix("*.").unwrap_or(host)).is_err() {
        return Err(invalid(format!("{host:?} is no host name or IP address; leave out any port")));
    }
    Ok(SanType::DnsName(host.try_into().map_err(failed)?))
}

fn failed(error: rcgen::Error) -> Error {
    invalid(format!("cannot make a certificate: {error}"))
}
