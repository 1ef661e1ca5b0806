//! Listing and deleting for `file://`. object_store's own hide the staging files that a crash leaves, which may hold
//! erased records, and do not sync a deletion.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::Result;

pub fn list(folder: PathBuf) -> BoxStream<'static, Result<String>> {
    let opening = stream::once(async move {
        let entries = if_present(tokio::fs::read_dir(&folder).await, &folder)?;
        Ok::<_, object_store::Error>(stream::try_unfold((entries, folder), |(entries, folder)| async move {
            let Some(mut entries) = entries else { return Ok(None) };
            let entry = if_present(entries.next_entry().await, &folder)?.flatten();
            Ok(entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), (Some(entries), folder))))
        }))
    });
    opening.try_flatten().boxed()
}

/// Durably removes files, and the directories up to `root` that they leave empty. Blocks.
pub fn delete(root: &Path, keys: &[String]) -> Result<()> {
    let mut folders = BTreeSet::new();
    for path in keys.iter().map(|key| root.join(key)) {
        if_present(fs::remove_file(&path), &path)?;
        folders.extend(path.parent().map(Path::to_owned));
    }
    for folder in folders {
        if_present(File::open(&folder).and_then(|folder| folder.sync_all()), &folder)?;
        // The first that is not empty stays, and so do those above it.
        folder.ancestors().take_while(|folder| folder.starts_with(root)).try_for_each(fs::remove_dir).ok();
    }
    Ok(())
}

fn if_present<T>(outcome: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => {
            Err(object_store::Error::Generic { store: "file", source: format!("{}: {error}", path.display()).into() })
        }
    }
}
