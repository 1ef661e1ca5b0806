//! The listeners for Kafka's protocol. Each has a name, under which every broker advertises an address of its own: a
//! client that comes through one is told those addresses.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::{Given, items, parse_listen, parse_reachable};

const DEFAULT_LISTEN: &str = "127.0.0.1:9092";
const DEFAULT_NAME: &str = "default";
const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub struct KafkaListener {
    pub name: String,
    pub listen: String,
    pub advertise: Option<String>,
    /// Nobody has asked for it, so the node can do without it if its port is taken.
    pub is_optional: bool,
}

pub(super) fn listeners(given: &Given) -> Result<Vec<KafkaListener>> {
    let asked = given.parse("kafka.listen", |text| match text.trim() {
        "off" => Ok(BTreeMap::new()),
        text => parse_named(text, parse_listen),
    })?;
    let mut advertised = given.parse("kafka.advertise", |text| parse_named(text, parse_reachable))?.unwrap_or_default();
    let is_optional = asked.is_none() && advertised.is_empty();
    let addresses = asked.unwrap_or_else(|| BTreeMap::from([(DEFAULT_NAME.to_owned(), DEFAULT_LISTEN.to_owned())]));
    if let Some(stray) = advertised.keys().find(|name| !addresses.is_empty() && !addresses.contains_key(*name)) {
        let names = addresses.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        bail!(
            "--kafka-advertise is for a listener named {stray}, and --kafka-listen has only {names}; write NAME=ADDR"
        );
    }
    let listener = |(name, listen)| KafkaListener { advertise: advertised.remove(&name), name, listen, is_optional };
    Ok(addresses.into_iter().map(listener).collect())
}

/// `ADDR`, or `NAME=ADDR,...`.
fn parse_named(text: &str, parse_address: fn(&str) -> Result<String>) -> Result<BTreeMap<String, String>> {
    let mut addresses = BTreeMap::new();
    for item in items(text) {
        ensure!(!item.contains("://"), "{item:?} is in Kafka's form; write HOST:PORT, or NAME=HOST:PORT");
        let (name, address) = item.split_once('=').map_or((DEFAULT_NAME, item), |(name, rest)| (name.trim(), rest));
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
        ensure!(
            is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
            "{name:?} is no name for a listener; use 1 to {MAX_NAME_BYTES} of a-z 0-9 _ -"
        );
        ensure!(
            addresses.insert(name.to_ascii_lowercase(), parse_address(address)?).is_none(),
            "two listeners are named {name}; give each its own name, as in host=0.0.0.0:9092,docker=0.0.0.0:19092"
        );
    }
    ensure!(!addresses.is_empty(), "no address is given");
    Ok(addresses)
}
