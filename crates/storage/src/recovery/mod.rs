//! Opening a log that a crash, a power cut or a bad disk may have left in any state.
//!
//! Recovery first makes sure that no file is of a newer format, then finds the intact prefix, and only then changes
//! anything. Whether what it cuts was a torn tail or is damage, the checkpoint's synced bound decides (R15). Every step
//! can be repeated, so a crash during recovery does no harm.

mod prefix;
mod stored_checkpoint;

use skidway_model::Offset;

use crate::checkpoint::{Checkpoint, Slot};
use crate::disk::{DirEntry, parent_of};
use crate::error::{Result, StorageError, if_intact, if_present, split_damage};
use crate::format;
use crate::history::History;
use crate::layout::{self, Home};
use crate::segment::{Header, Segment, Waypoint, index};
use crate::versioned::TEMPORARY_SUFFIX;
use crate::work::{Swap, Writer, begin_restart, complete_restart, cut_segment};
use prefix::Prefix;
use stored_checkpoint::StoredCheckpoint;

/// What opening a log found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// Set if something that had been synced is lost. The log may then lack committed records (R15).
    pub damage: Option<String>,
    /// The watermark in the checkpoint. After damage it can lie beyond the log's end.
    pub stored_watermark: Offset,
    /// The checkpoint is lost, and the start offset with it. The log may lack its first segments, or show trimmed records.
    pub has_lost_start: bool,
    /// How much was cut from the end, as a torn tail or behind damage.
    pub cut_bytes: u64,
    /// How much of the segments had to be read.
    pub scanned_bytes: u64,
    /// How many closed segments had a missing or wrong index.
    pub rebuilt_indexes: usize,
}

impl Recovery {
    /// The first damage found is the cause of the rest.
    fn note_damage(&mut self, damage: impl ToString) {
        self.damage.get_or_insert_with(|| damage.to_string());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Depth {
    Quick,
    EveryByte,
}

/// How to open a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Opening {
    /// Check every byte. Otherwise closed segments are trusted if their headers, sizes and indexes agree, and so is the
    /// active one as far as it reached when last closed.
    pub verify: bool,
    /// Leave a damaged log's files as they are. The log then describes its intact prefix, and stores nothing.
    pub keep_damage: bool,
}

pub(crate) struct Recovered {
    pub closed: Vec<Segment>,
    pub tip: Waypoint,
    /// The last entries of the active segment's index, if the disk had no room for them.
    pub unstored: Vec<index::Entry>,
    pub writer: Writer,
    pub report: Recovery,
}

/// `None` if the log has no directory.
pub(crate) fn recover(home: &Home, opening: Opening) -> Result<Option<Recovered>> {
    let depth = if opening.verify { Depth::EveryByte } else { Depth::Quick };
    let Some(entries) = if_present(home.disk.list(&home.dir))? else { return Ok(None) };
    refuse_newer(home, &entries)?;
    // A process that crashed may have left names that are visible but not durable.
    home.disk.sync_dir(parent_of(&home.dir))?;
    home.sync_dir()?;
    let mut report = Recovery::default();
    resume_swap(home, &mut report)?;
    let mut stored = StoredCheckpoint::load(home, &mut report)?;
    resume_restart(home, &mut stored, &mut report)?;
    let checkpoint = stored.checkpoint().unwrap_or_default();
    report.stored_watermark = checkpoint.high_watermark;
    let found = Prefix::find(home, stored.checkpoint(), depth, &mut report)?;
    report.has_lost_start = stored.checkpoint().is_none();
    if opening.keep_damage && report.damage.is_some() {
        return Ok(Some(describe(home, found, checkpoint, report)));
    }
    let prefix = match found {
        Some(prefix) => prefix,
        None => {
            begin_restart(home, &Header::begin(home.partition, Offset(0), &History::default()).1)?;
            resume_restart(home, &mut stored, &mut report)?;
            let path = layout::segment_path(&home.dir, Offset(0));
            Prefix::find(home, stored.checkpoint(), depth, &mut report)?.ok_or_else(|| StorageError::missing(&path))?
        }
    };
    let (slot, unstored) = keep_only(home, &prefix, stored)?;
    let writer = Writer::recovered(home.clone(), &prefix.tip.segment, slot, prefix.waypoint);
    Ok(Some(Recovered { closed: prefix.closed, tip: prefix.tip, unstored, writer, report }))
}

/// The intact prefix, as repairing the log would leave it.
fn describe(home: &Home, prefix: Option<Prefix>, checkpoint: Checkpoint, report: Recovery) -> Recovered {
    let nothing = || {
        let history = History::default();
        (Vec::new(), Waypoint { segment: Header::begin(home.partition, Offset(0), &history).0, history })
    };
    let (closed, tip) = prefix.map_or_else(nothing, |prefix| (prefix.closed, prefix.tip));
    let mut slot = Slot::blank(home.partition);
    slot.checkpoint = within(checkpoint, closed.first().unwrap_or(&tip.segment).base_offset, tip.segment.end_offset);
    Recovered {
        writer: Writer::recovered(home.clone(), &tip.segment, slot, None),
        closed,
        tip,
        unstored: Vec::new(),
        report,
    }
}

/// The checkpoint of a log of which only `base..end` is left.
fn within(old: Checkpoint, base: Offset, end: Offset) -> Checkpoint {
    let start_offset = old.start_offset.max(base);
    Checkpoint { start_offset, high_watermark: old.high_watermark.max(start_offset), ..old }.up_to(end)
}

/// Damage is left for later, and so only a newer format or a failing disk is an error here.
fn refuse_newer(home: &Home, entries: &[DirEntry]) -> Result<()> {
    let segments = layout::base_offsets(entries, layout::SEGMENT_SUFFIX).into_iter();
    for path in segments.map(|base| layout::segment_path(&home.dir, base)).chain([home.dir.join(layout::RESTART_FILE)])
    {
        if let Some(file) = if_present(home.disk.open_read_only(&path))? {
            if_intact(Header::read(&*file))?;
        }
    }
    for base in layout::base_offsets(entries, layout::INDEX_SUFFIX) {
        let file = home.disk.open_read_only(&layout::index_path(&home.dir, base))?;
        if_intact(format::INDEX.read_at::<Segment>(&*file, 0))?;
    }
    if let Some(file) = if_present(home.disk.open_read_only(&home.dir.join(layout::CHECKPOINT_FILE)))? {
        let _either_may_be_damaged = Slot::read_both(&*file)?;
    }
    if_intact(format::WAYPOINT.read::<Waypoint>(&*home.disk, &home.dir.join(layout::WAYPOINT_FILE))).map(drop)
}

/// Completes a swap that had been committed, and removes what any rewrite has left. Neither needs room on the disk.
fn resume_swap(home: &Home, report: &mut Recovery) -> Result<()> {
    match split_damage(format::SWAP.read::<Swap>(&*home.disk, &home.dir.join(layout::SWAP_FILE)))? {
        Ok(None) => {}
        Ok(Some(swap)) => swap.complete(home)?,
        Err(damage) => {
            report.note_damage(damage);
            Swap::default().complete(home)?;
        }
    }
    if home.sweep(&layout::SCRATCH_SUFFIXES)? {
        home.sync_dir()?;
    }
    Ok(())
}

/// Completes a restart that had been committed. If its segment is damaged, the log starts again from nothing.
fn resume_restart(home: &Home, stored: &mut StoredCheckpoint, report: &mut Recovery) -> Result<()> {
    let Some(file) = if_present(home.disk.open_read_only(&home.dir.join(layout::RESTART_FILE)))? else { return Ok(()) };
    let base_offset = match Header::read_with_history(&*file) {
        Ok((header, _)) => header.base_offset,
        Err(error) if error.is_damage() => {
            report.note_damage(error);
            begin_restart(home, &Header::begin(home.partition, Offset(0), &History::default()).1)?;
            Offset(0)
        }
        Err(error) => return Err(error),
    };
    let last_order = stored.checkpoint().unwrap_or_default().last_order;
    complete_restart(home, base_offset, last_order, |checkpoint| stored.store(home, checkpoint).map(drop))
}

/// Removes all that is not part of `prefix`, and syncs the rest. The checkpoint comes last, so that after a crash in
/// between the same damage is found again.
fn keep_only(home: &Home, prefix: &Prefix, mut stored: StoredCheckpoint) -> Result<(Slot, Vec<index::Entry>)> {
    let active = &prefix.tip.segment;
    let base = prefix.closed.first().unwrap_or(active).base_offset;
    let entries = home.disk.list(&home.dir)?;
    let is_useless =
        |name: &str| name.ends_with(TEMPORARY_SUFFIX) || name == layout::WAYPOINT_FILE && prefix.waypoint.is_none();
    let mut useless: Vec<_> =
        entries.iter().filter(|entry| is_useless(&entry.name)).map(|entry| home.dir.join(&entry.name)).collect();
    let outside = |suffix| {
        layout::base_offsets(&entries, suffix).into_iter().filter(|at| !(base..=active.base_offset).contains(at))
    };
    useless.extend(outside(layout::SEGMENT_SUFFIX).map(|at| layout::segment_path(&home.dir, at)));
    useless.extend(outside(layout::INDEX_SUFFIX).map(|at| layout::index_path(&home.dir, at)));
    if !useless.is_empty() {
        useless.iter().try_for_each(|path| home.disk.remove(path))?;
        home.sync_dir()?;
    }
    let mut unstored = Vec::new();
    if !prefix.is_untouched {
        cut_segment(home, active)?;
        unstored = index::cut_if_room(&*home.disk, &home.dir, active, &prefix.entries)?;
    }
    Ok((stored.store(home, within(stored.checkpoint().unwrap_or_default(), base, active.end_offset))?, unstored))
}
