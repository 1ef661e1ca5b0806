//! Finding how much of a log is intact: the segments that follow one another from the start offset, up to the first
//! fault. On the way it rebuilds the indexes of closed segments (R16), and changes nothing else.

use skidway_model::Offset;

use super::{Depth, Recovery};
use crate::checkpoint::Checkpoint;
use crate::disk::DiskFile;
use crate::error::{Result, StorageError, if_intact, split_damage};
use crate::format;
use crate::layout::{self, Home};
use crate::segment::{Cursor, Header, Place, Segment, Waypoint, index};

pub(super) struct Prefix {
    pub closed: Vec<Segment>,
    pub tip: Waypoint,
    /// The last entries of the active segment's index. Those before them are in its file.
    pub entries: Vec<index::Entry>,
    /// Where the waypoint file stands, if it describes the active segment.
    pub waypoint: Option<Place>,
    /// The active segment and its index are exactly as a close left them.
    pub is_untouched: bool,
}

struct Search<'a> {
    home: &'a Home,
    depth: Depth,
    report: &'a mut Recovery,
    closed: Vec<Segment>,
    /// The first thing found wrong, which may be just a torn tail.
    fault: Option<StorageError>,
}

impl Prefix {
    /// `None` if not even the first segment's header is left. `checkpoint` is `None` if that is lost.
    pub fn find(
        home: &Home,
        checkpoint: Option<Checkpoint>,
        depth: Depth,
        report: &mut Recovery,
    ) -> Result<Option<Self>> {
        let all = layout::base_offsets(&home.disk.list(&home.dir)?, layout::SEGMENT_SUFFIX);
        // Segments before the one that holds the start offset were being deleted.
        let first = match checkpoint {
            Some(checkpoint) => all.iter().rposition(|&base| base <= checkpoint.start_offset),
            None => Some(0),
        };
        let mut search = Search { home, depth, report, closed: Vec::new(), fault: None };
        let mut prefix = search.walk(first.map_or(&[], |first| &all[first..]))?;
        // Unless that one never got its header: the start offset may be the end of the segment before it.
        if let (None, Some(first @ 1..)) = (&prefix, first) {
            prefix = search.walk(&all[first - 1..first])?;
        }

        let Search { report, fault, .. } = search;
        let end = prefix.as_ref().map(|prefix| prefix.tip.segment);
        for &base in all.iter().filter(|&&base| end.is_none_or(|active| base >= active.base_offset)) {
            let kept = end.filter(|active| active.base_offset == base).map_or(0, |active| active.end().position);
            report.cut_bytes += home.read_segment(base)?.size()?.saturating_sub(kept);
        }
        let Checkpoint { start_offset, synced_offset, .. } = checkpoint.unwrap_or_default();
        let cause = fault.map_or_else(
            || format!("a segment in {} is missing or shortened", home.dir.display()),
            |fault| fault.to_string(),
        );
        match end.map(|active| active.end_offset) {
            None => report.note_damage(format!("{cause}; nothing is left of the log from offset {start_offset}")),
            Some(end) if end < synced_offset => {
                report.note_damage(format!(
                    "{cause}; the log ends at offset {end}, but was synced up to {synced_offset}"
                ));
            }
            Some(_) => {}
        }
        Ok(prefix)
    }
}

impl Search<'_> {
    fn walk(&mut self, bases: &[Offset]) -> Result<Option<Prefix>> {
        for (number, &base) in bases.iter().enumerate() {
            let next = bases.get(number + 1).copied();
            if let Some(segment) = self.trusted(base, next)? {
                self.closed.push(segment);
                continue;
            }
            let Some((prefix, is_whole)) = self.scan(base, next.is_none())? else { break };
            if !is_whole || next != Some(prefix.tip.segment.end_offset) {
                return Ok(Some(self.ending_with(prefix)));
            }
            self.repair_index(&prefix)?;
            self.closed.push(prefix.tip.segment);
        }
        // A segment without a usable header is dropped, and the one before it becomes the active one again.
        while let Some(earlier) = self.closed.pop() {
            if let Some((prefix, _)) = self.scan(earlier.base_offset, false)? {
                return Ok(Some(self.ending_with(prefix)));
            }
        }
        Ok(None)
    }

    fn ending_with(&mut self, prefix: Prefix) -> Prefix {
        Prefix { closed: std::mem::take(&mut self.closed), ..prefix }
    }

    /// The summary of a closed segment whose header, size and index agree with each other and with the next segment.
    fn trusted(&self, base: Offset, next: Option<Offset>) -> Result<Option<Segment>> {
        if self.depth == Depth::EveryByte || next.is_none() {
            return Ok(None);
        }
        let Some((segment, _)) = self.load_index(base)? else { return Ok(None) };
        let file = self.home.read_segment(base)?;
        let expected = Header {
            partition: self.home.partition,
            base_offset: base,
            rewrite_generation: segment.rewrite_generation,
        };
        let agrees = if_intact(Header::read(&*file))? == Some(expected)
            && (segment.base_offset, Some(segment.end_offset)) == (base, next)
            && segment.end().position == file.size()?;
        Ok(agrees.then_some(segment))
    }

    fn load_index(&self, base: Offset) -> Result<Option<(Segment, Vec<index::Entry>)>> {
        if_intact(index::load(&*self.home.disk, &self.home.dir, base))
    }

    /// The intact part of one segment, and whether that is all of it. `None` if its header is at fault.
    fn scan(&mut self, base: Offset, is_last: bool) -> Result<Option<(Prefix, bool)>> {
        let file = self.home.disk.open(&layout::segment_path(&self.home.dir, base))?;
        let resumed = if is_last { self.saved_waypoint(&*file, base)? } else { None };
        let waypoint = resumed.as_ref().map(|(saved, _)| saved.segment.end());
        if is_last {
            // The tail is synced before anyone hears of it (R11). Then it is read from the device, because after a
            // failed sync the cache holds bytes that no further sync will write (R16).
            file.sync()?;
            file.drop_cache(waypoint.map_or(0, |place| place.position));
        }
        let size = file.size()?;
        let is_untouched = resumed
            .as_ref()
            .is_some_and(|(saved, indexed)| saved.segment == *indexed && saved.segment.end().position == size);
        let begun = match resumed {
            Some((saved, _)) => Ok(saved),
            None => Header::read_with_history(&*file)
                .and_then(|(header, start)| header.check(&*file, self.home.partition, base).map(|()| start)),
        };
        let Some(mut tip) = self.unless_faulty(begun, is_last)? else { return Ok(None) };
        let (from, mut entries) = (tip.segment.end(), Vec::new());
        let scanned = tip.scan(&mut Cursor::new(&*file, from, size), Offset(u64::MAX), &mut entries);
        self.report.scanned_bytes += tip.segment.end().position - from.position;
        let is_whole = self.unless_faulty(scanned, is_last)?.is_some();
        Ok(Some((Prefix { closed: Vec::new(), tip, entries, waypoint, is_untouched }, is_whole)))
    }

    /// Remembers a fault. Only the last segment can be torn, so in another it is damage, wherever the bound is.
    fn unless_faulty<T>(&mut self, result: Result<T>, is_last: bool) -> Result<Option<T>> {
        Ok(split_damage(result)?
            .map_err(|fault| {
                if !is_last {
                    self.report.note_damage(&fault);
                }
                self.fault.get_or_insert(fault);
            })
            .ok())
    }

    /// The waypoint that a close left in this segment, with the summary in the index, if a scan may go on from there.
    fn saved_waypoint(&self, file: &dyn DiskFile, base: Offset) -> Result<Option<(Waypoint, Segment)>> {
        if self.depth == Depth::EveryByte {
            return Ok(None);
        }
        let saved = format::WAYPOINT.read::<Waypoint>(&*self.home.disk, &self.home.dir.join(layout::WAYPOINT_FILE));
        let Some(saved) = if_intact(saved)?.flatten() else { return Ok(None) };
        let Some((indexed, _)) = self.load_index(base)? else { return Ok(None) };
        let Segment { base_offset, rewrite_generation, index_entries, .. } = saved.segment;
        let header = if_intact(Header::read_with_history(file))?.map(|(header, _)| header);
        let fits = base_offset == base
            && header == Some(Header { partition: self.home.partition, base_offset, rewrite_generation })
            && saved.segment.end().position <= file.size()?
            && index_entries <= indexed.index_entries;
        Ok(fits.then_some((saved, indexed)))
    }

    fn repair_index(&mut self, scanned: &Prefix) -> Result<()> {
        let segment = &scanned.tip.segment;
        let stored = self.load_index(segment.base_offset)?;
        if stored.is_none_or(|(summary, entries)| summary != *segment || entries != scanned.entries) {
            index::cut_if_room(&*self.home.disk, &self.home.dir, segment, &scanned.entries)?;
            self.report.rebuilt_indexes += 1;
        }
        Ok(())
    }
}
