//! Writes a record as one line of JSON. Bytes that are not UTF-8 go in a `_base64` field instead of the plain one.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Serialize, SerializeMap, Serializer};
use skidway_record::Header;

use super::Entry;
use crate::commands::terminal::is_hazard;

/// Appends a line of JSON. For a terminal it also escapes the controls that JSON allows raw, which changes no meaning.
pub fn write_json_line(value: &impl Serialize, for_terminal: bool, out: &mut Vec<u8>) -> Result<()> {
    if for_terminal {
        for c in serde_json::to_string(value)?.chars() {
            if is_hazard(c) { write!(out, "\\u{:04x}", u32::from(c))? } else { write!(out, "{c}")? }
        }
    } else {
        serde_json::to_writer(&mut *out, value)?;
    }
    out.push(b'\n');
    Ok(())
}

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("topic", self.topic)?;
        map.serialize_entry("partition", &self.partition)?;
        map.serialize_entry("offset", &self.offset)?;
        map.serialize_entry("timestamp", &self.timestamp)?;
        bytes_entry(&mut map, "key", self.key)?;
        bytes_entry(&mut map, "value", self.value)?;
        map.serialize_entry("headers", &self.headers.iter().map(JsonHeader).collect::<Vec<_>>())?;
        map.end()
    }
}

struct JsonHeader<'a>(&'a Header);

impl Serialize for JsonHeader<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("key", &self.0.key)?;
        bytes_entry(&mut map, "value", self.0.value.as_deref())?;
        map.end()
    }
}

fn bytes_entry<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => map.serialize_entry(name, &text),
        Err(_) => map.serialize_entry(&format!("{name}_base64"), &bytes.map(|bytes| BASE64_STANDARD.encode(bytes))),
    }
}

#[cfg(test)]
mod tests {
    use super::super::json_input;
    use super::*;

    fn line(entry: Entry, for_terminal: bool) -> String {
        let mut out = Vec::new();
        write_json_line(&entry, for_terminal, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn has_the_documented_fields() {
        assert_eq!(
            line(Entry::sample(Some(b"\xff"), None, &[Header::new("h", "v")]), false),
            concat!(
                r#"{"topic":"orders","partition":2,"offset":7,"timestamp":1767225600000,"key_base64":"/w==","#,
                r#""value":null,"headers":[{"key":"h","value":"v"}]}"#,
                "\n"
            )
        );
    }

    #[test]
    fn every_record_reads_back_the_same() {
        let contents: [Option<&[u8]>; 4] =
            [None, Some(b""), Some(b"\0\xff\n"), Some("\"é\"\\\r\n\x1b\x7f\u{9b}\u{202e}".as_bytes())];
        let headers = contents.map(|value| Header { key: "h\n".to_owned(), value: value.map(|v| v.to_vec().into()) });
        for (key, value) in contents.into_iter().zip(contents.into_iter().rev()) {
            for for_terminal in [false, true] {
                let entry = Entry::sample(key, value, &headers);
                let text = line(entry, for_terminal);
                assert!(!for_terminal || !text.trim_end().contains(is_hazard), "{text:?}");
                let read = json_input::parse(text.as_bytes()).unwrap().unwrap();
                assert_eq!((read.key.as_deref(), read.value.as_deref(), &read.headers[..]), (key, value, &headers[..]));
                assert_eq!((read.timestamp, read.partition), (Some(entry.timestamp), Some(entry.partition)));
            }
        }
    }
}
