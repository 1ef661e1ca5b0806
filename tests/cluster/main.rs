//! Real `skidway` processes on free ports, used through the command line and through plain gRPC.

mod bad_input;
mod chaos;
mod dev;
mod failover;
mod harness;
mod min_insync;
mod records;
mod repair;
mod retention;
mod serve;
mod topics;
