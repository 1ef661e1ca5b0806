//! The settings of logins. All are the node's own, so none reaches the metadata or a listing.

use super::{Definition, Kind, Scope};

pub(super) const REQUIRED: Definition = Definition {
    name: "logins.required",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::BOOLEAN,
    default: Some("false"),
    doc: "Serve nobody without a login. A controller also turns logins on for the cluster.",
};
