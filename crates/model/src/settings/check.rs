//! Turns the names and values of one source into a [`SettingMap`], or says what is wrong with them.

use std::collections::BTreeMap;

use super::{Alias, DEFINITIONS, Definition, Scope, SettingMap, clipped, invalid, located, quoted};
use crate::{Error, Result};

/// Below this similarity, the nearest name is no help.
const NEAR_ENOUGH: f64 = 0.5;

/// What the settings are being given to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Topic,
    Cluster,
    Node,
}

impl Target {
    /// The setting's canonical name here, if it can be given here.
    fn name_of(self, definition: &Definition) -> Option<&'static str> {
        match self {
            Self::Topic => definition.topic_name(),
            Self::Cluster => definition.cluster_name(),
            Self::Node => (definition.scope != Scope::OneTopic).then_some(definition.name),
        }
    }
}

/// Checks settings for one topic. They may go by their cluster names too.
pub fn check_topic_settings<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<SettingMap> {
    check(Target::Topic, pairs.into_iter().map(|(name, value)| (name, value, "")))
}

/// Checks settings for the cluster. The defaults for topics may go by their topic names too.
pub fn check_cluster_settings<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<SettingMap> {
    check(Target::Cluster, pairs.into_iter().map(|(name, value)| (name, value, "")))
}

/// The key under which a topic's map holds the setting of that name.
pub fn canonical_topic_name(name: &str) -> Result<&'static str> {
    look_up(Target::Topic, name).map(|found| found.canonical)
}

/// The key under which the cluster's maps hold the setting of that name.
pub fn canonical_cluster_name(name: &str) -> Result<&'static str> {
    look_up(Target::Cluster, name).map(|found| found.canonical)
}

/// Checks (name, value, origin) triples. A value that another name for the same setting outranks is checked too.
pub(super) fn check<'a>(
    target: Target,
    entries: impl Iterator<Item = (&'a str, &'a str, &'a str)>,
) -> Result<SettingMap> {
    let mut ranked = BTreeMap::new();
    for (name, text, origin) in entries {
        let Found { definition, canonical, spelling, rank } =
            look_up(target, name).map_err(|error| located(origin, error))?;
        let refuse = |fault: String| located(origin, invalid(format!("{}{fault}", spelling.name)));
        let value = definition.kind.normalize(text, spelling.scale).map_err(|error| refuse(format!(": {error}")))?;
        if ranked.insert((canonical, rank), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(refuse(" is given twice, with different values; keep one".to_owned()));
        }
    }
    let mut settings = SettingMap::new();
    for ((name, _), value) in ranked {
        settings.entry(name.to_owned()).or_insert(value);
    }
    Ok(settings)
}

struct Found {
    definition: &'static Definition,
    canonical: &'static str,
    spelling: Alias,
    /// The lowest wins.
    rank: usize,
}

fn look_up(target: Target, name: &str) -> Result<Found> {
    let name = name.trim();
    for definition in DEFINITIONS {
        let Some((place, spelling)) = definition.spellings().enumerate().find(|(_, known)| known.name == name) else {
            continue;
        };
        let canonical = target.name_of(definition).ok_or_else(|| misplaced(name, definition))?;
        return Ok(Found { definition, canonical, spelling, rank: if name == canonical { 0 } else { place + 1 } });
    }
    Err(unknown(target, name))
}

fn misplaced(name: &str, definition: &Definition) -> Error {
    invalid(if definition.scope == Scope::Node {
        format!("{name} is a setting of one node; give it to `skidway serve` with --set, or in its --config file")
    } else if definition.scope == Scope::OneTopic {
        format!("{name} is a setting of one topic, and has no default for the cluster; use `skidway topic alter`")
    } else {
        format!("{name} is a setting of the cluster, not of a topic; use `skidway cluster config set`")
    })
}

fn unknown(target: Target, name: &str) -> Error {
    let typed = clipped(name).to_ascii_lowercase();
    let nearest = DEFINITIONS
        .iter()
        .filter(|definition| target.name_of(definition).is_some())
        .flat_map(|definition| definition.spellings().map(move |spelling| (definition, spelling.name)))
        .map(|(definition, known)| (strsim::normalized_damerau_levenshtein(&typed, known), definition, known))
        .filter(|(similarity, ..)| *similarity >= NEAR_ENOUGH)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let advice = match nearest {
        Some((_, definition, known)) => {
            let on_topic = definition.topic_name().filter(|_| target == Target::Topic);
            format!("did you mean {}?", on_topic.unwrap_or(known))
        }
        None => {
            let known: Vec<_> = DEFINITIONS.iter().filter_map(|definition| target.name_of(definition)).collect();
            format!("the settings are {}", known.join(", "))
        }
    };
    invalid(format!("unknown setting {}; {advice}", quoted(name)))
}
