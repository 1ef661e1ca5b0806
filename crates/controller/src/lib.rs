//! Internal to Skidway: membership, placement and elections.
