//! Counting the requests that are still arriving, and making room among them.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};

use super::metered::Metered;
use super::*;

const MIB: usize = 1 << 20;

/// A body that never ends, and has the frames that were put in.
#[derive(Clone, Default)]
struct Wire(Rc<Mutex<VecDeque<Bytes>>>);

impl Body for Wire {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.lock().pop_front().map_or(Poll::Pending, |data| Poll::Ready(Some(Ok(Frame::data(data)))))
    }
}

struct Call(Wire, Metered<Wire>);

impl Call {
    fn new(inlet: &Inlet) -> Self {
        let wire = Wire::default();
        Self(wire.clone(), inlet.meter(wire))
    }

    /// Returns whether the call lives, once the node has read all that was sent.
    fn send(&mut self, bytes: &[u8]) -> bool {
        self.0.0.lock().push_back(Bytes::copy_from_slice(bytes));
        loop {
            match Pin::new(&mut self.1).poll_frame(&mut Context::from_waker(Waker::noop())) {
                Poll::Pending => return true,
                Poll::Ready(Some(Ok(_))) => {}
                Poll::Ready(_) => return false,
            }
        }
    }
}

fn message(length: usize) -> Vec<u8> {
    [&[0][..], &(length as u32).to_be_bytes(), &vec![0xff; length]].concat()
}

fn inlet(arrivals: &Arc<Arrivals>, host: u8) -> Inlet {
    Inlet::new(Some(arrivals.clone()), [127, 0, 0, host].into())
}

/// Makes the calls that wait so far seem to have done so for an hour.
fn age(arrivals: &Arrivals) {
    for (since, _) in arrivals.state.lock().waits.values_mut() {
        *since = since.checked_sub(Duration::from_secs(3600)).unwrap_or(*since - Duration::from_secs(10));
    }
}

#[test]
fn only_the_arrived_part_of_an_unfinished_message_counts_wherever_the_frames_are_cut() {
    let arrivals = Arrivals::new(MIB, &mut Registry::default());
    let lengths = [300, 0, 7, 0, 0, 70];
    let stream = lengths.map(message).concat();
    let ends: Vec<_> = (0..=lengths.len()).map(|n| lengths[..n].iter().map(|it| it + 5).sum::<usize>()).collect();
    for frame_bytes in [1, 2, 3, 4, 5, 6, 11, 306, 1000] {
        let (mut call, mut sent) = (Call::new(&inlet(&arrivals, 1)), 0);
        for frame in stream.chunks(frame_bytes) {
            assert!(call.send(frame));
            sent += frame.len();
            let last_end = ends.iter().rfind(|end| **end <= sent).unwrap();
            assert_eq!(arrivals.held.get(), (sent - last_end) as i64);
        }
        assert!(call.send(&[0, 0xff, 0xff, 0xff, 0xff, 1]));
        assert_eq!(arrivals.held.get(), 6);
        drop(call);
        assert_eq!(arrivals.held.get(), 0);
    }
}

#[test]
fn a_stalled_sender_makes_way_and_a_slow_one_within_its_share_does_not() {
    let (arrivals, large) = (Arrivals::new(8 * MIB, &mut Registry::default()), message(6 * MIB));
    let (mut modest, mut stalled, mut fast) =
        (Call::new(&inlet(&arrivals, 1)), Call::new(&inlet(&arrivals, 2)), Call::new(&inlet(&arrivals, 2)));
    assert!(modest.send(&large[..100]) && stalled.send(&large[..5 * MIB]));
    age(&arrivals);
    assert!(fast.send(&large[..4 * MIB]));
    assert_eq!([modest.send(&[1]), stalled.send(&[1]), fast.send(&[1])], [true, false, true]);
    assert_eq!((arrivals.held.get(), arrivals.evicted.get()), (4 * MIB as i64 + 102, 1));
}

#[test]
fn the_buffers_of_quiet_calls_count_beyond_a_connections_allowance() {
    let (arrivals, batch) = (Arrivals::new(8 * MIB, &mut Registry::default()), message(MIB - 5));
    let mut producers: Vec<_> = (0..20).map(|_| Call::new(&inlet(&arrivals, 1))).collect();
    assert!(producers.iter_mut().all(|call| call.send(&batch)));
    assert_eq!(arrivals.held.get(), 0);

    let crowded = inlet(&arrivals, 1);
    let mut calls: Vec<_> = (0..20).map(|_| Call::new(&crowded)).collect();
    for call in &mut calls {
        call.send(&batch);
        assert!(arrivals.held.get() <= 8 * MIB as i64);
    }
    assert_eq!(calls.iter_mut().map(|call| usize::from(call.send(&[]))).sum::<usize>(), 4 + 8);
}
