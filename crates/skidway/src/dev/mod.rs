//! `skidway dev`: a controller and some brokers as child processes, and a prompt at which to break them.
//!
//! One thread owns the cluster. It takes turns at a typed [`Instruction`], at nodes that have died, and at the signal
//! to stop.

mod entrance;
mod instruction;
mod screen;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use skidway_model::{Error, NodeId};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use self::entrance::Entrance;
use self::instruction::{Action, Instruction};
use self::screen::{Screen, say, warn};
use crate::local::{Cluster, MAX_BROKERS, Plan, Ports};
use crate::serve::{check_settings, stop_signal};
use crate::{EXIT_FAILURE, EXIT_USAGE, fail};

/// Where the client commands look unless they are told otherwise.
const DEFAULT_BASE_PORT: u16 = 7400;
/// Where Kafka's clients look.
const KAFKA_PORT: u16 = 9092;
const DEFAULT_REPLICAS: u16 = 3;
const RECORDS_SETTING: &str = "console.records.without.login";
const REPLICAS_SETTING: &str = "default.replication.factor";

const TICK: Duration = Duration::from_millis(100);
/// Long enough to recover large logs after a crash.
const READY_TIMEOUT: Duration = Duration::from_secs(300);
const HEALTHY_TIMEOUT: Duration = Duration::from_secs(15);
const HEALTH_CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A broker cannot get ready while the controller is down, and the prompt must come back for the user to mend that.
const RESTART_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "While it runs, type `kill 2` or `start 2` to see a failover. Ctrl-C stops the cluster.

Examples:
  skidway dev
  skidway dev --brokers 1 --data-dir /tmp/scratch --set auto.create.topics.enable=true")]
pub struct Flags {
    /// How many brokers to run
    #[arg(long, value_name = "N", default_value_t = 3, env = "SKIDWAY_DEV_BROKERS")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_BROKERS)))]
    brokers: u16,
    /// Where the nodes keep their data and logs, from one run to the next
    #[arg(long, value_name = "DIR", default_value = "skidway-data", env = "SKIDWAY_DATA_DIR")]
    data_dir: PathBuf,
    /// The first broker's client port; each further broker's is 10 higher. 0 picks free ports
    #[arg(long, value_name = "PORT", default_value_t = DEFAULT_BASE_PORT, env = "SKIDWAY_DEV_BASE_PORT")]
    base_port: u16,
    /// A setting for every node, such as log.retention.hours=24; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
}

impl Flags {
    fn into_plan(self) -> Result<Plan> {
        let mut settings = self.set;
        let has_replicas = check_settings(&settings)?.cluster.contains_key(REPLICAS_SETTING);
        if self.brokers < DEFAULT_REPLICAS && !has_replicas {
            settings.push(format!("{REPLICAS_SETTING}={}", self.brokers));
        }
        if !settings.iter().any(|pair| pair.trim_start().starts_with(RECORDS_SETTING)) {
            settings.push(format!("{RECORDS_SETTING}=true"));
        }
        Ok(Plan {
            program: env::current_exe().context("cannot find this program's own file")?,
            data_dir: self.data_dir,
            controllers: 1,
            brokers: self.brokers,
            ports: match self.base_port {
                0 => Ports::free()?,
                DEFAULT_BASE_PORT => Ports::starting_at(DEFAULT_BASE_PORT)?.with_kafka_at(KAFKA_PORT, self.brokers),
                base => Ports::starting_at(base)?,
            },
            settings,
        })
    }
}

pub fn run(flags: Flags) -> ExitCode {
    match flags.into_plan() {
        Ok(plan) => Session::run(plan).map_or_else(|error| fail(&error, EXIT_FAILURE), |()| ExitCode::SUCCESS),
        Err(error) => fail(&error, EXIT_USAGE),
    }
}

struct Session {
    cluster: Cluster,
    entrance: Entrance,
    screen: Screen,
    runtime: Runtime,
    stop: CancellationToken,
}

impl Session {
    fn run(plan: Plan) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let stop = runtime.block_on(async { stop_signal() })?;
        let entrance = Entrance::of(&check_settings(&plan.settings)?)?;
        let screen = Screen::new(&plan, &entrance);
        let mut session = Self { cluster: Cluster::new(plan)?, entrance, screen, runtime, stop };

        session.screen.starting(&session.cluster);
        let started = session.start();
        if started.is_ok() {
            session.follow_instructions();
            say("Stopping the nodes. Ctrl-C now would kill them.");
        }
        started.and(session.cluster.stop_all())?;
        session.screen.stopped();
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        self.cluster.start_all()?;
        self.cluster.wait_ready(READY_TIMEOUT, || self.stop.is_cancelled())?;
        let deadline = Instant::now() + HEALTHY_TIMEOUT;
        while !self.stop.is_cancelled() {
            let problems = self.problems();
            let is_final = match &problems {
                Ok(problems) => problems.is_empty(),
                Err(error) => error.downcast_ref::<Error>().is_none_or(|error| !error.is_retriable()),
            };
            if is_final || Instant::now() > deadline {
                self.screen.started(&self.cluster, &problems);
                break;
            }
            thread::sleep(TICK);
        }
        Ok(())
    }

    /// What `cluster health` would complain of.
    fn problems(&self) -> Result<Vec<String>> {
        let builder = self.entrance.client(&self.cluster.bootstrap())?.timeout(HEALTH_CALL_TIMEOUT);
        self.runtime.block_on(async {
            let health = builder.connect().await?.admin().check_health().await?;
            Ok(health.problems.into_iter().map(|problem| problem.message).collect())
        })
    }

    fn follow_instructions(&mut self) {
        let lines = instruction::typed_lines();
        while !self.stop.is_cancelled() {
            let line = lines.recv_timeout(TICK);
            for node in self.cluster.nodes_mut() {
                if let Some(status) = node.poll_exit() {
                    self.screen.died(node, status);
                }
            }
            let instruction = match line {
                Ok(line) if !line.trim().is_empty() => line.parse(),
                // Without input, as under a service manager, the cluster runs until a signal.
                Err(RecvTimeoutError::Disconnected) => {
                    thread::sleep(TICK);
                    continue;
                }
                Ok(_) | Err(RecvTimeoutError::Timeout) => continue,
            };
            match instruction {
                Ok(Instruction::Quit) => return,
                Ok(Instruction::Help) => say(instruction::HELP),
                Ok(Instruction::Status) => self.screen.status(&self.cluster),
                Ok(Instruction::Act(action, id)) => self.act(action, id).unwrap_or_else(|error| warn(&error)),
                Err(error) => warn(&error),
            }
        }
    }

    fn act(&mut self, action: Action, id: NodeId) -> Result<()> {
        let node = self.cluster.node(id)?;
        let name = node.to_string();
        let outcome = match action {
            Action::Kill => node.kill().map(|()| format!("was killed. `start {id}` brings it back.")),
            Action::Stop => {
                node.terminate()?;
                node.wait_stopped().map(|()| format!("has stopped. `start {id}` brings it back."))
            }
            Action::Freeze => node.freeze().map(|()| format!("is frozen. `resume {id}` lets it run on.")),
            Action::Resume => node.resume().map(|()| "runs on.".to_owned()),
            Action::Start => {
                node.start()?;
                let pid = node.pid().unwrap_or_default();
                let readiness = node.wait_ready(RESTART_TIMEOUT, || self.stop.is_cancelled())?;
                Ok(match readiness {
                    None => format!("is up, as process {pid}."),
                    Some(reason) => format!("is running as process {pid}, but is not ready yet: {reason}"),
                })
            }
        };
        say(format_args!("{name} {}", outcome?));
        Ok(())
    }
}
