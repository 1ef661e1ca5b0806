//! Scripts for the decisions. Brokers are 1, 2, 3..., and most scripts follow the one partition of topic `t`, whose
//! replicas are those brokers in that order.

mod access;
mod apply;
mod audit;
mod controllers;
mod departures;
mod elections;
mod erasure;
mod holds;
mod isr;
mod membership;
mod moves;
mod placement;
mod script;
mod settings;
mod tiering;
mod topics;
mod upgrade;
