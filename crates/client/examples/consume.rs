//! Prints the last hundred records of each partition, and where to resume.
//!
//!     cargo run -p skidway-client --example consume -- 127.0.0.1:7400 orders

use skidway_client::{Client, Event, Start};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [brokers, topic] =
        Vec::from_iter(std::env::args().skip(1)).try_into().or(Err("usage: consume BROKERS TOPIC"))?;
    let client = Client::connect([brokers]).await?;
    let mut consumer = client.consumer(topic).start(Start::BeforeEnd(100)).stop_at_end(true).build().await?;

    while let Some(event) = consumer.next().await? {
        match event {
            Event::Record(record) => {
                let value = record.value.unwrap_or_default();
                println!("partition {} offset {}: {}", record.partition, record.offset, value.escape_ascii());
            }
            Event::Gap(gap) => eprintln!("{} offsets of partition {} were deleted unread", gap.missed(), gap.partition),
            _ => {}
        }
    }
    println!("resume from {:?}", consumer.positions());
    Ok(())
}
