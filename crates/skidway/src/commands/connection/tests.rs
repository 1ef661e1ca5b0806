//! Profiles, and what flags and variables do to them.

use super::*;

const PROFILE: &str = "brokers = a:1\nuser = ada\npassword.file = ada.password\ntls.ca = /etc/ca.crt\ntls = false\n\
                       tls.cert = keys/ada.crt\ntls.key = keys/ada.key\n";

fn parse(text: &str) -> Result<Profile> {
    Profile::parse(text.as_bytes(), "/home/ada/prod".into(), 0o600)
}

fn given(value: &str) -> Option<String> {
    Some(value.to_owned())
}

fn settings(flags: &Flags, password: Option<String>) -> Settings {
    Settings::layer(flags.entries(password), Some(parse(PROFILE).unwrap()))
}

fn complaint(text: &str) -> String {
    let built = parse(text).and_then(|profile| Settings::layer(Vec::new(), Some(profile)).builder());
    format!("{:#}", built.unwrap_err())
}

#[test]
fn a_profile_fills_in_what_is_not_given_and_its_paths_start_from_it() {
    let flags = Flags { brokers: given("b:2"), tls_key: given(""), ..Flags::default() };
    let settings = settings(&flags, None);
    let values = [BROKERS, PASSWORD_FILE, TLS_CA, TLS_KEY].map(|key| settings.value(key).unwrap());
    assert_eq!(values, ["b:2", "/home/ada/ada.password", "/etc/ca.crt", "/home/ada/keys/ada.key"]);
    assert_eq!(settings.switch(TLS).unwrap(), Some(false));
}

#[test]
fn a_stronger_source_displaces_what_it_contradicts() {
    let logins = |flags: Flags, password| {
        let settings = settings(&flags, password);
        [PASSWORD, PASSWORD_FILE, TLS_CERT].map(|key| settings.value(key).is_some())
    };
    assert_eq!(logins(Flags { user: given("ada"), ..Flags::default() }, None), [false, true, true]);
    assert_eq!(logins(Flags { user: given("bob"), ..Flags::default() }, None), [false, false, false]);
    assert_eq!(logins(Flags { tls_cert: given("bob.crt"), ..Flags::default() }, None), [false, false, true]);
    assert_eq!(logins(Flags::default(), given("secret")), [true, false, true]);
    assert_eq!(logins(Flags { password_file: given("f"), ..Flags::default() }, given("secret")), [false, true, true]);
    assert_eq!(settings(&Flags { tls_ca: given("ca"), ..Flags::default() }, None).switch(TLS).unwrap(), None);
}

#[test]
fn a_fault_is_named_by_its_line_and_shows_no_password() {
    for (text, cause) in [
        ("\nbrokres = a:1", "prod line 2: a profile has no key \"brokres\"; did you mean brokers?"),
        ("brokers = a", "prod line 1: the address \"a\" has no port"),
        ("tls = maybe", "prod line 1: tls is true or false"),
        ("user =", "prod line 1: user has no value"),
        ("tls.cert = c", "prod line 1: a client certificate takes both"),
        ("password = sesame", "prod line 1: this gives a password, and no user is named"),
        ("password = sesame\npassword.file = f", "prod line 2: the profile has both"),
        ("user = a\npassword.file = absent", "prod line 2: cannot read a password from /home/ada/absent"),
        ("password open sesame", "prod line 1"),
        ("password =\\\n\nsesame", "prod line 3"),
        ("sesame=1", "prod line 1: a profile has no such key"),
    ] {
        let complaint = complaint(text);
        assert!(complaint.contains(cause) && !complaint.contains("sesame"), "{text:?}: {complaint}");
    }
}

#[test]
fn only_a_password_that_others_can_read_is_warned_of() {
    let warns = |text: &str, mode| Profile::parse(text.as_bytes(), "p".into(), mode).unwrap().exposure().is_some();
    assert!(warns("password = a", 0o640) && warns("password = a", 0o604));
    assert!(!warns("password = a", 0o600) && !warns("password.file = a", 0o644));
}
