//! What a certificate says about its holder.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use skidway_model::NodeId;
use x509_parser::extensions::GeneralName;
use x509_parser::time::ASN1Time;

pub(crate) const NODE_URI_PREFIX: &str = "skidway://node/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    /// `None` unless the subject has exactly one.
    pub common_name: Option<String>,
    /// `None` unless it names exactly one.
    pub node: Option<NodeId>,
    /// In hexadecimal.
    pub serial: String,
    pub not_before: SystemTime,
    pub not_after: SystemTime,
}

impl Certificate {
    pub(crate) fn parse(der: &[u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let names = parsed.subject_alternative_name().ok()?;
        let nodes = names.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match name {
            GeneralName::URI(uri) => uri.strip_prefix(NODE_URI_PREFIX),
            _ => None,
        });
        let time = |time: ASN1Time| UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0));
        Some(Self {
            common_name: only(parsed.subject().iter_common_name()).and_then(|name| name.as_str().ok()).map(Into::into),
            node: only(nodes).and_then(|id| id.parse().ok()).map(NodeId),
            serial: parsed.raw_serial().iter().map(|byte| format!("{byte:02X}")).collect(),
            not_before: time(parsed.validity().not_before),
            not_after: time(parsed.validity().not_after),
        })
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// In RFC 3339, whose years end at 9999 as those of certificates do.
pub(crate) fn show_time(time: SystemTime) -> String {
    let latest = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, latest)).to_string()
}
