//! How an erasure and its receipts are shown. "Unreadable" and "gone everywhere" are told apart.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use skidway_client::admin::retention::{Erasure, ErasureReceipt, PartitionErasure, ReceiptState};

use crate::commands::output::{Format, counted, or_dash, table, time};
use crate::commands::terminal::escape;

pub fn all(erasure: &Erasure) -> impl Iterator<Item = &ErasureReceipt> {
    erasure.partitions.iter().flat_map(|partition| &partition.receipts)
}

pub fn is_done(receipt: &ErasureReceipt) -> bool {
    matches!(receipt.state(), ReceiptState::Done | ReceiptState::DoneByDeletion)
}

/// Whether no receipt is awaited any more.
pub fn is_over(erasure: &Erasure) -> bool {
    all(erasure).all(|receipt| is_done(receipt) || receipt.state() == ReceiptState::WrittenOff)
}

/// At least this many records were erased: in each partition, as many as went from any one place.
pub fn records(erasure: &Erasure) -> u64 {
    erasure.partitions.iter().filter_map(|partition| partition.receipts.iter().map(|it| it.records).max()).sum()
}

pub fn show(format: Format, erasure: &Erasure) -> Result<()> {
    let rows = erasure.partitions.iter().flat_map(|it| it.receipts.iter().map(move |receipt| row(it, receipt)));
    let receipts = table(["PARTITION", "BELOW", "PLACE", "STATE", "RECORDS", "DONE"], rows);
    let Erasure { number, topic, order_time, .. } = erasure;
    let heading = escape(format!("erasure {number} of a key in {topic}, ordered {}", time(*order_time)).as_bytes());
    let mut text = format!("{heading}\n\n{receipts}\n\n{}", verdict(erasure));
    if erasure.unreadable && !is_over(erasure) {
        text += &format!("\na broker erases before it serves anything; see `skidway erase --status {number}`");
    }
    format.show(&to_json(erasure), text)
}

/// Where it stands, in one line.
pub fn verdict(erasure: &Erasure) -> String {
    let pending: BTreeSet<_> = all(erasure).filter(|receipt| !is_done(receipt)).map(place).collect();
    let (pending, records) = (Vec::from_iter(pending).join(", "), counted(records(erasure), "record"));
    match (erasure.gone_everywhere, erasure.unreadable) {
        (true, _) => format!("{records} gone everywhere"),
        (false, true) if is_over(erasure) => {
            format!("{records} gone from the cluster, but perhaps not from the written-off disk of {pending}")
        }
        (false, true) => format!("{records} unreadable, but not yet gone from {pending}"),
        (false, false) => format!("under way on {pending}"),
    }
}

fn place(receipt: &ErasureReceipt) -> String {
    receipt.broker.map_or("store".to_owned(), |broker| format!("broker {broker}"))
}

fn state(receipt: &ErasureReceipt) -> &'static str {
    match receipt.state() {
        ReceiptState::Pending => "pending",
        ReceiptState::Overdue => "overdue",
        ReceiptState::Done => "done",
        ReceiptState::DoneByDeletion => "log_deleted",
        ReceiptState::WrittenOff => "written_off",
        ReceiptState::Unspecified => "unknown",
    }
}

fn row(partition: &PartitionErasure, receipt: &ErasureReceipt) -> [String; 6] {
    [
        partition.partition.to_string(),
        or_dash(partition.below_offset),
        place(receipt),
        format!("{}{}", state(receipt), if receipt.broker_down { " (down)" } else { "" }),
        or_dash(is_done(receipt).then_some(receipt.records)),
        or_dash(receipt.done_time.map(time)),
    ]
}

pub fn to_json(erasure: &Erasure) -> Value {
    let receipt = |partition: &PartitionErasure, receipt: &ErasureReceipt| {
        json!({
            "partition": partition.partition,
            "below_offset": partition.below_offset,
            "broker": receipt.broker,
            "state": state(receipt),
            "broker_down": receipt.broker_down,
            "records": is_done(receipt).then_some(receipt.records),
            "done_at_ms": receipt.done_time,
        })
    };
    let receipts = erasure.partitions.iter().flat_map(|it| it.receipts.iter().map(move |each| receipt(it, each)));
    json!({
        "number": erasure.number,
        "topic": erasure.topic,
        "ordered_at_ms": erasure.order_time,
        "unreadable": erasure.unreadable,
        "gone_everywhere": erasure.gone_everywhere,
        "records": records(erasure),
        "receipts": Value::from_iter(receipts),
    })
}
