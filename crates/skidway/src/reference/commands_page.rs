//! Generates docs/commands.md from the help texts.

use std::fs;

use clap::{Arg, Command};

use super::grammar::{choices, commands, own_arguments, spellings};
use super::{in_repository, is_asked_to_rewrite};

const PAGE: &str = "docs/commands.md";
const INTRODUCTION: &str = "\
# Commands and flags

Every command and flag, generated from the program's own help. [The command line](cli.md) explains how they are used.
The options under [`skidway`](#skidway) go before or after any command that talks to a cluster.
";

/// Text for a table's cell or a paragraph, which Markdown must not take for its own.
fn plain(text: &str) -> String {
    let escape = |(index, part): (usize, &str)| match index % 2 {
        0 => part.replace('\\', "\\\\").replace('*', "\\*").replace('<', "\\<"),
        _ => part.to_owned(),
    };
    let parts: Vec<_> = text.split('`').enumerate().map(escape).collect();
    parts.join("`").replace('|', "\\|").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn row(arg: &Arg) -> String {
    let value = match (choices(arg), arg.get_value_names()) {
        _ if !arg.get_action().takes_values() => String::new(),
        (choices, _) if !choices.is_empty() => choices.join("|"),
        (_, Some([name, ..])) => name.to_string(),
        _ => arg.get_id().as_str().to_uppercase(),
    };
    let written = format!("{} {value}", spellings(arg).join(", "));

    let mut meaning = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    let defaults: Vec<_> = arg.get_default_values().iter().map(|value| value.to_string_lossy()).collect();
    if !value.is_empty() && !defaults.is_empty() {
        meaning += &format!(" [default: `{}`]", defaults.join(","));
    }
    if arg.is_required_set() {
        meaning += " (required)";
    }
    if let Some(variable) = arg.get_env() {
        meaning += &format!(" [env: `{}`]", variable.display());
    }
    format!("| {} | {} |\n", plain(&format!("`{}`", written.trim())), plain(&meaning))
}

fn section(words: &str, command: &Command) -> String {
    let level = if words.split(' ').count() > 2 { "###" } else { "##" };
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let rows: String = own_arguments(command).filter(|arg| !arg.is_hide_set()).map(row).collect();
    let table = if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") };
    format!("\n{level} `{words}`\n\n{}.\n{table}", plain(about.trim_end_matches('.')))
}

#[test]
fn the_page_of_commands_is_what_the_help_says() {
    let shown = commands().into_iter().filter(|(_, command)| !command.is_hide_set());
    let page = INTRODUCTION.to_owned() + &shown.map(|(words, it)| section(&words, &it)).collect::<String>();
    if is_asked_to_rewrite("docs") || is_asked_to_rewrite("release") {
        fs::write(in_repository(PAGE), &page).unwrap();
    }
    assert!(
        fs::read_to_string(in_repository(PAGE)).unwrap() == page,
        "{PAGE} is out of date; run `REWRITE=docs cargo test --workspace --lib reference::`"
    );
}

#[test]
fn every_command_and_flag_has_a_help_text() {
    for (words, command) in commands() {
        assert!(command.get_about().is_some(), "{words}");
        own_arguments(&command).for_each(|arg| assert!(arg.get_help().is_some(), "{words} {arg}"));
    }
}
