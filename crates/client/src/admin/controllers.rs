//! Changing the controllers, and finalizing an upgrade.

use std::sync::Arc;

use skidway_proto::v1;
pub use skidway_proto::v1::{
    ChangeControllersResponse as ControllerPlan, ControllersChanged, FinalizeUpgradeResponse as Upgrade, FormatRaised,
    NodeVersions, VersionRange,
};

use super::Admin;
use crate::routing::{Effect, Link};
use crate::{Error, ErrorCode, Result};

/// Controllers to add and to remove, in one change. Do both to replace one.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ControllerChange(v1::ChangeControllersRequest);

impl ControllerChange {
    /// A change that does nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the running controller whose cluster listener is at `address`.
    pub fn joining(mut self, id: u32, address: impl Into<String>) -> Self {
        self.0.add.insert(id, address.into());
        self
    }

    /// Removes a controller, which may be down or the active one.
    pub fn leaving(mut self, id: u32) -> Self {
        self.0.remove.push(id);
        self
    }
}

impl Admin {
    /// Begins a change, which the cluster then completes by itself. It is done when
    /// [`describe_cluster`](Self::describe_cluster) no longer has `controllers_changing` set.
    pub async fn change_controllers(&self, change: ControllerChange) -> Result<ControllerPlan> {
        let request = v1::ChangeControllersRequest { dry_run: self.dry_run, ..change.0 };
        call!(self, self.effect(Effect::Repeatable), change_controllers(request))
    }

    /// Gives up the change of controllers that is under way, and says whether there was one.
    pub async fn cancel_controller_change(&self) -> Result<bool> {
        if self.dry_run {
            return Err(Error::new(ErrorCode::InvalidRequest, "cancelling a change of controllers has no dry run"));
        }
        Ok(call!(self, Effect::Repeatable, cancel_controller_change(v1::CancelControllerChangeRequest {}))?.cancelled)
    }

    /// Raises the format level, to `level` or else as far as every node allows. This cannot be undone.
    pub async fn finalize_upgrade(&self, level: Option<u32>) -> Result<Upgrade> {
        let request = v1::FinalizeUpgradeRequest { format_level: level, dry_run: self.dry_run };
        call!(self, self.effect(Effect::Repeatable), finalize_upgrade(request))
    }
}
