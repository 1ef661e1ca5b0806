//! One child `skidway serve`.
//!
//! The child has a process group of its own, so Ctrl-C at the terminal reaches only the parent, which then stops the
//! nodes in order. Its standard input is a pipe from the parent, and it exits when that closes: so it dies with the
//! parent, even a parent that is killed. (A frozen child is then sent SIGHUP by the system, as an orphaned group.)

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::net::SocketAddr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use skidway_model::NodeId;

use super::ports::{Addresses, check_free};
use super::{POLL_INTERVAL, Plan, http_get};

/// Well above a node's own bound on a graceful stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const LOG_TAIL_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Controller,
    Broker,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Controller => "controller",
            Self::Broker => "broker",
        }
    }
}

/// What the parent last did to a node, or learnt of it from [`Node::poll_exit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Down,
    Running,
    Frozen,
}

/// A node of a local cluster, running or not. It displays as `broker 2`.
pub struct Node {
    id: NodeId,
    role: Role,
    addresses: Addresses,
    program: PathBuf,
    arguments: Vec<OsString>,
    working_dir: PathBuf,
    data_dir: PathBuf,
    log_path: PathBuf,
    /// Where the latest run begins in the log.
    log_start: u64,
    child: Option<Child>,
    is_frozen: bool,
}

impl Node {
    pub(super) fn new(plan: &Plan, id: NodeId, addresses: Addresses, controllers: &str) -> Self {
        let role = if addresses.client.is_some() { Role::Broker } else { Role::Controller };
        let data_dir = plan.data_dir.join(format!("{}-{id}", role.name()));

        let mut arguments = vec![OsString::from("serve")];
        let mut flag = |name: &str, value: &dyn AsRef<OsStr>| arguments.extend([name.into(), value.into()]);
        flag("--node-id", &id.to_string());
        flag("--roles", &role.name());
        flag("--data-dir", &data_dir);
        flag("--controllers", &controllers);
        if let Some(client) = addresses.client {
            flag("--listen", &client.to_string());
        }
        if let Some(kafka) = addresses.kafka {
            flag("--kafka-listen", &kafka.to_string());
        }
        flag("--cluster-listen", &addresses.cluster.to_string());
        flag("--http-listen", &addresses.http.to_string());
        for setting in &plan.settings {
            flag("--set", setting);
        }

        let (program, log_path) = (plan.program.clone(), data_dir.with_extension("log"));
        Self {
            id,
            role,
            addresses,
            program,
            arguments,
            working_dir: ".".into(),
            data_dir,
            log_path,
            log_start: 0,
            child: None,
            is_frozen: false,
        }
    }

    /// Gives the node more arguments, from its next start on.
    pub fn add_arguments(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) {
        self.arguments.extend(arguments.into_iter().map(Into::into));
    }

    /// Runs the node in `dir`, from its next start on. Relative paths in its arguments then start from there.
    pub fn set_working_dir(&mut self, dir: &Path) {
        self.working_dir = dir.to_owned();
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn client_address(&self) -> Option<SocketAddr> {
        self.addresses.client
    }

    pub fn kafka_address(&self) -> Option<SocketAddr> {
        self.addresses.kafka
    }

    pub fn cluster_address(&self) -> SocketAddr {
        self.addresses.cluster
    }

    pub fn http_address(&self) -> SocketAddr {
        self.addresses.http
    }

    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    pub fn log_path(&self) -> &Path {
        &self.log_path
    }

    /// The arguments with which `skidway` runs this node, as a shell reads them.
    pub fn command_line(&self) -> String {
        self.arguments.iter().map(|argument| shell_word(argument)).collect::<Vec<_>>().join(" ")
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    pub fn state(&self) -> State {
        match self.child {
            None => State::Down,
            Some(_) if self.is_frozen => State::Frozen,
            Some(_) => State::Running,
        }
    }

    /// Asks the node's `/readyz`; the error says why it is not ready.
    pub fn readiness(&self) -> Result<()> {
        let (status, body) = http_get(self.addresses.http, "/readyz")?;
        ensure!(status == 200, "{}", body.trim());
        Ok(())
    }

    /// Waits until the node is ready, and gives the reason if it is not by the timeout or when `is_cancelled`. An exit
    /// is an error that quotes the node's log.
    pub fn wait_ready(&mut self, timeout: Duration, is_cancelled: impl Fn() -> bool) -> Result<Option<String>> {
        let deadline = Instant::now() + timeout;
        loop {
            self.check_alive()?;
            match self.readiness() {
                Ok(()) => return Ok(None),
                Err(reason) if Instant::now() > deadline || is_cancelled() => return Ok(Some(format!("{reason:#}"))),
                Err(_) => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }

    /// Fails, with the end of the node's log, if it has exited since it was last looked at.
    pub fn check_alive(&mut self) -> Result<()> {
        match self.poll_exit() {
            Some(status) => {
                bail!("{self} has ended ({status}); {} says:\n{}", self.log_path.display(), self.log_tail(5))
            }
            None => Ok(()),
        }
    }

    /// The node would find this out itself, but meanwhile whoever has the port could answer in its place.
    pub(super) fn check_ports(&self) -> Result<()> {
        for address in self
            .addresses
            .client
            .into_iter()
            .chain(self.addresses.kafka)
            .chain([self.addresses.cluster, self.addresses.http])
        {
            check_free(address).map_err(|error| match error.kind() {
                io::ErrorKind::AddrInUse => anyhow!(
                    "{self} cannot listen on {address}: the port is already in use; \
                     stop the cluster or program that has it, or choose other ports with --base-port"
                ),
                _ => anyhow!("{self} cannot listen on {address}: {error}"),
            })?;
        }
        Ok(())
    }

    /// Starts the process, and does not wait for it to be ready.
    pub fn start(&mut self) -> Result<()> {
        self.start_with(None)
    }

    /// `flag` holds for this run alone.
    pub(super) fn start_with(&mut self, flag: Option<&str>) -> Result<()> {
        if let Some(pid) = self.pid() {
            bail!("{self} is already running, as process {pid}");
        }
        self.check_ports()?;
        let log = self.open_log().with_context(|| format!("cannot write {}", self.log_path.display()))?;
        let child = Command::new(&self.program)
            .args(&self.arguments)
            .arg("--exit-with-stdin")
            .args(flag)
            .current_dir(&self.working_dir)
            // These are meant for a node that is started by hand, and would give all of ours one address.
            .env_remove("SKIDWAY_ADVERTISE")
            .env_remove("SKIDWAY_CLUSTER_ADVERTISE")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {} for {self}", self.program.display()))?;
        self.child = Some(child);
        self.is_frozen = false;
        Ok(())
    }

    fn open_log(&mut self) -> io::Result<File> {
        self.log_path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let log = File::options().create(true).append(true).open(&self.log_path)?;
        self.log_start = log.metadata()?.len();
        Ok(log)
    }

    /// Sends SIGKILL, and returns when the process is gone.
    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.child.take().map(|mut child| child.wait()).transpose()?;
        Ok(())
    }

    /// Asks for a graceful stop, for which [`Self::wait_stopped`] waits.
    pub fn terminate(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        self.resume()
    }

    /// Waits for a node that was asked to stop, and kills it if it will not. Any exit but a clean one is an error.
    pub fn wait_stopped(&mut self) -> Result<()> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.child.is_some() {
            if let Some(status) = self.poll_exit() {
                // The signal itself ends only a process that has yet to set its handler, and so has touched nothing.
                let is_clean = status.success() || status.signal() == Some(Signal::TERM.as_raw());
                ensure!(is_clean, "{self} did not stop cleanly ({status}):\n{}", self.log_tail(5));
            } else if Instant::now() > deadline {
                self.kill()?;
                bail!("{self} had not stopped after {} s, and was killed", STOP_TIMEOUT.as_secs());
            } else {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    }

    /// Sends SIGSTOP: to its peers, the node is a machine that hangs.
    pub fn freeze(&mut self) -> Result<()> {
        self.signal(Signal::STOP)?;
        self.is_frozen = true;
        // On a busy machine some threads run on well after the signal is sent.
        if let Some(child) = &self.child {
            let halted = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(Pid::from_child(child)), halted).with_context(|| format!("cannot wait for {self}"))?;
        }
        Ok(())
    }

    pub fn resume(&mut self) -> Result<()> {
        self.signal(Signal::CONT)?;
        self.is_frozen = false;
        Ok(())
    }

    /// How the process ended, if it has. This tells of each exit once.
    pub fn poll_exit(&mut self) -> Option<ExitStatus> {
        let status = self.child.as_mut()?.try_wait().ok()??;
        self.child = None;
        Some(status)
    }

    /// A child is forgotten when it is reaped, so the id cannot have passed to another process.
    fn signal(&self, signal: Signal) -> Result<()> {
        let child = self.child.as_ref().with_context(|| format!("{self} is not running"))?;
        kill_process(Pid::from_child(child), signal).with_context(|| format!("cannot signal {self}"))
    }

    /// The last lines that the latest run logged, indented.
    pub fn log_tail(&self, lines: usize) -> String {
        let mut bytes = Vec::new();
        let read = File::open(&self.log_path).and_then(|mut log| {
            let start = log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES).max(self.log_start);
            log.seek(SeekFrom::Start(start))?;
            log.read_to_end(&mut bytes)
        });
        if let Err(error) = read {
            return format!("    (cannot read {}: {error})", self.log_path.display());
        }
        let text = String::from_utf8_lossy(&bytes);
        let skipped = text.lines().count().saturating_sub(lines);
        text.lines().skip(skipped).map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role.name(), self.id)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // It fails only if the node is down already.
        self.kill().ok();
    }
}

/// Quotes a word for a POSIX shell, if it needs that.
pub fn shell_word(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@,=+".contains(c)) {
        return word.into_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
