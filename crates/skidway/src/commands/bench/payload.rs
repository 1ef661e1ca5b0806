//! The values that the benchmark writes: windows onto one pool of random bytes, so making one costs nothing.

/// Above a full batch, so that a codec finds no repeats. Prime, so that this many values in a row all differ.
const PERIOD_BYTES: u64 = 2_097_143;

pub struct Payload {
    pool: Vec<u8>,
    pub record_bytes: usize,
}

impl Payload {
    pub fn new(record_bytes: usize) -> Self {
        let mut pool = vec![0; PERIOD_BYTES as usize + record_bytes];
        rand::fill(&mut pool[..]);
        Self { pool, record_bytes }
    }

    /// The value of the record with this number.
    pub fn value(&self, number: u64) -> &[u8] {
        let start = number % PERIOD_BYTES * self.record_bytes as u64 % PERIOD_BYTES;
        &self.pool[start as usize..][..self.record_bytes]
    }
}
