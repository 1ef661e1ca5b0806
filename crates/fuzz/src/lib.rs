//! The fuzz targets, for everything that parses bytes from outside. Internal to Skidway.
//!
//! Each takes any bytes, panics if what must hold does not, and returns whether they got past the first refusal. The
//! programs in `targets` let libFuzzer choose the bytes. They are built only with the feature `libfuzzer`, since they
//! need a C++ compiler. This crate's tests run the same targets on seeded bytes, with any toolchain.

mod batch;
mod configuration;
mod kafka_request;
mod recovery;
#[cfg(test)]
mod tests;

pub use batch::batch;
pub use configuration::configuration;
pub use kafka_request::kafka_request;
pub use recovery::recovery;
