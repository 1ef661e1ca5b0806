//! `skidway serve`: one node, as a broker, a controller or both.
//!
//! [`config`] settles what to run before anything is touched. [`listeners`] then binds every port, so that a mistake
//! there leaves the data alone, and [`node`] opens the data, serves until a signal or a fault, and stops in order.

mod config;
mod console;
pub mod environment;
mod flags;
mod gates;
mod health;
mod http;
mod listeners;
mod logging;
mod logins;
pub mod memory;
mod methods;
mod node;
mod parts;
pub mod probe;
mod process_metrics;
pub mod recovery;
mod reserve;
mod signals;
mod tls;

use std::process::ExitCode;
use std::{env, io, thread};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skidway_model::ErrorCode;

use self::config::Config;
pub use self::config::{check_settings, nearest};
pub use self::flags::Flags;
use self::logging::Format;
pub use self::logging::refuse_usage;
pub use self::signals::stop_signal;
use crate::{EXIT_FAILURE, EXIT_USAGE};

/// The data path is bound by copying and by the disk, so more workers would only cost memory.
const MAX_WORKERS: usize = 8;
/// Enough file calls in flight to keep a fast disk busy.
const MAX_BLOCKING_THREADS: usize = 64;
/// What to ask for where the hard limit is "unlimited", which systems refuse as a soft one.
const OPEN_FILES_WITHOUT_LIMIT: u64 = 10_240;

pub fn run(flags: &Flags) -> ExitCode {
    let format = match Format::parse(flags.log_format.as_deref()) {
        Ok(format) => format,
        Err(error) => return crate::fail(&error, EXIT_USAGE),
    };
    let fail = |error: &anyhow::Error, code: u8| {
        format.report(format_args!("{error:#}"));
        ExitCode::from(code)
    };
    let config = logging::init(format).and_then(|()| Config::load(flags, environment::entries(env::vars_os())?));
    let config = match config {
        Ok(config) => config,
        Err(error) => return fail(&error, EXIT_USAGE),
    };
    raise_open_files_limit();
    memory::keep_small();
    if flags.exit_with_stdin {
        exit_with_stdin();
    }
    match serve(config) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_turned_away(&error) => fail(&error, EXIT_USAGE),
        Err(error) => fail(&error, EXIT_FAILURE),
    }
}

/// Whether the cluster will not have the node, as once it is decommissioned. A supervisor should not start it again.
fn is_turned_away(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<skidway_model::Error>()
        .is_some_and(|error| matches!(error.code, ErrorCode::WrongIdentity | ErrorCode::UnsupportedVersion))
}

fn serve(config: Config) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS))
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
        .context("cannot start the node's threads")?;
    let outcome = runtime.block_on(node::run(config));
    // A name look-up or a stalled disk must not hold the exit up.
    runtime.shutdown_background();
    outcome
}

/// Partitions and connections both take descriptors, and the usual soft limit is only 1,024.
fn raise_open_files_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(OPEN_FILES_WITHOUT_LIMIT);
    if limit.current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })
    {
        tracing::warn!(%error, limit = limit.current, "cannot raise the limit on open files");
    }
}

fn exit_with_stdin() {
    thread::spawn(|| {
        // A failed read means the same as the end of the pipe.
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        tracing::error!("the process that started this node has gone; exiting");
        std::process::exit(EXIT_FAILURE.into());
    });
}
