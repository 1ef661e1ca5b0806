//! The real clocks, as the values that the state machines take.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use skidway_model::{Moment, Now, Timestamp};

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now {
        moment: Moment(0).plus(ORIGIN.elapsed()),
        wall: Timestamp(i64::try_from(wall.as_millis()).unwrap_or(i64::MAX)),
    }
}
