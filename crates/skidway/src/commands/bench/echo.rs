//! Times records one by one, from the producer to a consumer that is waiting for each.

use std::time::Instant;

use anyhow::{Context, Result};
use skidway_client::{Client, Event, Producer, Record, Start};
use tokio::time::timeout;

use super::load::{Plan, Run, Written};
use super::payload::Payload;

pub async fn write(client: &Client, topic: &str, producer: Producer, plan: Plan, payload: &Payload) -> Result<Written> {
    let mut consumer = client.consumer(topic).start(Start::End).build().await?;
    let mut written = Written::begin()?;
    let started = Instant::now();
    for number in (0..).take_while(|&number| plan.due(number, started.elapsed()).is_some()) {
        let (value, sent) = (payload.value(number), Instant::now());
        let delivery = producer.send(Record::new(value)).await?;
        let arrival = async {
            // Others may be writing to the topic too.
            while !matches!(consumer.next().await?, Some(Event::Record(seen)) if seen.value.as_deref() == Some(value)) {
            }
            anyhow::Ok(sent.elapsed())
        };
        let arrival = async { timeout(client.timeout(), arrival).await.context("a record was never delivered")? };
        let (ack, latency) = tokio::try_join!(async { delivery.await.context("a write failed") }, arrival)?;
        written.latencies_us.record(latency.as_micros() as u64)?;
        written.runs.push(Run { partition: ack.partition, offset: ack.offset, number, records: 1 });
    }
    written.elapsed = started.elapsed();
    Ok(written)
}
