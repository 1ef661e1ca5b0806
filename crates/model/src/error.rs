//! The one error type that crosses the wire, sorted by what the caller does next.

use crate::Offset;

/// What a request gives, or why it failed.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ErrorCode {
    /// The request is wrong in itself.
    InvalidRequest,
    /// A setting's name or value is wrong.
    InvalidSetting,
    /// A batch is corrupt or malformed.
    InvalidBatch,
    /// A timestamp is outside what the topic accepts.
    InvalidTimestamp,
    /// A batch is above `max.message.bytes`, or inflates past the limit.
    TooLarge,
    /// A documented limit has been reached.
    LimitReached,
    /// No topic has that name, or it has been deleted.
    UnknownTopic,
    /// The topic has no partition of that number.
    UnknownPartition,
    /// A topic of that name exists already.
    TopicExists,
    /// Too few brokers exist, or are up, for the replicas asked for.
    NotEnoughBrokers,
    /// The offset is past the end of the log.
    OffsetOutOfRange,
    /// The offset has been deleted; the error's offset is the first that remains.
    OffsetDeleted,
    /// An unclean election replaced records that the reader has seen, from the error's offset on.
    LogTruncated,
    /// The batch does not continue its producer's sequence.
    OutOfOrderSequence,
    /// The producer has written with a later epoch.
    ProducerFenced,
    /// This broker does not lead the partition, or nobody does.
    NotLeader,
    /// The ISR is below `min.insync.replicas`.
    NotEnoughReplicas,
    /// A new leader cannot yet tell where the committed records end.
    OffsetNotAvailable,
    /// No controller is active, or this one is not.
    NoController,
    /// The broker's disk is full.
    StorageFull,
    /// The replica's disk failed, or its data is damaged.
    StorageFailed,
    /// A node could not be reached, or is starting or stopping.
    Unavailable,
    /// No answer came in time.
    Timeout,
    /// The sender's broker epoch is not its latest registration.
    StaleBroker,
    /// The node belongs to another cluster, or its id is taken.
    WrongIdentity,
    /// `retention.min.ms` forbids it.
    RetentionHold,
    /// The object store does not answer.
    RemoteUnavailable,
    /// An object that the partition counts on is missing or corrupt.
    RemoteDamaged,
    /// No group has that name.
    UnknownGroup,
    /// The group has members, or has members of the other protocol.
    GroupInUse,
    /// The member has lost the partition, or its place in the group.
    MemberFenced,
    /// The login is missing or wrong, or has ended.
    Unauthenticated,
    /// The user lacks the permission.
    PermissionDenied,
    /// The login was not checked, because too many have failed or are waiting.
    TooManyLogins,
    /// No user has that name.
    UnknownUser,
    /// A user of that name exists already.
    UserExists,
    /// A node's release does not support the format level, or shares no protocol version with another's.
    UnsupportedVersion,
    /// A fault in Skidway, or a code that this version does not know.
    Internal,
}

impl ErrorCode {
    /// Whether the same request can succeed later with no change by the caller.
    pub fn is_retriable(self) -> bool {
        matches!(
            self,
            Self::NotLeader
                | Self::NotEnoughReplicas
                | Self::OffsetNotAvailable
                | Self::NoController
                | Self::StorageFull
                | Self::StorageFailed
                | Self::RemoteUnavailable
                | Self::Unavailable
                | Self::Timeout
                | Self::TooManyLogins
        )
    }
}

/// A failed request. The message says what happened, to what, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure, for programs.
    pub code: ErrorCode,
    /// For people. Its wording may change in any release.
    pub message: String,
    /// The write or change may have taken effect. When false, it has not and never will.
    pub outcome_unknown: bool,
    /// Where to carry on, for [`ErrorCode::OffsetDeleted`], [`ErrorCode::OffsetOutOfRange`] and
    /// [`ErrorCode::LogTruncated`].
    pub offset: Option<u64>,
    /// The place of the faulty topic in a list that was applied, from 0.
    pub entry: Option<u32>,
    /// The faulty part of a topic: `name`, `partitions`, `replicas`, or `config.` and a setting's name as it was given.
    pub field: Option<Box<str>>,
}

impl Error {
    /// A refusal: the request had no effect.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), outcome_unknown: false, offset: None, entry: None, field: None }
    }

    /// Marks that the request may have taken effect.
    #[must_use]
    pub fn with_unknown_outcome(mut self) -> Self {
        self.outcome_unknown = true;
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_offset(mut self, offset: Offset) -> Self {
        self.offset = Some(offset.0);
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_field(mut self, field: impl Into<Box<str>>) -> Self {
        self.field = Some(field.into());
        self
    }

    /// See [`ErrorCode::is_retriable`].
    pub fn is_retriable(&self) -> bool {
        self.code.is_retriable()
    }
}
