//! Each target on a few seeds.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The seeds take turns at what the targets are least likely to refuse.
fn input(seed: u64) -> Vec<u8> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let length: usize = random.random_range(0..[40, 6, 400, 400][seed as usize % 4]);
    let byte = |_| match seed % 4 {
        // Small lengths and counts.
        0 => random.random_range(0..=3),
        // A setting's value.
        1 => random.random_range(b'0'..=b'9'),
        // Long lists, since an even byte ends one.
        2 => random.random::<u8>() | u8::from(random.random_bool(0.9)),
        _ => random.random::<u8>(),
    };
    (0..length).map(byte).collect()
}

/// A target that refused everything, or nothing, would check little.
fn run(target: fn(&[u8]) -> bool, seeds: u64) {
    let try_seed =
        |&seed: &u64| std::panic::catch_unwind(|| target(&input(seed))).unwrap_or_else(|_| panic!("seed {seed} fails"));
    let taken = (0..seeds).filter(try_seed).count() as u64;
    assert!(0 < taken && taken < seeds, "{taken} of {seeds} inputs were taken");
}

#[test]
fn batches() {
    run(crate::batch, 1000);
}

#[test]
fn configurations() {
    run(crate::configuration, 1000);
}

#[test]
fn kafka_requests() {
    run(crate::kafka_request, 2000);
}

#[test]
fn recoveries() {
    run(crate::recovery, 1000);
}
