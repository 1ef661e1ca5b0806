//! Creates a topic, changes its retention, and describes it.
//!
//!     cargo run -p skidway-client --example admin -- 127.0.0.1:7400 orders

use skidway_client::Client;
use skidway_client::admin::{NewTopic, SettingChanges};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [brokers, topic] = Vec::from_iter(std::env::args().skip(1)).try_into().or(Err("usage: admin BROKERS TOPIC"))?;
    let admin = Client::connect([brokers]).await?.admin();

    let creation = admin.create_topic(NewTopic::new(&topic).partitions(3).if_not_exists(true)).await?;
    if creation.created {
        admin.alter_topic(&topic, SettingChanges::new().set("retention.ms", "3d")).await?;
    }

    for partition in admin.describe_topic(&topic).await?.partitions {
        println!("partition {}: leader {:?}, in sync {:?}", partition.partition, partition.leader, partition.isr);
    }
    for problem in admin.check_health().await?.problems {
        eprintln!("{}", problem.message);
    }
    Ok(())
}
