//! The time for records' timestamps, without reading the system's clock for each.
//!
//! At a modest rate every record gets a fresh reading. In a burst, one reading serves a short run of records. So that
//! the end of a burst cannot leave an old reading in use, the driver discards it about once a millisecond.

use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

/// How often the driver calls [`Clock::discard`] during a burst.
pub(super) const DISCARD_INTERVAL: Duration = Duration::from_millis(1);
/// This many readings within one millisecond make a burst.
const BURST_READINGS: u32 = 32;
const REUSES: u32 = 64;

#[derive(Default)]
pub(super) struct Clock {
    millis: i64,
    equal_readings: u32,
    reuses_left: u32,
    bursting: bool,
    /// The driver will call `discard` without being woken.
    watched: bool,
}

impl Clock {
    /// Milliseconds since 1970.
    #[inline]
    pub fn now(&mut self, driver: &Notify) -> i64 {
        if self.reuses_left > 0 {
            self.reuses_left -= 1;
        } else {
            self.read(driver);
        }
        self.millis
    }

    fn read(&mut self, driver: &Notify) {
        let millis = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        self.equal_readings = if millis == self.millis { self.equal_readings.saturating_add(1) } else { 0 };
        self.millis = millis;
        if self.equal_readings >= BURST_READINGS {
            self.reuses_left = REUSES;
            self.bursting = true;
            if !std::mem::replace(&mut self.watched, true) {
                driver.notify_one();
            }
        }
    }

    /// Ends the reuse of the last reading. Returns whether to call again after [`DISCARD_INTERVAL`].
    pub fn discard(&mut self) -> bool {
        self.reuses_left = 0;
        self.watched = std::mem::take(&mut self.bursting);
        self.watched
    }
}
