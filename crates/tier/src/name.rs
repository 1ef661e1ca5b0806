//! The names of a partition's objects: `EPOCH-NUMBER.KIND`. A leader epoch has one writer, which uses no number twice, so
//! no object is ever overwritten.

use std::fmt;

use skidway_model::LeaderEpoch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Part,
    Page,
    Manifest,
}

impl Kind {
    fn suffix(self) -> &'static str {
        match self {
            Self::Part => "part",
            Self::Page => "page",
            Self::Manifest => "manifest",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub(crate) epoch: LeaderEpoch,
    pub(crate) number: u64,
    pub(crate) kind: Kind,
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let (stem, suffix) = text.split_once('.')?;
        let (epoch, number) = stem.split_once('-')?;
        let kind = [Kind::Part, Kind::Page, Kind::Manifest].into_iter().find(|kind| kind.suffix() == suffix)?;
        Some(Self { epoch: LeaderEpoch(epoch.parse().ok()?), number: number.parse().ok()?, kind })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}-{:012}.{}", self.epoch.0, self.number, self.kind.suffix())
    }
}
