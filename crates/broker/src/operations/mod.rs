//! What a listener outside this crate may ask of a broker.
//!
//! These are the calls that the gRPC services make, so every rule is kept in one place. Those of `records` and
//! `groups` are not forwarded: a partition that is led elsewhere gives `NotLeader`, and so does a group that is
//! coordinated elsewhere. Those of `reads` are.
//!
//! Each call is checked against the login that the [`Operations`] acts for, and listings are filtered by it.

mod admin;
mod groups;
mod logins;
mod reads;
mod records;

use std::sync::Arc;

use skidway_access::Principal;
pub use skidway_access::{Action, Exchange, Login, Mechanism, Resource};
use skidway_model::metadata::Metadata;
use skidway_model::{NodeId, Result};

pub use self::admin::{Admin, LogDirectory};
pub use self::records::{PendingWrite, Written};
use crate::Broker;
use crate::node::Node;

#[derive(Clone)]
pub struct Operations(Arc<Node>, Principal);

impl Broker {
    /// For a caller who has not logged in, and so is refused everything while logins are on.
    pub fn operations(&self) -> Operations {
        Operations(Arc::clone(&self.0), self.0.gate.principal(None))
    }
}

impl Operations {
    pub fn node_id(&self) -> NodeId {
        self.0.id
    }

    /// Fails until the broker has joined its cluster, and once it has stopped.
    ///
    /// Nothing is left out of it, so whoever answers from it asks [`Self::may`] or [`Self::sees`] first.
    pub fn metadata(&self) -> Result<Arc<Metadata>> {
        self.0.metadata()
    }

    pub fn issue_producer_id(&self) -> Result<i64> {
        self.may(Action::Write, Resource::SomeTopic)?;
        self.0.issue_producer_id()
    }
}
