//! Requests are made from the shapes, and read by `kafka-protocol`: so each checks the other.

use bytes::BufMut;

use super::shape::Field;
use super::*;

/// Writes a request in which every array has two elements.
struct Sample {
    bytes: Vec<u8>,
    version: i16,
    is_flexible: bool,
}

impl Sample {
    fn of(api: &Api, version: i16) -> Vec<u8> {
        let mut sample =
            Self { bytes: header(api.key as i16, version), version, is_flexible: api.is_flexible(version) };
        sample.row(&[]);
        sample.row(api.shape);
        sample.bytes
    }

    fn row(&mut self, fields: &[Field]) {
        fields.iter().for_each(|field| self.field(field));
        if self.is_flexible {
            self.bytes.extend([1, 99, 2, 0xff, 0xff]);
        }
    }

    fn field(&mut self, field: &Field) {
        let mut two = |width| if self.is_flexible { self.bytes.put_u8(3) } else { self.bytes.put_uint(2, width) };
        match *field {
            Field::Text => two(2),
            Field::Blob | Field::Rows(_) | Field::List(_) => two(4),
            _ => {}
        }
        match *field {
            // Read as a length or a count, these would be far too much.
            Field::Fixed(size) => self.bytes.put_bytes(0x7e, size),
            Field::Text | Field::Blob => self.bytes.extend(b"ab"),
            Field::Rows(fields) => (0..2).for_each(|_| self.row(fields)),
            Field::List(item) => (0..2).for_each(|_| self.field(item)),
            Field::Since(first, field) if self.version >= first => self.field(field),
            Field::Until(last, field) if self.version <= last => self.field(field),
            Field::Since(..) | Field::Until(..) => {}
        }
    }
}

fn header(key: i16, version: i16) -> Vec<u8> {
    [&key.to_be_bytes()[..], &version.to_be_bytes(), &[0, 0, 0, 7, 0, 1, b'c']].concat()
}

fn samples() -> impl Iterator<Item = (&'static str, i16, Vec<u8>)> {
    APIS.iter().flat_map(|api| {
        let served = api.versions.clone().filter(|version| api.serves(*version));
        served.map(move |version| (api.name, version, Sample::of(api, version)))
    })
}

fn complaint(frame: Vec<u8>) -> String {
    let close = Checked::new(frame.into()).and_then(Checked::decode).err().expect("a refusal");
    close.explain().1.expect("a complaint").to_owned()
}

#[test]
fn every_version_on_offer_decodes_and_no_shorter_frame_does() {
    for (name, version, frame) in samples() {
        let frame = Bytes::from(frame);
        let decoded = Checked::new(frame.clone()).and_then(Checked::decode);
        assert!(decoded.is_ok(), "{name} {version}: {:?}", decoded.err());
        assert!((0..frame.len()).all(|end| !check_request(frame.slice(..end))), "{name} {version}");
    }
}

#[test]
fn a_count_without_its_elements_is_refused_before_it_is_allocated() {
    let metadata = |version, body: &[u8]| [&header(ApiKey::Metadata as i16, version), body].concat();
    assert!(complaint(metadata(1, &[0x7f, 0xff, 0xff, 0xff])).contains("lists more than"));
    assert!(complaint(metadata(1, &[0, 1, 0, 0])).contains("cut short"));
    assert!(complaint(metadata(1, &[0xff, 0xff, 0xff, 0xfe])).contains("negative"));
    assert!(complaint(metadata(9, &[0, 0xff, 0xff, 0xff, 0xff, 0x0f])).contains("lists more than"));
    assert!(complaint(metadata(9, &[0, 0xff, 0xff, 0xff, 0xff, 0xff, 0])).contains("too large"));
    assert!(complaint(metadata(9, &[0xff, 0xff, 0x7f])).contains("lists more than"));

    let names = |count: u32| metadata(1, &[&count.to_be_bytes()[..], &vec![0; 2 * count as usize]].concat());
    assert!(Checked::new(names(100_000).into()).is_ok_and(|most| most.cost() < MAX_PRODUCE_BYTES));
    assert!(complaint(names(100_001)).contains("lists more than"));
}

#[test]
fn what_is_not_on_offer_is_named() {
    assert!(complaint(header(26, 0)).contains("EndTxn"));
    assert!(complaint(header(-5, 0)).contains("API -5"));
    assert!(complaint(header(0, 2)).contains("version 2 of Produce"));
    assert!(complaint(header(1, 13)).contains("version 13 of Fetch"));
    let too_new = Checked::new(header(18, 99).into()).and_then(Checked::decode).unwrap().header;
    assert_eq!((too_new.version, too_new.is_too_new, too_new.correlation_id), (0, true, 7));

    for (prefix, cause) in [(*b"PRI ", "gRPC"), ([0xff; 4], "claims"), ([0; 4], "claims")] {
        assert!(frame_size(prefix).unwrap_err().explain().1.unwrap().contains(cause));
    }
    assert!(check_size(&[0, 0], MAX_PRODUCE_BYTES).is_ok() && check_size(&[0, 3], MAX_OTHER_BYTES + 1).is_err());
}

/// Whether a request is read, and the most memory that finding out took.
fn measured(frame: Vec<u8>) -> (bool, u64) {
    let mut is_read = false;
    let allocations = allocation_counter::measure(|| is_read = check_request(frame.into()));
    (is_read, allocations.bytes_max)
}

#[test]
fn the_longest_list_decodes_within_the_frame_limit() {
    let count = 100_000_u32;
    let body = [&count.to_be_bytes()[..], &vec![0; 2 * count as usize]].concat();
    let (is_read, bytes) = measured([header(3, 1), body].concat());
    assert!(is_read && (u64::from(count)..MAX_PRODUCE_BYTES as u64).contains(&bytes), "{bytes} bytes");
}

#[test]
fn mutated_requests_are_read_or_refused_in_little_memory() {
    let mut state = 0x5eed_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let telling: [&[u8]; 6] =
        [&[0], &[1], &[0xff; 4], &[0x7f, 0xff, 0xff, 0xff], &[0xff, 0xff, 0xff, 0xff, 0x0f], &[0x80]];
    let (mut read, mut refused) = (0, 0);
    for (_, _, sample) in samples() {
        for _ in 0..1000 {
            let mut frame = sample.clone();
            for _ in 0..=below(3) {
                let at = below(frame.len() + 1);
                let random = [below(256) as u8];
                let inserted = telling.get(below(9)).copied().unwrap_or(&random);
                let removed = [0, 1, inserted.len(), inserted.len()][below(4)];
                frame.splice(at..frame.len().min(at + removed), inserted.iter().copied());
            }
            let (is_read, bytes) = measured(frame.clone());
            assert!(bytes < 1 << 20, "{frame:?} took {bytes} bytes");
            *if is_read { &mut read } else { &mut refused } += 1;
        }
    }
    assert!(read > 10_000 && refused > 10_000, "{read} read, {refused} refused");
}
