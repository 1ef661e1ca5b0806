//! Who makes a call: what it may do, and how the audit log names it.

use std::ops::Deref;

use skidway_access::Principal;
use skidway_proto::v1;

const MAX_TEXT_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Caller {
    pub principal: Principal,
    /// What it calls itself, which counts only if it has not logged in.
    pub claimed_name: String,
    pub address: String,
}

impl Caller {
    pub fn actor(&self) -> v1::Actor {
        let user = self.login().map(|login| login.user());
        let name = printable(user.unwrap_or(&self.claimed_name));
        v1::Actor { name, address: printable(&self.address), verified: user.is_some() }
    }
}

impl Deref for Caller {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

/// Bounded, and safe for a terminal.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        let is_plain = matches!(character, '\\' | '\'' | '"');
        let part: String = if is_plain { character.into() } else { character.escape_debug().collect() };
        if shown.len() + part.len() > MAX_TEXT_BYTES {
            break;
        }
        shown += &part;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_escaped_and_bounded() {
        assert_eq!(printable("Zoë O'Neil"), "Zoë O'Neil");
        assert_eq!(printable("a\n\x1b[0m\u{202e}"), r"a\n\u{1b}[0m\u{202e}");
        assert_eq!(printable(&"ë".repeat(1000)), "ë".repeat(128));
    }
}
