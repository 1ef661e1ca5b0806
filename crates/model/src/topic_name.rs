//! What a topic may be called.

use crate::{Error, ErrorCode, Result};

/// The topic in which consumer groups keep their offsets. Only their coordinators create it and write to it.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

const MAX_LENGTH: usize = 249;

/// Accepts 1 to 249 of `A-Z a-z 0-9 . _ -`, other than `.` and `..`.
pub fn check_topic_name(name: &str) -> Result<()> {
    let stray = name.chars().take(MAX_LENGTH).find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-'));
    let fault = if name.is_empty() {
        "the topic name is empty".to_owned()
    } else if name.len() > MAX_LENGTH {
        format!("the topic name is {} bytes long", name.len())
    } else if let Some(stray) = stray {
        format!("the topic name {name:?} contains {stray:?}")
    } else if name == "." || name == ".." {
        format!("{name:?} cannot be a topic name")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorCode::InvalidRequest, format!("{fault}; use 1 to {MAX_LENGTH} of A-Z a-z 0-9 . _ -")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_the_documented_alphabet_up_to_the_limit() {
        for name in ["a", "Orders.v2_eu-1", "...", &"x".repeat(249)] {
            assert_eq!(check_topic_name(name), Ok(()));
        }
    }

    #[test]
    fn names_the_fault_and_escapes_it() {
        let long = "x".repeat(250);
        for (name, cause) in
            [("", "empty"), ("..", "cannot be"), ("a/b", "'/'"), ("a\x1b[0m", "\\u{1b}"), (&long, "250 bytes")]
        {
            let message = check_topic_name(name).unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }
}
