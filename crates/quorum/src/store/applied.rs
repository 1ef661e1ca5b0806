//! The applied metadata in sled, which spares a restart the replay of the log.
//!
//! sled does not sync reliably, and may panic or hang on damaged files. So it is never the only copy, and is opened only
//! if its files match the *seal* that the last clean stop wrote. Any other database is deleted unread and filled anew.
//! For the same reason a failure here stops nothing: the database is given up until the next start.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use prost::Message;
use skidway_model::metadata::{self, Metadata};
use skidway_proto::cluster::QuorumSeal;
use skidway_storage::{Disk, OsDisk, versioned};

use super::rows;
use crate::types::{Member, Progress, Snapshot};
use crate::wire::Wire;

const DATABASE: &str = "applied";
const SEAL: &str = "applied.seal";
const MAGIC: [u8; 4] = *b"SKRA";
const VERSION: u16 = 1;
const CACHE_BYTES: u64 = 8 << 20;

/// Every failure is handled alike, so only its text matters.
pub type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Applied {
    dir: PathBuf,
    owner: Member,
    database: sled::Db,
    /// What the database holds.
    held: Snapshot,
}

impl Applied {
    /// Opens the database that `owner` sealed, or says why it cannot be trusted.
    pub fn load(dir: &Path, owner: Member) -> Outcome<Self> {
        let sealed = versioned::read(&OsDisk, &dir.join(SEAL), MAGIC, VERSION)?;
        let seal = QuorumSeal::decode(&sealed.ok_or("it was not closed by a clean stop")?.1[..])?;
        if Member::required(seal.owner)? != owner {
            return Err("it belongs to another Raft log".into());
        }
        if checksum_files(&dir.join(DATABASE), 0)? != seal.files_checksum {
            return Err("its files have changed since it was closed".into());
        }
        OsDisk.remove(&dir.join(SEAL))?;

        let database = open(dir)?;
        let mut metadata = Metadata::default();
        for row in database.iter() {
            let (key, value) = row?;
            rows::add(&mut metadata, &key, &value).ok_or("a row is malformed")?;
        }
        if checksum_metadata(&metadata) != seal.metadata_checksum {
            return Err("its contents do not match their checksum".into());
        }
        let held = Snapshot { meta: Progress::required(seal.progress)?, snapshot: Arc::new(metadata) };
        Ok(Self { dir: dir.to_owned(), owner, database, held })
    }

    /// Replaces whatever database there is with one that holds `state`.
    pub fn create(dir: &Path, owner: Member, state: Snapshot) -> Outcome<Self> {
        Self::remove(dir)?;
        let mut applied = Self { dir: dir.to_owned(), owner, database: open(dir)?, held: super::empty_state() };
        applied.advance(state)?;
        Ok(applied)
    }

    pub fn remove(dir: &Path) -> Outcome<()> {
        OsDisk.remove(&dir.join(SEAL))?;
        match fs::remove_dir_all(dir.join(DATABASE)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Moves to new files. The old ones keep removed rows until sled happens to reuse their pages.
    pub fn rewrite(self) -> Outcome<Self> {
        let Self { dir, owner, database, held } = self;
        // Nothing must be left for sled's threads to write once the directory is another's.
        database.flush()?;
        drop(database);
        Self::create(&dir, owner, held)
    }

    pub fn held(&self) -> &Snapshot {
        &self.held
    }

    /// Writes the rows in which `state` differs. They need not be atomic, as only a clean stop makes them count.
    pub fn advance(&mut self, state: Snapshot) -> Outcome<()> {
        if !Arc::ptr_eq(&self.held.snapshot, &state.snapshot) {
            for (key, value) in rows::edits(&self.held.snapshot, &state.snapshot) {
                match value {
                    Some(value) => self.database.insert(key, value)?,
                    None => self.database.remove(key)?,
                };
            }
        }
        self.held = state;
        Ok(())
    }

    /// Closes the database and seals it. If its files miss the disk in a power cut, they will not match the seal.
    pub fn close(self) -> Outcome<()> {
        self.database.flush()?;
        drop(self.database);
        let seal = QuorumSeal {
            owner: Some(self.owner.to_wire()),
            progress: Some(self.held.meta.to_wire()),
            metadata_checksum: checksum_metadata(&self.held.snapshot),
            files_checksum: checksum_files(&self.dir.join(DATABASE), 0)?,
        };
        Ok(versioned::write(&OsDisk, &self.dir.join(SEAL), MAGIC, VERSION, &seal.encode_to_vec())?)
    }
}

/// Without the flusher thread, which would wake twice a second to no purpose.
fn open(dir: &Path) -> sled::Result<sled::Db> {
    sled::Config::new().path(dir.join(DATABASE)).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()
}

fn checksum_metadata(metadata: &Metadata) -> u32 {
    crc32c::crc32c(&metadata::encode(metadata))
}

/// Extends `checksum` by the names and contents of all the files under `dir`.
fn checksum_files(dir: &Path, mut checksum: u32) -> Outcome<u32> {
    for entry in OsDisk.list(dir)? {
        let path = dir.join(&entry.name);
        checksum = crc32c::crc32c_append(checksum, entry.name.as_bytes());
        if entry.is_dir {
            checksum = checksum_files(&path, checksum)?;
        } else {
            let mut contents = crc32c::Crc32cReader::new_with_seed(fs::File::open(&path)?, checksum);
            io::copy(&mut contents, &mut io::sink())?;
            checksum = contents.crc32c();
        }
    }
    Ok(checksum)
}
