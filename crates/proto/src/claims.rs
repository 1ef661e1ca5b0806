//! Holds a node to the id in its certificate: a call that gives another as its sender's is refused.
//!
//! Without TLS between the nodes there is no certificate, and any id passes. With it, the cluster listener lets no
//! connection through whose certificate names no node.

use skidway_model::{Error, ErrorCode, NodeId, Result};
use skidway_tls::Peer;
use tonic::{Request, Status};

use crate::cluster::{self as pb, RaftEnvelope, Sender};
use crate::to_status;

/// A message that says which node has sent it.
pub trait Claim {
    /// `None` in a malformed one, which its handler refuses.
    fn claimed_node(&self) -> Option<u32>;
}

/// The node that the caller's certificate names, if there is one.
#[derive(Clone, Copy, Debug)]
pub struct Certified(Option<NodeId>);

impl From<&Peer> for Certified {
    fn from(peer: &Peer) -> Self {
        Self(peer.node)
    }
}

impl Certified {
    pub fn of<T>(request: &Request<T>) -> Self {
        Self(request.extensions().get::<Peer>().and_then(|peer| peer.node))
    }

    pub fn check(self, message: &impl Claim) -> Result<()> {
        match self.0.zip(message.claimed_node()) {
            Some((certified, claimed)) if certified.0 != claimed => {
                let message = format!("the caller claims to be node {claimed}, and its certificate names {certified}");
                Err(Error::new(ErrorCode::WrongIdentity, message))
            }
            _ => Ok(()),
        }
    }
}

/// A request's message, provided that it is from the node that it says.
pub fn vouched<T: Claim>(request: Request<T>) -> std::result::Result<T, Status> {
    Certified::of(&request).check(request.get_ref()).map_err(to_status)?;
    Ok(request.into_inner())
}

impl Claim for NodeId {
    fn claimed_node(&self) -> Option<u32> {
        Some(self.0)
    }
}

impl Claim for u32 {
    fn claimed_node(&self) -> Option<u32> {
        Some(*self)
    }
}

impl Claim for Option<Sender> {
    fn claimed_node(&self) -> Option<u32> {
        self.as_ref().map(|sender| sender.node_id)
    }
}

impl Claim for Option<RaftEnvelope> {
    fn claimed_node(&self) -> Option<u32> {
        Some(self.as_ref()?.sender.as_ref()?.node)
    }
}

macro_rules! claims {
    ($($message:ident.$field:ident),* $(,)?) => {$(
        impl Claim for pb::$message {
            fn claimed_node(&self) -> Option<u32> {
                self.$field.claimed_node()
            }
        }
    )*};
}

claims! {
    AdministerRequest.sender,
    DescribeQuorumRequest.sender,
    FindProbeRequest.sender,
    HeartbeatRequest.sender,
    QuorumProbeRequest.sender,
    RaftAppendRequest.envelope,
    RaftHandOverRequest.envelope,
    RaftInstallHeader.envelope,
    RaftVoteRequest.envelope,
    ReplicateRequest.sender,
    ReportConfigurationRequest.node_id,
    ReportRequest.sender,
    SecureRequest.sender,
    WatchMetadataRequest.sender,
}
