//! Getting a request to the right broker.
//!
//! An address says nothing certain about who is behind it: an advertised one may be unreachable from here, or lead to
//! another broker or another cluster. So a [`Link`] is one connection whose other end has said who it is, and the
//! [`Pool`] chooses among links by that alone. Dialling happens in the background, and nothing waits for it for long.
//!
//! A frozen broker keeps its connections open. It is recognized by a route query that goes unanswered, which makes
//! its link *silent*, and silent links are passed over. A [`TopicWatch`] asks several brokers at once and keeps the
//! newest answer, so that neither a frozen nor a cut-off broker can hide a new leader.

#[cfg(feature = "bench")]
mod bare;
mod call;
mod link;
mod pool;
mod topic;
mod user;

pub(crate) use call::Effect;
pub(crate) use link::Link;
pub(crate) use pool::{Path, Pool};
pub(crate) use topic::{Routes, TopicWatch};
pub(crate) use user::User;
