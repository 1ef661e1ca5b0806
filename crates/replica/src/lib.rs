//! Internal to Skidway: the replication protocol of one partition, without I/O.
