//! The recorded files must hold every kind of file that the code can write.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::{REPOSITORY, files, files_with, releases};

const ADVICE: &str = "have scripts/record-data write it, and record this version as CONTRIBUTING.md says";

/// A restart point is sent to a follower, and never stored.
const NEVER_STORED: &str = "SKRP";

/// A file's name without its numbers, for those within the nodes' directories and the store.
fn kinds(data: &Path) -> BTreeSet<String> {
    // Beside those directories are only the nodes' own logs, and sled's files are its own affair.
    let is_ours = |path: &Path| path.parent() != Some(data) && !path.iter().any(|part| part == "applied");
    let kind = |path: &Path| path.file_name().unwrap().to_string_lossy().replace(|c: char| c.is_ascii_digit(), "");
    files(data).iter().filter(|path| is_ours(path)).map(|path| kind(path)).collect()
}

/// Checks the files of a cluster that has been at work.
pub fn assert_recorded(data: &Path) {
    let recorded: BTreeSet<_> = releases().iter().flat_map(|release| kinds(&release.join("data"))).collect();
    // A stop may catch a file on its way into place, where it has its format already.
    let proper = |kind: &str| kind.trim_end_matches(".new").trim_end_matches(".tmp").trim_end_matches('#').to_owned();
    let missing: Vec<_> = kinds(data).into_iter().filter(|kind| !recorded.contains(&proper(kind))).collect();
    assert!(missing.is_empty(), "no release has a file like {missing:?}; {ADVICE}");
}

#[test]
fn every_magic_in_the_code_is_in_the_recorded_files() {
    let sources = files(&Path::new(REPOSITORY).join("crates"));
    let mut magics = BTreeSet::new();
    for path in sources.iter().filter(|path| path.extension().is_some_and(|it| it == "rs")) {
        let source = fs::read_to_string(path).unwrap();
        let literals = source.split("*b\"").skip(1).filter_map(|rest| rest.split('"').next());
        magics.extend(literals.filter(|literal| literal.len() == 4 && literal.starts_with("SK")).map(str::to_owned));
    }
    assert!(magics.contains("SKSG"), "the search has found only {magics:?}");
    for magic in magics.iter().filter(|magic| *magic != NEVER_STORED) {
        let is_recorded = releases().iter().any(|it| !files_with(&it.join("data"), magic.as_bytes()).is_empty());
        assert!(is_recorded, "no release has a file with the magic {magic}; {ADVICE}");
    }
}
