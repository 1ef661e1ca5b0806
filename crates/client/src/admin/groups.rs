//! The calls that manage consumer groups.
