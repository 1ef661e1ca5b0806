//! The groups' coordinator, through plain gRPC.
