use super::PASSWORD;
use crate::{Password, password, password_in_file};

#[test]
fn a_hash_is_salted_matches_only_its_password_and_shows_nothing() {
    let password = Password::new(PASSWORD.to_owned()).unwrap();
    let (first, second) = (password.hash(), password.hash());
    assert_ne!(first.sha256, second.sha256);
    assert!(password::matches(&first, PASSWORD) && !password::matches(&first, "open sesamE"));
    assert_eq!(format!("{password:?} {first:?}"), format!("<password> {second:?}"));
}

#[test]
fn an_unfit_password_is_refused_without_being_quoted() {
    let long = "sesame".repeat(200);
    for (text, cause) in
        [("sesamé!", "shorter"), (&long, "longer"), ("sesame\0\0\0", "control"), (" a sesame", "space")]
    {
        let message = Password::new(text.to_owned()).unwrap_err().message;
        assert!(message.contains(cause) && !message.contains("sesam"), "{message}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "\u{feff}\r\n  ouvre-toi, sésame \r\n\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for saved in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(password_in_file(&saved).unwrap(), "ouvre-toi, sésame");
    }
    for (saved, cause) in [(&b" \n"[..], "empty"), (b"one\rtwo", "several lines"), (b"s\xe9same", "not text")] {
        assert!(password_in_file(saved).unwrap_err().message.contains(cause));
    }
}
