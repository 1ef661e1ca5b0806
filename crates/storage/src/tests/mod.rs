//! Tests of the log through its public interface, on the simulated disk unless the real one is the subject.

mod ceiling;
mod compaction;
mod damage;
mod durability;
mod erasure;
mod formats;
mod inspection;
mod keyed;
mod model;
mod producers;
mod random;
mod reading;
mod real_disk;
mod retention;
mod rig;
mod schedule;
mod simulated_disk;
mod swaps;
