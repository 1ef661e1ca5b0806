//! Founds a cluster, once (R17).
//!
//! Only the listed controller with the lowest id may found one, and only when every listed controller has answered that
//! it is in none. The founding is a single durable step on that one node: the first entry of its log, which names the
//! members that answered. The others join the cluster before they act on its first message, and from then on say so when
//! asked. So while one listed controller remembers a cluster, or is silent, no second one is founded.
//!
//! A cluster may have gained controllers that the list lacks. They call on each of their number several times a second,
//! so the founder first listens for that long, and never founds once it has been called on.
//!
//! If they were all down or out of reach, it founds a second cluster, which nobody with data from the first one joins.
//! Its clients would write to a cluster that is to be thrown away, so it stops when the first one's leader calls.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use skidway_model::versions::{FormatLevel, Span};
use skidway_model::{ClusterId, Error, ErrorCode};

use crate::node::Node;
use crate::notice::Notice;
use crate::peers::{Introduction, list};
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
        // Taken before the survey, which thus sees every call that came in the time.
        let listening = node.listen_first.saturating_sub(started.elapsed());
        let mut pause = RETRY;
        let obstacle = match (node.cluster().await, survey(node).await) {
            (Some(cluster), _) => return node.join(cluster).await,
            (None, Ok(members)) => match members.first().map(|founder| founder.node) {
                Some(founder) if founder != peers.me.node => format!("waiting for controller {founder} to found it"),
                _ if listening.is_zero() => return found(node, members).await,
                _ => {
                    pause = pause.min(listening);
                    "listening for one that exists already".to_owned()
                }
            },
            (None, Err(obstacle)) => obstacle,
        };
        if started.elapsed() > QUIET && peers.cluster.get().is_none() {
            notice.post(format!("this controller is not in a cluster yet: {obstacle}"));
        }
        let _ = tokio::time::timeout(pause, node.probed.notified()).await;
    }
    Ok(())
}

/// Every listed controller, if all of them are there and empty; otherwise what is being waited for.
async fn survey(node: &Node) -> Result<BTreeSet<Member>, String> {
    let peers = &node.peers;
    let (me, listed): (_, BTreeSet<_>) = (peers.me, peers.known.listed().into_keys().collect());
    let probes = listed.iter().filter(|id| **id != me.node).map(|id| peers.probe(*id));
    let answers = join_all(probes.collect::<Vec<_>>()).await;
    if let Some(cluster) = node.claimed_by.get() {
        return Err(format!(
            "cluster {cluster} counts it among its controllers, and takes it in if a majority of them still have their \
             data"
        ));
    }
    let (mut members, mut formats) = (BTreeSet::from([me]), vec![peers.known.versions().formats]);
    let mut problems = Vec::new();
    for answer in answers {
        match answer.as_ref().map(|other| (other, other.member.node, other.cluster)) {
            Ok((_, id, Some(cluster))) => {
                return Err(format!(
                    "controller {id} is in cluster {cluster}; waiting to be taken into it, which a new controller is \
                     after `skidway controller add`"
                ));
            }
            Ok((other, id, None)) if other.listed != listed => {
                let (theirs, ours) = (list(&other.listed), list(&listed));
                problems.push(format!("controller {id} lists {theirs}, and this one {ours}: correct --controllers"));
            }
            Ok((other, ..)) => {
                members.insert(other.member);
                formats.push(other.versions.formats);
            }
            Err(problem) => problems.push(problem.clone()),
        }
    }
    if !listed.contains(&me.node) {
        problems.push("waiting for `skidway controller add`".to_owned());
        return Err(format!("it is not in its own --controllers, so it founds none; {}", problems.join("; ")));
    }
    if !problems.is_empty() {
        return Err(format!("founding one takes all the listed controllers, and {}", problems.join("; ")));
    }
    if ![1, 3, 5].contains(&members.len()) {
        return Err(format!("one is founded by 1, 3 or 5 controllers, not {}: correct --controllers", members.len()));
    }
    let level = Span::highest_common(formats).ok_or("the controllers share no format level; run one release on all")?;
    *node.founding_level.lock() = Some(FormatLevel(level));
    Ok(members)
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

/// Notes a controller of another cluster whose metadata has this sole controller's id at this very address. A slip in
/// somebody's `--controllers` cannot cause that, as an address is recorded only once its controller has answered there.
pub fn note_rival(node: &Node, other: &Introduction) {
    let (peers, me) = (&node.peers, node.peers.me.node);
    let is_named = peers.address(me).is_some_and(|address| other.names(me, &address));
    if let Some(theirs) = other.cluster.filter(|_| is_named && peers.known.is_alone())
        && node.rival.set(theirs).is_ok()
    {
        tracing::warn!("{}", usurpation(node, theirs));
    }
}

/// For a call from an elected leader of another cluster. One that has been deposed unawares stops this node too, which
/// costs a restart by hand and no data.
pub fn yield_to_rival(node: &Node, theirs: ClusterId) {
    if node.rival.get() == Some(&theirs) && node.peers.known.is_alone() {
        node.failure.report(Error::new(ErrorCode::WrongIdentity, usurpation(node, theirs)));
    }
}

fn usurpation(node: &Node, theirs: ClusterId) -> String {
    let me = node.peers.me.node;
    format!(
        "controller {me} has founded a cluster of its own, but cluster {theirs} has its controller {me} at this address. \
         To rejoin that one, move this node's data directory aside, and start it with that cluster's controllers in \
         --controllers. To keep both clusters, run `skidway controller remove {me}` in that one"
    )
}
