//! A node's listeners. This crate is internal.
//!
//! A [`Listener`] accepts a connection if its [`Gate`] has room, and gives it a task of its own at once, so that no
//! peer can hold the next one up. There the first byte tells TLS from plain text, and the handshake has a deadline.
//! [`grpc`] and [`http`] then serve the connection until it is idle, and [`Arrivals`] bounds the requests that are
//! still on their way in. [`Requests`] counts the calls of clients.

mod arrivals;
mod calls;
mod deadline;
mod gate;
pub mod grpc;
pub mod http;
mod listener;
mod requests;
#[cfg(test)]
mod tests;

pub use skidway_tls::{Peer, Stream};

pub use crate::arrivals::Arrivals;
pub use crate::gate::{Gate, Kind, Limits, Metrics};
pub use crate::listener::{Connection, Listener, Refused, Tasks};
pub use crate::requests::{Method, Requests};
