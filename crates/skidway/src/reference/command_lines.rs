//! The command lines in the documentation and in the help are ones that the binary takes.
//!
//! One in a block of code must parse. One within a sentence, or with a shell's variable or an `[optional]` part, need
//! not be whole: its commands and flags must exist.

use clap::error::ErrorKind;
use clap::{Command, Parser};

use super::assert_none;
use super::grammar::{commands, root, spellings};
use super::pages::Page;
use crate::Cli;

/// The simple commands of a shell script, each as its words. The name of a file after `>` counts as one more.
fn split(script: &str) -> Vec<Vec<String>> {
    let (mut lines, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let script = script.replace("\\\n", " ").replace(" 2>", " >") + "\n";
    let mut chars = script.chars();
    while let Some(c) = chars.next() {
        match c {
            '\'' | '"' => word.get_or_insert_default().extend(chars.by_ref().take_while(|next| *next != c)),
            ' ' | '\t' => words.extend(word.take()),
            '#' if word.is_none() => {
                chars.find(|next| *next == '\n');
                lines.push(std::mem::take(&mut words));
            }
            '\n' | '|' | '&' | ';' | '<' | '>' | '(' | ')' => {
                words.extend(word.take());
                lines.push(std::mem::take(&mut words));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    lines
}

/// The arguments of each call of the binary.
fn calls(script: &str) -> Vec<Vec<String>> {
    let arguments = |words: Vec<String>| {
        let is_binary = |word: &String| word == "skidway" || word.ends_with("/skidway");
        let is_preamble = |word: &String| word.contains('=') || ["if", "do", "then", "until"].contains(&word.as_str());
        let first = words.iter().position(|word| !is_preamble(word))?;
        let program = match &words[first..] {
            [docker, ..] if docker == "docker" && words.iter().any(|it| it == "exec") => {
                words.iter().position(is_binary)?
            }
            [cargo, run, ..] if cargo == "cargo" && run == "run" && !words.iter().any(|it| it == "-p") => {
                words.iter().position(|word| word == "--")?
            }
            _ => Some(first).filter(|first| is_binary(&words[*first]))?,
        };
        Some(words[program + 1..].to_vec()).filter(|arguments| !arguments.is_empty())
    };
    split(script).into_iter().filter_map(arguments).collect()
}

fn has_flag(command: &Command, flag: &str) -> bool {
    command.get_arguments().flat_map(spellings).any(|spelling| spelling == flag)
}

/// The flag that a word gives, unless it is a value such as `-` or `-5`.
fn flag_in(word: &str) -> Option<&str> {
    let flag = word.trim_matches(['[', ']', '.', ',']).split('=').next()?;
    (flag.starts_with('-') && flag.trim_start_matches('-').starts_with(char::is_alphabetic)).then_some(flag)
}

fn check_names(root: &Command, arguments: &[String]) -> Result<(), String> {
    let (mut command, mut follows_flag) = (root, false);
    for word in arguments {
        let flag = flag_in(word);
        let is_name = word.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        match (flag, command.find_subcommand(word)) {
            (Some(flag), _) if !has_flag(command, flag) => return Err(format!("there is no {flag}")),
            (None, Some(subcommand)) => command = subcommand,
            (None, None) if is_name && command.has_subcommands() && !follows_flag => {
                return Err(format!("there is no command {word}"));
            }
            _ => {}
        }
        follows_flag = flag.is_some();
    }
    Ok(())
}

fn check_whole(root: &Command, arguments: &[String]) -> Result<(), String> {
    if arguments.iter().any(|word| word.contains(['$', '[']) || word.ends_with("...")) {
        return check_names(root, arguments);
    }
    match Cli::try_parse_from(["skidway"].into_iter().chain(arguments.iter().map(String::as_str))) {
        Err(error) if !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) => {
            Err(error.to_string().lines().take(2).collect())
        }
        _ => Ok(()),
    }
}

fn faults(page: &Page) -> Vec<String> {
    let scripts = page.blocks.iter().filter_map(|(language, code)| match language.as_str() {
        "" | "sh" | "bash" => Some(code.clone()),
        "console" => Some(code.lines().filter_map(|line| line.strip_prefix("$ ")).collect::<Vec<_>>().join("\n")),
        _ => None,
    });
    let root = root();
    // The pages leave the binary's name out where a command's own says enough.
    let completed = |span: &String| match span.split_once(' ') {
        Some((first, _)) if root.find_subcommand(first).is_some() => format!("skidway {span}"),
        _ => span.clone(),
    };
    let whole = scripts.flat_map(|script| calls(&script)).map(|call| (check_whole(&root, &call), call));
    let partial = page.spans.iter().flat_map(|span| calls(&completed(span)));
    let verdicts = whole.chain(partial.map(|call| (check_names(&root, &call), call)));
    verdicts.filter_map(|(it, call)| Some(page.fault(format!("skidway {}: {}", call.join(" "), it.err()?)))).collect()
}

#[test]
fn every_command_line_in_the_documentation_is_valid() {
    assert_none(&Page::all().iter().flat_map(faults).collect::<Vec<_>>());
}

#[test]
fn every_example_in_the_help_is_valid() {
    let examples = |(words, command): (String, Command)| {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let indented: Vec<_> = help.lines().filter(|line| line.starts_with("  ")).collect();
        Page { path: words.into(), blocks: vec![(String::new(), indented.join("\n"))], ..Page::default() }
    };
    assert_none(&commands().into_iter().map(examples).flat_map(|page| faults(&page)).collect::<Vec<_>>());
}

#[test]
fn the_manual_covers_every_command_and_names_no_flag_that_does_not_exist() {
    let (manual, commands) = (Page::read("docs/cli.md"), commands());
    let leaves = commands.iter().filter(|(_, command)| !command.is_hide_set() && !command.has_subcommands());
    let is_covered = |words: &str| {
        let name = words.trim_start_matches("skidway ");
        manual.text.contains(words) || manual.spans.iter().any(|span| span.starts_with(name))
    };
    let missing = leaves.filter(|(words, _)| !is_covered(words)).map(|(words, _)| format!("it lacks `{words}`"));
    let flags = manual.spans.iter().filter_map(|span| flag_in(span.split(' ').next()?));
    let unknown = flags.filter(|flag| !commands.iter().any(|(_, command)| has_flag(command, flag)));
    let faults = missing.chain(unknown.map(|flag| format!("no command has {flag}")));
    assert_none(&faults.map(|fault| manual.fault(fault)).collect::<Vec<_>>());
}

#[test]
fn a_wrong_command_line_is_found_wherever_it_stands() {
    for (text, is_valid) in [
        ("```sh\necho 'a | b' | skidway produce t -K : > out  # it's fine\n```", true),
        ("`skidway topic create` and `skidway --user ada topic list [--all]`", true),
        ("```sh\ntrue # it's\nA=1 skidway topic create\n```", false),
        ("```sh\ndocker compose exec broker-1 skidway topic \\\n  lost\n```", false),
        ("```console\n$ skidway consume t -o never\n```", false),
        ("    cargo run --release -- dev --brokers none", false),
        ("`skidway topic make`", false),
        ("`topic list --every`", false),
    ] {
        assert_eq!(faults(&Page::parse(text)).is_empty(), is_valid, "{text}");
    }
}
