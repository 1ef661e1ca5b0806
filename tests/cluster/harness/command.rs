//! Running the binary as a user does. Output goes to files and input through a thread, so no full pipe blocks a test.

use std::io::Write;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::eventually;

/// The binary with these words as arguments, and neither the caller's `SKIDWAY_` variables nor the caller's profile.
pub fn skidway(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args(words.split_whitespace()).env_remove("RUST_LOG");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SKIDWAY_")) {
        command.env_remove(name);
    }
    command.env("SKIDWAY_PROFILE", "/dev/null");
    command
}

/// A running command. Dropping it kills it.
pub struct Process {
    child: Child,
    description: String,
    input: Option<Sender<Vec<u8>>>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let (input, chunks) = channel::<Vec<u8>>();
        thread::spawn(move || chunks.iter().try_for_each(|chunk| stdin.write_all(&chunk)));
        let description = format!("{:?}", command.get_args().collect::<Vec<_>>());
        Self { child, description, input: Some(input), stdout, stderr }
    }

    /// Queues input. If the command has stopped reading, its exit status tells why.
    pub fn send(&self, bytes: &[u8]) {
        self.input.as_ref().expect("the input is closed").send(bytes.to_vec()).ok();
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits for a condition on what the command has printed, and fails early if the command ends without meeting it.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        let observe = || (self.child.try_wait().unwrap(), condition(self));
        let (exit, is_met) = eventually(what, observe, |(exit, is_met)| *is_met || exit.is_some());
        assert!(is_met, "{} ended ({exit:?}) before {what}", self.description);
    }

    /// Waits until either stream holds the text.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |process| process.stdout().contains(text) || process.stderr().contains(text));
    }

    #[track_caller]
    pub fn wait_for_lines(&mut self, count: usize) {
        self.wait_until(&format!("{count} lines of output"), |process| process.stdout().lines().count() >= count);
    }

    /// Ends the input, and waits for the exit.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.close_input();
        self.wait()
    }

    /// Waits for the exit, with the input still open.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let what = format!("the end of {}", self.description);
        let status = eventually(&what, || self.child.try_wait().unwrap(), Option::is_some).unwrap();
        let (stdout, stderr) = (fs::read(&self.stdout).unwrap(), self.stderr());
        Outcome { description: self.description.clone(), status, stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if thread::panicking() {
            let stdout = self.stdout();
            let end = &stdout[stdout.floor_char_boundary(stdout.len().saturating_sub(3000))..];
            eprintln!("--- {}\n{end}\n{}", self.description, self.stderr());
        }
    }
}

/// What a command that has ended left behind.
#[must_use]
pub struct Outcome {
    description: String,
    status: ExitStatus,
    stdout: Vec<u8>,
    stderr: String,
}

impl Outcome {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> Vec<u8> {
        assert!(self.status.success(), "{} failed ({}):\n{}", self.description, self.status, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.ok()).unwrap()
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_slice(&self.ok()).unwrap()
    }

    /// Checks for a failure, with a message that names the cause.
    #[track_caller]
    pub fn fails(self, cause: &str) {
        self.exits(&[1], cause);
    }

    /// The same, for wrong usage.
    #[track_caller]
    pub fn fails_as_misuse(self, cause: &str) {
        self.exits(&[2], cause);
    }

    /// The same, for bad input that the command or the cluster may be the one to turn down.
    #[track_caller]
    pub fn refuses(self, cause: &str) {
        self.exits(&[1, 2], cause);
    }

    #[track_caller]
    fn exits(self, codes: &[i32], cause: &str) {
        let Self { description, status, stderr, .. } = self;
        let has_code = status.code().is_some_and(|code| codes.contains(&code));
        assert!(
            has_code && stderr.contains(cause),
            "{description} should exit {codes:?} with {cause:?}: {status}\n{stderr}"
        );
    }
}

/// One field of each row in a command's JSON.
pub fn column(rows: &serde_json::Value, field: &str) -> Vec<serde_json::Value> {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}
