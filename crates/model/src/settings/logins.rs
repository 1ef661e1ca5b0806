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

pub(super) const ADMIN_USER: Definition = Definition {
    name: "logins.admin.user",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Text("a user's name"),
    default: Some("admin"),
    doc: "The administrator that a controller creates while the cluster has none.",
};

pub(super) const ADMIN_PASSWORD_FILE: Definition = Definition {
    name: "logins.admin.password.file",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Text("a file's path"),
    default: None,
    doc: "Holds that administrator's password, and implies logins.required.",
};
