//! What can be typed at `skidway dev`.

use std::io::{self, BufRead, Read};
use std::str::FromStr;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;
use skidway_model::NodeId;

pub const HELP: &str = "\
Type here:
  kill N     crash node N (SIGKILL)         start N    start it again
  stop N     stop it gracefully (SIGTERM)   status     list the nodes
  freeze N   hang it, until `resume N`      quit       stop them all, as Ctrl-C does";

const MAX_LINE_BYTES: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Kill,
    Stop,
    Start,
    Freeze,
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Act(Action, NodeId),
    Status,
    Help,
    Quit,
}

impl FromStr for Instruction {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> anyhow::Result<Self> {
        let line = line.trim_start_matches('\u{feff}').trim();
        let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let action = match (verb, rest) {
            ("status", "") => return Ok(Self::Status),
            ("help" | "?", "") => return Ok(Self::Help),
            ("quit" | "exit", "") => return Ok(Self::Quit),
            ("kill", _) => Action::Kill,
            ("stop", _) => Action::Stop,
            ("start", _) => Action::Start,
            ("freeze", _) => Action::Freeze,
            ("resume", _) => Action::Resume,
            _ => bail!("{line:?} means nothing here; type `help`, and run client commands in another terminal"),
        };
        let id = rest.trim().parse().ok().with_context(|| format!("`{verb}` takes a node's id, as in `{verb} 2`"))?;
        Ok(Self::Act(action, NodeId(id)))
    }
}

/// The lines of standard input, until it ends.
pub fn typed_lines() -> Receiver<String> {
    let (sender, receiver) = sync_channel(0);
    thread::spawn(move || {
        loop {
            // Reading the terminal from the background, as after `skidway dev &`, would suspend this process.
            while tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground != getpgrp()) {
                thread::sleep(Duration::from_millis(250));
            }
            let mut line = Vec::new();
            let length = io::stdin().lock().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
            if length == 0 || sender.send(String::from_utf8_lossy(&line).into_owned()).is_err() {
                return;
            }
        }
    });
    receiver
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_an_instruction_or_says_what_is_missing() {
        assert_eq!(" kill  101\r\n".parse::<Instruction>().unwrap(), Instruction::Act(Action::Kill, NodeId(101)));
        for (line, cause) in [("kill", "node's id"), ("kill -9 1", "node's id"), ("quit 1", "type `help`")] {
            assert!(line.parse::<Instruction>().unwrap_err().to_string().contains(cause), "{line}");
        }
    }
}
