//! Lists the files under `assets/`, for `include_str!`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=assets");
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("assets");
    let mut entries = String::new();
    for file in files_in(&root)? {
        let name = file.strip_prefix(&root)?;
        entries +=
            &format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/assets/\", {name:?}))),\n");
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("assets.rs"), format!("&[\n{entries}]"))?)
}

/// What an editor leaves lying there is passed over, and so are the declarations that only the type checker reads.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_in(&path)?);
        } else if path.is_file() && path.extension().is_some_and(|it| it == "js" || it == "css" || it == "svg") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
