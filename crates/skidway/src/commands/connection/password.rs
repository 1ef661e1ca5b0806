//! Getting a password: from a file, stdin, a variable or the terminal. Never from an argument, which others can see.

use std::env::{self, VarError};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};
use skidway_access::password_in_file;

use crate::commands::terminal::escape;

pub const VARIABLE: &str = "SKIDWAY_PASSWORD";
pub const NEW_VARIABLE: &str = "SKIDWAY_NEW_PASSWORD";

/// The longest password in UTF-16 fits, and so does the longest line of a terminal.
const MAX_BYTES: usize = 4096;
const STDIN: &str = "-";
const TERMINAL: &str = "/dev/tty";

pub fn in_variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8"),
        value => Ok(value.ok().filter(|password| !password.is_empty())),
    }
}

pub fn read_file(path: &Path) -> Result<String> {
    if path == Path::new(STDIN) {
        ensure!(!io::stdin().is_terminal(), "stdin is a terminal, which would show the password; leave the option out");
        return read(io::stdin()).context("cannot read a password from stdin");
    }
    let password = File::open(path).map_err(Into::into).and_then(read);
    password.with_context(|| format!("cannot read a password from {}", path.display()))
}

fn read(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "it has over {MAX_BYTES} bytes, too many for a password");
    Ok(password_in_file(&bytes)?)
}

/// The password to give to a user.
pub fn new_for(user: &str, file: Option<&Path>) -> Result<String> {
    if let Some(file) = file {
        return read_file(file);
    }
    if let Some(password) = in_variable(NEW_VARIABLE)? {
        return Ok(password);
    }
    if !io::stdin().is_terminal() {
        let what = format!("cannot read the new password from stdin (or give --new-password-file or {NEW_VARIABLE})");
        return read(io::stdin()).context(what);
    }
    let password = prompt(&format!("New password of {user}"))?;
    ensure!(prompt("The same again")? == password, "the two passwords differ; nothing was changed");
    Ok(password)
}

/// Whether a person is watching. Stdin may be taken by records.
pub fn can_prompt() -> bool {
    io::stderr().is_terminal() && File::open(TERMINAL).is_ok()
}

pub fn prompt(question: &str) -> Result<String> {
    let terminal = File::options().read(true).write(true).open(TERMINAL);
    ask(&terminal.context("there is no terminal to ask for a password on")?, question)
}

/// Reads a line without showing it. Ctrl-C ends the line instead of the process, which would leave the echo off.
fn ask(mut terminal: &File, question: &str) -> Result<String> {
    let usual = tcgetattr(terminal)?;
    let (mut quiet, interrupt) = (usual.clone(), usual.special_codes[SpecialCodeIndex::VINTR]);
    quiet.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    quiet.local_modes.insert(LocalModes::ICANON);
    quiet.special_codes[SpecialCodeIndex::VEOL] = interrupt;
    tcsetattr(terminal, OptionalActions::Drain, &quiet)?;

    let mut line = [0; MAX_BYTES];
    let length = write!(terminal, "{}: ", escape(question.as_bytes())).and_then(|()| terminal.read(&mut line));
    tcsetattr(terminal, OptionalActions::Now, &usual)?;
    writeln!(terminal)?;
    match line[..length?].strip_suffix(b"\n") {
        Some([]) | None => bail!("no password was given"),
        Some(password) => Ok(str::from_utf8(password).context("the password is not UTF-8")?.to_owned()),
    }
}
