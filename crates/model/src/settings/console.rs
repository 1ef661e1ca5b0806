//! A node's settings for the web console.

use super::layers::Layers;
use super::{Definition, Kind, Scope};

pub(super) const RECORDS_WITHOUT_LOGIN: Definition = Definition {
    name: "console.records.without.login",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::BOOLEAN,
    default: Some("false"),
    doc: "While logins are off, show records to whoever can open this broker's console.",
};

pub(super) const URL: Definition = Definition {
    name: "console.url",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Text("an http:// or https:// URL"),
    default: None,
    doc: "Where browsers reach this broker's HTTP listener. The other nodes link to it.",
};

pub(super) const HOSTS: Definition = Definition {
    name: "console.hosts",
    scope: Scope::Node,
    aliases: &[],
    kind: Kind::Text("host names, with commas between"),
    default: None,
    doc: "The names under which the console answers, besides IP addresses, localhost and the node's own.",
};

/// The texts are as they were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsoleSettings {
    pub records_without_login: bool,
    /// `None` where nobody set it: then it follows from the HTTP listener.
    pub url: Option<String>,
    pub hosts: Option<String>,
}

impl ConsoleSettings {
    pub(super) fn from_layers(layers: &Layers<'_>) -> Self {
        Self {
            records_without_login: layers.is(&RECORDS_WITHOUT_LOGIN, "true"),
            url: layers.text(&URL).map(str::to_owned),
            hosts: layers.text(&HOSTS).map(str::to_owned),
        }
    }
}
