//! Values as people write them, and as they are stored.

use std::time::Duration;

use bytesize::ByteSize;

use super::definitions::LARGEST;
use super::{invalid, quoted};
use crate::Result;

const UNLIMITED: &str = "-1";
pub(super) const AS_TOTAL: &str = "-2";
pub(super) const FOREVER: &str = "forever";
const MAX_LABEL_BYTES: usize = 64;
const MAX_URL_BYTES: usize = 512;
const DURATION_FORM: &str = "write a plain number, or one with a unit such as 500ms, 30s, 10m, 12h or 7d";
const SIZE_FORM: &str = "write a number of bytes, or one with a unit such as 16KiB, 100MB or 1GiB";

/// What a setting takes. Durations are in milliseconds and sizes in bytes; where `unlimited`, -1 is taken too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Duration {
        min: u64,
        max: u64,
        unlimited: bool,
    },
    Size {
        min: u64,
        max: u64,
        unlimited: bool,
    },
    Count {
        min: u64,
        max: u64,
    },
    /// One of these, in any case.
    Word(&'static [&'static str]),
    /// A cleanup policy.
    Policy,
    /// A number from 0 to 1.
    Ratio,
    /// A duration, where 0 is off, or `forever`.
    Minimum,
    /// A limit on the local part of a tiered log: as given, or -2 for the limit on the whole.
    Local(&'static Kind),
    StoreUrl,
    /// A short name of the user's choice.
    Label,
    /// Any text, which its user checks. This says what it is.
    Text(&'static str),
}

impl Kind {
    pub const BOOLEAN: Self = Self::Word(&["true", "false"]);

    /// The values that it takes, in words.
    pub fn range(self) -> String {
        let between = |show: fn(u64) -> String, min, max, unlimited| {
            let upper = if max == LARGEST { "or more".to_owned() } else { format!("to {}", show(max)) };
            format!("{} {upper}{}", show(min), if unlimited { ", or -1 for no limit" } else { "" })
        };
        match self {
            Self::Duration { min, max, unlimited } => between(show_duration, min, max, unlimited),
            Self::Size { min, max, unlimited } => between(show_size, min, max, unlimited),
            Self::Count { min, max } => format!("{min} to {max}"),
            Self::Word(words) => words.join(" or "),
            Self::Policy => "delete, compact or compact,delete".to_owned(),
            Self::Ratio => "0 to 1".to_owned(),
            Self::Minimum => "a duration, 0 for none, or forever".to_owned(),
            Self::Local(kind) => format!("{}, or -2 for the same as the total", kind.range()),
            Self::StoreUrl => "s3://BUCKET/PREFIX or file:///DIRECTORY".to_owned(),
            Self::Label => format!("1 to {MAX_LABEL_BYTES} of A-Z a-z 0-9 . _ - : /"),
            Self::Text(what) => what.to_owned(),
        }
    }

    /// The stored form of `text`, in which a plain duration counts units of `scale` milliseconds.
    pub(super) fn normalize(self, text: &str, scale: u64) -> Result<String> {
        let text = text.trim();
        let refuse = |fault: &str| invalid(format!("{} {fault}; use {}", quoted(text), self.range()));
        if text.is_empty() {
            return Err(invalid(format!("the value is missing; use {}", self.range())));
        }
        let (number, min, max, unlimited) = match self {
            Self::Word(words) => {
                let word = words.iter().find(|word| word.eq_ignore_ascii_case(text));
                return word.map(ToString::to_string).ok_or_else(|| refuse("is not one of its values"));
            }
            Self::Policy => return policy(text).map(str::to_owned).ok_or_else(|| refuse("is not a cleanup policy")),
            Self::Ratio => {
                let ratio = text.parse::<f64>().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                return ratio.map(|ratio| ratio.abs().to_string()).ok_or_else(|| refuse("is not a ratio"));
            }
            Self::StoreUrl => return store_url(text),
            Self::Label => {
                let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c));
                let label = (is_plain && text.len() <= MAX_LABEL_BYTES).then(|| text.to_owned());
                return label.ok_or_else(|| refuse("is not a plain, short name"));
            }
            Self::Text(_) => return Ok(text.to_owned()),
            Self::Local(_) if text == AS_TOTAL => return Ok(AS_TOTAL.to_owned()),
            Self::Local(kind) => return kind.normalize(text, scale),
            Self::Minimum if text.eq_ignore_ascii_case(FOREVER) => return Ok(FOREVER.to_owned()),
            Self::Minimum if text.eq_ignore_ascii_case("off") => return Ok("0".to_owned()),
            Self::Duration { unlimited: true, .. } | Self::Size { unlimited: true, .. }
                if text == UNLIMITED || text.eq_ignore_ascii_case("unlimited") || text.eq_ignore_ascii_case("off") =>
            {
                return Ok(UNLIMITED.to_owned());
            }
            _ if text.starts_with('-') => return Err(refuse("is negative")),
            Self::Duration { min, max, unlimited } => (milliseconds(text, scale)?, min, max, unlimited),
            Self::Minimum => (milliseconds(text, scale)?, 0, LARGEST, false),
            Self::Size { min, max, unlimited } => (parse_size(text)?, min, max, unlimited),
            Self::Count { min, max } => (plain(text).ok_or_else(|| refuse("is not a whole number"))?, min, max, false),
        };
        if !(min..=max).contains(&number) {
            return Err(refuse("is out of range"));
        }
        // Kafka writes "no limit" as the largest number in some settings.
        Ok(if unlimited && number == LARGEST { UNLIMITED.to_owned() } else { number.to_string() })
    }
}

/// The stored form of a list of policies, which Kafka's tools may put in brackets.
fn policy(text: &str) -> Option<&'static str> {
    let (mut compacts, mut deletes) = (false, false);
    for part in text.trim_start_matches('[').trim_end_matches(']').split(',') {
        match part.trim().to_ascii_lowercase().as_str() {
            "compact" => compacts = true,
            "delete" => deletes = true,
            _ => return None,
        }
    }
    Some(match (compacts, deletes) {
        (true, true) => "compact,delete",
        (true, false) => "compact",
        (false, _) => "delete",
    })
}

/// The text is never quoted back, as a mistaken URL may hold a secret.
fn store_url(text: &str) -> Result<String> {
    let (scheme, place) = text.split_once("://").unwrap_or_default();
    let place = place.trim_end_matches('/');
    let (host, path) = place.split_once('/').unwrap_or((place, ""));
    let is_bucket = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let is_step = |step: &str| !matches!(step, "" | "." | "..");
    let fault = if host.contains(['@', ':']) || place.contains(['?', '#']) {
        "may hold no credentials, port or options; give those to each broker in the AWS_ variables"
    } else if text.len() > MAX_URL_BYTES || text.contains(char::is_control) {
        "is over 512 bytes long, or has a control character"
    } else if !path.is_empty() && !path.split('/').all(is_step) {
        "has an empty part, `.` or `..` in its path"
    } else if (scheme == "s3" && !host.is_empty() && is_bucket(host)) || (scheme == "file" && place.starts_with('/')) {
        return Ok(format!("{scheme}://{place}"));
    } else {
        "must be s3://BUCKET/PREFIX, or file:///DIRECTORY with an absolute path"
    };
    Err(invalid(format!("the URL {fault}")))
}

/// Reads milliseconds (`604800000`) or a duration with units (`7d`, `1h 30m`).
pub fn parse_duration(text: &str) -> Result<Duration> {
    milliseconds(text.trim(), 1).map(Duration::from_millis)
}

/// Reads bytes (`1073741824`) or a size with a unit (`1GiB`; `1GB` is 10^9).
pub fn parse_size(text: &str) -> Result<u64> {
    let text = text.trim();
    let parsed = plain(text).or_else(|| text.parse::<ByteSize>().ok().map(|size| size.0));
    match parsed {
        Some(bytes) => bounded(text, bytes.into()),
        None => Err(invalid(format!("{} is not a size; {SIZE_FORM}", quoted(text)))),
    }
}

fn milliseconds(text: &str, scale: u64) -> Result<u64> {
    if let Some(number) = plain(text) {
        return bounded(text, u128::from(number) * u128::from(scale));
    }
    let refuse = |fault: &str| invalid(format!("{} {fault}; {DURATION_FORM}", quoted(text)));
    if text.ends_with('M') {
        return Err(refuse("could mean minutes or months"));
    }
    let mut total = Duration::ZERO;
    for term in terms(text) {
        match humantime::parse_duration(term) {
            Ok(span) => total = total.saturating_add(span),
            Err(humantime::DurationError::NumberOverflow) => return Err(refuse("is too large or too precise")),
            Err(_) => return Err(refuse("is not a duration")),
        }
    }
    let millis = bounded(text, total.as_millis())?;
    if total != Duration::from_millis(millis) {
        return Err(refuse("is not a whole number of milliseconds"));
    }
    Ok(millis)
}

/// `1h` and `30m` of `1h30m`. They are summed here because humantime panics on some sums that overflow.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let unit = text.find(char::is_alphabetic).unwrap_or(text.len());
        let next = text[unit..].find(|c: char| c.is_ascii_digit()).map(|at| unit + at);
        rest = next.map(|next| &text[next..]);
        Some(&text[..next.unwrap_or(text.len())])
    })
}

/// A run of digits. One that overflows reads as the largest number, which every range refuses.
fn plain(text: &str) -> Option<u64> {
    let is_digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_digits.then(|| text.parse().unwrap_or(u64::MAX))
}

fn bounded(text: &str, number: u128) -> Result<u64> {
    let fitting = u64::try_from(number).ok().filter(|number| *number <= LARGEST);
    fitting.ok_or_else(|| invalid(format!("{} is too large", quoted(text))))
}

fn show_duration(millis: u64) -> String {
    humantime::format_duration(Duration::from_millis(millis)).to_string()
}

fn show_size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let unit = units.into_iter().find(|(size, _)| bytes >= *size && bytes.is_multiple_of(*size));
    unit.map_or_else(|| bytes.to_string(), |(size, name)| format!("{}{name}", bytes / size))
}
