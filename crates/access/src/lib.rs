//! Who is calling, and what they may do. This crate is internal.
//!
//! A node has one [`Gate`], which reads users and permissions from the node's copy of the metadata. It turns a password,
//! a certificate or a SCRAM exchange into a [`Login`], and that into a [`Principal`], of which every listener asks
//! whether a request is allowed. A principal keeps no rights of its own, so a change holds from the next question on.
//!
//! - `rights` is the one function that decides what a set of permissions allows;
//! - `password` hashes and checks passwords, and `scram` speaks RFC 5802 over the same hashes;
//! - `logins` checks credentials, within the bounds that `throttle` keeps and with what `recent` remembers.

mod gate;
mod logins;
mod metrics;
mod password;
mod principal;
mod recent;
mod rights;
mod scram;
#[cfg(test)]
mod tests;
mod throttle;

pub use gate::Gate;
pub use password::{Mechanism, Password, password_in_file};
pub use principal::{Login, Method, Principal};
pub use rights::{Action, Resource};
pub use scram::Exchange;

use skidway_model::{Error, ErrorCode};

fn unauthenticated(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Unauthenticated, message)
}
