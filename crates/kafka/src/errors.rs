//! Skidway's errors as Kafka's codes, chosen by what a Kafka client does on seeing each.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;
use skidway_group::classic::Refusal;
use skidway_model::{Error, ErrorCode};

/// A message may quote a request, and a reply may hold thousands of them.
const MAX_MESSAGE_BYTES: usize = 1000;

pub type Outcome<T> = Result<T, Failure>;

/// An error as a reply carries it. Many replies have no room for the message.
#[derive(Clone, Debug)]
pub struct Failure {
    pub code: Code,
    pub message: StrBytes,
}

impl Failure {
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        let message = message.as_ref();
        Self { code, message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned().into() }
    }

    /// Of a write or a read.
    pub fn of_partition(error: Error) -> Self {
        let code = match error.code {
            // Clients take every other code to mean that nothing was written.
            ErrorCode::NotEnoughReplicas if error.outcome_unknown => Code::NotEnoughReplicasAfterAppend,
            _ if error.outcome_unknown => Code::RequestTimedOut,
            ErrorCode::InvalidRequest => Code::InvalidRecord,
            // This one has the client look for the leader again.
            ErrorCode::Unavailable | ErrorCode::NoController => Code::NotLeaderOrFollower,
            other => plain(other),
        };
        Self::new(code, error.message)
    }

    /// Of a change to a topic or a setting.
    pub fn of_change(error: Error) -> Self {
        let code = match error.code {
            _ if error.outcome_unknown => Code::RequestTimedOut,
            // This one has the client try again, perhaps through another broker.
            ErrorCode::Unavailable | ErrorCode::NoController => Code::NotController,
            other => plain(other),
        };
        Self::new(code, error.message)
    }

    /// Of a request about the cluster as a whole.
    pub fn of_cluster(error: Error) -> Self {
        match error.code {
            ErrorCode::PermissionDenied => Self::new(Code::ClusterAuthorizationFailed, error.message),
            _ => Self::of_change(error),
        }
    }
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        Self { code, message: StrBytes::new() }
    }
}

fn plain(code: ErrorCode) -> Code {
    match code {
        ErrorCode::InvalidRequest => Code::InvalidRequest,
        ErrorCode::InvalidSetting => Code::InvalidConfig,
        ErrorCode::InvalidBatch => Code::InvalidRecord,
        ErrorCode::InvalidTimestamp => Code::InvalidTimestamp,
        ErrorCode::TooLarge => Code::MessageTooLarge,
        ErrorCode::LimitReached | ErrorCode::RetentionHold => Code::PolicyViolation,
        ErrorCode::UnknownTopic | ErrorCode::UnknownPartition => Code::UnknownTopicOrPartition,
        ErrorCode::TopicExists => Code::TopicAlreadyExists,
        ErrorCode::NotEnoughBrokers => Code::InvalidReplicationFactor,
        ErrorCode::OffsetOutOfRange | ErrorCode::OffsetDeleted | ErrorCode::LogTruncated => Code::OffsetOutOfRange,
        ErrorCode::OutOfOrderSequence => Code::OutOfOrderSequenceNumber,
        ErrorCode::ProducerFenced => Code::InvalidProducerEpoch,
        ErrorCode::NotLeader => Code::NotLeaderOrFollower,
        ErrorCode::NotEnoughReplicas => Code::NotEnoughReplicas,
        ErrorCode::OffsetNotAvailable => Code::OffsetNotAvailable,
        // A consumer tries again after this one, and keeps its position.
        ErrorCode::StorageFull | ErrorCode::StorageFailed | ErrorCode::RemoteUnavailable => Code::KafkaStorageError,
        // Trying again would hide the loss, and "out of range" would have the consumer skip records in silence.
        ErrorCode::RemoteDamaged => Code::CorruptMessage,
        ErrorCode::Timeout => Code::RequestTimedOut,
        ErrorCode::PermissionDenied => Code::TopicAuthorizationFailed,
        // The connection is about to be closed, and the client learns the cause when it logs in again.
        ErrorCode::Unauthenticated => Code::NetworkException,
        _ => Code::UnknownServerError,
    }
}

/// Of a call to a group's coordinator. `in_use` is what it means to this call that the group has members.
pub fn of_group(error: &Error, in_use: Code) -> Code {
    match error.code {
        // Not "load in progress", which ends a Java consumer if it answers a heartbeat.
        ErrorCode::NotLeader | ErrorCode::Unavailable => Code::NotCoordinator,
        _ if error.is_retriable() => Code::CoordinatorNotAvailable,
        ErrorCode::InvalidRequest => Code::InvalidGroupId,
        ErrorCode::UnknownGroup => Code::GroupIdNotFound,
        ErrorCode::GroupInUse => in_use,
        ErrorCode::MemberFenced => Code::UnknownMemberId,
        ErrorCode::TooLarge => Code::InvalidCommitOffsetSize,
        ErrorCode::PermissionDenied => Code::GroupAuthorizationFailed,
        ErrorCode::Unauthenticated => Code::NotCoordinator,
        other => plain(other),
    }
}

pub fn of_refusal(refusal: &Refusal) -> Code {
    match refusal {
        Refusal::UnknownMember => Code::UnknownMemberId,
        Refusal::IllegalGeneration => Code::IllegalGeneration,
        Refusal::RebalanceInProgress => Code::RebalanceInProgress,
        Refusal::FencedInstance => Code::FencedInstanceId,
        Refusal::MemberIdRequired(_) => Code::MemberIdRequired,
        Refusal::InconsistentProtocol => Code::InconsistentGroupProtocol,
        Refusal::InvalidSessionTimeout => Code::InvalidSessionTimeout,
        Refusal::GroupFull => Code::GroupMaxSizeReached,
        Refusal::NotStored => Code::CoordinatorNotAvailable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_mend_is_retried_and_an_unknown_outcome_is_never_called_a_refusal() {
        use ErrorCode::*;
        for code in [NotLeader, NotEnoughReplicas, StorageFull, StorageFailed, RemoteUnavailable, Unavailable, Timeout]
        {
            let error = Error::new(code, "cause");
            assert!(Failure::of_partition(error.clone()).code.is_retriable(), "{code:?}");
            assert!(Failure::of_change(error.clone()).code.is_retriable(), "{code:?}");
            assert!(of_group(&error, Code::NonEmptyGroup).is_retriable(), "{code:?}");
            let unknown = Failure::of_partition(error.with_unknown_outcome()).code;
            assert!(matches!(unknown, Code::RequestTimedOut | Code::NotEnoughReplicasAfterAppend), "{code:?}");
        }
        for code in
            [PermissionDenied, InvalidRequest, InvalidBatch, InvalidTimestamp, TooLarge, LimitReached, ProducerFenced]
        {
            assert!(!Failure::of_partition(Error::new(code, "cause")).code.is_retriable(), "{code:?}");
        }
    }
}
