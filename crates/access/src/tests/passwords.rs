//! Hashing passwords, refusing unfit ones, and reading them from files.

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

#[test]
fn no_bit_tells_a_real_salt_from_a_decoy() {
    let salts: Vec<_> = (0..64).map(|_| password::fresh_salt()).collect();
    for place in 0..password::decoy(&salts[0], "nobody").salt.bytes().len() {
        let bytes = || salts.iter().map(|salt| salt.bytes()[place]);
        let (ever_set, always_set) = (bytes().fold(0, |all, it| all | it), bytes().fold(0xFF, |all, it| all & it));
        assert_eq!((ever_set, always_set), (0xFF, 0), "byte {place}");
    }
}
