//! The brokers of a cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::SettingMap;
use crate::versions::Versions;
use crate::{BrokerEpoch, DirectoryId, IncarnationId, NodeId};

/// A broker's latest registration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
    pub directory: DirectoryId,
    pub incarnation: IncarnationId,
    pub client_address: String,
    pub cluster_address: String,
    /// Where Kafka's clients reach it, by the name of the listener.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kafka_addresses: BTreeMap<String, String>,
    /// Where browsers reach its console.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub console_url: Option<String>,
    /// `broker.rack`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    pub state: BrokerState,
    /// The cluster-wide settings in its own configuration, kept only to warn of differences.
    pub settings: SettingMap,
    pub versions: Versions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BrokerState {
    /// Not heard from: it leads nothing and is in no ISR. A heartbeat makes it active.
    Fenced,
    Active,
    /// It has asked to stop and has handed everything over. Only a new registration makes it active.
    Stopping,
}
