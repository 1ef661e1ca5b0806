//! Tests of the log through its public interface, on the simulated disk unless the real one is the subject.

mod damage;
mod durability;
mod formats;
mod inspection;
mod model;
mod producers;
mod random;
mod reading;
mod real_disk;
mod retention;
mod rig;
mod simulated_disk;
