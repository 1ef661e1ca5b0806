//! When the certificates in use expire, and whether their replacements are being refused.

use std::collections::BTreeMap;
use std::fmt;
use std::time::UNIX_EPOCH;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use skidway_tls::Credentials;

use super::Tls;

impl Collector for Tls {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // One file may serve both clients and nodes.
        let mut expiries = BTreeMap::new();
        for (source, certificate) in self.credentials().flat_map(Credentials::certificates) {
            let name = certificate.common_name.unwrap_or_default();
            let labels = [("file", source.to_string()), ("name", name), ("serial", certificate.serial)];
            expiries.insert(labels, certificate.not_after.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs()));
        }
        if expiries.is_empty() {
            return Ok(());
        }
        let (name, help) = ("skidway_certificate_expiry_timestamp_seconds", "When a certificate expires, since 1970.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, seconds) in expiries {
            ConstGauge::new(seconds).encode(family.encode_family(&labels)?)?;
        }
        let (name, help) = ("skidway_certificate_reload_failing", "1 while the files hold what cannot be used.");
        let is_failing = ConstGauge::new(u64::from(self.credentials().any(Credentials::is_stale)));
        is_failing.encode(encoder.encode_descriptor(name, help, None, MetricType::Gauge)?)
    }
}
