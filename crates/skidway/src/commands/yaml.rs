//! The YAML files that people write: reading one within bounds, and naming the line of whatever is wrong with it.
//!
//! Fields are read as text with their line, and parsed afterwards. So `123`, `no` and `null` can be names, and a value
//! means the same whether or not it is quoted.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde_saphyr::{MessageFormatter, Spanned, UserMessageFormatter};
use skidway_model::settings::{SettingMap, canonical_topic_name, check_topic_settings};

/// The version of the formats that this binary reads and writes.
pub const VERSION: u32 = 1;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// Keys, values and lists, with aliases expanded. A topic with five settings has 19.
const MAX_NODES: usize = 1_000_000;
/// Below this similarity, the nearest key is no help.
const NEAR_ENOUGH: f64 = 0.5;

/// A field as it was written.
pub type Field = Spanned<String>;

/// The `config` of a topic.
pub type Config = BTreeMap<String, Spanned<SettingValue>>;

/// A file's bytes, and what to call it.
pub struct Source {
    name: String,
    bytes: Vec<u8>,
}

impl Source {
    /// `-` is stdin.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::new("stdin", io::stdin().lock());
        }
        let name = path.display().to_string();
        Self::new(&name, File::open(path).with_context(|| format!("cannot read {name}"))?)
    }

    pub fn new(name: &str, input: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        input.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{name} is over {} MiB; split it", MAX_FILE_BYTES >> 20);
        Ok(Self { name: name.to_owned(), bytes })
    }

    /// The file's one document. A newer version is refused before its unknown keys are.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<Field>,
        }
        if let Some(version) = self.document::<Versioned>()?.version
            && version.value != VERSION.to_string()
        {
            let fault = format!("the file has version {:?}, and this skidway reads version {VERSION}", version.value);
            return Err(self.fault(line(&version), fault));
        }
        self.document()
    }

    fn document<T: DeserializeOwned>(&self) -> Result<T> {
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_nodes: MAX_NODES,
                max_events: 2 * MAX_NODES,
                max_merge_keys: MAX_NODES,
                max_aliases: MAX_NODES,
                // Many topics may well share one block of settings.
                enforce_alias_anchor_ratio: false,
            },
            emit_comments: false,
            null_as_string: true,
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            reject_unsupported_tags: true,
            with_snippet: false,
        };
        let mut bytes = &self.bytes[..];
        let mut documents = serde_saphyr::read_with_options::<_, Spanned<T>>(&mut bytes, options);
        let mut next = || documents.next().transpose().map_err(|error| self.unreadable(&error));
        let first = next()?.ok_or_else(|| anyhow!("{} is empty", self.name))?;
        match next()? {
            Some(second) => Err(self.fault(line(&second), "a second document begins here; join the two")),
            None => Ok(first.value),
        }
    }

    fn unreadable(&self, error: &serde_saphyr::Error) -> Error {
        use serde_saphyr::Error::{SerdeMissingField, SerdeUnknownField, Unexpected};
        let fault = match error.original_error() {
            SerdeUnknownField { field, expected, .. } => unknown_key(field, expected),
            SerdeMissingField { field, .. } => format!("`{field}` is missing"),
            Unexpected { expected: "mapping start", .. } => "expected `key: value` pairs here".to_owned(),
            Unexpected { expected: "sequence start", .. } => "expected a list here, with `- ` before each entry".into(),
            Unexpected { expected: "string scalar", .. } => "expected a single value here".to_owned(),
            other => UserMessageFormatter.format_message(other).into_owned(),
        };
        let Some(location) = error.location() else { return anyhow!("{}: {fault}", self.name) };
        // Two faults that an editor does not show. For a tab, the parser blames the value before it.
        let mut lines = (1..).zip(self.bytes.split(|byte| *byte == b'\n')).skip_while(|(at, _)| *at < location.line());
        let has_no_break_space = |(_, line)| memchr::memmem::find(line, "\u{a0}".as_bytes()).is_some();
        let hint = if lines.clone().next().is_some_and(has_no_break_space) { "; it has a no-break space" } else { "" };
        let is_about_a_tab = fault.split(' ').any(|word| word.starts_with("tab"));
        match lines.find(|(_, line)| is_about_a_tab && is_indented_by_tab(line)) {
            Some((line, _)) => self.fault(line, "it is indented with a tab, which YAML forbids; use spaces"),
            None => self.fault(location.line(), fault + hint),
        }
    }

    /// Where a line is, in words.
    pub fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.name)
    }

    pub fn fault(&self, line: u64, fault: impl Display) -> Error {
        anyhow!("{}: {fault}", self.place(line))
    }

    /// Parses the value of `key`.
    pub fn read<T>(&self, key: &str, field: &Field, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(field.value.trim()).map_err(|error| self.fault(line(field), format_args!("{key}: {error}")))
    }

    /// Checks a topic's settings one by one, and gives them with the line of each.
    pub fn settings(&self, config: &Config) -> Result<(SettingMap, BTreeMap<String, u64>)> {
        let mut written: Vec<_> = config.iter().collect();
        written.sort_by_key(|(_, value)| line(value));
        let (mut settings, mut lines) = (SettingMap::new(), BTreeMap::new());
        for (name, value) in written {
            let here = line(value);
            let checked = check_topic_settings([(name.as_str(), value.value.0.as_str())]);
            for (name, value) in checked.map_err(|error| self.fault(here, error))? {
                if let Some(first) = lines.insert(name.clone(), here) {
                    return Err(self.fault(here, format_args!("line {first} sets {name} already; keep one")));
                }
                settings.insert(name, value);
            }
        }
        Ok((settings, lines))
    }
}

/// Where a value is written, which for an alias is at its anchor.
pub fn line<T>(field: &Spanned<T>) -> u64 {
    field.defined.line()
}

/// A whole number from 1 to `most`.
pub fn count(most: u32) -> impl Fn(&str) -> Result<u32> {
    move |text| {
        let count = text.parse().ok().filter(|count| (1..=most).contains(count));
        count.ok_or_else(|| anyhow!("{:?} is not a whole number from 1 to {most}", clipped(text)))
    }
}

/// The start of a user's text, which is enough to recognize it by.
pub fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

fn is_indented_by_tab(line: &[u8]) -> bool {
    // The zeros are those of UTF-16.
    line.iter().take_while(|byte| b" \t\0".contains(byte)).any(|byte| *byte == b'\t')
}

fn unknown_key(key: &str, known: &[&str]) -> String {
    let key = clipped(key);
    let similarity = |name: &str| strsim::normalized_damerau_levenshtein(&key.to_lowercase(), name);
    let nearest = known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let advice = match nearest.filter(|name| similarity(name) >= NEAR_ENOUGH) {
        _ if canonical_topic_name(key).is_ok() => "a topic's settings go under its `config:`".to_owned(),
        Some(name) => format!("did you mean {name}?"),
        None => format!("the keys here are {}", known.join(", ")),
    };
    format!("unknown key {key:?}; {advice}")
}

/// A setting's value as text. A list, as in `[compact, delete]`, is joined with commas.
#[derive(Debug)]
pub struct SettingValue(String);

impl<'de> Deserialize<'de> for SettingValue {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AsText).map(Self)
    }
}

struct AsText;

impl<'de> Visitor<'de> for AsText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value of a setting, such as 7d")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_bool<E>(self, value: bool) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u128<E>(self, number: u128) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_unit<E>(self) -> Result<String, E> {
        Ok(String::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<String, A::Error> {
        let words = std::iter::from_fn(|| list.next_element::<String>().transpose());
        Ok(words.collect::<Result<Vec<_>, _>>()?.join(","))
    }
}
