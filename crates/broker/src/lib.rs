//! Internal to Skidway: replicas, replication and the gRPC services.
