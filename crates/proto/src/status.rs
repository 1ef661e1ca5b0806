//! Errors on the wire: as a message within a reply, and as a status with that message in its details.

use std::error::Error as _;

use prost::Message;
use skidway_model::{Error, ErrorCode};
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::{Code, Status};

use crate::v1;

const TYPE_URL: &str = "type.googleapis.com/skidway.v1.Error";
/// Holds the error once more, for stubs that lack `google.rpc.Status` and so cannot open the details.
const ERROR_TRAILER: &str = "skidway-error-bin";

/// Statuses travel in headers, which many gRPC libraries cap at 8 KiB, and a message may quote a user's input.
const MAX_MESSAGE_BYTES: usize = 900;

const CODES: [(ErrorCode, v1::ErrorCode, Code); 38] = [
    (ErrorCode::Internal, v1::ErrorCode::Internal, Code::Internal),
    (ErrorCode::InvalidRequest, v1::ErrorCode::InvalidRequest, Code::InvalidArgument),
    (ErrorCode::InvalidSetting, v1::ErrorCode::InvalidSetting, Code::InvalidArgument),
    (ErrorCode::InvalidBatch, v1::ErrorCode::InvalidBatch, Code::InvalidArgument),
    (ErrorCode::InvalidTimestamp, v1::ErrorCode::InvalidTimestamp, Code::InvalidArgument),
    (ErrorCode::TooLarge, v1::ErrorCode::TooLarge, Code::InvalidArgument),
    (ErrorCode::LimitReached, v1::ErrorCode::LimitReached, Code::ResourceExhausted),
    (ErrorCode::UnknownTopic, v1::ErrorCode::UnknownTopic, Code::NotFound),
    (ErrorCode::UnknownPartition, v1::ErrorCode::UnknownPartition, Code::NotFound),
    (ErrorCode::TopicExists, v1::ErrorCode::TopicExists, Code::AlreadyExists),
    (ErrorCode::NotEnoughBrokers, v1::ErrorCode::NotEnoughBrokers, Code::FailedPrecondition),
    (ErrorCode::OffsetOutOfRange, v1::ErrorCode::OffsetOutOfRange, Code::OutOfRange),
    (ErrorCode::OffsetDeleted, v1::ErrorCode::OffsetDeleted, Code::OutOfRange),
    (ErrorCode::LogTruncated, v1::ErrorCode::LogTruncated, Code::DataLoss),
    (ErrorCode::OutOfOrderSequence, v1::ErrorCode::OutOfOrderSequence, Code::Aborted),
    (ErrorCode::ProducerFenced, v1::ErrorCode::ProducerFenced, Code::FailedPrecondition),
    (ErrorCode::NotLeader, v1::ErrorCode::NotLeader, Code::Unavailable),
    (ErrorCode::NotEnoughReplicas, v1::ErrorCode::NotEnoughReplicas, Code::Unavailable),
    (ErrorCode::OffsetNotAvailable, v1::ErrorCode::OffsetNotAvailable, Code::Unavailable),
    (ErrorCode::NoController, v1::ErrorCode::NoController, Code::Unavailable),
    (ErrorCode::StorageFull, v1::ErrorCode::StorageFull, Code::ResourceExhausted),
    (ErrorCode::StorageFailed, v1::ErrorCode::StorageFailed, Code::Unavailable),
    (ErrorCode::Unavailable, v1::ErrorCode::Unavailable, Code::Unavailable),
    (ErrorCode::Timeout, v1::ErrorCode::Timeout, Code::DeadlineExceeded),
    (ErrorCode::StaleBroker, v1::ErrorCode::StaleBroker, Code::FailedPrecondition),
    (ErrorCode::WrongIdentity, v1::ErrorCode::WrongIdentity, Code::FailedPrecondition),
    (ErrorCode::RetentionHold, v1::ErrorCode::RetentionHold, Code::FailedPrecondition),
    (ErrorCode::RemoteUnavailable, v1::ErrorCode::RemoteUnavailable, Code::Unavailable),
    (ErrorCode::RemoteDamaged, v1::ErrorCode::RemoteDamaged, Code::DataLoss),
    (ErrorCode::UnknownGroup, v1::ErrorCode::UnknownGroup, Code::NotFound),
    (ErrorCode::GroupInUse, v1::ErrorCode::GroupInUse, Code::FailedPrecondition),
    (ErrorCode::MemberFenced, v1::ErrorCode::MemberFenced, Code::Aborted),
    (ErrorCode::Unauthenticated, v1::ErrorCode::Unauthenticated, Code::Unauthenticated),
    (ErrorCode::PermissionDenied, v1::ErrorCode::PermissionDenied, Code::PermissionDenied),
    (ErrorCode::TooManyLogins, v1::ErrorCode::TooManyLogins, Code::ResourceExhausted),
    (ErrorCode::UnknownUser, v1::ErrorCode::UnknownUser, Code::NotFound),
    (ErrorCode::UserExists, v1::ErrorCode::UserExists, Code::AlreadyExists),
    (ErrorCode::UnsupportedVersion, v1::ErrorCode::UnsupportedVersion, Code::FailedPrecondition),
];

fn wire_codes(code: ErrorCode) -> (v1::ErrorCode, Code) {
    let (_, wire, status) = CODES.into_iter().find(|entry| entry.0 == code).unwrap_or(CODES[0]);
    (wire, status)
}

impl From<Error> for v1::Error {
    fn from(error: Error) -> Self {
        Self {
            code: wire_codes(error.code).0.into(),
            retriable: error.is_retriable(),
            outcome_unknown: error.outcome_unknown,
            offset: error.offset,
            entry: error.entry,
            field: error.field.map(String::from).unwrap_or_default(),
            message: error.message,
        }
    }
}

impl From<v1::Error> for Error {
    fn from(wire: v1::Error) -> Self {
        // A code from a later release keeps at least its meaning for retries.
        let unknown = if wire.retriable { ErrorCode::Unavailable } else { ErrorCode::Internal };
        let code = CODES.into_iter().find(|entry| i32::from(entry.1) == wire.code).map_or(unknown, |entry| entry.0);
        let mut error = Error::new(code, wire.message);
        error.outcome_unknown = wire.outcome_unknown;
        error.offset = wire.offset;
        error.entry = wire.entry;
        error.field = (!wire.field.is_empty()).then(|| wire.field.into());
        error
    }
}

/// The status for a call that failed as a whole.
pub fn to_status(mut error: Error) -> Status {
    if error.message.len() > MAX_MESSAGE_BYTES {
        error.message.truncate(error.message.floor_char_boundary(MAX_MESSAGE_BYTES));
        error.message.push_str("...");
    }
    let code = wire_codes(error.code).1;
    let message = error.message.clone();
    let detail = prost_types::Any { type_url: TYPE_URL.to_owned(), value: v1::Error::from(error).encode_to_vec() };
    let mut trailers = MetadataMap::new();
    trailers.insert_bin(ERROR_TRAILER, MetadataValue::from_bytes(&detail.value));
    let details = tonic_types::Status { code: code.into(), message: message.clone(), details: vec![detail] };
    Status::with_details_and_metadata(code, message, details.encode_to_vec().into(), trailers)
}

/// The error behind a status. One that no node wrote comes from the transport, so its outcome is unknown.
pub fn from_status(status: &Status) -> Error {
    let detail = tonic_types::Status::decode(status.details())
        .ok()
        .and_then(|details| details.details.into_iter().find(|any| any.type_url == TYPE_URL))
        .and_then(|any| v1::Error::decode(any.value.as_slice()).ok());
    if let Some(detail) = detail {
        return detail.into();
    }
    let code = match status.code() {
        // The receiver turned the message down before any handler saw it.
        Code::OutOfRange => return Error::new(ErrorCode::TooLarge, status.message()),
        Code::Unimplemented => {
            return Error::new(ErrorCode::Unavailable, "the listener there does not serve this call; check the port");
        }
        Code::DeadlineExceeded => ErrorCode::Timeout,
        _ => ErrorCode::Unavailable,
    };
    // The outer layers say only "transport error"; the innermost names the cause.
    let cause = std::iter::successors(status.source(), |&error| error.source()).last();
    Error::new(code, cause.map_or_else(|| status.message().to_owned(), ToString::to_string)).with_unknown_outcome()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_of_the_proto_survives_a_status() {
        let wire_codes: Vec<_> = (1..).map_while(|number| v1::ErrorCode::try_from(number).ok()).collect();
        assert_eq!(wire_codes, CODES.map(|entry| entry.1));
        for (code, ..) in CODES {
            let error = Error::new(code, "é").with_offset(skidway_model::Offset(0));
            assert_eq!(from_status(&to_status(error.clone())), error);
        }
    }

    #[test]
    fn a_transport_failure_has_an_unknown_outcome() {
        let error = from_status(&Status::unknown("connection reset"));
        assert!(error.outcome_unknown && error.is_retriable());
    }

    #[test]
    fn a_long_message_is_cut_to_fit_a_header() {
        let status = to_status(Error::new(ErrorCode::InvalidSetting, "é".repeat(100_000)));
        assert!(status.message().len() < 2 * MAX_MESSAGE_BYTES);
    }
}
