//! Connections to the other brokers, for requests made on a client's behalf.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skidway_model::metadata::Broker;
use skidway_model::{BrokerEpoch, Error, NodeId, Result};
use skidway_proto::cluster::forward_service_client::ForwardServiceClient;
use skidway_proto::from_status;
use skidway_proto::transport::{self, Dialer};
use tonic::transport::Channel;

use crate::requests::WriteRelay;

/// The way to one run of one broker.
pub struct PeerLink {
    pub id: NodeId,
    epoch: BrokerEpoch,
    channel: Channel,
    pub writes: WriteRelay,
}

impl PeerLink {
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub fn client(&self) -> ForwardServiceClient<Channel> {
        ForwardServiceClient::new(self.channel.clone()).max_decoding_message_size(transport::MAX_MESSAGE_BYTES)
    }

    /// The error of a call that changes nothing, so that its outcome is never in doubt.
    pub fn error(&self, status: &tonic::Status) -> Error {
        let error = from_status(status);
        if !error.outcome_unknown {
            return error;
        }
        Error::new(error.code, format!("broker {} cannot be reached: {}", self.id, error.message))
    }
}

pub struct Peers {
    dialer: Dialer,
    links: Mutex<HashMap<NodeId, Arc<PeerLink>>>,
}

impl Peers {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, links: Mutex::default() }
    }

    /// A restarted broker gets a new link, since the old connection may hang for seconds before it is found dead.
    pub fn link(&self, broker: &Broker) -> Result<Arc<PeerLink>> {
        let mut links = self.links.lock();
        if let Some(link) = links.get(&broker.id).filter(|link| link.epoch >= broker.epoch) {
            return Ok(Arc::clone(link));
        }
        let channel = self.dialer.channel(broker.id, &broker.cluster_address)?;
        let link = Arc::new(PeerLink { id: broker.id, epoch: broker.epoch, channel, writes: WriteRelay::default() });
        links.insert(broker.id, Arc::clone(&link));
        Ok(link)
    }
}
