//! Internal to Skidway: one partition's log on disk.
