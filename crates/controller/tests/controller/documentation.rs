//! Holds docs/configuration.md to the table of settings.

use skidway_model::settings::{DEFINITIONS, Definition, Scope, check_cluster_settings, check_topic_settings, names};

const PAGE: &str = include_str!("../../../../docs/configuration.md");

/// The cells of each row in the tables of settings, which are those that end in these columns.
fn rows() -> Vec<Vec<&'static str>> {
    let tables = PAGE.split("| Default | Values | Meaning |").skip(1);
    let rows = tables.flat_map(|table| table.lines().skip(2).take_while(|line| line.starts_with('|')));
    rows.map(|row| row.trim_matches('|').split('|').map(str::trim).collect()).collect()
}

fn code_in(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

#[test]
fn the_page_lists_every_setting_with_its_names_default_range_and_meaning() {
    let rows = rows();
    assert_eq!(rows.len(), DEFINITIONS.len());
    for (row, definition) in rows.iter().zip(DEFINITIONS) {
        let [names @ .., default, values, meaning] = &row[..] else { panic!("{row:?} is too short") };
        let in_order =
            definition.topic_name().into_iter().chain((definition.scope != Scope::OneTopic).then_some(definition.name));
        let in_order: Vec<_> = in_order.chain(definition.aliases.iter().map(|alias| alias.name)).collect();
        assert_eq!(names.iter().flat_map(|cell| code_in(cell)).collect::<Vec<_>>(), in_order);
        assert_eq!((*values, *meaning), (definition.kind.range().as_str(), definition.doc));
        if let Some(expected) = definition.default {
            assert_eq!(stored_form(definition, code_in(default).next().unwrap()), expected, "{}", definition.name);
        }
    }
}

#[test]
fn the_pages_examples_of_files_are_valid() {
    let examples: Vec<_> = PAGE.split("```properties").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let entries = skidway_model::settings::parse_properties(example.as_bytes(), "the example").unwrap();
        let is_flag = |name: &str| PAGE.contains(&format!("| `--{} ", name.replace('.', "-")));
        let settings: Vec<_> = entries.iter().filter(|entry| !is_flag(&entry.name)).collect();
        assert!(settings.iter().all(|entry| names().contains(&entry.name.as_str())), "{settings:?}");
        check_cluster_settings(settings.iter().map(|entry| (entry.name.as_str(), entry.value.as_str()))).unwrap();
    }
}

fn stored_form(definition: &Definition, text: &str) -> String {
    match check_cluster_settings([(definition.name, text)]).or_else(|_| check_topic_settings([(definition.name, text)]))
    {
        Ok(mut checked) => checked.remove(definition.name).unwrap(),
        // A node's own settings are all sizes or counts.
        Err(_) => skidway_model::settings::parse_size(text).map_or(text.to_owned(), |bytes| bytes.to_string()),
    }
}
