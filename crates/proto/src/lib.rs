//! The generated gRPC code, the transport settings, and the one mapping of errors and ids to the wire.
//!
//! [`v1`] is Skidway's public API. The rest of this crate is internal.

mod access;
mod audit;
mod claims;
mod codec;
mod keys;
mod retention;
mod settings;
mod status;
pub mod transport;
mod versions;

pub use claims::{Certified, Claim, vouched};
pub use status::{from_status, to_status};

#[allow(clippy::all, clippy::pedantic)]
mod generated {
    pub mod v1 {
        tonic::include_proto!("skidway.v1");
    }

    pub mod cluster {
        pub mod v1 {
            tonic::include_proto!("skidway.cluster.v1");
        }
    }
}

/// The calls between nodes.
pub use generated::cluster::v1 as cluster;
/// The public API.
pub use generated::v1;

/// The descriptors of the calls between nodes, and of what they import.
pub const CLUSTER_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/cluster.binpb"));

/// The descriptors of the public API, for reflection.
pub const PUBLIC_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/public.binpb"));
