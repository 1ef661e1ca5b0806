//! The first seeds pass, and a seed replays exactly.

use super::faults::Fault;
use super::{Simulation, replay_command, run};
use crate::{Counter, Counters};

const FIRST_SEEDS: u64 = 30;

/// Hundreds of seeds can pass without these, which need an old copy from just the right moment. Scenarios count them.
const LEFT_TO_SCENARIOS: [Counter; 2] = [Counter::MissedTombstones, Counter::Stray];

fn missing(counters: &Counters) -> Vec<Counter> {
    counters.missing().into_iter().filter(|counter| !LEFT_TO_SCENARIOS.contains(counter)).collect()
}

/// Names the seed when the code under test panics.
struct Running(u64);

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {} failed; replay it with\n  {}", self.0, replay_command(self.0));
        }
    }
}

#[test]
fn the_first_seeds_pass_and_meet_every_kind_of_fault_election_and_truncation() {
    let mut counters = Counters::default();
    // The rarest cases need an unclean election or an old copy, so after the first seeds come only those that allow one.
    // They go on until nothing is missing, since a change to the protocol changes every run.
    let reaches_further = |seed: &u64| {
        let plan = Simulation::new(*seed, false).plan;
        plan.config.promise.unclean || plan.faults.contains(&Fault::Restore)
    };
    for seed in (0..FIRST_SEEDS).chain((FIRST_SEEDS..2000).filter(reaches_further)) {
        if seed >= FIRST_SEEDS && missing(&counters).is_empty() {
            break;
        }
        let _running = Running(seed);
        let run = run(seed, false);
        assert_eq!(run.violation, None);
        counters.add(&run.counters);
    }
    assert_eq!(missing(&counters), [], "{counters}");
}

#[test]
fn a_seed_replays_exactly() {
    let replay = |seed| {
        let run = run(seed, false);
        (run.digest, run.counters)
    };
    let first: Vec<_> = (100..105).map(replay).collect();
    assert_eq!(first, (100..105).map(replay).collect::<Vec<_>>());
    assert!(first.windows(2).all(|pair| pair[0].0 != pair[1].0), "the digest must tell runs apart");
}
