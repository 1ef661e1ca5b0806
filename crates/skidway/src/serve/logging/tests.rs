//! The log and the panic hook belong to a whole process, so each test runs this test program again as its node.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::*;

const HOSTILE: &str = "a\"b\nINFO forged\r\u{1b}[2J\u{9b}\u{202e}\u{2028}é";
const AS_NODE: &str = "LOGGING_TEST_AS_NODE";

/// The lines of a process that logs one event and then panics.
fn lines_logged(format: Format) -> Vec<String> {
    if env::var_os(AS_NODE).is_some() {
        init(format).unwrap();
        tracing::warn!(name = %HOSTILE, count = 3, "met {HOSTILE}");
        panic!("broken \u{1b}[2J");
    }
    let (mut node, directory) = (Command::new(env::current_exe().unwrap()), tempfile::tempdir().unwrap());
    node.args(["--exact", thread::current().name().unwrap()]).env(AS_NODE, "1").env("RUST_BACKTRACE", "0");
    // The directory is for a core dump.
    node.env_remove("RUST_LIB_BACKTRACE").env(FILTER_VARIABLE, "info").current_dir(directory.path());
    let output = node.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.signal(), Some(Signal::ABORT.as_raw()), "{log}");
    assert!(!log.contains(['\r', '\u{1b}', '\u{9b}', '\u{202e}']), "{log:?}");
    log.lines().map(str::to_owned).collect()
}

#[test]
fn text_keeps_an_event_on_one_line_and_reports_a_panic() {
    let lines = lines_logged(Format::Text);
    assert!(lines[0].contains(r#"met a"b\nINFO forged\r"#) && lines[0].ends_with("é count=3"), "{lines:?}");
    assert!(lines[1].starts_with("error: thread") && lines[2] == r"broken \x1b[2J", "{lines:?}");
}

#[test]
fn json_has_one_object_for_an_event_and_one_for_a_panic() {
    let lines: Vec<Value> = lines_logged(Format::Json).iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [event, panic] = &lines[..] else { panic!("{lines:?}") };
    humantime::parse_rfc3339(event["time"].as_str().unwrap()).unwrap();
    let (message, fields) = (format!("met {HOSTILE}"), json!({"name": HOSTILE, "count": 3}));
    assert_eq!(
        *event,
        json!({"time": event["time"], "level": "warn", "target": module_path!(), "message": message, "fields": fields})
    );
    assert_eq!(panic["level"], "error");
    assert!(panic["message"].as_str().unwrap().ends_with("broken \u{1b}[2J"), "{panic}");
}
