//! One stream between a member's broker and the coordinator, which may be that same broker.

use skidway_group::{Attachment, Message, Output};
use skidway_model::metadata::encode;
use skidway_model::{LeaderEpoch, PartitionId, Result};
use skidway_proto::cluster::attend_response::Response as Told;
use skidway_proto::cluster::{AttendRequest, AttendResponse};
use skidway_proto::from_status;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::groups::relay::{client, unpack};
use crate::groups::shard::{Listener, Shard, moved};
use crate::groups::topic::{Seat, deposed, home};
use crate::node::Node;

pub enum Line {
    Local(Listener),
    Remote(Box<Remote>),
}

pub struct Remote {
    id: PartitionId,
    epoch: LeaderEpoch,
    /// It holds at most a ping, a commit, and a release of each partition.
    messages: mpsc::UnboundedSender<AttendRequest>,
    notices: Streaming<AttendResponse>,
}

impl Line {
    pub async fn open(node: &Node, attachment: Attachment) -> Result<Self> {
        let seat = Seat::find(node, home(node, &attachment.group).await?)?;
        let Seat { id, epoch, .. } = seat;
        if seat.broker.id == node.id {
            return Shard::find(node, id).await?.attach(node, attachment).map(Self::Local);
        }
        let mut client = client(node, &seat)?;
        let (messages, outgoing) = mpsc::unbounded_channel();
        messages.send(AttendRequest { route: Some(seat.route), message: encode(&attachment).into() }).ok();
        let notices = tokio::select! {
            response = client.attend(UnboundedReceiverStream::new(outgoing)) => response,
            () = deposed(node, id, epoch) => return Err(moved()),
        };
        let notices = notices.map_err(|status| from_status(&status))?.into_inner();
        Ok(Self::Remote(Box::new(Remote { id, epoch, messages, notices })))
    }

    /// If the line has broken, [`Self::hear`] will say so.
    pub fn say(&self, node: &Node, message: Message) {
        match self {
            Self::Local(listener) => listener.say(node, message),
            Self::Remote(remote) => {
                remote.messages.send(AttendRequest { route: None, message: encode(&message).into() }).ok();
            }
        }
    }

    /// Safe to cancel.
    pub async fn hear(&mut self, node: &Node) -> Output {
        let remote = match self {
            Self::Local(listener) => return listener.next().await,
            Self::Remote(remote) => &mut **remote,
        };
        // A coordinator that is frozen or cut off does not end its streams.
        let response = tokio::select! {
            biased;
            response = remote.notices.message() => response.map_err(|status| from_status(&status)),
            () = deposed(node, remote.id, remote.epoch) => Err(moved()),
        };
        let output = response.and_then(|response| match response.and_then(|response| response.response) {
            Some(Told::Notice(notice)) => unpack(&notice).map(Output::Notice),
            Some(Told::Refusal(error)) => Ok(Output::Refused(error.into())),
            None => Ok(Output::Finished(Ok(()))),
        });
        output.unwrap_or_else(|error| Output::Finished(Err(error)))
    }
}
