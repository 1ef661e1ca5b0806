//! A broker's heartbeat stream. Heartbeats are answered here and now, whatever the driver is busy with.

use std::sync::Arc;

use futures::{Stream, StreamExt, future};
use skidway_model::{BrokerEpoch, MetadataVersion, NodeId, Result};
use skidway_proto::Certified;
use skidway_proto::cluster::{HeartbeatRequest, HeartbeatResponse};
use tonic::{Request, Streaming};

use super::identify;
use crate::node::Node;
use crate::probe;
use skidway_decisions::Heartbeat;

pub(super) fn serve(
    node: &Arc<Node>,
    call: Request<Streaming<HeartbeatRequest>>,
) -> Result<impl Stream<Item = Result<HeartbeatResponse>> + use<>> {
    node.active_metadata()?;
    let mut line = Line { node: node.clone(), caller: Certified::of(&call), broker: None };
    let requests =
        call.into_inner().take_while(|request| future::ready(request.is_ok())).flat_map(futures::stream::iter);
    Ok(requests.map(move |request| line.hear(&request)))
}

/// One stream. However it ends, it is dropped, and then the broker may have died.
struct Line {
    node: Arc<Node>,
    caller: Certified,
    broker: Option<(NodeId, BrokerEpoch)>,
}

impl Line {
    fn hear(&mut self, request: &HeartbeatRequest) -> Result<HeartbeatResponse> {
        self.caller.check(request)?;
        let (broker, epoch) = identify(&self.node, request.sender.as_ref())?;
        self.broker = Some((broker, epoch));
        let applied = MetadataVersion(request.metadata_version);
        let heartbeat = Heartbeat { node: broker, epoch, applied, stopping: request.stopping };
        self.node.inbox.post_heartbeat(heartbeat, self.node.metadata().is_active(broker));
        Ok(HeartbeatResponse {})
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        // The runtime itself may be what is ending.
        if let (Some((broker, epoch)), Ok(_)) = (self.broker, tokio::runtime::Handle::try_current()) {
            probe::start(&self.node, broker, epoch);
        }
    }
}
