//! Why a handshake failed, in words that say what to change. "It" is the other end.

use std::io::{self, ErrorKind};
use std::time::{Duration, UNIX_EPOCH};

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription as Alert, CertificateError as Flaw};
use skidway_model::{Error, ErrorCode};

use crate::certificate::show_time;

/// Enough of a certificate's names to recognize it by.
const NAMES_SHOWN: usize = 8;

/// It can pass, since either end may reload its certificates.
pub(crate) fn refusal(message: String) -> Error {
    Error::new(ErrorCode::Unavailable, message)
}

pub(crate) fn explain(error: &io::Error) -> Error {
    let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) else {
        return refusal(match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                "it closed the connection during the TLS handshake".to_owned()
            }
            _ => format!("the TLS handshake failed: {error}"),
        });
    };
    refusal(match error {
        rustls::Error::InvalidCertificate(_) => format!("its certificate {}", fault(error)),
        rustls::Error::NoCertificatesPresented => "it has sent no client certificate, and one is required".to_owned(),
        rustls::Error::InvalidMessage(_) => "it does not speak TLS on this port".to_owned(),
        rustls::Error::NoApplicationProtocol | rustls::Error::AlertReceived(Alert::NoApplicationProtocol) => {
            "it speaks another protocol over TLS; check the port".to_owned()
        }
        rustls::Error::AlertReceived(Alert::CertificateRequired) => "it requires a client certificate".to_owned(),
        rustls::Error::AlertReceived(Alert::UnknownCA) => {
            "it does not trust the authority that signed this end's certificate".to_owned()
        }
        rustls::Error::AlertReceived(Alert::CertificateExpired) => {
            "it finds this end's certificate expired, or not yet valid".to_owned()
        }
        rustls::Error::AlertReceived(
            alert @ (Alert::BadCertificate
            | Alert::UnsupportedCertificate
            | Alert::CertificateUnknown
            | Alert::DecryptError),
        ) => format!("it refuses this end's certificate ({alert:?}); check its names and who signed it"),
        _ => format!("the TLS handshake failed: {error}"),
    })
}

/// What is wrong with a certificate, to follow "it".
pub(crate) fn fault(error: &rustls::Error) -> String {
    let show = |time: &UnixTime| show_time(UNIX_EPOCH + Duration::from_secs(time.as_secs()));
    let rustls::Error::InvalidCertificate(flaw) = error else { return format!("cannot be checked: {error}") };
    match flaw {
        Flaw::UnknownIssuer | Flaw::BadSignature => "is not signed by a trusted authority (CA)".to_owned(),
        Flaw::ExpiredContext { not_after, .. } => format!("expired at {}", show(not_after)),
        Flaw::NotValidYetContext { not_before, .. } => {
            format!("is not valid before {}; check the clocks", show(not_before))
        }
        Flaw::NotValidForNameContext { expected, presented } => {
            let names: Vec<_> = presented.iter().take(NAMES_SHOWN).map(|name| bare(name)).collect();
            let names = if names.is_empty() { "no name".to_owned() } else { names.join(", ") };
            format!("is not for {}, but for {names}", expected.to_str())
        }
        Flaw::InvalidPurposeContext { required, .. } => format!("lacks the extended key usage for {required}"),
        _ => format!("is refused: {flaw}"),
    }
}

/// `a` of `DnsName("a")`, and safe for a terminal.
fn bare(name: &str) -> String {
    let inner = name.split_once('(').map_or(name, |(_, rest)| rest.trim_end_matches(')').trim_matches('"'));
    inner.escape_debug().to_string()
}
