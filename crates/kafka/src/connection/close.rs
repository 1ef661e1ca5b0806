//! The ways in which a connection ends, and what the log and the metrics say of each.

use std::io;

/// Why a connection ends.
#[derive(Debug)]
pub enum Close {
    Client,
    Idle,
    Stopping,
    SlowRequest,
    SlowReader,
    InTheWay,
    NoLogin(String),
    LoginFailed(String),
    /// The broker has checked the credentials, and logs that at a rate of its own.
    LoginRefused,
    LoginEnded(String),
    Malformed(String),
    Unsupported(String),
    /// Only closing can tell the client of this, and have it look elsewhere.
    Unavailable,
    Internal(String),
}

impl Close {
    /// A word for the metric, and a sentence for the log if it is worth one.
    pub fn explain(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Client => ("client", None),
            Self::Idle => ("idle", None),
            Self::Stopping => ("stopping", None),
            Self::Unavailable => ("unavailable", None),
            Self::SlowRequest => ("slow_request", Some("its request did not arrive in time")),
            Self::SlowReader => ("slow_reader", Some("it did not read its reply in time")),
            Self::InTheWay => ("in_the_way", Some("its request stood still, and held memory that others wait for")),
            Self::NoLogin(cause) => ("no_login", Some(cause)),
            Self::LoginFailed(cause) => ("login_failed", Some(cause)),
            Self::LoginRefused => ("login_failed", None),
            Self::LoginEnded(cause) => ("login_ended", Some(cause)),
            Self::Malformed(cause) => ("malformed", Some(cause)),
            Self::Unsupported(cause) => ("unsupported", Some(cause)),
            Self::Internal(cause) => ("internal", Some(cause)),
        }
    }
}

impl From<io::Error> for Close {
    fn from(_: io::Error) -> Self {
        Self::Client
    }
}
