//! What the `skidway` binary shares with its tests. This library is internal: programs use `skidway-client`.

pub mod local;
