//! The key to erase. A key that is misread erases nothing and still gets receipts, so a doubtful one is refused.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use clap::Args;

use crate::commands::options::Usage;

/// No record is larger.
const MAX_KEY_BYTES: u64 = 64 << 20;

#[derive(Args, Debug)]
#[group(id = "key_source", multiple = false)]
pub struct Source {
    /// The key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// The key in base64, for one that is not text
    #[arg(long, value_name = "KEY", value_parser = decode)]
    key_base64: Option<Bytes>,
    /// A file whose one line is the key, or - for stdin; this keeps it out of the shell's history
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl Source {
    pub fn read(self) -> Result<Bytes> {
        match (self.key, self.key_base64, self.key_file) {
            // That is what an unset variable gives.
            (Some(key), ..) if key.is_empty() => {
                bail!(Usage("--key is empty; if the empty key is meant, write --key-base64 ''".to_owned()))
            }
            (Some(key), ..) => Ok(key.into_vec().into()),
            (_, Some(key), _) => Ok(key),
            (.., Some(path)) => from_file(&path).with_context(|| format!("--key-file {}", path.display())),
            (None, None, None) => bail!("give the key with --key, --key-base64 or --key-file"),
        }
    }
}

fn decode(text: &str) -> Result<Bytes> {
    Ok(BASE64_STANDARD.decode(text.trim()).context("it is not base64")?.into())
}

fn from_file(path: &Path) -> Result<Bytes> {
    let file: Box<dyn Read> = if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(MAX_KEY_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_KEY_BYTES, "it is larger than any key");
    Ok(Bytes::copy_from_slice(only_line(&bytes)?.as_bytes()))
}

fn only_line(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8 text; save it as UTF-8, or use --key-base64")?;
    let mut lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    let key = lines.next().context("it is empty")?;
    ensure!(lines.next().is_none(), "it has several lines; erase one key at a time");
    ensure!(key == key.trim(), "the key begins or ends with white space; remove that, or use --key if it belongs");
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_key_must_be_asked_for() {
        let none = || Source { key: None, key_base64: None, key_file: None };
        assert!(Source { key: Some(OsString::new()), ..none() }.read().unwrap_err().is::<Usage>());
        assert!(Source { key_base64: decode("").ok(), ..none() }.read().unwrap().is_empty());
    }

    #[test]
    fn a_key_file_is_one_line_however_it_was_saved() {
        for text in ["a b", "a b\n", "\u{feff}a b\r\n", "\na b\n \n"] {
            assert_eq!(only_line(text.as_bytes()).unwrap(), "a b", "{text:?}");
        }
        for (bytes, fault) in [
            (&b"\xff\xfea\0"[..], "not UTF-8"),
            (b"a\0b\0", "not UTF-8"),
            (b"a\nb\n", "several lines"),
            (b"a \n", "white space"),
            (b"\n", "empty"),
        ] {
            assert!(only_line(bytes).unwrap_err().to_string().contains(fault), "{fault}");
        }
    }
}
