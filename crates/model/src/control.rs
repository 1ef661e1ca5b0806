//! What a broker tells the active controller. The answers arrive as metadata.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::metadata::RemoteLog;
use crate::retention::Removal;
use crate::settings::SettingMap;
use crate::versions::Versions;
use crate::{
    BrokerEpoch, ClusterId, DirectoryId, IncarnationId, LeaderEpoch, MetadataVersion, NodeId, Offset, OrderId,
    PartitionEpoch, PartitionId,
};

/// A broker's process introduces itself, once for each start (R6).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    pub node: NodeId,
    /// The cluster that the data directory belongs to, unless it is new.
    pub cluster: Option<ClusterId>,
    pub directory: DirectoryId,
    pub incarnation: IncarnationId,
    pub client_address: String,
    pub cluster_address: String,
    /// Where Kafka's clients reach it, by the name of the listener.
    #[serde(default)]
    pub kafka_addresses: BTreeMap<String, String>,
    /// Where browsers reach its console.
    #[serde(default)]
    pub console_url: Option<String>,
    /// `broker.rack`.
    #[serde(default)]
    pub rack: Option<String>,
    /// The cluster-wide settings in the broker's own configuration, kept only to warn of differences.
    pub settings: SettingMap,
    pub versions: Versions,
    /// Present if the directory held a clean-shutdown marker (R9).
    pub clean_shutdown: Option<CleanShutdown>,
}

/// Where the controllers are, those that are joining included, as of one version of the metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Referral {
    pub version: MetadataVersion,
    pub controllers: BTreeMap<NodeId, String>,
}

/// Vouches for the logs that are exactly as a cleanly stopped process left them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CleanShutdown {
    /// The claim counts only if this is the broker's latest registration.
    pub epoch: BrokerEpoch,
    /// A replica that is not listed may have lost records.
    pub intact: BTreeSet<PartitionId>,
}

/// Where a log ends. The greater of two is the better one to elect (R10).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogEnd {
    /// The epoch of the last batch, unless there never was one.
    pub last_epoch: Option<LeaderEpoch>,
    pub offset: Offset,
}

/// One replica's message. It is repeated until the metadata shows its effect, so it may arrive late or twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub partition: PartitionId,
    /// The state that the sender saw. What bears on the ISR or an election is ignored unless it is still current.
    pub partition_epoch: PartitionEpoch,
    pub kind: ReportKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportKind {
    /// The leader proposes a new ISR, with the broker epoch at which it saw each member that it adds (R4, R6).
    /// Whether granted or refused, the partition epoch rises.
    ProposeIsr { isr: BTreeSet<NodeId>, added: BTreeMap<NodeId, BrokerEpoch> },
    /// The leader's disk has stalled, and another in-sync replica should lead (R18). Its log is intact.
    Resign,
    /// The leader has let its writes in flight settle, and the hand-over can take place.
    Drained,
    /// Every replica has compacted up to `below`, each follower in the broker epoch given (R21).
    Cleaned { below: Offset, followers: BTreeMap<NodeId, BrokerEpoch> },
    /// The replica's disk failed or its log is damaged: it must leave leadership, the ISR and the eligible set, as
    /// after an unclean restart (R15, R16).
    Failed,
    /// The partition has no leader, and this is the end of the replica's intact, synced prefix (R10, R19). It knows the
    /// records below `watermark` to be committed, though it may have lost some of them.
    LogEnd { end: LogEnd, watermark: Offset },
    /// In place of its end: the log is an old copy that still holds erased records, and only an operator may elect it
    /// (R24).
    Outdated { watermark: Offset },
    /// The broker has found a log of this partition on its disk, and has no replica of it.
    Stray,
    /// The replica has durably carried out a trim or a deletion.
    OrderDone(OrderId),
    /// None of the replica's files holds what the order erases. It removed that many records since it last started.
    Erased { order: OrderId, records: u64 },
    /// The object store holds nothing that the order removes. For an erasure, `records` were removed from it.
    RemoteOrderDone { order: OrderId, records: u64 },
    /// The leader of that epoch has stored a new manifest. It counts only if it is the very next revision.
    Remote { leader_epoch: LeaderEpoch, log: RemoteLog },
    /// The leader has removed records by a rule. This is the one report that is not repeated once it is delivered.
    Removed(Removal),
}
