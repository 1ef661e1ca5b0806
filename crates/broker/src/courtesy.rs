//! Has cold reads and replicas that catch up give way to producers, with whom they share the disk.
//!
//! Each such read is drawn out, the more the longer producers wait for their acknowledgements and the more of the time
//! they do. So it is not slowed on an idle or a fast broker, and slows down by itself when it starts to hurt. Every
//! reader keeps a least rate, and one above that of the producers, so that it gains on them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// The time that a MiB is to take, in producers' waits.
const WAITS_PER_MIB: f64 = 6.0;
const MIB: f64 = (1 << 20) as f64;
const LEAD_OVER_PRODUCERS: f64 = 1.5;

/// The records wait in memory, which the Kafka listener sets aside for a read for only a little longer than this.
const LONGEST_READ: Duration = Duration::from_millis(85);

#[derive(Default)]
pub struct Courtesy {
    /// Of the writes acknowledged since the last review.
    writes: AtomicU64,
    waited_us: AtomicU64,
    written_bytes: AtomicU64,
    us_per_mib: AtomicU64,
}

impl Courtesy {
    pub fn note_write(&self, bytes: usize, waited: Duration) {
        self.writes.fetch_add(1, Relaxed);
        self.written_bytes.fetch_add(bytes as u64, Relaxed);
        self.waited_us.fetch_add(waited.as_micros() as u64, Relaxed);
    }

    /// Sets the pace by the writes of the last `span`.
    pub fn review(&self, span: Duration, least_bytes_per_second: u64) {
        let [writes, waited_us, bytes] =
            [&self.writes, &self.waited_us, &self.written_bytes].map(|sum| sum.swap(0, Relaxed) as f64);
        let (mean_wait_us, busy_share) = (waited_us / writes.max(1.0), (waited_us / 1e6 / span.as_secs_f64()).min(1.0));
        let least_rate = (LEAD_OVER_PRODUCERS * bytes / span.as_secs_f64()).max(least_bytes_per_second as f64);
        let us_per_mib = (WAITS_PER_MIB * mean_wait_us * busy_share).min(MIB / least_rate * 1e6);
        self.us_per_mib.store(us_per_mib.round() as u64, Relaxed);
    }

    pub fn is_needed(&self) -> bool {
        self.us_per_mib.load(Relaxed) > 0
    }

    /// Waits until a read of this size, which was begun then, has taken its time.
    pub async fn give_way(&self, began: Instant, bytes: u64) {
        let until = began + self.time_for(bytes);
        if until > Instant::now() {
            sleep_until(until).await;
        }
    }

    fn time_for(&self, bytes: u64) -> Duration {
        Duration::from_micros(self.us_per_mib.load(Relaxed).saturating_mul(bytes) >> 20).min(LONGEST_READ)
    }
}

/// Runs a job, and says how much it has made the device read. That is 0 where the system does not tell.
pub fn metering_device<T>(job: impl FnOnce() -> T) -> (T, u64) {
    let read_so_far = || {
        let counts = std::fs::read_to_string("/proc/thread-self/io").ok()?;
        counts.lines().find_map(|line| line.strip_prefix("read_bytes: "))?.parse::<u64>().ok()
    };
    let before = read_so_far();
    let result = job();
    (result, read_so_far().zip(before).map_or(0, |(after, before)| after.saturating_sub(before)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What one MiB is to take after a second with these writes.
    fn ms_per_mib(writes: usize, bytes: usize, wait_ms: u64) -> u128 {
        let courtesy = Courtesy::default();
        (0..writes).for_each(|_| courtesy.note_write(bytes, Duration::from_millis(wait_ms)));
        courtesy.review(Duration::from_secs(1), 12 << 20);
        courtesy.time_for(1 << 20).as_millis()
    }

    #[test]
    fn the_pace_follows_how_long_and_how_often_producers_wait() {
        assert_eq!([ms_per_mib(0, 0, 0), ms_per_mib(1, 100, 10)], [0, 0]);
        assert_eq!([ms_per_mib(50, 100, 10), ms_per_mib(1000, 100, 10), ms_per_mib(1000, 100, 1)], [30, 60, 6]);
    }

    #[test]
    fn a_reader_keeps_its_least_rate_and_outruns_the_producers() {
        assert_eq!([ms_per_mib(100, 100, 5000), ms_per_mib(100, 1 << 20, 5000)], [83, 6]);
    }

    #[test]
    fn a_large_read_waits_a_bounded_time_and_none_once_producers_stop() {
        let courtesy = Courtesy::default();
        courtesy.note_write(1, Duration::from_secs(1));
        courtesy.review(Duration::from_secs(1), 1 << 20);
        assert_eq!(courtesy.time_for(u64::MAX), LONGEST_READ);
        courtesy.review(Duration::from_secs(1), 1 << 20);
        assert!(!courtesy.is_needed());
    }
}
