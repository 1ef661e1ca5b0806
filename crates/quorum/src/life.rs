//! A controller's life as one Raft member, from opening its files to closing them, and the next life if it must give
//! that member up.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skidway_model::{NodeId, Result};
use skidway_storage::DataDir;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::config::QuorumConfig;
use crate::failure::{blocking, storage_error};
use crate::network::Network;
use crate::node::Node;
use crate::peers::Peers;
use crate::role::{self, Role};
use crate::store::{Feeds, Log, Store};
use crate::types::Raft;
use crate::{founding, lookout, pace, purge, roster};

/// What outlasts a member.
pub struct Setting {
    pub config: QuorumConfig,
    pub feeds: Feeds,
    pub role: watch::Sender<Role>,
}

pub struct Life {
    pub node: Arc<Node>,
    log: Log,
    /// As they were stored.
    voters: BTreeSet<NodeId>,
}

impl Life {
    /// Starts Raft on the store that `open` gives.
    pub async fn begin(setting: &Setting, open: fn(&DataDir, &Feeds) -> Result<Store>) -> Result<Self> {
        let Setting { config, feeds, role } = setting;
        let Store { member, voters, is_copy, log, machine } = {
            let (data_dir, feeds) = (config.data_dir.clone(), feeds.clone());
            blocking(move || open(&data_dir, &feeds)).await?
        };
        let peers = Arc::new(Peers::new(member, config.known.clone(), log.tallies(), config.dialer.clone()));
        let outlet = machine.outlet();
        let raft = Raft::new(member, Arc::new(config.for_openraft()), Network(peers.clone()), log.clone(), machine);
        let node = Arc::new(Node {
            raft: raft.await.map_err(storage_error)?,
            peers,
            outlet,
            data_dir: config.data_dir.clone(),
            failure: feeds.failure.clone(),
            role: role.clone(),
            leading: watch::Sender::new(false),
            heard_from_leader: Mutex::new(None),
            probed: Notify::new(),
            listen_first: config.listen_first,
            claimed_by: OnceLock::new(),
            rival: OnceLock::new(),
            founding_level: Mutex::new(None),
            is_vetted: AtomicBool::new(!is_copy),
        });
        // Only a founder writes to its log before it joins, so a log without a cluster is an interrupted founding.
        if let Some(cluster) = node.cluster().await.or((!voters.is_empty()).then(|| member.cluster_to_found())) {
            node.join(cluster).await?;
        }
        Ok(Self { node, log, voters })
    }

    /// The controller's one task. It holds the data directory, and so its lock, until the files are closed.
    pub async fn run(mut self, setting: Setting, current: watch::Sender<Arc<Node>>, stop: CancellationToken) {
        while self.live(&stop).await {
            match Self::begin(&setting, Store::renew).await {
                Ok(next) => self = next,
                Err(error) => return setting.feeds.failure.report(error),
            }
            current.send_replace(self.node.clone());
        }
    }

    /// Returns whether it ended because the member has gone back.
    async fn live(&self, stop: &CancellationToken) -> bool {
        let Self { node, log, voters } = self;
        let upkeep = async {
            founding::await_cluster(node).await?;
            if !node.is_vetted.load(Ordering::Relaxed) {
                lookout::vet_copy(node, voters.clone()).await?;
            }
            if voters.iter().eq([&node.peers.me.node]) {
                node.raft.trigger().elect(false).await.map_err(storage_error)?;
            }
            tokio::join!(roster::keep(node), pace::keep(node), lookout::keep(node));
            Ok(())
        };
        let gone_back = &node.peers.tallies.gone_back;
        tokio::select! {
            () = stop.cancelled() => {}
            () = gone_back.cancelled() => tracing::warn!(
                "this controller's files are an old copy: it has voted or stored entries since. It sets them aside, \
                 and has no vote until the others have rebuilt its state"
            ),
            _ = node.failure.wait() => {}
            () = snapshot_by_size(node) => {}
            () = purge::keep(node, log) => {}
            error = role::follow(node) => node.failure.report(error),
            Err(error) = upkeep => node.failure.report(error),
        }
        role::publish(node, false, Role::Standby { leader: None });
        node.hand_over(|_| true).await;
        if let Err(cause) = node.raft.shutdown().await {
            tracing::warn!("Raft did not stop cleanly: {cause}");
        }
        log.close().await;
        let outlet = node.outlet.clone();
        blocking(move || outlet.close()).await;
        gone_back.is_cancelled()
    }
}

/// openraft counts only entries towards a snapshot, however large they are.
async fn snapshot_by_size(node: &Node) {
    let mut metadata = node.outlet.metadata.subscribe();
    while metadata.changed().await.is_ok() {
        if node.outlet.needs_snapshot() {
            // It fails only if Raft has stopped, which `role::follow` reports.
            let _ = node.raft.trigger().snapshot().await;
        }
    }
}
