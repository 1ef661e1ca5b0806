//! What the controller and the broker both put on the wire of the audit log's vocabulary.

use skidway_model::metadata::{Actor, SettingChange};

use crate::v1;

impl From<SettingChange> for v1::SettingChange {
    fn from(change: SettingChange) -> Self {
        Self { name: change.name, old_value: change.old, new_value: change.new }
    }
}

impl From<Actor> for v1::Actor {
    fn from(Actor { name, address, verified }: Actor) -> Self {
        Self { name, address, verified }
    }
}

impl From<v1::Actor> for Actor {
    fn from(v1::Actor { name, address, verified }: v1::Actor) -> Self {
        Self { name, address, verified }
    }
}
