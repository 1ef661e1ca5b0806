//! The sequencer against a model of a leader, over a network that loses, delays and reorders.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
enum Step {
    /// A batch of one record, which the leader always refuses if it is bad.
    Admit {
        bad: bool,
    },
    Deliver(Index),
    /// The connection breaks. The request may have been stored, or may still be on its way.
    Break(Index),
    Refuse(Index),
    Answer(Index),
    Abandon,
    Wait(u64),
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => prop::bool::weighted(0.05).prop_map(|bad| Step::Admit { bad }),
        10 => any::<Index>().prop_map(Step::Deliver),
        10 => any::<Index>().prop_map(Step::Answer),
        1 => any::<Index>().prop_map(Step::Break),
        1 => any::<Index>().prop_map(Step::Refuse),
        1 => Just(Step::Abandon),
        3 => (0..400u64).prop_map(Step::Wait),
    ]
}

#[derive(Clone, Copy, Debug)]
struct Batch {
    number: usize,
    bad: bool,
}

/// A log, and R13.
#[derive(Default)]
struct Leader {
    log: Vec<usize>,
    epoch: i16,
    /// The offset of each sequence number in that epoch.
    offsets: Vec<u64>,
}

impl Leader {
    fn append(&mut self, batch: Batch, producer: ProducerSequence) -> Result<u64> {
        let sequence = producer.base_sequence as usize;
        let known = if producer.epoch == self.epoch { &self.offsets[..] } else { &[] };
        let refusal = |code| Err(Error::new(code, "refused"));
        if batch.bad {
            return refusal(ErrorCode::InvalidTimestamp);
        } else if producer.epoch < self.epoch {
            return refusal(ErrorCode::ProducerFenced);
        } else if sequence > known.len() || sequence + WINDOW < known.len() {
            return refusal(ErrorCode::OutOfOrderSequence);
        } else if let Some(&offset) = known.get(sequence) {
            return Ok(offset);
        }
        self.offsets.truncate(sequence);
        self.epoch = producer.epoch;
        self.offsets.push(self.log.len() as u64);
        self.log.push(batch.number);
        Ok(self.log.len() as u64 - 1)
    }
}

struct World {
    sequencer: Sequencer<Batch>,
    leader: Leader,
    now: Instant,
    admitted: usize,
    last_request: u64,
    requests: Vec<(u64, Batch, ProducerSequence)>,
    answers: Vec<(u64, Result<u64>)>,
    settled: Vec<(Batch, Result<u64>)>,
}

fn take<T>(items: &mut Vec<T>, which: Index) -> Option<T> {
    (!items.is_empty()).then(|| items.remove(which.index(items.len())))
}

impl World {
    fn new(stop_on_failure: bool) -> Self {
        let options = Options { stop_on_failure, ..Options::new(TIMEOUT) };
        Self {
            sequencer: Sequencer::new(options, Some(Identity { id: 1, epoch: 0 })),
            leader: Leader::default(),
            now: Instant::now(),
            admitted: 0,
            last_request: 0,
            requests: Vec::new(),
            answers: Vec::new(),
            settled: Vec::new(),
        }
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Admit { bad } if self.sequencer.len() < WINDOW => {
                self.sequencer.admit(Batch { number: self.admitted, bad }, 1, self.now + TIMEOUT, self.now);
                self.admitted += 1;
            }
            Step::Deliver(which) => {
                let request = take(&mut self.requests, which);
                self.answers.extend(request.map(|(id, batch, producer)| (id, self.leader.append(batch, producer))));
            }
            Step::Break(which) if self.last_request > 0 => {
                let request = self.last_request - which.index(self.last_request.min(5) as usize) as u64;
                let broken = Error::new(ErrorCode::Unavailable, "reset").with_unknown_outcome();
                self.sequencer.answer(request, Err(broken), self.now);
            }
            Step::Refuse(which) => {
                let refusal = Err(Error::new(ErrorCode::NotEnoughReplicas, "refused"));
                self.answers.extend(take(&mut self.requests, which).map(|(id, ..)| (id, refusal)));
            }
            Step::Answer(which) => {
                if let Some((request, result)) = take(&mut self.answers, which) {
                    self.sequencer.answer(request, result, self.now);
                }
            }
            Step::Abandon => self.sequencer.abandon(),
            Step::Wait(millis) => self.now += Duration::from_millis(millis),
            Step::Admit { .. } | Step::Break(_) => {}
        }
        self.sequencer.expire(self.now, || Error::new(ErrorCode::Timeout, "no answer"));
        self.settled.extend(self.sequencer.take_settled());
        while let Some(attempt) = self.sequencer.next_attempt(self.last_request + 1, self.now) {
            self.last_request += 1;
            self.requests.push((self.last_request, *attempt.batch, attempt.producer.unwrap()));
        }
    }

    /// Without faults, until the window is empty.
    fn drain(&mut self, which: Index) {
        for _ in 0..1000 {
            if self.sequencer.len() == 0 && self.requests.is_empty() {
                return;
            }
            [Step::Deliver(which), Step::Answer(which), Step::Wait(5)].into_iter().for_each(|step| self.step(step));
        }
        panic!("the window did not empty");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn r13_nothing_is_lost_repeated_or_reordered(steps in vec(any_step(), 0..300), stop: bool, which: Index) {
        let mut world = World::new(stop);
        steps.into_iter().for_each(|step| world.step(step));
        world.drain(which);
        world.step(Step::Admit { bad: false });
        world.drain(which);

        let log = &world.leader.log;
        prop_assert!(log.is_sorted_by(|earlier, later| earlier < later), "{log:?}");
        prop_assert!(world.settled.iter().map(|(batch, _)| batch.number).eq(0..world.admitted));
        for (batch, result) in &world.settled {
            match result {
                Ok(offset) => prop_assert_eq!(log.get(*offset as usize), Some(&batch.number)),
                Err(error) => prop_assert!(error.outcome_unknown || !log.contains(&batch.number)),
            }
        }
        if stop {
            prop_assert!(log.iter().copied().eq(0..log.len()), "{log:?}");
        } else {
            prop_assert_eq!(log.last(), Some(&(world.admitted - 1)), "it carries on after any failure");
        }
    }
}
