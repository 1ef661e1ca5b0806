//! Where `consume -o` begins.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use skidway_client::Start;

use crate::commands::records::LOOKS_LIKE_SECONDS;

pub fn parse_start(text: &str) -> Result<Start, String> {
    let number = |digits: &str| {
        digits.parse().map_err(|_| "write start, end, an offset, -N for the last N records, or @TIME".to_owned())
    };
    match text.trim() {
        "start" | "beginning" | "earliest" => Ok(Start::Beginning),
        "end" | "latest" => Ok(Start::End),
        text => match text.split_at_checked(1) {
            Some(("@", time)) => parse_time(time).map(Start::Time),
            Some(("-", count)) => number(count).map(Start::BeforeEnd),
            _ => number(text).map(Start::Offset),
        },
    }
}

fn parse_time(text: &str) -> Result<i64, String> {
    if let Ok(number) = text.parse::<i64>() {
        // Taken as milliseconds these are days of early 1970, and every record would match without a word.
        return match number {
            _ if LOOKS_LIKE_SECONDS.contains(&number) => {
                Err(format!("{number} looks like seconds; write @{number}000"))
            }
            ..0 => Err("the time is before 1970".to_owned()),
            _ => Ok(number),
        };
    }
    let in_utc = || text.parse::<DateTime>().and_then(|civil| TimeZone::UTC.to_timestamp(civil));
    let time = text.parse::<jiff::Timestamp>().or_else(|_| in_utc()).map_err(|_| {
        format!("{text:?} is not a time; write milliseconds since 1970, 2026-01-31T09:30:00Z or 2026-01-31")
    })?;
    Ok(time.as_millisecond().max(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form() {
        let new_year = Start::Time(1_767_225_600_000);
        for (text, start) in [
            ("start", Start::Beginning),
            ("end", Start::End),
            ("7", Start::Offset(7)),
            ("-5", Start::BeforeEnd(5)),
            ("@1767225600000", new_year),
            ("@2026-01-01T00:00:00Z", new_year),
            ("@2026-01-01T02:00:00+02:00", new_year),
            ("@2026-01-01 00:00", new_year),
            ("@2026-01-01", new_year),
        ] {
            assert_eq!(parse_start(text), Ok(start), "{text}");
        }
    }

    #[test]
    fn says_what_is_wrong() {
        for (text, cause) in [
            ("", "write start"),
            ("é", "write start"),
            ("--5", "write start"),
            ("99999999999999999999", "write start"),
            ("@1767225600", "@1767225600000"),
            ("@2026-02-30", "not a time"),
            ("@01/02/2026", "not a time"),
        ] {
            assert!(parse_start(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
