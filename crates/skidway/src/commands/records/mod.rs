//! Records as text: the JSON form that `consume` writes and `produce` reads, and `consume`'s templates.

pub mod json_input;
mod json_output;
mod template;

pub use json_output::write_json_line;
use skidway_record::Header;
pub use template::Template;

/// Timestamps that are days of early 1970 as milliseconds, and recent as seconds.
pub const LOOKS_LIKE_SECONDS: std::ops::Range<i64> = 1_000_000_000..10_000_000_000;

/// A stored record about to be printed.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub topic: &'a str,
    pub partition: u32,
    pub offset: u64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
}

#[cfg(test)]
impl<'a> Entry<'a> {
    fn sample(key: Option<&'a [u8]>, value: Option<&'a [u8]>, headers: &'a [Header]) -> Self {
        Self { topic: "orders", partition: 2, offset: 7, timestamp: 1_767_225_600_000, key, value, headers }
    }
}
