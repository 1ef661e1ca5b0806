//! Real `skidway` processes on free ports, used through the command line and through plain gRPC.

mod audit;
mod bad_input;
mod chaos;
mod compaction;
mod controllers;
mod coordinator;
mod dev;
mod erasure;
mod failover;
mod groups;
mod harness;
mod kafka;
mod min_insync;
mod operations;
mod prediction;
mod records;
mod repair;
mod restore;
mod retention;
mod secured_commands;
mod serve;
mod tiering;
mod tls;
mod topics;
mod topics_as_code;
mod window;
