//! What a release can speak and read, and whether that fits a cluster.
//!
//! Two numbers let releases be mixed. The *protocol version* covers what nodes say to each other and then forget, and is
//! the highest that they all speak. The *format level* covers all that is stored. It stands in the metadata and rises
//! only on an operator's word, so until then every node can go back to the release before.
//!
//! Nothing but [`Versions::current`] knows this release's ranges, so that tests can play any other.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, NodeId, Result};

/// The format levels that this release reads and writes.
pub const FORMATS: Span = Span { min: 1, max: 1 };
const PROTOCOLS: Span = Span { min: 1, max: 1 };

/// A set of stored formats. Those of a level may be written once the cluster has finalized it, and not before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FormatLevel(pub u32);

impl Default for FormatLevel {
    fn default() -> Self {
        Self(1)
    }
}

impl fmt::Display for FormatLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The numbers from `min` to `max`, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub min: u32,
    pub max: u32,
}

impl Span {
    pub fn contains(self, number: u32) -> bool {
        (self.min..=self.max).contains(&number)
    }

    /// The highest number that is in all of `spans`.
    pub fn highest_common(spans: impl IntoIterator<Item = Self>) -> Option<u32> {
        let common = spans.into_iter().reduce(|a, b| Self { min: a.min.max(b.min), max: a.max.min(b.max) })?;
        (common.min <= common.max).then_some(common.max)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min == self.max { self.min.fmt(f) } else { write!(f, "{}-{}", self.min, self.max) }
    }
}

/// What one node runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    /// Only for people: nothing is decided by it.
    pub release: String,
    pub protocols: Span,
    pub formats: Span,
}

impl Versions {
    pub fn current() -> Self {
        Self { release: env!("CARGO_PKG_VERSION").to_owned(), protocols: PROTOCOLS, formats: FORMATS }
    }

    /// Fails unless `node`, which runs this, can be in a cluster that has finalized `level`.
    pub fn check_format(&self, node: NodeId, level: FormatLevel) -> Result<()> {
        let Self { release, formats, .. } = self;
        if formats.contains(level.0) {
            return Ok(());
        }
        let remedy = if level.0 > formats.max {
            "run a newer Skidway on it; a finalized upgrade cannot be rolled back"
        } else {
            "run an older Skidway on it until `skidway cluster upgrade` has raised the level"
        };
        let message = format!(
            "the cluster is at format level {level}, and node {node} runs Skidway {release}, which supports level \
             {formats}: {remedy}"
        );
        Err(Error::new(ErrorCode::UnsupportedVersion, message))
    }

    /// Fails unless `node`, which runs this, can talk to `peer`, which runs `theirs`.
    pub fn check_protocol(&self, node: NodeId, peer: NodeId, theirs: &Self) -> Result<()> {
        if Span::highest_common([self.protocols, theirs.protocols]).is_some() {
            return Ok(());
        }
        let message = format!(
            "node {node} (Skidway {}) speaks protocol version {}, and node {peer} (Skidway {}) version {}: they share \
             none; upgrade through a release that speaks both",
            self.release, self.protocols, theirs.release, theirs.protocols
        );
        Err(Error::new(ErrorCode::UnsupportedVersion, message))
    }
}
