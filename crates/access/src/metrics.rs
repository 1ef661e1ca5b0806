//! The counts of what was refused.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::Gate;

#[derive(Default)]
pub(crate) struct Metrics {
    pub failures: Counter,
    pub throttled: Counter,
    pub denials: Counter,
}

impl Gate {
    pub fn register_metrics(&self, registry: &mut Registry) {
        let Metrics { failures, throttled, denials } = &self.0.metrics;
        for (name, help, counter) in [
            ("skidway_login_failures", "Logins with a wrong user or password", failures),
            ("skidway_logins_throttled", "Logins turned away unchecked", throttled),
            ("skidway_permission_denials", "Requests refused for want of a permission", denials),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register_collector(Box::new(self.clone()));
    }
}

impl Collector for Gate {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (gauge, help) = (ConstGauge::new(i64::from(self.logins_required())), "1 if this node needs logins");
        gauge.encode(encoder.encode_descriptor("skidway_logins_required", help, None, gauge.metric_type())?)
    }
}
