//! The documentation's flags of `serve`, and its variables, in both directions. The controller's tests do the settings.

use std::collections::{BTreeMap, BTreeSet};

use super::assert_none;
use super::grammar::{own_arguments, root};
use super::pages::Page;
use crate::serve::environment::{names_by_variable, other_variables};

/// The suites read this one, and the binary does not.
const BINARY_UNDER_TEST: &str = "SKIDWAY_BIN";

#[test]
fn the_table_of_a_nodes_flags_has_each_with_its_default() {
    let root = root();
    let shown = own_arguments(root.find_subcommand("serve").unwrap()).filter(|arg| !arg.is_hide_set());
    let in_help = shown.map(|arg| {
        let help = arg.get_help().unwrap().to_string();
        let default = match help.split_once("[default: ") {
            Some((_, default)) => default.trim_end_matches(']'),
            None if help.ends_with("(required)") => "required",
            None => "none",
        };
        (format!("--{}", arg.get_long().unwrap()), default.to_owned())
    });

    let page = Page::read("docs/configuration.md");
    let table = page.rows().skip_while(|row| row[..] != ["Flag", "Default", "Meaning"]).skip(2);
    let in_page = table
        .take_while(|row| row[0].starts_with("`--"))
        .map(|row| (row[0].trim_matches('`').split(' ').next().unwrap().to_owned(), row[1].replace('`', "")));
    assert_eq!(in_page.collect::<BTreeMap<_, _>>(), in_help.collect::<BTreeMap<_, _>>());
}

#[test]
fn every_documented_variable_is_read_and_every_one_that_is_read_is_documented() {
    let (pages, of_nodes, others) = (Page::all(), names_by_variable(), other_variables());
    let mut documented = BTreeSet::new();
    let mut faults = Vec::new();
    for page in &pages {
        let words = page.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| word.starts_with("SKIDWAY_") && !word.ends_with('_')) {
            documented.insert(name);
            if !of_nodes.contains_key(name) && !others.iter().any(|it| it == name) && name != BINARY_UNDER_TEST {
                faults.push(page.fault(format_args!("nothing reads {name}")));
            }
        }
    }
    // A node's variables follow from the names of its flags and settings.
    let missing = others.iter().filter(|name| !documented.contains(name.as_str()));
    faults.extend(missing.map(|name| format!("no page has {name}")));
    assert_none(&faults);
}
