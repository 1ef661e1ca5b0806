//! What bounds a coordinator, and the times on which one owner for each partition rests.

use std::time::Duration;

use skidway_model::{Error, ErrorCode, Result};

/// The longest name of a group or a client.
pub const MAX_NAME_BYTES: usize = 255;
/// The longest text that is kept with an offset.
pub const MAX_METADATA_BYTES: usize = 4096;
/// The most topics that one member subscribes to.
pub const MAX_TOPICS: usize = 1000;

const MAX_COMMIT_OFFSETS: usize = 100_000;
pub(crate) const MAX_MEMBERS: usize = 5000;
/// For each partition of the offsets topic, as are the two sizes below.
pub(crate) const MAX_GROUPS: usize = 10_000;
pub(crate) const MAX_STATE_BYTES: usize = 128 << 20;
pub(crate) const MAX_UNWRITTEN_BYTES: usize = 32 << 20;

/// A member's broker may deliver for this long after it sent an attachment or a ping that was then answered.
pub const LEASE: Duration = Duration::from_secs(10);
/// How often a member's broker pings.
pub const PING_INTERVAL: Duration = Duration::from_millis(2500);
/// A member that is silent for this long is removed. The extra second is for clocks that run at different rates.
pub(crate) const SILENCE: Duration = LEASE.saturating_add(Duration::from_secs(1));
/// How long a ping waits for somebody else's write before one is made for it.
pub(crate) const PULSE_DELAY: Duration = Duration::from_secs(1);

pub fn check_group_name(name: &str) -> Result<()> {
    let fault = match name.len() {
        0 => "empty".to_owned(),
        1..=MAX_NAME_BYTES => return Ok(()),
        length => format!("{length} bytes long"),
    };
    Err(Error::new(ErrorCode::InvalidRequest, format!("the group name is {fault}; use 1 to {MAX_NAME_BYTES} bytes")))
}

pub fn check_commit_size(offsets: usize) -> Result<()> {
    if offsets <= MAX_COMMIT_OFFSETS {
        return Ok(());
    }
    Err(Error::new(ErrorCode::LimitReached, format!("the commit has over {MAX_COMMIT_OFFSETS} offsets; split it")))
}
