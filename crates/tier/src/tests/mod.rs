//! The crate's tests.

mod damage;
mod faults;
mod removal;
mod rig;
mod uploads;
