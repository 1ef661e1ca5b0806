//! The gauges that are read from the broker's state when they are scraped, and so cost nothing in between.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, EncodeLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::node::Node;
use crate::partition::Partition;

/// The answer to one scrape. It escapes label values, which may be users' text.
pub struct Page<'a>(pub DescriptorEncoder<'a>);

impl Page<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: impl EncodeGaugeValue) -> fmt::Result {
        self.gauge_if_any(name, help, Some(value))
    }

    pub fn gauge_if_any(&mut self, name: &str, help: &str, value: Option<impl EncodeGaugeValue>) -> fmt::Result {
        let mut gauge = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        value.map_or(Ok(()), |value| gauge.encode_gauge(&value))
    }

    pub fn gauges<L: EncodeLabelSet, V: EncodeGaugeValue>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (L, V)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, value) in samples {
            family.encode_family(&labels)?.encode_gauge(&value)?;
        }
        Ok(())
    }
}

pub fn labels_of(partition: &Partition) -> impl EncodeLabelSet {
    ([("topic", partition.topic.as_str())], [("partition", partition.id.index)])
}

type Write = fn(&Node, &mut Page<'_>) -> fmt::Result;

/// Has `write` add to every scrape.
pub fn at_each_scrape(node: &Arc<Node>, registry: &mut Registry, write: Write) {
    registry.register_collector(Box::new(Section { node: Arc::clone(node), write }));
}

struct Section {
    node: Arc<Node>,
    write: Write,
}

impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "some gauges of broker {}", self.node.id)
    }
}

impl Collector for Section {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        (self.write)(&self.node, &mut Page(encoder))
    }
}
