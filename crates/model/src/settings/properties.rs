//! Reads a configuration file in Kafka's properties form, however an editor saved it.
//!
//! A line is `name = value`, `name: value` or `name value`, and a backslash at its end continues it. A comment starts
//! with `#` or `!` at the start of a line, or with `#` after a space. Java's other backslash escapes are not read.

use std::collections::BTreeMap;

use super::{Entry, invalid, located, quoted};
use crate::Result;

/// The file's entries, in order. Whether their names and values are right is left to the caller.
pub fn parse_properties(bytes: &[u8], file_name: &str) -> Result<Vec<Entry>> {
    let text = decode_text(bytes).replace("\r\n", "\n");
    let mut lines = (1_usize..).zip(text.split(['\n', '\r']).map(content));
    let mut entries = Vec::new();
    let mut seen = BTreeMap::new();
    while let Some((number, line)) = lines.next() {
        let mut line = line.to_owned();
        while line.ends_with('\\') {
            line.pop();
            let Some((_, rest)) = lines.next() else { break };
            line.push_str(rest);
        }
        if line.is_empty() {
            continue;
        }
        let origin = format!("{file_name} line {number}");
        let (name, value) = split(&line).map_err(|error| located(&origin, error))?;
        let (first_number, first_value) = seen.entry(name.to_owned()).or_insert_with(|| (number, value.to_owned()));
        if first_value != value {
            let message = format!("{} has a different value on line {first_number}; keep one", quoted(name));
            return Err(located(&origin, invalid(message)));
        }
        entries.push(Entry { name: name.to_owned(), value: value.to_owned(), origin });
    }
    Ok(entries)
}

/// UTF-8, or UTF-16 with a byte order mark. Bytes that are not text become U+FFFD, so that a comment in an old encoding
/// does no harm.
pub fn decode_text(bytes: &[u8]) -> String {
    let utf16 = |body: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = body.chunks(2).map(|pair| pair.try_into().map_or(0xFFFD, unit));
        char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    match bytes {
        [0xFF, 0xFE, body @ ..] => utf16(body, u16::from_le_bytes),
        [0xFE, 0xFF, body @ ..] => utf16(body, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

/// The line without its comment and its padding. Joined files have a byte order mark on a later line too.
fn content(line: &str) -> &str {
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.starts_with(['#', '!']) {
        return "";
    }
    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
    comment.map_or(line, |(at, _)| line[..at].trim_end())
}

fn split(line: &str) -> Result<(&str, &str)> {
    if line.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err(invalid("this is not text; save the file as UTF-8"));
    }
    let is_word = |text: &str| !text.is_empty() && !text.contains(char::is_whitespace);
    let at_sign = line.split_once(['=', ':']).map(|(name, value)| (name.trim(), value.trim()));
    let at_space = line.split_once(char::is_whitespace).map(|(name, value)| (name, value.trim()));
    let pair = at_sign.or(at_space.filter(|(_, value)| is_word(value))).filter(|(name, _)| is_word(name));
    // The line is not quoted, since it may hold a password.
    pair.ok_or_else(|| invalid("this is not a setting; write NAME = VALUE, or start with #"))
}
