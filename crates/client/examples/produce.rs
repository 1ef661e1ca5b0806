//! Writes a few keyed records, and prints where each was stored.
//!
//!     cargo run -p skidway-client --example produce -- 127.0.0.1:7400 orders

use skidway_client::{Client, Compression, Header, Record};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [brokers, topic] =
        Vec::from_iter(std::env::args().skip(1)).try_into().or(Err("usage: produce BROKERS TOPIC"))?;
    let client = Client::connect([brokers]).await?;
    let producer = client.producer(topic).compression(Compression::Lz4).build().await?;

    // Send first and wait afterwards, so that the records share batches and round trips.
    let headers = [Header::new("source", "example")];
    let mut deliveries = Vec::new();
    for number in 0..10 {
        let (key, value) = (format!("table {}", number % 3), format!("order {number}"));
        deliveries.push(producer.send(Record::new(&value).key(&key).headers(&headers)).await?);
    }
    for delivery in deliveries {
        match delivery.await {
            Ok(ack) => println!("partition {} offset {}", ack.partition, ack.offset),
            Err(error) if error.outcome_unknown => eprintln!("may have been stored: {error}"),
            Err(error) => eprintln!("not stored: {error}"),
        }
    }
    Ok(producer.close().await?)
}
