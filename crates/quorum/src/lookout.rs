//! What a controller does while it hears from no leader: it probes the others.
//!
//! From that it learns that it has been removed, that its files are an old copy, or where the controllers are now. They
//! learn that it has moved, and an empty one that it must not found a cluster.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Instant;

use futures::future::join_all;
use openraft::ServerState;
use skidway_model::{Error, NodeId};
use tokio::time::sleep;

use crate::config::{CONTACT, HEARTBEAT};
use crate::failure::{blocking, storage_error};
use crate::node::Node;
use crate::notice::Notice;
use crate::peers::{Introduction, list};
use crate::store::origin;

pub async fn keep(node: &Node) {
    let (started, mut notice) = (Instant::now(), Notice::default());
    loop {
        node.until_not_alone().await;
        if node.metrics().state != ServerState::Leader && !node.heard_from_leader_within(CONTACT) {
            let (_, problems) = probe_all(node).await;
            let news = node.exclusion().or_else(|| (!problems.is_empty()).then(|| problems.join("; ")));
            // Controllers that are started together need not announce that they miss each other.
            if let Some(news) = news.filter(|_| started.elapsed() > CONTACT) {
                notice.post(news);
            }
        }
        sleep(HEARTBEAT).await;
    }
}

/// Keeps a copy of a member out of Raft until it is known to be no old one (R17).
///
/// Whoever counted on a vote or an entry that the copy lacks was in a majority with it. So the copy asks until no
/// majority is left among itself and those that are silent. A controller that was emptied has nothing more to tell.
/// One that no longer counts this member confirms nothing, or former members could meet and revive their quorum.
pub async fn vet_copy(node: &Node, mut voters: BTreeSet<NodeId>) -> Result<(), Error> {
    let (started, mut notice) = (Instant::now(), Notice::default());
    let majority = voters.len() / 2 + 1;
    voters.remove(&node.peers.me.node);
    loop {
        let (answers, _) = probe_all(node).await;
        for other in answers.iter().filter(|other| !other.disowns(node.peers.me)) {
            voters.remove(&other.member.node);
        }
        let is_confirmed = (voters.is_empty() || voters.len() + 1 < majority) && node.exclusion().is_none();
        // The copy may be from before the cluster gained the controllers that could tell.
        if is_confirmed && started.elapsed() >= node.listen_first {
            break;
        }
        if started.elapsed() > CONTACT && !is_confirmed {
            notice.post(node.exclusion().unwrap_or_else(|| {
                format!(
                    "this controller's files are a copy, so it does nothing until the others have confirmed that it has \
                     forgotten nothing; waiting for {}. Start them, if need be with an empty directory. If the \
                     controllers have changed since the copy was made, empty this one's quorum/ instead",
                    list(&voters)
                )
            }));
        }
        sleep(HEARTBEAT / 2).await;
    }
    if node.peers.tallies.gone_back.is_cancelled() {
        return std::future::pending().await;
    }
    let dir = node.data_dir.quorum_dir();
    blocking(move || origin::claim(&dir)).await.map_err(storage_error)?;
    node.is_vetted.store(true, Ordering::Relaxed);
    tracing::info!("this controller's files are a copy, and no other controller knows of later ones");
    Ok(())
}

/// The answers, and what is wrong with the rest.
async fn probe_all(node: &Node) -> (Vec<Introduction>, Vec<String>) {
    let peers = &node.peers;
    let others = peers.known.controllers().into_keys().filter(|id| *id != peers.me.node);
    let (mut answers, mut problems) = (Vec::new(), Vec::new());
    for answer in join_all(others.map(|id| peers.probe(id)).collect::<Vec<_>>()).await {
        match answer {
            Ok(other) => answers.push(other),
            Err(problem) => problems.push(problem),
        }
    }
    (answers, problems)
}
