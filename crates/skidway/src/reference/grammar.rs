//! The command line's grammar as a flat list.

use clap::{Arg, Command, CommandFactory};

use crate::Cli;

/// The root, with everything filled in that clap derives.
pub fn root() -> Command {
    let mut root = Cli::command();
    root.build();
    root
}

/// Every command, hidden ones too, each before its subcommands and after the words that call it.
pub fn commands() -> Vec<(String, Command)> {
    fn walk(words: String, command: &Command) -> Vec<(String, Command)> {
        let subcommands = command.get_subcommands().filter(|it| it.get_name() != "help");
        let below: Vec<_> = subcommands.flat_map(|it| walk(format!("{words} {}", it.get_name()), it)).collect();
        [vec![(words, command.clone())], below].concat()
    }
    walk("skidway".to_owned(), &root())
}

/// Without those that it has from the root, where the client's options are defined.
pub fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help")
}

/// Every way to write a flag, with its dashes. A positional argument has none.
pub fn spellings(arg: &Arg) -> Vec<String> {
    let shorts = arg.get_short().into_iter().chain(arg.get_all_short_aliases().unwrap_or_default());
    let longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
    shorts.map(|short| format!("-{short}")).chain(longs.map(|long| format!("--{long}"))).collect()
}

/// The words that an argument takes, if it takes no others.
pub fn choices(arg: &Arg) -> Vec<String> {
    arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
}
