//! The table of errors in docs/api.md, held against the proto and against what a broker sends.

use skidway_client::Error;
use skidway_proto::{to_status, v1};

const PAGE: &str = include_str!("../../../docs/api.md");
const RETRY_HEADING: &str = "Retry with a growing pause";

/// `FailedPrecondition` as gRPC spells it: `FAILED_PRECONDITION`.
fn shout(name: &str) -> String {
    let words = name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c.to_ascii_uppercase()]));
    words.skip(1).collect()
}

#[test]
fn every_error_code_is_documented_once_with_its_status_and_whether_to_retry() {
    let (_, errors) = PAGE.split_once("\n## Errors\n").unwrap();
    let mut documented = Vec::new();
    for section in errors.split("\n### ") {
        for row in section.lines().filter(|line| line.starts_with("| `")) {
            let cells: Vec<_> = row.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
            documented.push((cells[1].to_owned(), cells[2].to_owned(), section.starts_with(RETRY_HEADING)));
        }
    }

    let describe = |code: v1::ErrorCode| {
        let error = Error::from(v1::Error { code: code.into(), ..Default::default() });
        let name = code.as_str_name().trim_start_matches("ERROR_CODE_").to_owned();
        (name, shout(&format!("{:?}", to_status(error.clone()).code())), error.is_retriable())
    };
    let mut actual: Vec<_> = (1..1000).filter_map(|number| number.try_into().ok()).map(describe).collect();
    documented.sort();
    actual.sort();
    assert_eq!(documented, actual);
}
