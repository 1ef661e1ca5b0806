//! Properties over random operations, crashes and corruption. Each run tries the same cases, unless
//! `PROPTEST_CASES` asks for a number of fresh ones.

use bytes::Bytes;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::model::{Crash, Driver, Op};
use super::rig::{END, Rig, read, read_until_error};
use crate::{Frames, RestartPoint};

const CRASHES: [Crash; 3] = [Crash::Power, Crash::Process, Crash::DiskError];

fn cases(by_default: u32) -> Config {
    let fresh = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() {
        return fresh;
    }
    Config { cases: by_default, rng_seed: RngSeed::Fixed(1), ..fresh }
}

fn change() -> impl Strategy<Value = Op> {
    let size = prop_oneof![0..200usize, 5_000..20_000usize];
    let append = (1..4usize, size, proptest::option::of(0..2i64), 0..50i64);
    prop_oneof![
        14 => append.prop_map(|(records, value_bytes, producer, age)| {
            Op::Append { records, value_bytes, producer, age }
        }),
        2 => Just(Op::NewEpoch),
        2 => Just(Op::Roll),
        3 => (128..=255u8).prop_map(Op::Commit),
        2 => any::<u8>().prop_map(Op::Trim),
        2 => any::<u8>().prop_map(Op::Truncate),
        1 => (0..6usize).prop_map(Op::Restart),
        1 => any::<u8>().prop_map(Op::Erase),
        1 => (30..200u64).prop_map(Op::Expire),
        8 => (1..30u8, any::<bool>()).prop_map(|(steps, waits)| Op::Chore { steps, waits }),
        2 => Just(Op::Checkpoint),
        1 => any::<bool>().prop_map(Op::WriteCaching),
        4 => Just(Op::TakeWork),
        3 => Just(Op::Flush),
        1 => Just(Op::Close),
    ]
}

fn any_op() -> impl Strategy<Value = Op> {
    let crash = || proptest::sample::select(&CRASHES[..]);
    let read = (any::<u8>(), 128..=255u8, prop_oneof![0..500usize, 0..200_000usize]);
    prop_oneof![
        30 => change(),
        2 => (128..=255u8).prop_map(Op::Forget),
        3 => read.prop_map(|(from, below, max_bytes)| Op::Read { from, below, max_bytes }),
        2 => (0..200i64).prop_map(Op::FindTime),
        1 => crash().prop_map(Op::Crash),
        1 => (0..30u64, crash()).prop_map(|(after, crash)| Op::Arm { after, crash }),
    ]
}

#[derive(Clone, Debug)]
enum Harm {
    Flip(Index),
    /// Headers are small, and would hardly ever be hit otherwise.
    FlipEarly(u64),
    Shorten(Index),
    Lose,
}

fn harm() -> impl Strategy<Value = (Index, Harm)> {
    let harm = prop_oneof![
        any::<Index>().prop_map(Harm::Flip),
        (0..1600u64).prop_map(Harm::FlipEarly),
        any::<Index>().prop_map(Harm::Shorten),
        Just(Harm::Lose),
    ];
    (any::<Index>(), harm)
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn a_log_behaves_as_its_model(seed: u64, ops in proptest::collection::vec(any_op(), 0..120)) {
        let mut driver = Driver::new(seed);
        for op in ops {
            driver.apply(op);
        }
        driver.crash(Crash::Power);
    }

    #[test]
    fn corruption_is_never_served_and_no_loss_goes_unreported(harms in proptest::collection::vec(harm(), 1..4)) {
        let mut rig = Rig::with_three_segments();
        let (written, files) = (rig.frames(), rig.sim.files());
        for (file, harm) in harms {
            let (path, size) = file.get(&files);
            match harm {
                Harm::Flip(bit) => rig.sim.flip_bit(path, bit.index(*size as usize * 8) as u64),
                Harm::FlipEarly(bit) => rig.sim.flip_bit(path, bit),
                Harm::Shorten(to) => rig.sim.shorten(path, to.index(*size as usize) as u64),
                Harm::Lose => rig.sim.lose(path),
            };
        }
        let faults = rig.faults();

        let quick = rig.reopen();
        let (served, error) = read_until_error(&rig.log);
        // Without its checkpoint a log cannot know that its first segments are gone, but it reports that loss.
        let first = rig.log.base_offset().0 as usize / 2;
        prop_assert!(written[first..].starts_with(&served));
        let read_found_damage = error.is_some_and(|error| error.is_damage());
        prop_assert!(served == written || quick.damage.is_some() || read_found_damage);
        prop_assert!(served == written || !faults.is_empty());

        let thorough = rig.reopen_verifying();
        prop_assert!(written[first..].starts_with(&rig.frames()));
        prop_assert!(rig.frames() == written || quick.damage.is_some() || thorough.damage.is_some());
        rig.fill(1, 1, 10);
        rig.flush();
        let end = rig.log.end();
        rig.power_cycle();
        prop_assert_eq!((rig.log.end(), rig.faults()), (end, vec![]));
    }

    #[test]
    fn any_flipped_bit_from_a_peer_is_refused(bit: Index, cut: Index) {
        let mut rig = Rig::new(0, 1000);
        rig.fill(3, 2, 20);
        let sent = read(&rig.log, rig.log.base_offset(), END, usize::MAX).unwrap().into_chunks().concat();
        rig.commit();
        rig.log.advance_start(END);
        let point = rig.log.restart_point().run().unwrap().encode();
        let flipped = |bytes: &[u8]| {
            let (mut bytes, bit) = (bytes.to_vec(), bit.index(bytes.len() * 8));
            bytes[bit / 8] ^= 1 << (bit % 8);
            Bytes::from(bytes)
        };
        prop_assert!(Frames::verify(vec![flipped(&sent)]).is_err_and(|error| !error.is_damage()));
        prop_assert!(RestartPoint::decode(flipped(&point)).is_err_and(|error| !error.is_damage()));
        prop_assert!(RestartPoint::decode(point.slice(..cut.index(point.len()))).is_err());
        let size = cut.index(sent.len());
        let is_boundary = size.is_multiple_of(sent.len() / 3);
        prop_assert_eq!(Frames::verify(vec![Bytes::copy_from_slice(&sent[..size])]).is_ok(), is_boundary);
    }
}

/// Runs `ops` again and again, with each kind of fault at each write, sync and change of names in turn.
fn fault_at_every_operation(seed: u64, ops: &[Op]) -> u64 {
    for after in 0.. {
        for crash in CRASHES {
            let mut driver = Driver::new(seed.wrapping_add(after));
            driver.apply(Op::Arm { after, crash });
            if !ops.iter().chain([&Op::Close]).any(|&op| driver.apply(op)) {
                return after;
            }
            driver.apply(Op::Append { records: 1, value_bytes: 1, producer: Some(0), age: 0 });
            driver.apply(Op::Flush);
            driver.crash(Crash::Power);
        }
    }
    unreachable!("the operations are finite")
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn a_crash_at_any_operation_leaves_a_permitted_log(seed: u64, ops in proptest::collection::vec(change(), 10..40)) {
        fault_at_every_operation(seed, &ops);
    }
}

#[test]
fn a_crash_at_any_operation_of_a_whole_life_leaves_a_permitted_log() {
    let append = Op::Append { records: 2, value_bytes: 17_000, producer: Some(1), age: 0 };
    let grow = [append, append, append, Op::NewEpoch, append, append, Op::Commit(255), Op::Flush, Op::Checkpoint];
    let shrink = [Op::Close, Op::Trim(130), Op::Flush, Op::Truncate(200), append, Op::Restart(4), append];
    assert!(fault_at_every_operation(1, &[&grow[..], &shrink].concat()) > 80);
}

#[test]
fn a_crash_at_any_operation_of_compaction_erasure_and_a_split_leaves_a_permitted_log() {
    let appends = |ages: std::ops::Range<i64>| {
        ages.map(|age| Op::Append { records: 2, value_bytes: 9, producer: Some(age % 2), age })
    };
    let chore = Op::Chore { steps: 30, waits: true };
    let seal = [Op::Roll, Op::Commit(255), Op::Flush];
    let ops = appends(0..7).chain(seal).chain([Op::Expire(60), chore, chore, Op::Erase(2), chore]);
    let ops: Vec<_> = ops.chain(appends(7..10)).chain([Op::Truncate(0), Op::Flush, chore]).collect();
    assert!(fault_at_every_operation(1, &ops) > 120);
}

#[test]
fn a_torn_roll_after_a_truncation_to_the_start_offset_is_no_damage() {
    let append = Op::Append { records: 1, value_bytes: 1, producer: None, age: 0 };
    assert!(fault_at_every_operation(1, &[append, append, Op::Commit(128), Op::Trim(128), Op::Truncate(128)]) > 20);
}
