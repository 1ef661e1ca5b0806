//! The templates of `consume -f`, parsed once and then rendered for each record.

use std::str::FromStr;

use super::Entry;
use crate::commands::terminal::escape;

const FIELDS: &str = "%t %p %o %k %s %T %h %K %S %%";
const ESCAPES: &str = r"\n \r \t \0 \\";

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Topic,
    Partition,
    Offset,
    Key,
    Value,
    Timestamp,
    Headers,
    KeyLength,
    ValueLength,
}

impl Default for Template {
    /// One value for each line.
    fn default() -> Self {
        Self(vec![Piece::Value, Piece::Text("\n".to_owned())])
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let literal = |c: char| Piece::Text(c.to_string());
        let mut pieces = Vec::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            let piece = match c {
                '%' => match chars.next() {
                    Some('t') => Piece::Topic,
                    Some('p') => Piece::Partition,
                    Some('o') => Piece::Offset,
                    Some('k') => Piece::Key,
                    Some('s') => Piece::Value,
                    Some('T') => Piece::Timestamp,
                    Some('h') => Piece::Headers,
                    Some('K') => Piece::KeyLength,
                    Some('S') => Piece::ValueLength,
                    Some('%') => literal('%'),
                    other => return Err(format!("%{} is not a field; use {FIELDS}", String::from_iter(other))),
                },
                '\\' => literal(match chars.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('t') => '\t',
                    Some('0') => '\0',
                    Some('\\') => '\\',
                    other => return Err(format!("\\{} is not an escape; use {ESCAPES}", String::from_iter(other))),
                }),
                _ => literal(c),
            };
            match (pieces.last_mut(), piece) {
                (Some(Piece::Text(earlier)), Piece::Text(more)) => earlier.push_str(&more),
                (_, piece) => pieces.push(piece),
            }
        }
        Ok(Self(pieces))
    }
}

impl Template {
    /// Appends one record. For a terminal the record's bytes are escaped, but never the template's own.
    pub fn render(&self, entry: &Entry, for_terminal: bool, out: &mut Vec<u8>) {
        let data = |out: &mut Vec<u8>, bytes: Option<&[u8]>| match bytes {
            Some(bytes) if for_terminal => out.extend_from_slice(escape(bytes).as_bytes()),
            Some(bytes) => out.extend_from_slice(bytes),
            None => {}
        };
        let length = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text.as_bytes()),
                Piece::Topic => out.extend_from_slice(entry.topic.as_bytes()),
                Piece::Partition => number(out, entry.partition),
                Piece::Offset => number(out, entry.offset),
                Piece::Key => data(out, entry.key),
                Piece::Value => data(out, entry.value),
                Piece::Timestamp => number(out, entry.timestamp),
                Piece::KeyLength => number(out, length(entry.key)),
                Piece::ValueLength => number(out, length(entry.value)),
                Piece::Headers => {
                    for (index, header) in entry.headers.iter().enumerate() {
                        out.extend((index > 0).then_some(b','));
                        data(out, Some(header.key.as_bytes()));
                        out.extend(header.value.is_some().then_some(b'='));
                        data(out, header.value.as_deref());
                    }
                }
            }
        }
    }
}

fn number(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

#[cfg(test)]
mod tests {
    use skidway_record::Header;

    use super::*;

    fn render(template: &str, entry: Entry, for_terminal: bool) -> Vec<u8> {
        let mut out = Vec::new();
        template.parse::<Template>().unwrap().render(&entry, for_terminal, &mut out);
        out
    }

    #[test]
    fn renders_every_field_and_escape() {
        let headers = [Header::new("a", "1"), Header { key: "null".to_owned(), value: None }, Header::new("b", "")];
        let entry = Entry::sample(None, Some(b"v"), &headers);
        let line = render(r"%t/%p@%o %T [%k] %K\t%s %S %h 100%% é\\\0\r\n", entry, false);
        assert_eq!(line, "orders/2@7 1767225600000 [] -1\tv 1 a=1,null,b= 100% é\\\0\r\n".as_bytes());
    }

    #[test]
    fn data_is_raw_in_a_pipe_and_escaped_on_a_terminal() {
        let headers = [Header::new("\r", "\x07")];
        let entry = Entry::sample(Some(b"\n"), Some(b"\x1b\xff"), &headers);
        assert_eq!(render(r"%k%s%h\n", entry, false), b"\n\x1b\xff\r=\x07\n");
        assert_eq!(render(r"%k%s%h\n", entry, true), b"\\n\\x1b\\xff\\r=\\x07\n");
    }

    #[test]
    fn a_wrong_template_is_named() {
        for (template, cause) in [("%v", "%v is not"), ("5%", "% is not"), (r"\q", r"\q is not"), (r"a\", r"\ is not")]
        {
            assert!(template.parse::<Template>().unwrap_err().contains(cause), "{template}");
        }
    }
}
