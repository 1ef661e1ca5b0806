//! How much this broker has written and read as a leader. Whoever asks twice has a rate.

use skidway_proto::cluster::BrokerTraffic;

use crate::clock;
use crate::node::Node;

pub fn answer(node: &Node) -> BrokerTraffic {
    let metrics = &node.wiring.metrics;
    BrokerTraffic {
        time: clock::now().wall.0,
        produced_records: metrics.produced_records.get(),
        produced_bytes: metrics.produced_bytes.get(),
        consumed_bytes: metrics.consumed_bytes.get(),
    }
}
