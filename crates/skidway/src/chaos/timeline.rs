//! The live account of a run: plain lines on stderr, with a copy in a file.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::commands::terminal::tell;

#[derive(Clone)]
pub struct Timeline {
    started: Instant,
    copy: Arc<File>,
}

impl Timeline {
    pub fn new(path: &Path) -> Result<Self> {
        let copy = File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { started: Instant::now(), copy: Arc::new(copy) })
    }

    /// `label` is one word, to search a log for.
    pub fn note(&self, label: &str, text: impl Display) {
        let line = format!("{:7.2}s  {label:<8} {text}", self.started.elapsed().as_secs_f64());
        // The time of day lines the copy up with the nodes' logs. A run is worth finishing without the copy.
        (&*self.copy).write_all(format!("{:.3} {line}\n", jiff::Timestamp::now()).as_bytes()).ok();
        tell(line);
    }
}
