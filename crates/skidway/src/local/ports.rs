//! Which node listens where.
//!
//! A cluster takes a block of 100 ports from its base, in rows of ten. The broker of a row has +0 (clients), +1
//! (cluster), +2 (HTTP) and +3 (Kafka), and its controller has +5 (cluster) and +6 (HTTP).

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpSocket;

/// As many as a block has rows.
pub const MAX_BROKERS: u16 = 10;

const ROW: u16 = 10;
const BLOCK: u16 = ROW * MAX_BROKERS;

/// Below the ports that the system hands to outgoing connections, so that none takes the port of a node that is down.
const FREE_BLOCKS: Range<u16> = 120..320;

/// The listeners of one node.
#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub client: Option<SocketAddr>,
    pub kafka: Option<SocketAddr>,
    pub cluster: SocketAddr,
    pub http: SocketAddr,
}

/// A block of ports on 127.0.0.1.
pub struct Ports {
    base: u16,
    /// The first broker's Kafka port, where those lie outside the block.
    kafka_base: Option<u16>,
    /// The UDP port of the base's number: a lock between processes that the system releases however they end.
    _claim: Option<UdpSocket>,
}

impl Ports {
    /// The block that begins at `base`.
    pub fn starting_at(base: u16) -> Result<Self> {
        let highest = u16::MAX - BLOCK + 1;
        ensure!((1..=highest).contains(&base), "the base port must be from 1 to {highest}, not {base}");
        Ok(Self { base, kafka_base: None, _claim: None })
    }

    /// A block in which nothing listens, and which no other caller gets while this value lives.
    pub fn free() -> Result<Self> {
        let first = rand::random_range(FREE_BLOCKS);
        let mut bases = (first..FREE_BLOCKS.end).chain(FREE_BLOCKS.start..first).map(|block| block * BLOCK);
        let ports = bases.find_map(|base| {
            let claim = UdpSocket::bind(loopback(base)).ok()?;
            (base..base + BLOCK).try_for_each(|port| check_free(loopback(port))).ok()?;
            Some(Self { base, kafka_base: None, _claim: Some(claim) })
        });
        ports.with_context(|| format!("found no {BLOCK} free ports in a row on 127.0.0.1"))
    }

    /// Gives the brokers consecutive Kafka ports from `first` on, if those are free.
    #[must_use]
    pub fn with_kafka_at(self, first: u16, brokers: u16) -> Self {
        let is_free = |index| first.checked_add(index).is_some_and(|port| check_free(loopback(port)).is_ok());
        Self { kafka_base: (0..brokers).all(is_free).then_some(first), ..self }
    }

    pub fn base(&self) -> u16 {
        self.base
    }

    pub(super) fn broker(&self, index: u16) -> Addresses {
        let row = self.base + index * ROW;
        let kafka = Some(loopback(self.kafka_base.map_or(row + 3, |first| first + index)));
        Addresses { client: Some(loopback(row)), kafka, cluster: loopback(row + 1), http: loopback(row + 2) }
    }

    pub(super) fn controller(&self, index: u16) -> Addresses {
        let row = self.base + index * ROW;
        Addresses { client: None, kafka: None, cluster: loopback(row + 5), http: loopback(row + 6) }
    }
}

/// Fails if something listens on the address. The trial socket never listens, so a copy of it in a process that
/// another thread is just spawning stands in nobody's way.
pub(super) fn check_free(address: SocketAddr) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_largest_cluster_has_no_port_twice() {
        let ports = Ports::starting_at(65_436).unwrap();
        let nodes =
            (0..MAX_BROKERS).map(|index| ports.broker(index)).chain((0..5).map(|index| ports.controller(index)));
        let all: BTreeSet<_> =
            nodes.flat_map(|node| node.client.into_iter().chain(node.kafka).chain([node.cluster, node.http])).collect();
        assert_eq!(all.len(), 10 * 4 + 5 * 2);
        assert!(Ports::starting_at(65_437).is_err());
    }

    #[test]
    fn kafka_stays_in_the_block_if_one_of_its_own_ports_is_taken() {
        let elsewhere = Ports::free().unwrap();
        let _taken = std::net::TcpListener::bind(loopback(elsewhere.base + 2)).unwrap();
        let second = |brokers| Ports::starting_at(100).unwrap().with_kafka_at(elsewhere.base, brokers).broker(1).kafka;
        assert_eq!((second(2), second(3)), (Some(loopback(elsewhere.base + 1)), Some(loopback(113))));
    }

    #[test]
    fn a_free_block_is_given_out_once() {
        let blocks: Vec<_> = (0..50).map(|_| Ports::free().unwrap()).collect();
        assert_eq!(blocks.iter().map(Ports::base).collect::<BTreeSet<_>>().len(), blocks.len());
    }
}
