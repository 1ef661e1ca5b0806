//! Nothing that a release had may vanish: no command, flag, choice, variable, setting or metric.
//!
//! The settings' defaults count too. A topic stores only what was set on it, so a new default would change the
//! retention or the durability of the topics that exist.

use std::collections::BTreeSet;
use std::fs;

use skidway_model::settings::DEFINITIONS;

use super::grammar::{choices, commands, own_arguments, spellings};
use super::pages::Page;
use super::{assert_none, in_repository, is_asked_to_rewrite};
use crate::serve::environment::{names_by_variable, other_variables};

const RELEASES: &str = "tests/releases";
const FILE: &str = "interface.txt";

fn interface() -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (words, command) in commands() {
        lines.insert(format!("command {words}"));
        for arg in own_arguments(&command).filter(|arg| !arg.is_hide_set()) {
            let position = arg.get_index().map(|index| format!("#{index}"));
            for name in spellings(arg).into_iter().chain(position) {
                lines.insert(format!("argument {words} {name}"));
                lines.extend(choices(arg).iter().map(|choice| format!("choice {words} {name} {choice}")));
            }
        }
    }
    let variables = names_by_variable().into_keys().chain(other_variables());
    lines.extend(variables.map(|name| format!("variable {name}")));
    for definition in DEFINITIONS {
        lines.extend(definition.spellings().map(|alias| format!("setting {}", alias.name)));
        lines.extend(definition.default.map(|value| format!("default {} {value}", definition.name)));
    }
    // The cluster tests hold this page to what the nodes export.
    let metrics = Page::read("docs/metrics.md");
    let names = metrics.rows().flat_map(|row| row[0].split('`').skip(1).step_by(2));
    lines.extend(names.map(|name| format!("metric {name}")));
    lines
}

#[test]
fn everything_that_a_release_had_is_still_there() {
    let current = interface();
    if is_asked_to_rewrite("release") {
        let text: String = current.iter().flat_map(|line| [line.as_str(), "\n"]).collect();
        fs::write(in_repository(RELEASES).join(env!("CARGO_PKG_VERSION")).join(FILE), text).unwrap();
    }
    let releases: Vec<_> = fs::read_dir(in_repository(RELEASES)).unwrap().map(|entry| entry.unwrap()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let released = fs::read_to_string(release.path().join(FILE)).unwrap();
        let gone = released.lines().filter(|line| !current.contains(*line));
        assert_none(&gone.map(|line| format!("{} had: {line}", release.file_name().display())).collect::<Vec<_>>());
    }
}
