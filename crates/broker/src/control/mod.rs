//! The broker's side of the control plane.
//!
//! `search` finds the active controller and registers; `session` heartbeats and receives metadata; `reconcile` tells the
//! replicas of it; `reports` carries what they have to say in return.

mod link;
mod reconcile;
mod reports;
mod search;
mod session;

use std::sync::Arc;

use skidway_model::control::CleanShutdown;
use tokio::sync::watch;

pub use link::ControllerLink;
pub use reports::ReportQueue;
pub use session::note_version;

use crate::node::Node;

pub fn start(node: &Arc<Node>, clean_shutdown: Option<CleanShutdown>) {
    let (received, to_apply) = watch::channel(Arc::default());
    node.spawn(session::run(Arc::clone(node), clean_shutdown, received));
    node.spawn(session::note_versions(Arc::clone(node)));
    node.spawn(reconcile::run(Arc::clone(node), to_apply));
    node.spawn(reports::run(Arc::clone(node)));
    node.spawn(reports::run_removals(Arc::clone(node)));
}
