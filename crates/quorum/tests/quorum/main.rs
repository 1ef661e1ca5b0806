//! Quorums of real nodes, with sockets and files, in one process.

mod cluster;
mod identity;
mod membership;
mod purge;
mod replication;
mod restart;
mod restore;
mod versions;
