//! Internal to Skidway: the controllers' Raft quorum.
