//! Runs many seeds, or replays one.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;
use skidway_simulation::{Counter, Counters, replay_command, run};

/// Runs Skidway's replication under simulated faults, and checks that it keeps its promise.
#[derive(Parser)]
struct Options {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Print every step.
    #[arg(long)]
    trace: bool,
}

/// For the panic hook: an optimized build aborts, so nothing else can name the seed.
static RUNNING: AtomicU64 = AtomicU64::new(0);

fn main() -> ExitCode {
    let options = Options::parse();
    std::panic::set_hook(Box::new(|panic| report(RUNNING.load(Ordering::Relaxed), panic)));
    let (began, mut counters, mut failed) = (Instant::now(), Counters::default(), 0);
    for seed in (0..options.seeds).map(|number| options.seed.wrapping_add(number)) {
        RUNNING.store(seed, Ordering::Relaxed);
        let run = run(seed, options.trace);
        counters.add(&run.counters);
        if let Some(violation) = &run.violation {
            failed += 1;
            report(seed, violation);
        }
    }
    let (passed, events, seconds) =
        (options.seeds - failed, counters.get(Counter::Event), began.elapsed().as_secs_f64());
    println!("{counters}\n{passed} of {} seeds passed: {events} events in {seconds:.1} s", options.seeds);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn report(seed: u64, fault: &dyn std::fmt::Display) {
    eprintln!("seed {seed} failed: {fault}\n  replay it with: {}", replay_command(seed));
}
