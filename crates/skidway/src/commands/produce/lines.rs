//! Cuts a stream of bytes into lines, at the speed of memory.
//!
//! [`Blocks`] hands over the whole lines of each read as soon as the read returns: a megabyte at a time from a file,
//! and one line at a time from a keyboard. [`split`] then borrows the lines of a block.

use std::io::{self, ErrorKind, Read};

const READ_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub enum Fault {
    /// The line after the last block passed the limit before it ended.
    TooLong,
    Read(io::Error),
}

pub struct Blocks<R> {
    source: R,
    max_line_bytes: usize,
    /// Its first `held` bytes are the start of a line.
    buffer: Vec<u8>,
    held: usize,
    ended: bool,
}

impl<R: Read> Blocks<R> {
    pub fn new(source: R, max_line_bytes: usize) -> Self {
        Self { source, max_line_bytes, buffer: Vec::new(), held: 0, ended: false }
    }

    fn read_block(&mut self) -> Result<Vec<u8>, Fault> {
        loop {
            if self.held > self.max_line_bytes {
                return Err(Fault::TooLong);
            }
            if self.buffer.len() < self.held + READ_BYTES {
                self.buffer.resize(self.held + READ_BYTES, 0);
            }
            let start = self.held;
            match self.source.read(&mut self.buffer[start..start + READ_BYTES]) {
                Ok(0) => {
                    self.ended = true;
                    return Ok(self.take(start));
                }
                Ok(count) => self.held += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(Fault::Read(error)),
            }
            if let Some(last_break) = memchr::memrchr(b'\n', &self.buffer[start..self.held]) {
                return Ok(self.take(start + last_break + 1));
            }
        }
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let block = self.buffer[..length].to_vec();
        self.buffer.copy_within(length..self.held, 0);
        self.held -= length;
        block
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = Result<Vec<u8>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let block = self.read_block();
        self.ended |= block.is_err();
        Some(block).filter(|block| !block.as_ref().is_ok_and(Vec::is_empty))
    }
}

/// The lines of a block, without their endings. A CR counts as part of the ending only before an LF.
pub fn split(mut block: &[u8], keep_cr: bool) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let Some(end) = memchr::memchr(b'\n', block) else {
            return Some(std::mem::take(&mut block)).filter(|last| !last.is_empty());
        };
        let line = &block[..end];
        block = &block[end + 1..];
        Some(line.strip_suffix(b"\r").filter(|_| !keep_cr).unwrap_or(line))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Yields a few bytes for each read, as a pipe may.
    struct Trickle<'a>(std::slice::Chunks<'a, u8>);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.next().unwrap_or_default().read(buffer)
        }
    }

    fn lines(source: impl Read, keep_cr: bool) -> Vec<Vec<u8>> {
        let blocks: Vec<_> = Blocks::new(source, 4 << 20).map(Result::unwrap).collect();
        blocks.iter().flat_map(|block| split(block, keep_cr)).map(<[u8]>::to_vec).collect()
    }

    #[test]
    fn lines_do_not_depend_on_how_the_bytes_arrive() {
        let input = b"\xef\xbb\xbfa\r\n\n\xff\0\rb\n\r\nlast\r";
        let expected: [&[u8]; 5] = [b"\xef\xbb\xbfa", b"", b"\xff\0\rb", b"", b"last\r"];
        for step in 1..=input.len() {
            assert_eq!(lines(Trickle(input.chunks(step)), false), expected, "{step} bytes at a time");
        }
    }

    #[test]
    fn a_final_newline_adds_no_record() {
        assert_eq!(lines(&b"a\r\n"[..], true), [b"a\r"]);
        assert!(lines(io::empty(), false).is_empty());
    }

    #[test]
    fn a_line_may_span_reads() {
        let long = vec![b'x'; 2 * READ_BYTES + 1];
        assert_eq!(lines(b"a\n".chain(&long[..]).chain(&b"\nb"[..]), false), [b"a", &long[..], b"b"]);
    }

    #[test]
    fn an_endless_line_is_refused_after_the_lines_before_it() {
        let mut blocks = Blocks::new(b"a\n".chain(io::repeat(b'x')), 100);
        assert_eq!(blocks.next().unwrap().unwrap(), b"a\n");
        assert!(matches!(blocks.next(), Some(Err(Fault::TooLong))));
        assert!(blocks.next().is_none());
    }
}
