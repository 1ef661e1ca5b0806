//! Prints a topic's records as a member of a group, until Ctrl-C. Run several, and they share the partitions.
//!
//!     cargo run -p skidway-client --example group -- 127.0.0.1:7400 orders billing

use skidway_client::{Client, GroupEvent};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [brokers, topic, group] =
        Vec::from_iter(std::env::args().skip(1)).try_into().or(Err("usage: group BROKERS TOPIC GROUP"))?;
    let client = Client::connect([brokers]).await?;
    let mut consumer = client.group_consumer(group, [topic]).name("rust-example").build().await?;

    let mut interrupted = std::pin::pin!(tokio::signal::ctrl_c());
    loop {
        let event = tokio::select! {
            _ = &mut interrupted => break,
            event = consumer.next() => event?,
        };
        match event {
            Some(GroupEvent::Record(record)) => {
                let value = record.value.unwrap_or_default();
                println!("partition {} offset {}: {}", record.partition, record.offset, value.escape_ascii());
            }
            Some(other) => eprintln!("{other:?}"),
            None => break,
        }
    }
    Ok(consumer.close().await?)
}
