//! For whom an admin call is made, as the audit log records it.

use percent_encoding::percent_decode;
use skidway_proto::v1;
use tonic::Request;

const USER_HEADER: &str = "skidway-user";
const MAX_TEXT_BYTES: usize = 256;

/// A caller within the process puts this in the request's extensions.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub name: String,
    pub address: String,
}

/// Parts a request into its message and its actor.
pub fn identify<T>(request: Request<T>) -> (T, v1::Actor) {
    let Caller { name, address } = request.extensions().get::<Caller>().cloned().unwrap_or_else(|| {
        let name = request.metadata().get(USER_HEADER).map(|name| percent_decode(name.as_bytes()).decode_utf8_lossy());
        let address = request.remote_addr().map(|address| address.to_string());
        Caller { name: name.unwrap_or_default().into_owned(), address: address.unwrap_or_default() }
    });
    (request.into_inner(), v1::Actor { name: printable(&name), address: printable(&address) })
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

    fn name_from(header: &str) -> String {
        let mut request = Request::new(());
        request.metadata_mut().insert(USER_HEADER, header.parse().unwrap());
        identify(request).1.name
    }

    #[test]
    fn a_name_is_decoded_escaped_and_bounded() {
        assert_eq!(name_from("Zo%C3%AB O'Neil"), "Zoë O'Neil");
        assert_eq!(name_from("a%0A%1B[0m%E2%80%AE"), r"a\n\u{1b}[0m\u{202e}");
        assert_eq!(name_from(&"%C3%AB".repeat(1000)), "ë".repeat(128));
    }
}
