//! What a quorum is started with, and its timers.

use std::sync::Arc;
use std::time::Duration;

use openraft::SnapshotPolicy;
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::transport::Dialer;
use skidway_storage::{DataDir, KnownCluster};

/// openraft also gives up on a heartbeat's reply after this long.
pub const HEARTBEAT: Duration = Duration::from_millis(250);
/// A follower stands for election once it has heard nothing for the maximum (the leader's lease) plus a random time in
/// this range: 1.05 to 1.4 s, in which four heartbeats must go missing.
const ELECTION_MIN_MS: u64 = 350;
const ELECTION_MAX_MS: u64 = 700;
/// A peer that has been silent for longer counts as out of touch. By then it would have stood for election.
pub const CONTACT: Duration = Duration::from_millis(1500);
/// Long enough for a heartbeat or a probe to arrive, and short enough not to be felt in a new cluster's start.
pub const LISTEN_FIRST: Duration = Duration::from_millis(400);
/// For a commit, and for a round trip to a majority.
pub const DEADLINE: Duration = Duration::from_secs(5);
pub const SNAPSHOT_DEADLINE: Duration = Duration::from_secs(120);
/// Entries kept behind a snapshot, so that a follower that is slightly late does not need all of it.
const ENTRIES_KEPT: u64 = 8;

#[derive(Clone, Debug)]
pub struct QuorumConfig {
    pub data_dir: Arc<DataDir>,
    pub known: Arc<KnownCluster>,
    pub dialer: Dialer,
    /// How long a controller that is empty, or a copy, waits to be called on before it acts by itself.
    pub listen_first: Duration,
    /// How many entries the log grows by between snapshots.
    pub snapshot_every: u64,
}

impl QuorumConfig {
    pub(crate) fn check(&self) -> Result<()> {
        if self.snapshot_every == 0 {
            let message = "the number of entries between snapshots must be at least 1";
            return Err(Error::new(ErrorCode::InvalidSetting, message));
        }
        Ok(())
    }

    pub(crate) fn for_openraft(&self) -> openraft::Config {
        let config = openraft::Config {
            cluster_name: "skidway".to_owned(),
            heartbeat_interval: HEARTBEAT.as_millis() as u64,
            election_timeout_min: ELECTION_MIN_MS,
            election_timeout_max: ELECTION_MAX_MS,
            // A sole controller has no use for a clock, and for the others `pace` starts it.
            enable_tick: false,
            enable_pre_vote: Some(true),
            // A term is then one run of one process, which is what callers take it for.
            enable_leader_restore: Some(false),
            // Only an old copy that nobody noticed takes a log back. The alternative to sending it again is a leader's panic.
            allow_log_reversion: Some(true),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(self.snapshot_every),
            max_in_snapshot_log_to_keep: ENTRIES_KEPT.min(self.snapshot_every / 2),
            install_snapshot_timeout: SNAPSHOT_DEADLINE.as_millis() as u64,
            backoff: "20ms 40ms ...400ms".to_owned(),
            ..openraft::Config::default()
        };
        config.validate().expect("the timers are constants that agree with each other")
    }
}
