//! Talking to a person: questions, warnings, progress, signals, and text that cannot take over their terminal.

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use crate::serve::stop_signal as interruption;

/// Whether a terminal would act on this character, or reorder the text around it, instead of showing it.
pub fn is_hazard(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Any bytes as one line of harmless text.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                _ if !is_hazard(c) => text.push(c),
                _ if c.is_ascii() => text.extend((c as u8).escape_ascii().map(char::from)),
                _ => text.extend(c.escape_unicode()),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Writes a diagnostic. It may quote a user's data or a server's words, so only its line breaks are kept as they are.
pub fn tell(message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(|line| escape(line.as_bytes())).collect();
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

pub fn warn(message: impl Display) {
    tell(format_args!("warning: {message}"));
}

/// The flag of every command that destroys data.
#[derive(Args, Debug)]
pub struct Consent {
    /// Do not ask for confirmation (required without a terminal)
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// Says what is about to be lost, and succeeds only if the user agrees.
    pub fn obtain(&self, loss: &str) -> Result<()> {
        if self.yes {
            tell(loss);
            return Ok(());
        }
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            bail!("{loss}\n  there is no terminal to ask on, so nothing was changed; pass --yes to go ahead");
        }
        tell(loss);
        write!(io::stderr(), "Go ahead? [y/N] ")?;
        if !agrees(io::stdin().lock()).context("cannot read the answer")? {
            bail!("not confirmed; nothing was changed");
        }
        Ok(())
    }
}

fn agrees(mut input: impl BufRead) -> io::Result<bool> {
    let mut answer = String::new();
    input.read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A count of bytes on stderr, drawn only on a terminal, and cleared when it is dropped.
pub fn progress(activity: &'static str, total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes}/{total_bytes} {decimal_bytes_per_sec}"),
        None => (ProgressBar::no_length(), "{msg} {bytes} {decimal_bytes_per_sec} {elapsed}"),
    };
    draw(bar, template, activity)
}

/// The same for a count of things that are done.
pub fn tally(activity: &'static str, total: u64) -> ProgressBar {
    draw(ProgressBar::new(total), "{msg} {wide_bar} {pos}/{len} {elapsed}", activity)
}

fn draw(bar: ProgressBar, template: &str, activity: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is fixed");
    let bar = bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey_and_nothing_else() {
        assert_eq!(escape("naïve \"日本\"\t\\".as_bytes()), "naïve \"日本\"\t\\");
        assert_eq!(escape(b"\x1b[2J\r\n\x7f\xff"), r"\x1b[2J\r\n\x7f\xff");
        assert_eq!(escape("\u{9b}\u{202e}".as_bytes()), r"\u{9b}\u{202e}");
    }

    #[test]
    fn only_yes_is_consent() {
        for (answer, expected) in
            [("y\n", true), (" YES\r\n", true), ("\n", false), ("", false), ("yesterday\n", false)]
        {
            assert_eq!(agrees(answer.as_bytes()).unwrap(), expected, "{answer:?}");
        }
    }
}
