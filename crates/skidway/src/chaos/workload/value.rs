//! A record's value: `PRODUCER PARTITION SEQUENCE ` as text, and then a letter that follows from those, repeated.

use std::io::Write;

use skidway_client::StoredRecord;

use crate::chaos::history::Run;

pub struct Codec {
    size_bytes: usize,
    buffer: Vec<u8>,
}

impl Codec {
    pub fn new(size_bytes: usize) -> Self {
        Self { size_bytes, buffer: Vec::with_capacity(size_bytes) }
    }

    pub fn encode(&mut self, producer: u32, partition: u32, sequence: u64) -> &[u8] {
        self.buffer.clear();
        write!(self.buffer, "{producer} {partition} {sequence} ").expect("a vector takes any write");
        self.buffer.resize(self.size_bytes, b'a' + (sequence % 26) as u8);
        &self.buffer
    }

    /// The records as runs, each with its partition.
    pub fn runs(&mut self, records: impl Iterator<Item = StoredRecord>) -> Vec<(u32, Run)> {
        let mut runs: Vec<(u32, Run)> = Vec::new();
        for StoredRecord { partition, offset, value, .. } in records {
            let run = self.decode(partition, offset, value.as_deref().unwrap_or_default());
            // A record that is handed out again must not vanish into the run before it.
            let continues = |last: &&mut (u32, Run)| last.0 == partition && last.1.offsets().end == offset;
            if !runs.last_mut().filter(continues).is_some_and(|(_, last)| last.absorb(&run)) {
                runs.push((partition, run));
            }
        }
        runs
    }

    /// The run of one record. A value that is wrong in any byte, or in the wrong partition, is a stranger's.
    fn decode(&mut self, partition: u32, offset: u64, value: &[u8]) -> Run {
        let written =
            identify(value).filter(|&(producer, sequence)| self.encode(producer, partition, sequence) == value);
        let (producer, sequence) = written.unwrap_or((Run::STRANGER, offset));
        Run { producer, sequence, offset, count: 1 }
    }
}

fn identify(value: &[u8]) -> Option<(u32, u64)> {
    let mut words = value.split(|byte| *byte == b' ').map(str::from_utf8);
    let producer = words.next()?.ok()?.parse().ok()?;
    // Within this range, no sum of a sequence and a count overflows.
    let sequence: i64 = words.nth(1)?.ok()?.parse().ok()?;
    Some((producer, sequence.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_value_in_its_own_partition_is_recognized() {
        let mut codec = Codec::new(100);
        let mut value = codec.encode(2, 5, 1234).to_vec();
        assert_eq!(codec.decode(5, 9, &value), Run { producer: 2, sequence: 1234, offset: 9, count: 1 });
        assert_eq!(codec.decode(4, 9, &value).producer, Run::STRANGER);
        assert_eq!(codec.decode(5, 9, &value[..99]).producer, Run::STRANGER);
        assert_eq!(codec.decode(5, 9, b"").producer, Run::STRANGER);
        value[99] ^= 1;
        assert_eq!(codec.decode(5, 9, &value).producer, Run::STRANGER);
    }
}
