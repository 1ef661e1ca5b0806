//! The disk's own limit: plain writers that do what the replicas must do at the least, and nothing else.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

const STEP_BYTES: usize = 1 << 20;

/// One file for each writer. They have no names, so nothing stays behind however the run ends.
pub struct Writers(Vec<File>);

impl Writers {
    pub fn open(directory: &Path, count: u32) -> Result<Self> {
        let files = (0..count).map(|_| tempfile::tempfile_in(directory)).collect::<io::Result<_>>();
        files.map(Self).with_context(|| format!("cannot create a file in {} (--disk-dir)", directory.display()))
    }

    /// How long it takes until each writer, on a thread of its own, has appended and synced `bytes`.
    pub fn measure(&self, bytes: u64, progress: &ProgressBar, stop: &CancellationToken) -> Result<Duration> {
        let mut step = vec![0; STEP_BYTES];
        rand::fill(&mut step[..]);
        let write = |mut file: &File| -> io::Result<()> {
            for written in (0..bytes).step_by(STEP_BYTES).take_while(|_| !stop.is_cancelled()) {
                let length = (bytes - written).min(STEP_BYTES as u64);
                file.write_all(&step[..length as usize])?;
                file.sync_data()?;
                progress.inc(length);
            }
            Ok(())
        };
        let started = Instant::now();
        std::thread::scope(|scope| {
            let threads: Vec<_> = self.0.iter().map(|file| scope.spawn(|| write(file))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("a writer does not panic"))
        })
        .context("cannot write in --disk-dir")?;
        Ok(started.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_writer_writes_all_the_bytes_and_leaves_no_file() {
        let directory = tempfile::tempdir().unwrap();
        let writers = Writers::open(directory.path(), 3).unwrap();
        let bytes = STEP_BYTES as u64 + 5;
        writers.measure(bytes, &ProgressBar::hidden(), &CancellationToken::new()).unwrap();
        let lengths: Vec<_> = writers.0.iter().map(|file| file.metadata().unwrap().len()).collect();
        assert_eq!(lengths, [bytes; 3]);
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    }
}
