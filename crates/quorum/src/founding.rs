//! Founds a cluster, once (R17).
//!
//! Only the controller with the lowest id may found one, and only when every listed controller has answered that it is
//! in none. The founding is a single durable step on that one node: the first entry of its log, which names the members
//! that answered. The others join the cluster before they act on its first message, and from then on say so when asked.
//! So while one controller remembers a cluster, or is silent, no second one is founded.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use skidway_model::{Error, ErrorCode};

use crate::node::Node;
use crate::notice::Notice;
use crate::peers::Peers;
use crate::types::Member;

const RETRY: Duration = Duration::from_millis(250);
/// Controllers that are started together need not announce that they wait for each other.
const QUIET: Duration = Duration::from_millis(500);

/// Returns when this node has founded a cluster or has been taken into one.
pub async fn await_cluster(node: &Node) -> Result<(), Error> {
    let peers = &node.peers;
    let started = Instant::now();
    let mut notice = Notice::default();
    while peers.cluster.get().is_none() {
        let obstacle = match (node.cluster().await, survey(peers).await) {
            (Some(cluster), _) => return node.join(cluster).await,
            (None, Ok(members)) => match members.first().map(|founder| founder.node) {
                Some(founder) if founder != peers.me.node => format!("waiting for controller {founder} to found it"),
                _ => return found(node, members).await,
            },
            (None, Err(obstacle)) => obstacle,
        };
        if started.elapsed() > QUIET && peers.cluster.get().is_none() {
            notice.post(format!("this controller is not in a cluster yet: {obstacle}"));
        }
        let _ = tokio::time::timeout(RETRY, node.probed.notified()).await;
    }
    Ok(())
}

/// Every listed controller, if all of them are there and empty; otherwise what is being waited for.
async fn survey(peers: &Peers) -> Result<BTreeSet<Member>, String> {
    let mut members = BTreeSet::from([peers.me]);
    let mut problems = Vec::new();
    for answer in join_all(peers.others().map(|node| peers.probe(node))).await {
        match answer.map(|answer| (answer.member, answer.cluster)) {
            Ok((member, None)) => drop(members.insert(member)),
            Ok((member, Some(cluster))) => {
                return Err(format!(
                    "controller {} is in cluster {cluster}; waiting to be added to it, which takes a majority of \
                     controllers that still have their data",
                    member.node
                ));
            }
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() {
        return Ok(members);
    }
    Err(format!("founding one takes all the listed controllers, and {}", problems.join("; ")))
}

/// The log is written before the data directory joins. The other order could leave a directory in a cluster that no log
/// knows, which looks like a loss of data and would never be founded again.
async fn found(node: &Node, members: BTreeSet<Member>) -> Result<(), Error> {
    let cluster = node.peers.me.cluster_to_found();
    if node.peers.cluster.set(cluster).is_err() {
        return Ok(());
    }
    let initialized = node.raft.initialize(members).await;
    initialized.map_err(|cause| Error::new(ErrorCode::Internal, format!("cannot found the cluster: {cause}")))?;
    node.join(cluster).await?;
    tracing::info!(%cluster, "founded the cluster");
    Ok(())
}
