//! The stored form of a group that is stable or empty.
//!
//! Numbers are big-endian, and text and bytes follow a length of 4 bytes. After the version (1 byte) come the
//! generation, protocol type, protocol, leader and count of members. Each member has its id, a flag and an instance id,
//! its client id and host, both timeouts in milliseconds, its protocols behind their count, and its assignment.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use skidway_model::{Error, ErrorCode, Moment, Result};

use super::member::Member;
use super::{Classic, Phase, Protocol};

const VERSION: u8 = 1;

impl Classic {
    /// The group that a record describes. Every member gets a whole session in which to find the new coordinator.
    pub fn restore(record: &[u8], now: Moment) -> Result<Self> {
        let cause = match record.split_first() {
            Some((&VERSION, mut rest)) => match read_group(&mut rest, now) {
                Some(group) if rest.is_empty() => return Ok(group),
                _ => "is damaged".to_owned(),
            },
            Some((version, _)) => format!("has version {version}, and this broker reads {VERSION}; upgrade it"),
            None => "is empty".to_owned(),
        };
        Err(Error::new(ErrorCode::Internal, format!("the record of a group's members {cause}")))
    }

    pub(super) fn write_record(&mut self) {
        let mut out = vec![VERSION];
        out.put_i32(self.generation);
        [&self.protocol_type, &self.protocol, &self.leader].into_iter().for_each(|text| put(&mut out, text));
        out.put_u32(self.members.len() as u32);
        for (id, member) in &self.members {
            put(&mut out, id);
            out.put_u8(member.instance_id.is_some().into());
            put(&mut out, member.instance_id.as_deref().unwrap_or_default());
            put(&mut out, &member.client_id);
            put(&mut out, &member.host);
            for timeout in [member.session_timeout, member.rebalance_timeout] {
                out.put_u32(u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX));
            }
            out.put_u32(member.protocols.len() as u32);
            for protocol in &member.protocols {
                put(&mut out, &protocol.name);
                put(&mut out, &protocol.metadata);
            }
            put(&mut out, &member.assignment);
        }
        self.last_record += 1;
        self.record = Some(out.into());
    }
}

fn put(out: &mut Vec<u8>, field: impl AsRef<[u8]>) {
    out.put_u32(field.as_ref().len() as u32);
    out.put_slice(field.as_ref());
}

fn read_group(input: &mut &[u8], now: Moment) -> Option<Classic> {
    let generation = input.try_get_i32().ok()?;
    let (protocol_type, protocol, leader) = (text(input)?, text(input)?, text(input)?);
    let count = input.try_get_u32().ok()?;
    let members = (0..count).map(|_| Some((text(input)?, read_member(input, now)?))).collect::<Option<_>>()?;
    let phase = if count == 0 { Phase::Empty } else { Phase::Stable };
    Some(Classic { phase, generation, protocol_type, protocol, leader, members, ..Classic::default() })
}

fn read_member(input: &mut &[u8], now: Moment) -> Option<Member> {
    let is_static = input.try_get_u8().ok()? != 0;
    Some(Member {
        instance_id: Some(text(input)?).filter(|_| is_static),
        client_id: text(input)?,
        host: text(input)?,
        session_timeout: Duration::from_millis(input.try_get_u32().ok()?.into()),
        rebalance_timeout: Duration::from_millis(input.try_get_u32().ok()?.into()),
        protocols: (0..input.try_get_u32().ok()?)
            .map(|_| Some(Protocol { name: text(input)?, metadata: bytes(input)? }))
            .collect::<Option<_>>()?,
        assignment: bytes(input)?,
        last_heard: now,
        unconfirmed: true,
        ..Member::default()
    })
}

fn bytes(input: &mut &[u8]) -> Option<Bytes> {
    let length = input.try_get_u32().ok()? as usize;
    input.split_off(..length).map(Bytes::copy_from_slice)
}

fn text(input: &mut &[u8]) -> Option<String> {
    String::from_utf8(bytes(input)?.into()).ok()
}
