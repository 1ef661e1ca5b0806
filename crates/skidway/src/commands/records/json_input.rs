//! Reads a record from one line of JSON.
//!
//! An unknown or repeated field is an error, since passing over it would silently drop somebody's data.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use skidway_record::Header;

const RECORD_FIELDS: &[&str] =
    &["key", "key_base64", "value", "value_base64", "headers", "timestamp", "partition", "topic", "offset"];
const HEADER_FIELDS: &[&str] = &["key", "value", "value_base64"];
const AS_LINES: &str = "to send each line as it is, use --input lines";

#[derive(Debug, Default, PartialEq)]
pub struct JsonRecord {
    pub partition: Option<u32>,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

/// `None` for a blank line.
pub fn parse(line: &[u8]) -> Result<Option<JsonRecord>> {
    if line.starts_with(b"\xff\xfe") || line.starts_with(b"\xfe\xff") {
        bail!("the input is UTF-16; save it as UTF-8");
    }
    // Files that were joined together have a byte order mark on later lines too.
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let text = str::from_utf8(line).map_err(|error| {
        anyhow!("column {} is not UTF-8; save the input as UTF-8, or use value_base64", error.valid_up_to() + 1)
    })?;
    let mut fields: Fields = serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column", " at column");
        anyhow!("{cause}; each line must be one JSON object, such as {{\"key\": \"a\", \"value\": \"b\"}}")
    })?;
    fields.expect_only(RECORD_FIELDS).map_err(|error| anyhow!("{error}; {AS_LINES}"))?;
    if !fields.has("value") && !fields.has("value_base64") {
        bail!("the field \"value\" is missing; write null for a tombstone");
    }
    Ok(Some(JsonRecord {
        partition: fields.integer("partition", "a partition number")?,
        timestamp: fields.integer("timestamp", "a whole number of milliseconds since 1970")?,
        key: fields.bytes("key", "key_base64")?,
        value: fields.bytes("value", "value_base64")?,
        headers: match fields.take("headers") {
            Value::Null => Vec::new(),
            Value::Array(items) => (items.into_iter().enumerate())
                .map(|(index, item)| header(item).with_context(|| format!("in headers[{index}]")))
                .collect::<Result<_>>()?,
            other => return Err(mistyped("headers", &other, r#"a list like [{"key": "h", "value": "v"}]"#)),
        },
    }))
}

fn header(item: Value) -> Result<Header> {
    let Value::Object(object) = item else {
        bail!(r#"a header must be an object like {{"key": "h", "value": "v"}}"#);
    };
    let mut fields = Fields(object.into_iter().collect());
    fields.expect_only(HEADER_FIELDS)?;
    let key = fields.string("key")?.context("the field \"key\" is missing")?;
    Ok(Header { key, value: fields.bytes("value", "value_base64")?.map(Into::into) })
}

/// An object's members, in order and with any repeats.
struct Fields(Vec<(String, Value)>);

impl Fields {
    fn expect_only(&self, known: &[&str]) -> Result<()> {
        for (index, (name, _)) in self.0.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                bail!("the field \"{name:.60}\" is not one of {}", known.join(", "));
            }
            if self.0[..index].iter().any(|(earlier, _)| earlier == name) {
                bail!("the field {name:?} appears twice");
            }
        }
        Ok(())
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(field, _)| field == name)
    }

    /// Null if it is absent.
    fn take(&mut self, name: &str) -> Value {
        self.0.iter_mut().find(|(field, _)| field == name).map_or(Value::Null, |(_, value)| value.take())
    }

    fn string(&mut self, name: &str) -> Result<Option<String>> {
        match self.take(name) {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text)),
            other => Err(mistyped(name, &other, "a string or null")),
        }
    }

    fn integer<T: TryFrom<i64>>(&mut self, name: &str, expected: &str) -> Result<Option<T>> {
        let value = self.take(name);
        // Data frames write whole numbers as 7.0, and protobuf's JSON writes them as "7".
        let spelled = || {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            text.strip_suffix(".0").unwrap_or(&text).parse().ok()
        };
        let number = value.as_i64().or_else(spelled).and_then(|number| T::try_from(number).ok());
        if number.is_none() && !value.is_null() { Err(mistyped(name, &value, expected)) } else { Ok(number) }
    }

    fn bytes(&mut self, plain: &str, encoded: &str) -> Result<Option<Vec<u8>>> {
        match (self.string(plain)?, self.string(encoded)?) {
            (Some(_), Some(_)) => bail!("the fields {plain:?} and {encoded:?} are both set; keep one"),
            (None, Some(text)) => {
                BASE64_STANDARD.decode(text).map(Some).with_context(|| format!("the field {encoded:?} is not base64"))
            }
            (text, None) => Ok(text.map(String::into_bytes)),
        }
    }
}

fn mistyped(name: &str, value: &Value, expected: &str) -> anyhow::Error {
    anyhow!("the field {name:?} must be {expected}, not {:.60}", value.to_string())
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    /// Without this the error would quote the string, however long.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self, E> {
        Err(E::invalid_type(de::Unexpected::Other("string"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_value_is_required() {
        let record = JsonRecord { value: Some(b"v".to_vec()), ..JsonRecord::default() };
        assert_eq!(parse("\u{feff} {\"value\": \"v\"} \r".as_bytes()).unwrap(), Some(record));
        let nulls = br#"{"value": null, "key": null, "headers": null, "timestamp": null, "partition": null}"#;
        assert_eq!(parse(nulls).unwrap(), Some(JsonRecord::default()));
    }

    #[test]
    fn whole_numbers_may_be_spelled_as_other_tools_do() {
        let record = parse(br#"{"value": "v", "timestamp": 1767225600000.0, "partition": "2"}"#).unwrap().unwrap();
        assert_eq!((record.timestamp, record.partition), (Some(1_767_225_600_000), Some(2)));
    }

    #[test]
    fn blank_lines_are_no_records() {
        for line in ["", " \t\r", "\u{feff}"] {
            assert_eq!(parse(line.as_bytes()).unwrap(), None);
        }
    }

    #[test]
    fn a_fault_names_its_field() {
        let cases: [(&[u8], &str); 15] = [
            (br#"{"key": "a"}"#, r#""value" is missing"#),
            (br#"{"value": "a", "kye": "b"}"#, r#""kye" is not one of"#),
            (br#"{"value": "a", "value": "b"}"#, r#""value" appears twice"#),
            (br#"{"value": {"a": 1}}"#, r#""value" must be a string or null"#),
            (br#"{"value": "a", "value_base64": "YQ=="}"#, "both set"),
            (br#"{"value": "a", "key_base64": "!"}"#, r#""key_base64" is not base64"#),
            (br#"{"value": "a", "timestamp": 1.5}"#, r#""timestamp" must be"#),
            (br#"{"value": "a", "partition": -1}"#, r#""partition" must be"#),
            (br#"{"value": "a", "headers": {"h": "v"}}"#, r#""headers" must be a list"#),
            (br#"{"value": "a", "headers": [{"key": "h"}, {}]}"#, r#"headers[1]: the field "key" is missing"#),
            (br#"{"value": "a"} x"#, "at column 16"),
            (br#"["a"]"#, "one JSON object"),
            (br#""a""#, "type: string, expected"),
            (b"{\"value\": \"\xe9\"}", "column 12 is not UTF-8"),
            (b"\xff\xfe{\0", "UTF-16"),
        ];
        for (line, cause) in cases {
            let message = format!("{:#}", parse(line).unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
    }
}
