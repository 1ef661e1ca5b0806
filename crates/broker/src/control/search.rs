//! Finds the active controller, and registers with it.
//!
//! The broker asks all the controllers that it knows of at once, so a frozen one delays nothing, and stays with the first
//! that answers a heartbeat. Each says who the controllers are now, so any one of them is enough to find the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::select_all;
use parking_lot::Mutex;
use skidway_model::{BrokerEpoch, ClusterId, Error, ErrorCode, MetadataVersion, NodeId, Result};
use skidway_proto::cluster::{HeartbeatRequest, HeartbeatResponse, IntroduceRequest, RegisterRequest};
use skidway_proto::{from_status, transport};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::link::Client;
use super::session::{beat, next};
use crate::node::{Membership, Node, unblock};

/// Controllers that start together with their brokers listen within moments.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Session {
    pub controller: NodeId,
    pub client: Client,
    pub beats: mpsc::Sender<HeartbeatRequest>,
    pub answers: Streaming<HeartbeatResponse>,
}

/// A controller's id, and an address at which it may be.
type Place = (NodeId, String);

/// `cluster` is the one that the data directory belonged to at the start.
pub(super) async fn find(node: &Node, cluster: Option<ClusterId>, registration: &Bytes) -> Result<Session> {
    loop {
        let search = Search { node, cluster, registration, places: places(node), foreign: Mutex::default() };
        let attempts: Vec<_> = search.places.iter().map(|place| Box::pin(search.court(place))).collect();
        let (found, ..) = select_all(attempts).await;
        if let Some(session) = found? {
            return Ok(session);
        }
    }
}

fn places(node: &Node) -> BTreeSet<Place> {
    let known = &node.config.known;
    known.controllers().into_iter().chain(known.listed()).collect()
}

struct Search<'a> {
    node: &'a Node,
    cluster: Option<ClusterId>,
    registration: &'a Bytes,
    places: BTreeSet<Place>,
    /// Where a controller of another cluster has answered. A former controller's address may have a new owner.
    foreign: Mutex<BTreeSet<Place>>,
}

impl Search<'_> {
    /// Tries one controller until it takes the broker on or turns it down for good, or there are others to try.
    async fn court(&self, place: &Place) -> Result<Option<Session>> {
        let ((controller, address), mut pause) = (place, FIRST_PAUSE);
        while places(self.node) == self.places {
            let cause = match timeout(ATTEMPT_TIMEOUT, self.open(place)).await {
                Ok(Err(error)) if error.is_retriable() => error.message,
                Ok(decided) => return decided.map(Some),
                Err(_) => "no answer".to_owned(),
            };
            self.node.controller.note_trouble(*controller, format!("controller {controller} at {address}: {cause}"));
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(None)
    }

    async fn open(&self, place: &Place) -> Result<Session> {
        let (node, &(controller, ref address)) = (self.node, place);
        let connect = || {
            let channel = node.config.dialer.channel(controller, address)?;
            Ok::<_, Error>(Client::new(channel).max_decoding_message_size(transport::MAX_MESSAGE_BYTES))
        };
        let mut client = connect()?;
        let introduction = client.introduce(IntroduceRequest { await_election: true }).await;
        let introduction = introduction.map_err(|status| from_status(&status))?.into_inner();
        self.check_cluster(place, ClusterId::from_slice(&introduction.cluster_id))?;
        node.config.known.hear(introduction.referral.unwrap_or_default().into());
        if node.membership.get().is_none() {
            self.register(&mut client, introduction.last_broker_epoch).await?;
        }
        let (beats, outgoing) = mpsc::channel(2);
        beats.send(beat(node)?).await.ok();
        let response = connect()?.heartbeat(ReceiverStream::new(outgoing)).await;
        let mut answers = response.map_err(|status| from_status(&status))?.into_inner();
        next(&mut answers).await?;
        Ok(Session { controller, client, beats, answers })
    }

    /// The broker gives up only if every place has turned out to be another cluster's (R17).
    fn check_cluster(&self, place: &Place, theirs: Option<ClusterId>) -> Result<()> {
        let ours = self.node.membership.get().map(|membership| membership.cluster).or(self.cluster);
        let mut foreign = self.foreign.lock();
        let Some((ours, theirs)) = ours.zip(theirs).filter(|(ours, theirs)| ours != theirs) else {
            foreign.remove(place);
            return Ok(());
        };
        foreign.insert(place.clone());
        let message = format!(
            "the data directory of broker {} belongs to cluster {ours}, and controller {} to cluster {theirs}; check \
             --controllers and --data-dir",
            self.node.id, place.0
        );
        Err(Error::new(
            if *foreign == self.places { ErrorCode::WrongIdentity } else { ErrorCode::NoController },
            message,
        ))
    }

    async fn register(&self, client: &mut Client, last_broker_epoch: u64) -> Result<()> {
        let node = self.node;
        let seen_metadata_version = node.config.known.referral().version.0;
        let request =
            RegisterRequest { registration: self.registration.clone(), last_broker_epoch, seen_metadata_version };
        let response = client.register(request).await.map_err(|status| from_status(&status))?.into_inner();
        let cluster = ClusterId::from_slice(&response.cluster_id)
            .ok_or_else(|| Error::new(ErrorCode::Internal, "the controller named no cluster"))?;
        let data_dir = Arc::clone(&node.config.data_dir);
        let joined = unblock(move || data_dir.join_cluster(cluster)).await;
        joined.map_err(|error| Error::new(ErrorCode::WrongIdentity, error.to_string()))?;
        let (epoch, since) = (BrokerEpoch(response.broker_epoch), MetadataVersion(response.metadata_version));
        node.membership.get_or_init(|| Membership { cluster, epoch, since });
        tracing::info!(%cluster, %epoch, "registered");
        Ok(())
    }
}
