//! What `retention.min.ms` forbids.
//!
//! Only a leader knows how old its records are, so a broker asks the leaders before it sends a command, and the command
//! says under which minimum it did. Here it is refused if that no longer answers the question.

use std::time::Duration;

use skidway_model::metadata::{Metadata, Topic};
use skidway_model::settings::Minimum;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Result, Timestamp};

/// The leaders' word that a topic holds no record which the minimum protects, and takes none for a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clearance {
    pub minimum: Duration,
    /// For each partition, the epoch of the leader that has paused its writes.
    pub leader_epochs: Vec<LeaderEpoch>,
    /// After this, the leaders might take writes again before they learn of the deletion.
    pub expires: Timestamp,
}

/// Whether a minimum applies. Fails if it is a legal hold, or more than the `checked` one. `act` is such as "trimmed".
pub(super) fn check_minimum(metadata: &Metadata, topic: &Topic, checked: Duration, act: &str) -> Result<bool> {
    let name = &topic.name;
    let message = match metadata.topic_settings(topic).minimum {
        Minimum::Off => return Ok(false),
        Minimum::For(age) if age <= checked => return Ok(true),
        Minimum::For(age) => format!(
            "topic {name} now keeps its records for {} ms (retention.min.ms), and the request was not checked against \
             that; nothing was {act}, try again",
            age.as_millis()
        ),
        Minimum::Forever => format!(
            "topic {name} is under a legal hold (retention.min.ms=forever), so nothing was {act}; to end the hold, \
             change that setting with --release-hold"
        ),
    };
    Err(Error::new(ErrorCode::RetentionHold, message))
}

pub(super) fn check_deletion(
    metadata: &Metadata,
    topic: &Topic,
    clearance: Option<&Clearance>,
    now: Timestamp,
) -> Result<()> {
    let checked = clearance.map_or(Duration::ZERO, |clearance| clearance.minimum);
    let epochs = || topic.partitions.iter().map(|state| &state.leader_epoch);
    let holds = |clearance: &Clearance| now <= clearance.expires && epochs().eq(&clearance.leader_epochs);
    if !check_minimum(metadata, topic, checked, "deleted")? || clearance.is_some_and(holds) {
        return Ok(());
    }
    let message = format!(
        "topic {} may have taken records that retention.min.ms protects since it was checked; nothing was deleted, try \
         again",
        topic.name
    );
    Err(Error::new(ErrorCode::RetentionHold, message))
}
